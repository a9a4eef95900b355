"""The default follower: short legs choose the route, and the agent aims well ahead along it."""

import math
from collections.abc import Sequence

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.failures import FailureMemory
from latent_agents.landmarks.follower import THERE_LEGS, Follower
from latent_agents.landmarks.graph import LandmarkGraph
from latent_agents.landmarks.progress import Progress
from latent_agents.landmarks.search import MASKED

_LOOKAHEAD = 1.25
_STRAIGHT = 0.87  # A route whose ends are this far apart, against its length.
_MAX_HOPS = 16
_COMMITMENT = 0.3  # The share of a trip's steps for which its subgoal is held. Arriving is slow.
_MOST_BEATS = 4
_SIDESTEP_BEATS = 3  # A stuck agent aims elsewhere for this long, which frees it from corners.
_SAME_WAY = 0.9  # The cosine between two directions that count as one.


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
        self._progress = Progress(graph, n_envs)

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``, and their failures."""
        super().reset(rows, seeds)
        self._progress.reset(rows)
        for row in rows:
            self.failures.pop(row, None)

    def _retarget(self, rows: Array, goals: Array) -> None:
        # A goal that drifts must not hide a stall, so only a jump starts the count again.
        jumped = self.graph.distances(self._searched_goal[rows], goals) > 2 * self.graph.spacing
        self._progress.start_over(rows[jumped])
        drifted = rows[~jumped]
        nodes = self.node[drifted]
        before = self._remaining[drifted, nodes]
        super()._retarget(rows, goals)
        self.node[drifted] = nodes
        change = np.nan_to_num(self._remaining[drifted, nodes] - before, posinf=0, neginf=0)
        self._progress.shift(drifted, change)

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
        self._progress.start_over(resting)
        self._hold[resting] = 2 * self._beat
        if moving.any():
            self._steer(rows[moving], positions[moving], goals[moving])

    def _steer(self, rows: Array, positions: Array, goals: Array) -> None:
        nearby, costs = self._entries(rows, positions, goals)
        stalled, stuck = self._progress.note(rows, positions, costs.min(axis=1))
        for index in stalled.nonzero()[0]:
            row, position, goal = rows[index], positions[index], goals[index]
            costs[index] = self._recover(row, position, goal)
            if stuck[index]:
                costs[index] += MASKED * self._are_no_way_out(row, nearby[index], position, goal)
        entries = nearby[np.arange(len(rows)), costs.argmin(axis=1)]
        self.no_route[rows] = lost = np.isinf(costs.min(axis=1))
        entries[lost] = self.goal_node
        nodes, steps = self._look_ahead(rows, entries, positions, goals)
        beats = np.rint(steps * (_COMMITMENT / self._beat)).clip(1, _MOST_BEATS).astype(int)
        holds = self._beat * beats if self.graph.config.commit else np.ones_like(beats)
        self.node[rows] = np.where(stuck, entries, nodes)
        self._hold[rows] = np.where(stuck, _SIDESTEP_BEATS * self._beat, holds)
        subgoals = self._locate(self.node[rows], goals)
        self._progress.note_legs(rows, costs.min(axis=1), positions, subgoals)
        self._progress.wait(rows, holds * ~stuck)  # A step aside is no try at progress.

    def _entries(self, rows: Array, positions: Array, goals: Array) -> tuple[Array, Array]:
        """Return the nodes around each position, and the cost to its goal through each."""
        nodes = np.column_stack([self.graph.around(positions), np.full(len(rows), self.goal_node)])
        points = self._locate(nodes, goals[:, None])
        costs = self.graph.trusted_cost(self.graph.reachability.steps(positions[:, None], points))
        costs[np.isinf(self._exits[rows, nodes[:, 0]]), -1] = np.inf  # The goal is not next door.
        costs += self._remaining[rows[:, None], nodes] + self._tolls(rows, positions, points)
        return nodes, costs

    def _recover(self, row: int, position: Array, goal: Array) -> Array:
        """Grow careful after a stall, or note a failure. Return ``_entries``' costs after that."""
        if self._progress.stalls_again(row, position):  # Even single hops failed.
            memory = self.failures.setdefault(row, FailureMemory(self.graph))
            memory.add(*self._progress.farthest_leg(row))  # The agent may have slid off since.
            self._search(row)
        costs = self._entries(np.array([row]), position[None], goal[None])[1][0]
        self._progress.grow_careful(row, position, costs.min())
        return costs

    def _are_no_way_out(self, row: int, nodes: Array, position: Array, goal: Array) -> Array:
        """Mark the nodes that lie the way just tried, or too near to make the agent move."""
        points = self._locate(np.append(nodes, self.node[row]), goal)
        offsets = (points - position) / self.graph.stride
        lengths = np.linalg.norm(offsets, axis=1)
        same_way = offsets[:-1] @ offsets[-1] >= _SAME_WAY * lengths[:-1] * lengths[-1]
        return same_way | (lengths[:-1] < self.graph.spacing / 2)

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
        easy &= ~self._progress.are_careful(rows)[:, None]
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
