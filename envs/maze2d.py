"""D4RL's Maze2D tasks on Gymnasium-Robotics' PointMaze, whose physics are the same."""

from typing import Any

import numpy as np
from gymnasium.utils import EzPickle
from gymnasium_robotics.envs.maze import maps
from gymnasium_robotics.envs.maze.point_maze import PointMazeEnv

from latent_agents.arrays import Array, Batch, Info, Options
from latent_agents.envs.maze import Cell, Maze
from latent_agents.envs.scene_files import remove_scene_file

_LAYOUTS = {
    "UMaze": (maps.U_MAZE, (1, 1)),
    "Medium": (maps.MEDIUM_MAZE, (6, 6)),
    "Large": (maps.LARGE_MAZE, (7, 9)),
}
_CELL_OFFSET = np.array([0.2, -0.2])  # D4RL's grid points are not the centres of its corridors.


class Maze2DEnv(PointMazeEnv):
    """A fixed goal that pays 1 for each step within 0.5 of it, from a start in any free cell.

    ``reset`` takes the options ``reset_cell`` and ``goal_cell``, each ``(row, column)``.
    """

    success_radius = 0.5

    def __init__(self, size: str = "Large", render_mode: str | None = None, **kwargs: Any) -> None:
        maze_map, self._goal_cell = _LAYOUTS[size]
        super().__init__(maze_map, render_mode, "sparse", True, False, **kwargs)
        remove_scene_file(self)
        self._layout = Maze.from_map(maze_map)
        EzPickle.__init__(self, size, render_mode, **kwargs)

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[Batch, Info]:
        """Start an episode by D4RL's rules."""
        super().reset(seed=seed)
        options, free = options or {}, self._layout.free_cells
        start = self._point(options.get("reset_cell"), free[self.np_random.integers(len(free))])
        self.goal = self._point(options.get("goal_cell"), self._goal_cell)
        self.update_target_site_pos()
        position = start + self.np_random.uniform(-0.1, 0.1, 2)
        velocity = self.np_random.normal(0, 0.1, 2)
        self.point_env.set_state(position, velocity)
        observation = self._get_obs(np.concatenate([position, velocity]))
        return observation, {"success": bool(self.compute_reward(position, self.goal, {}))}

    def step(self, action: Array) -> tuple[Batch, float, bool, bool, Info]:
        """Move the ball. Nothing ends an episode but the time limit."""
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, terminated, truncated, {"success": bool(reward)}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: object) -> Array:
        """Return 1 for each pair of goals within the radius, else 0."""
        distance = np.linalg.norm(achieved_goal - desired_goal, axis=-1)
        return (distance <= self.success_radius).astype(np.float64)

    def _point(self, chosen: Cell | None, default: Cell) -> Array:
        cell = default if chosen is None else (int(chosen[0]), int(chosen[1]))
        if cell not in self._layout.free_cells:
            raise ValueError(f"{cell} is not a free (row, column) of this maze.")
        return self._layout.centre(cell) + _CELL_OFFSET
