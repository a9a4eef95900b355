"""Scripted controllers for the point mazes: baselines, and the source of generated data."""

from typing import Any

import numpy as np

from latent_agents.arrays import Array, Batch, Observation, State, as_parts
from latent_agents.envs.maze import Cell, Maze

_MOVES = ((0, 1), (0, -1), (-1, 0), (1, 0))
_WAYPOINT_RADIUS = 0.1
_WAYPOINT_JITTER = 0.2


def steer(observation: Batch, targets: Array) -> Array:
    """Return the unclipped proportional-derivative push towards ``targets``."""
    return 10 * (targets - observation["achieved_goal"]) - observation["observation"][..., 2:4]


class StraightController:
    """Steers straight at ``desired_goal``, blind to walls."""

    def predict(
        self,
        observation: Observation,
        state: State = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Array, None]:
        """Return actions, as SB3's agents do."""
        seen = as_parts(observation)
        return steer(seen, seen["desired_goal"]).clip(-1, 1).astype(np.float32), None


class WaypointController:
    """Reads the wall map, and drives a batch of balls from cell to cell as D4RL's generator does.

    Args:
        maze: The walls of a point maze.
        search: ``"shortest"``, or ``"depth-first"`` as in Minari's public datasets.
        noise: The standard deviation of the noise on each action.
        seed: Of that noise and of the waypoints' jitter.
    """

    def __init__(
        self, maze: Maze, search: str = "shortest", noise: float = 0.0, seed: int = 0
    ) -> None:
        if search not in ("shortest", "depth-first"):
            raise ValueError(f'search must be "shortest" or "depth-first", got {search!r}.')
        self._maze, self._noise, self._rng = maze, noise, np.random.default_rng(seed)
        self._take = 0 if search == "shortest" else -1

    def predict(
        self,
        observation: Observation,
        state: Any = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Array, Any]:
        """Return actions for a batch of observations, and the routes being followed."""
        seen = as_parts(observation)
        positions, goals = seen["achieved_goal"], seen["desired_goal"]
        state = state or (goals * np.nan, goals.copy(), {})
        known_goals, targets, routes = state
        fresh = (goals != known_goals).any(axis=1) | (
            False if episode_start is None else episode_start
        )
        arrived = np.linalg.norm(positions - targets, axis=1) <= _WAYPOINT_RADIUS
        for row in np.flatnonzero(fresh | arrived):
            if fresh[row]:
                routes[row] = self._waypoints(positions[row], goals[row])
            if routes[row]:
                targets[row] = routes[row].pop()
        actions = steer(seen, targets) + self._rng.normal(0, self._noise, targets.shape)
        return actions.clip(-1, 1).astype(np.float32), (goals.copy(), targets, routes)

    def path(self, start: Cell, goal: Cell) -> list[Cell]:
        """Return the cells from ``goal`` back to ``start``, without ``start``."""
        parents, frontier = {start: start}, [start]
        while goal not in parents:
            if not frontier:
                raise ValueError(f"No path leads from cell {start} to cell {goal} in this maze.")
            row, column = cell = frontier.pop(self._take)
            for down, right in _MOVES:
                near = row + down, column + right
                if near not in parents and not self._maze.walls[near]:
                    parents[near] = cell
                    frontier.append(near)
        cells = [goal]
        while cells[-1] != start:
            cells.append(parents[cells[-1]])
        return cells[:-1]

    def _waypoints(self, position: Array, goal: Array) -> list[Array]:
        """Return the points to visit, last first."""
        start, end = map(tuple, self._maze.cell_at(np.array([position, goal])).tolist())
        centres = self._maze.centre(np.reshape(self.path(start, end)[1:], (-1, 2)))
        centres[:-1] -= self._rng.uniform(0, _WAYPOINT_JITTER, centres[:-1].shape)
        return [goal.copy(), *centres]
