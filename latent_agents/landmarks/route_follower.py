"""The default follower: short legs choose the route, and the agent aims well ahead along it."""

import math
from collections.abc import Sequence

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.failures import FailureMemory
from latent_agents.landmarks.follower import THERE_LEGS, Follower
from latent_agents.landmarks.graph import LandmarkGraph
from latent_agents.landmarks.search import MASKED

_LOOKAHEAD = 1.25
_STRAIGHT = 0.87  # A route whose ends are this far apart, against its length.
_MAX_HOPS = 16
_COMMITMENT = 0.3  # The share of a trip's steps for which its subgoal is held. Arriving is slow.
_MOST_BEATS = 4
_SIDESTEP_BEATS = 3  # A stalled agent aims elsewhere for this long, which frees it from corners.
_SAME_WAY = 0.9  # The cosine between two directions that count as one.
_CAREFUL_LEGS = 3  # After a stall, the agent goes from node to node for this long.
_PATIENCE = 1.25  # Legs without progress that count as a failure.


class RouteFollower(Follower):
    """Commits to a subgoal, moves on before the agent brakes for it, and remembers failures.

    Attributes:
        failures: The memory of each env that has had a failure in its episode.
    """

    def __init__(self, graph: LandmarkGraph, n_envs: int) -> None:
        super().__init__(graph, n_envs)
        self.failures: dict[int, FailureMemory] = {}
        self._leg_steps = graph.reachability.leg_steps
        # Subgoals are held for whole beats, so that envs which start together choose together.
        self._beat = math.ceil(_COMMITMENT * self._leg_steps / 2)
        self._legs = graph.config.lookahead or _LOOKAHEAD
        self._straight_legs = max(graph.config.straight_lookahead, self._legs)
        self._hops = min(_MAX_HOPS, math.ceil(2 * self._straight_legs / max(graph.spacing, 1e-3)))
        self._best = np.full(n_envs, np.inf)  # The lowest cost to the goal seen so far.
        self._stalled = np.zeros(n_envs, dtype=int)  # Steps since then.
        self._careful = np.zeros(n_envs, dtype=int)  # Steps left without looking ahead.
        self._stalled_at = np.zeros_like(self._goal)

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``, and their failures."""
        super().reset(rows, seeds)
        self._stalled[rows] = self._careful[rows] = 0
        for row in rows:
            self.failures.pop(row, None)

    def _retarget(self, rows: Array, goals: Array) -> None:
        # A goal that drifts must not hide a stall, so only a jump starts the count again.
        jumped = self.graph.distances(self._searched_goal[rows], goals) > 2 * self.graph.spacing
        self._best[rows[jumped]] = np.inf
        drifted = rows[~jumped]
        nodes = self.node[drifted]
        before = self._remaining[drifted, nodes]
        super()._retarget(rows, goals)
        self.node[drifted] = nodes
        change = np.nan_to_num(self._remaining[drifted, nodes] - before, posinf=0, neginf=0)
        self._best[drifted] += change

    def _costs(self, row: int) -> tuple[Array, Array]:
        if row not in self.failures:
            return super()._costs(row)
        memory = self.failures[row]
        tolls = memory.tolls(self.graph.landmarks, self._searched_goal[row])
        return memory.edge_costs, self._exits[row] + tolls

    def _choose(self, rows: Array, observation: Batch, arrived: Array | None) -> None:
        positions, goals = observation["achieved_goal"], observation["desired_goal"]
        if arrived is None:
            arrived = self.graph.distances(positions, goals) <= self.graph.spacing
        resting, moving = rows[arrived], ~arrived
        self.node[resting], self.no_route[resting] = self.goal_node, False
        self._best[resting], self._stalled[resting] = np.inf, 0
        self._hold[resting] = 2 * self._beat
        if moving.any():
            self._steer(rows[moving], positions[moving], goals[moving])

    def _steer(self, rows: Array, positions: Array, goals: Array) -> None:
        nearby, costs = self._entries(rows, positions, goals)
        stalled = self._note_progress(rows, positions, costs.min(axis=1))
        for index in stalled.nonzero()[0]:
            costs[index] = self._recover(rows[index], positions[index], goals[index])
        entries = nearby[np.arange(len(rows)), costs.argmin(axis=1)]
        self.no_route[rows] = lost = np.isinf(costs.min(axis=1))
        entries[lost] = self.goal_node
        nodes, steps = self._look_ahead(rows, entries, positions, goals)
        beats = np.rint(steps * (_COMMITMENT / self._beat)).clip(1, _MOST_BEATS)
        nodes[stalled], beats[stalled] = entries[stalled], _SIDESTEP_BEATS
        self.node[rows] = nodes
        self._hold[rows] = hold = self._beat * beats.astype(int) if self.graph.config.commit else 1
        self._stalled[rows] += hold
        self._careful[rows] -= hold

    def _entries(self, rows: Array, positions: Array, goals: Array) -> tuple[Array, Array]:
        """Return the nodes around each position, and the cost to its goal through each."""
        nodes = np.column_stack([self.graph.around(positions), np.full(len(rows), self.goal_node)])
        points = self._locate(nodes, goals[:, None])
        costs = self.graph.trusted_cost(self.graph.reachability.steps(positions[:, None], points))
        costs[np.isinf(self._exits[rows, nodes[:, 0]]), -1] = np.inf  # The goal is not next door.
        costs += self._remaining[rows[:, None], nodes] + self._tolls(rows, positions, points)
        return nodes, costs

    def _recover(self, row: int, position: Array, goal: Array) -> Array:
        """Act on a stall, and return ``_entries``' costs for a step aside.

        Nodes that lie the way just tried, or too near to make the agent move, come last.
        """
        tried = self.node[row]
        if self._careful[row] > 0:  # Even a single hop failed, so the graph itself is wrong.
            memory = self.failures.setdefault(row, FailureMemory(self.graph))
            memory.add(position, self._locate(tried, goal))
            self._search(row)
        (nodes,), (costs,) = self._entries(np.array([row]), position[None], goal[None])
        self._careful[row] = _CAREFUL_LEGS * self._leg_steps
        self._best[row], self._stalled[row], self._stalled_at[row] = costs.min(), 0, position
        offsets = (self._locate(np.append(nodes, tried), goal) - position) / self.graph.stride
        lengths = np.linalg.norm(offsets, axis=1)
        same_way = offsets[:-1] @ offsets[-1] >= _SAME_WAY * lengths[:-1] * lengths[-1]
        return costs + MASKED * (same_way | (lengths[:-1] < self.graph.spacing / 2))

    def _note_progress(self, rows: Array, positions: Array, costs: Array) -> Array:
        """Return which rows have gone too long without getting closer to their goals."""
        closer = np.isinf(costs) | (costs < self._best[rows] - self.graph.reach / 2)
        self._best[rows[closer]], self._stalled[rows[closer]] = costs[closer], 0
        self._stalled_at[rows[closer]] = positions[closer]
        # An agent that still moves may be braking or rounding a corner: it gets twice as long.
        moving = self.graph.distances(self._stalled_at[rows], positions) > 2 * self.graph.spacing
        patience = _PATIENCE * self._leg_steps * (1 + moving)
        return (self._stalled[rows] >= patience) & self.graph.config.remember_failures

    def _look_ahead(
        self, rows: Array, entries: Array, positions: Array, goals: Array
    ) -> tuple[Array, Array]:
        """Return the last node of each route that is still a short trip away, and its steps."""
        graph, hops = self.graph, [entries]
        for _ in range(self._hops):
            hops.append(self._following[rows, hops[-1]])
        nodes = np.column_stack(hops)
        points = self._locate(nodes, goals[:, None])
        steps = graph.reachability.steps(positions[:, None], points)
        # A straight route has no wall to round, so the agent is trusted with more of it.
        along = graph.distances(points[:, :-1], points[:, 1:]).cumsum(axis=1)
        straight = graph.distances(points[:, :1], points[:, 1:]) >= _STRAIGHT * along
        horizon = self._leg_steps * np.where(straight, self._straight_legs, self._legs)
        open_ahead = self._tolls(rows, positions, points) == 0
        easy = (steps[:, 1:] <= (graph.config.max_edge or horizon)) & open_ahead[:, 1:]
        easy &= self._careful[rows, None] <= 0
        there = (steps <= THERE_LEGS * self._leg_steps) & open_ahead
        passed = easy | there[:, :-1]
        one_by_one = np.logical_and.accumulate(passed, axis=1).sum(axis=1)
        in_sight = (np.arange(1, self._hops + 1) * (easy & straight)).max(axis=1)
        chosen = np.arange(len(rows)), np.maximum(one_by_one, in_sight)
        return nodes[chosen], steps[chosen]

    def _tolls(self, rows: Array, positions: Array, points: Array) -> Array:
        tolls = np.zeros(points.shape[:2])
        for index, row in enumerate(rows.tolist() if self.failures else ()):
            if row in self.failures:
                tolls[index] = self.failures[row].tolls(positions[index], points[index])
        return tolls
