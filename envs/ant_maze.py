"""The L3P paper's ant, made by adjusting Gymnasium-Robotics' model."""

from typing import Any

from gymnasium.utils import EzPickle
from gymnasium_robotics.envs.maze.ant_maze_v5 import AntMazeEnv

from latent_agents.envs.scene_files import remove_scene_file

_GEAR = 30  # The stock ant's 150 flips it over in most episodes.
_PHYSICS_STEP = 0.02  # Five of these make an env step of 0.1 s.


class GentleAntMazeEnv(AntMazeEnv):
    """AntMaze with weaker motors, steps twice as long, and no contact forces in the observation.

    Starts and goals are drawn from all free cells. The paper's end-to-end test of the U-maze is
    ``reset(options={"reset_cell": (1, 1), "goal_cell": (3, 1)})``.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"include_cfrc_ext_in_observation": False, **kwargs})
        remove_scene_file(self)
        EzPickle.__init__(self, **kwargs)
        self.model.actuator_gear[:, 0] = _GEAR
        self.model.opt.timestep = _PHYSICS_STEP
