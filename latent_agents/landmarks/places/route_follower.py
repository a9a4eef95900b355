"""The default follower: short edges choose the route, and the agent aims well ahead along it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.interface import Route
from latent_agents.landmarks.places.atlas import Atlas
from latent_agents.landmarks.places.failures import FailureMemory
from latent_agents.landmarks.places.follower import THERE, NodeFollower
from latent_agents.landmarks.places.progress import INTERVAL, Progress
from latent_agents.planning import Plan

_STRAIGHT = 0.87  # A route whose ends are this far apart, against its length.
_MAX_HOPS = 16
_COMMITMENT = 0.3  # The share of a trip's steps for which its subgoal is held. Arriving is slow.
_MOST_INTERVALS = 4
_SIDESTEP_INTERVALS = 3  # A stuck agent aims elsewhere for this long, which frees it from corners.
_SIDESTEP = 0.55  # Strides. Agents take a nearer subgoal to be reached already.
_SAME_WAY = 0.9  # The cosine between two directions that count as one.
_COARSE_STEPS = 6
_LAST_RESORT = 1e9


class RouteFollower(NodeFollower):
    """Commits to a subgoal, moves on before the agent brakes for it, and remembers failures.

    Attributes:
        failures: The memory of each env that has had a failure in its episode.
        goal_context: The context in which each env is to reach its goal, or -1 for any.
    """

    def __init__(self, graph: Atlas, n_envs: int) -> None:
        super().__init__(graph, n_envs)
        graph.tabulate()
        self.failures: dict[int, FailureMemory] = {}
        self._horizon = graph.reachability.leg_steps
        self._interval = math.ceil(INTERVAL * self._horizon)
        self._near, self._far = graph.lookaheads
        reach = 2 * self._far / self._horizon / max(self.regions.spacing, 1e-3)
        self._hops = np.arange(1, min(_MAX_HOPS, math.ceil(reach)) + 1)
        self._at_node = self.regions.spacing / 4
        # Where an edge takes only a few steps, as on a grid, agents can arrive between choices.
        self._is_coarse = graph.step_scale * graph.typical_edge <= _COARSE_STEPS
        self._progress = Progress(graph, n_envs)
        self._goal_place, self._context = np.zeros((2, n_envs), dtype=int)
        self.goal_context = np.full(n_envs, -1)
        self._aiming_at_goal = np.zeros(n_envs, dtype=bool)
        self._position = np.zeros_like(self._goal)
        self._jumps = graph.edges[graph.links.jumps]
        self._can_leap = bool(len(graph.crossings.jumps)) or len(self.regions.contexts) > 1
        self._walk_on = self._following.copy()  # Like it, but ending where the route jumps.

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``, and their failures."""
        super().reset(rows, seeds)
        self._progress.reset(rows)
        for row in rows:
            self.failures.pop(row, None)

    def subgoals(self, rows: Array, observation: Batch, arrived: Array | None = None) -> Array:
        """Advance ``rows`` by one step. After a jump or a change of context they choose at once."""
        if self._can_leap:
            positions, contexts = (
                observation["achieved_goal"],
                self.regions.contexts.of(observation),
            )
            leapt = self.regions.distances(self._position[rows], positions) > self.graph.leap
            leapt |= contexts != self._context[rows]
            self._position[rows], self._context[rows] = positions, contexts
            if np.count_nonzero(leapt):
                self._hold[rows[leapt]] = self._calm = 0
                self._progress.leap(rows[leapt])
        if self._is_coarse:
            gaps = self.regions.distances(self._aims[rows], observation["achieved_goal"])
            if np.count_nonzero(there := (gaps <= self._at_node) & self._on_subgoal[rows]):
                self._hold[rows[there]] = self._calm = 0
        return super().subgoals(rows, observation, arrived)

    def plan(self, row: int) -> Plan:
        """Return one env's subgoal, the route beyond it, and its context."""
        plan = super().plan(row)
        return plan if plan.contexts is None else replace(plan, context=int(self._context[row]))

    def route(self, observation: Batch) -> Route | None:
        """Return the whole route of the first env, from a batch of one observation."""
        rows, here = np.zeros(1, int), self.regions.node_of(observation)
        positions, goals = observation["achieved_goal"], observation["desired_goal"]
        self._retarget(0, goals[0])
        nearby, costs = self._entries(rows, here, positions, goals)
        if np.isinf(costs.min()):
            return None
        nodes = self._nodes_from(0, nearby[0, costs.argmin()])
        first = self._sight(rows, here, positions, goals, nodes[None, :1])[1].item()
        first *= self.graph.step_scale
        steps = first + self.graph.steps_onward(self._following[0], goals[0])[nodes].sum()
        return Route(self._aim(rows, nodes, goals), float(steps))

    def _retarget(self, row: int, goal: Array) -> None:
        # A goal that drifts must not hide a stall, so only a jump starts the count again.
        jumped = self.regions.distances(self._searched_goal[row], goal) > 2 * self.regions.spacing
        node = self.node[row]
        before = self._remaining[row, node]
        self._goal_place[row] = self.regions.place_of(goal)
        super()._retarget(row, goal)
        if jumped:
            self._progress.new_goal(row)
            self._aiming_at_goal[row] = False
        else:
            self.node[row], after = node, self._remaining[row, node]
            self._progress.shift(row, after - before if math.isfinite(after + before) else 0)

    def _search(self, row: int) -> None:
        if (wanted := self.goal_context[row]) >= 0:
            self._exits[row, np.arange(self.goal_node) % len(self.regions.contexts) != wanted] = (
                np.inf
            )
        super()._search(row)
        walk_on = self._walk_on[row]
        walk_on[:] = self._following[row]
        take_offs = self._jumps[walk_on[self._jumps[:, 0]] == self._jumps[:, 1], 0]
        walk_on[take_offs] = take_offs

    def _costs(self, row: int) -> tuple[Array, Array]:
        if row not in self.failures:
            return super()._costs(row)
        memory, exits = self.failures[row], self._exits[row].copy()
        (nodes,) = np.nonzero(np.isfinite(exits))
        exits[nodes] += memory.penalties(nodes, self._points[nodes], self._searched_goal[row])
        return memory.edge_costs, exits

    def _aim(self, rows: Array, nodes: Array, goals: Array) -> Array:
        points = self._locate(nodes, goals)
        if len(self._jumps):
            jumping = (self._walk_on[rows, nodes] == nodes) & (nodes != self.goal_node)
            points[jumping] = self.graph.take_off_aims[nodes[jumping]]
        return points

    def _choose(self, rows: Array, observation: Batch, arrived: Array | None) -> None:
        positions, goals = observation["achieved_goal"], observation["desired_goal"]
        if arrived is None:  # An agent that rests beside its goal must not be taken to stall.
            arrived = self.regions.distances(positions, goals) <= self.regions.spacing
            arrived &= self._aiming_at_goal[rows]
        if np.count_nonzero(arrived):
            resting, moving = rows[arrived], ~arrived
            self.node[resting], self.no_route[resting] = self.goal_node, False
            self._progress.start_over(resting)
            self._hold[resting] = 2 * self._interval
            rows, observation = rows[moving], {key: at[moving] for key, at in observation.items()}
        if len(rows):
            self._steer(rows, observation)

    def _steer(self, rows: Array, observation: Batch) -> None:
        positions, goals = observation["achieved_goal"], observation["desired_goal"]
        here = self.regions.node_of(observation)
        nearby, costs = self._entries(rows, here, positions, goals)
        lowest = costs.min(axis=1)
        stalled, stuck = self._progress.note(rows, positions, lowest)
        for index in stalled.nonzero()[0]:
            one = [part[index : index + 1] for part in (rows, here, positions, goals)]
            costs[index] = self._recover(*one)
            if stuck[index]:
                costs[index] += _LAST_RESORT * self._poor_ways_out(nearby[index], *one)
            lowest[index] = costs[index].min()
        entries = nearby[np.arange(len(rows)), costs.argmin(axis=1)]
        self.no_route[rows] = lost = np.isinf(lowest)
        entries[lost | self._progress.direct[rows]] = self.goal_node
        nodes, steps = self._look_ahead(rows, here, positions, goals, entries)
        holds = self._hold[rows] = self._commitments(nodes, steps)
        if np.count_nonzero(stuck):  # A step aside is no try at progress.
            nodes[stuck], holds[stuck] = entries[stuck], 0
            self._hold[rows[stuck]] = _SIDESTEP_INTERVALS * self._interval
        self.node[rows], self._aiming_at_goal[rows] = nodes, nodes == self.goal_node
        self._progress.set_out(rows, lowest, positions, self._aim(rows, nodes, goals), holds)

    def _commitments(self, nodes: Array, steps: Array) -> Array:
        """Return how long to hold subgoals: whole intervals, unless the agent is there sooner."""
        if not self.graph.config.commit:
            return np.ones_like(nodes)
        steps = steps * self.graph.step_scale
        intervals = np.minimum(np.rint(steps * (_COMMITMENT / self._interval)), _MOST_INTERVALS)
        least = np.where(nodes == self.goal_node, self._interval, np.minimum(steps, self._interval))
        return np.maximum(self._interval * intervals, np.maximum(least, 1)).astype(int)

    def _sight(
        self, rows: Array, here: Array, positions: Array, goals: Array, nodes: Array
    ) -> tuple[Array, Array, Array]:
        """Return where each agent's row of nodes is, its steps straight there, and penalties."""
        at_goal, count = nodes == self.goal_node, len(self.regions.contexts)
        points = np.where(at_goal[..., None], goals[:, None], self._points.take(nodes, 0))
        goal_nodes = self._goal_place[rows] * count + here % count
        ends = np.where(at_goal, goal_nodes[:, None], nodes)
        steps = self.graph.steps(positions[:, None], here[:, None], points, ends)
        penalties = np.zeros(nodes.shape)
        for index, row in enumerate(rows.tolist() if self.failures else ()):
            if memory := self.failures.get(row):
                penalties[index] = memory.penalties(here[index], positions[index], points[index])
        return points, steps, penalties

    def _entries(
        self, rows: Array, here: Array, positions: Array, goals: Array
    ) -> tuple[Array, Array]:
        """Return the nodes around each agent, and the cost to its goal through each."""
        nodes = self.graph.ways_out[here]  # Its last column repeats the node itself.
        nodes[np.isfinite(self._exits[rows, here]), -1] = self.goal_node  # It is next door.
        _, steps, penalties = self._sight(rows, here, positions, goals, nodes)
        costs = self.graph.trusted_cost(steps)
        return nodes, costs + penalties + self._remaining[rows[:, None], nodes]

    def _recover(self, rows: Array, here: Array, positions: Array, goals: Array) -> Array:
        """Make one stalled agent careful, or note a failure. Return its entries' costs after."""
        row = rows.item()
        if self._progress.stalls_again(row, positions[0]):  # Even single hops failed.
            memory = self.failures.setdefault(row, FailureMemory(self.graph))
            memory.add(here[0], *self._progress.farthest_trip(row))  # It may have slid off since.
            self._search(row)
        costs = self._entries(rows, here, positions, goals)[1][0]
        self._progress.grow_careful(row, positions[0], costs.min())
        return costs

    def _poor_ways_out(
        self, nodes: Array, rows: Array, here: Array, positions: Array, goals: Array
    ) -> Array:
        """Rate nodes: 1 for the way one agent just tried, up to 1 if too near to make it move."""
        points = self._locate(np.append(nodes, self.node[rows]), goals)
        offsets = (points - positions) / self.regions.stride
        lengths = np.linalg.norm(offsets, axis=1)
        same_way = offsets[:-1] @ offsets[-1] >= _SAME_WAY * lengths[:-1] * lengths[-1]
        useless = same_way | (lengths[:-1] < self.regions.spacing / 2)
        return np.maximum(useless, 1 - lengths[:-1] / _SIDESTEP)

    def _look_ahead(
        self, rows: Array, here: Array, positions: Array, goals: Array, entries: Array
    ) -> tuple[Array, Array]:
        """Return the last node of each route that is still a short trip away, and its steps."""
        hops, offsets = [entries], rows * (self.goal_node + 1)
        for _ in self._hops:
            hops.append(self._walk_on.take(offsets + hops[-1]))
        nodes = np.array(hops).T
        points, steps, penalties = self._sight(rows, here, positions, goals, nodes)
        # A straight route has no wall to round, so the agent is trusted with more of it.
        along = self.regions.distances(points[:, :-1], points[:, 1:]).cumsum(axis=1)
        straight = self.regions.distances(points[:, :1], points[:, 1:]) >= _STRAIGHT * along
        trips = steps + _LAST_RESORT * penalties
        easy = trips[:, 1:] <= np.where(straight, self._far, self._near)
        easy &= ~self._progress.are_careful(rows)[:, None]
        if footprint := self.graph.footprint:
            easy &= footprint.holds(positions[:, None], points[:, 1:], self.regions)
        # A node is passed once it is close, unless the line to the next is known to be unfit.
        onward = np.isfinite(steps[:, 1:]) | (nodes[:, :-1] == here[:, None])
        there = trips[:, :-1] <= THERE * self._horizon
        there[:, 0] |= self.regions.distances(positions, points[:, 0]) <= self._at_node
        passed = easy | there & onward
        one_by_one = np.logical_and.accumulate(passed, axis=1).sum(axis=1)
        in_sight = (self._hops * (easy & straight)).max(axis=1)
        chosen = np.arange(len(rows)), np.maximum(one_by_one, in_sight)
        return nodes[chosen], steps[chosen]
