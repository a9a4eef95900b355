"""Noticing when agents get no closer to their goals, and how badly."""

import math

import numpy as np
from numpy.typing import ArrayLike

from latent_agents.arrays import Array
from latent_agents.landmarks.places.atlas import Atlas

INTERVAL = 0.15
"""Subgoal horizons. Subgoals are held for whole intervals, so envs choose in step."""

_PATIENCE = 1.25  # Subgoal horizons without progress that count as a stall.
_CAREFUL = 3  # Subgoal horizons after a stall, in which the agent goes from node to node.
_INCHING = 0.01  # Typical edges. A stalled agent that gains less in an interval is stuck.
_SAME_PLACE = 2  # Spacings.


def patience(arrivals: ArrayLike) -> int:
    """Return how long to leave alone an agent that took these steps to its goals unaided."""
    return math.ceil(1.25 * np.quantile(np.asarray(arrivals), 0.9))


class Progress:
    """Watches each env's cost to its goal, whenever it chooses a subgoal.

    Attributes:
        direct: Which envs are shown the task's own goal, since they have not stalled yet.
    """

    def __init__(self, graph: Atlas, n_envs: int) -> None:
        self._graph, self._horizon = graph, graph.reachability.leg_steps
        self.direct = np.zeros(n_envs, dtype=bool)
        self._best, self._latest = np.full((2, n_envs), np.inf)
        self._lowest = np.full(n_envs, np.inf)  # Unlike the best cost, by any margin.
        # Each env counts its steps. The others are times by that clock.
        self._clock, self._best_time, self._careful_until, self._trusted_until = np.zeros(
            (4, n_envs), dtype=int
        )
        self._last_hold = np.zeros(n_envs, dtype=int)
        self._best_at = np.zeros((n_envs, graph.landmarks.shape[1]))
        self._stalled_at = np.full_like(self._best_at, np.inf)
        self._farthest_trips = np.zeros((2, *self._best_at.shape))

    def reset(self, rows: Array) -> None:
        """Forget the episodes of ``rows``."""
        self._careful_until[rows], self._stalled_at[rows] = 0, np.inf

    def start_over(self, rows: Array | int) -> None:
        """Count from the next cost on."""
        self._best[rows] = self._lowest[rows] = np.inf

    def new_goal(self, row: int) -> None:
        """Start over, and leave an agent that needs no landmarks alone for a while."""
        self.start_over(row)
        if (steps := self._graph.direct_steps) is not None:
            self.direct[row], self._trusted_until[row] = True, self._clock[row] + steps

    def leap(self, rows: Array) -> None:
        """Start over after a jump or a change of context, which ends the need for care."""
        self.start_over(rows)
        self._careful_until[rows] = 0

    def shift(self, row: int, change: float) -> None:
        """Allow for a change in cost that a drifting goal has caused."""
        self._best[row] += change
        self._lowest[row] += change

    def are_careful(self, rows: Array) -> Array:
        """Say which have stalled of late."""
        return self._careful_until[rows] > self._clock[rows]

    def note(self, rows: Array, positions: Array, costs: Array) -> tuple[Array, Array]:
        """Return which rows have stalled, and which of them have stopped altogether."""
        graph, now, latest = self._graph, self._clock[rows], self._latest[rows]
        self._latest[rows] = costs
        closer = np.isinf(costs) | (costs < self._best[rows] - graph.typical_edge / 2)
        better = rows[closer]
        self._best[better], self._best_time[better] = costs[closer], now[closer]
        self._best_at[better] = positions[closer]
        idle, patience = now - self._best_time[rows], _PATIENCE * self._horizon
        stalled = idle >= patience
        if not np.count_nonzero(stalled):
            return stalled, stalled
        # An agent that still moves may be braking or rounding a corner: it gets twice as long.
        stalled &= (idle >= 2 * patience) | ~self._apart(self._best_at[rows], positions)
        stalled &= now >= self._trusted_until[rows]
        self.direct[rows[stalled]] = False
        stalled &= graph.config.remember_failures
        share = np.minimum(self._last_hold[rows] / (INTERVAL * self._horizon), 1)
        return stalled, stalled & (costs > latest - share * _INCHING * graph.typical_edge)

    def set_out(
        self, rows: Array, costs: Array, positions: Array, subgoals: Array, steps: Array
    ) -> None:
        """Take in the trips about to be tried, their costs to the goal, and their steps."""
        self._clock[rows] += steps
        self._last_hold[rows] = np.where(steps, steps, self._horizon)
        lower = costs <= self._lowest[rows]
        nearer = rows[lower]
        self._lowest[nearer] = costs[lower]
        self._farthest_trips[:, nearer] = positions[lower], subgoals[lower]

    def farthest_trip(self, row: int) -> Array:
        """Return both ends of the trip that began nearest to the goal since the last stall."""
        return self._farthest_trips[:, row]

    def stalls_again(self, row: int, position: Array) -> bool:
        """Whether a stall here follows another soon, or in the same place."""
        soon = self._careful_until[row] > self._clock[row]
        return bool(soon or not self._apart(self._stalled_at[row], position))

    def grow_careful(self, row: int, position: Array, cost: float) -> None:
        """Record a stall, and count again from this cost."""
        self._careful_until[row] = self._clock[row] + _CAREFUL * self._horizon
        self._best[row], self._lowest[row], self._best_time[row] = cost, np.inf, self._clock[row]
        self._best_at[row] = self._stalled_at[row] = position

    def _apart(self, places: Array, positions: Array) -> Array:
        regions = self._graph.regions
        return regions.distances(places, positions) > _SAME_PLACE * regions.spacing
