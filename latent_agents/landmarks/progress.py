"""Noticing when agents get no closer to their goals, and how badly."""

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.graph import LandmarkGraph

_PATIENCE = 1.25  # Legs without progress that count as a stall.
_CAREFUL_LEGS = 3  # After a stall, the agent goes from node to node for this long.
_INCHING = 0.01  # Reaches. A stalled agent that gains less between two choices is stuck.
_SAME_PLACE = 2  # Spacings.


class Progress:
    """Watches each env's cost to its goal, whenever it chooses a subgoal."""

    def __init__(self, graph: LandmarkGraph, n_envs: int) -> None:
        self._graph, self._leg_steps = graph, graph.reachability.leg_steps
        self._best, self._latest = np.full((2, n_envs), np.inf)
        self._idle = np.zeros(n_envs, dtype=int)  # Steps since the best cost.
        self._careful = np.zeros(n_envs, dtype=int)  # Steps left.
        self._best_at = np.zeros((n_envs, len(graph.stride)))
        self._stalled_at = np.full_like(self._best_at, np.inf)
        self._lowest = np.full(n_envs, np.inf)  # Unlike the best cost, by any margin.
        self._farthest_legs = np.zeros((2, *self._best_at.shape))

    def reset(self, rows: Array) -> None:
        """Forget the episodes of ``rows``."""
        self._idle[rows] = self._careful[rows] = 0
        self._stalled_at[rows] = np.inf

    def start_over(self, rows: Array) -> None:
        """Count from the next cost on, because these have arrived or have new goals."""
        self._best[rows], self._lowest[rows], self._idle[rows] = np.inf, np.inf, 0

    def shift(self, rows: Array, changes: Array) -> None:
        """Allow for changes in cost that a drifting goal has caused."""
        self._best[rows] += changes
        self._lowest[rows] += changes

    def wait(self, rows: Array, steps: Array) -> None:
        """Count the steps until the next choice."""
        self._idle[rows] += steps
        self._careful[rows] -= steps

    def are_careful(self, rows: Array) -> Array:
        """Say which have stalled of late."""
        return self._careful[rows] > 0

    def note(self, rows: Array, positions: Array, costs: Array) -> tuple[Array, Array]:
        """Return which rows have stalled, and which of them have stopped altogether."""
        graph = self._graph
        closer = np.isinf(costs) | (costs < self._best[rows] - graph.reach / 2)
        self._best[rows[closer]], self._idle[rows[closer]] = costs[closer], 0
        self._best_at[rows[closer]] = positions[closer]
        # An agent that still moves may be braking or rounding a corner: it gets twice as long.
        patience = _PATIENCE * self._leg_steps * (1 + self._apart(self._best_at[rows], positions))
        stalled = (self._idle[rows] >= patience) & graph.config.remember_failures
        stuck = stalled & (costs > self._latest[rows] - _INCHING * graph.reach)
        self._latest[rows] = costs
        return stalled, stuck

    def note_legs(self, rows: Array, costs: Array, positions: Array, subgoals: Array) -> None:
        """Take in the legs that are about to be tried, and the costs to the goal by them."""
        lower = costs <= self._lowest[rows]
        self._lowest[rows[lower]] = costs[lower]
        self._farthest_legs[:, rows[lower]] = positions[lower], subgoals[lower]

    def farthest_leg(self, row: int) -> Array:
        """Return both ends of the leg that began nearest to the goal since the last stall."""
        return self._farthest_legs[:, row]

    def stalls_again(self, row: int, position: Array) -> bool:
        """Whether a stall here follows another soon, or in the same place."""
        return bool(self._careful[row] > 0 or not self._apart(self._stalled_at[row], position))

    def grow_careful(self, row: int, position: Array, cost: float) -> None:
        """Record a stall, and count again from this cost."""
        self._careful[row] = _CAREFUL_LEGS * self._leg_steps
        self._best[row], self._lowest[row], self._idle[row] = cost, np.inf, 0
        self._best_at[row] = self._stalled_at[row] = position

    def _apart(self, places: Array, positions: Array) -> Array:
        return self._graph.distances(places, positions) > _SAME_PLACE * self._graph.spacing
