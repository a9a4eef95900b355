"""A PointMaze in which a passage can close during an episode."""

from typing import Any

import mujoco
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium_robotics.envs.maze.maps import LARGE_MAZE
from gymnasium_robotics.envs.maze.point_maze import PointMazeEnv

from latent_agents.arrays import Array, Batch, Info, Options
from latent_agents.envs.maze import Cell, Maze, MazeMap
from latent_agents.envs.scene_files import remove_scene_file

_BALL_RADIUS = 0.1
_GATE_COLOUR = (0.75, 0.15, 0.15, 1.0)
_PARKED = (0.0, 0.0, -10.0)  # Under the floor.


class GatedMazeEnv(PointMazeEnv):
    """``reset(options={"block_cell": (row, column), "block_step": n})`` closes a cell at step n.

    Nothing in the observation or info tells the agent. If the ball is in the cell then, the gate
    waits until it has left. The other arguments and options are PointMaze's.

    Attributes:
        blocked_cell: The cell that is solid now, for drawing.
    """

    def __init__(self, maze_map: MazeMap = LARGE_MAZE, **kwargs: Any) -> None:
        super().__init__(maze_map, **kwargs)
        EzPickle.__init__(self, maze_map, **kwargs)
        self._layout = Maze.from_map(maze_map)
        self.blocked_cell: Cell | None = None
        self._pending: Cell | None = None
        self._steps_left = 0

        # A mocap body can be moved after compilation; a wall cannot.
        scene = mujoco.MjSpec.from_file(self.tmp_xml_file_path)
        remove_scene_file(self)
        gate = scene.worldbody.add_body(name="gate", mocap=True, pos=_PARKED)
        size = (0.5, 0.5, self.maze.maze_height / 2)
        gate.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, size=size, rgba=_GATE_COLOUR, contype=1, conaffinity=1
        )
        scene.visual.global_.offwidth, scene.visual.global_.offheight = (
            self.point_env.width,
            self.point_env.height,
        )
        renderer = self.point_env.mujoco_renderer
        self.point_env.model = renderer.model = scene.compile()
        self.point_env.data = renderer.data = mujoco.MjData(self.point_env.model)
        self._gate_colour = self.model.geom_rgba[self.model.body("gate").geomadr[0]]

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[Batch, Info]:
        """Open the gate and start an episode."""
        cell, step = (options or {}).get("block_cell"), (options or {}).get("block_step", 0)
        cell = None if cell is None else (int(cell[0]), int(cell[1]))
        if (cell is not None and cell not in self._layout.free_cells) or step < 0:
            raise ValueError(
                f"block_cell must be a free cell and block_step >= 0, got {cell}, {step}."
            )
        result = super().reset(seed=seed, options=options)
        self.blocked_cell, self._pending, self._steps_left = None, cell, step
        self._gate_colour[3] = 0  # Else it shows through the floor.
        self._close_if_due()
        return result

    def step(self, action: Array) -> tuple[Batch, float, bool, bool, Info]:
        """Move the ball, then close the gate if its time has come."""
        result = super().step(action)
        self._steps_left -= 1
        self._close_if_due()
        return result

    def _close_if_due(self) -> None:
        if self._pending is None or self._steps_left > 0:
            return
        centre = self._layout.centre(self._pending)
        if np.abs(self.data.qpos - centre).max() > 0.5 + _BALL_RADIUS:
            self.data.mocap_pos[0] = (*centre, self.maze.maze_height / 2)
            self._gate_colour[:] = _GATE_COLOUR
            mujoco.mj_forward(self.model, self.data)
            self.blocked_cell, self._pending = self._pending, None
