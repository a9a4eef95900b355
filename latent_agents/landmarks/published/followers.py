"""How the published planners follow their graphs: L3P, MSS and SORB greedily, SGM node by node."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from latent_agents.arrays import Array, Batch, state_of
from latent_agents.landmarks.places.atlas import Atlas
from latent_agents.landmarks.places.follower import THERE, NodeFollower
from latent_agents.landmarks.published.search import MASKED, soft_costs


class _ScoringFollower(NodeFollower):
    """A follower that asks for the steps from the agent's state to every node."""

    @property
    def _at_node(self) -> float:
        """Steps within which a node is reached. In the sources' envs, one step spans as much."""
        return THERE * self.graph.reachability.leg_steps

    def _steps_to_nodes(self, observation: Batch) -> Array:
        points = self._locate(np.arange(self.goal_node + 1), observation["desired_goal"][:, None])
        positions, states = observation["achieved_goal"], state_of(observation)
        return self.graph.reachability.steps(positions[:, None], points, states[:, None])


class GreedyFollower(_ScoringFollower):
    """Aims at the node within ``max_edge`` whose steps plus remaining cost are lowest.

    With a temperature the node is sampled. With ``commit`` it is held for its predicted steps,
    and cannot be chosen twice in a row.
    """

    def __init__(self, graph: Atlas, n_envs: int) -> None:
        super().__init__(graph, n_envs)
        self._previous = np.full(n_envs, -1)
        self._generators = [np.random.default_rng(row) for row in range(n_envs)]

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``, and seed their sampling."""
        super().reset(rows, seeds)
        self._previous[rows] = -1
        for row, seed in zip(rows, seeds, strict=True):
            if seed is not None:
                self._generators[row] = np.random.default_rng([seed, 1])

    def _search(self, row: int) -> None:
        super()._search(row)  # The exact route is still the one that is drawn.
        if temperature := self.graph.config.temperature:
            self._remaining[row] = soft_costs(self.graph.edges, *self._costs(row), temperature)

    def _choose(self, rows: Array, observation: Batch, arrived: Array | None) -> None:
        config, limit = self.graph.config, self.graph.longest_edge
        steps = self._steps_to_nodes(observation)
        costs = steps + MASKED * (steps > limit) + np.minimum(self._remaining[rows], MASKED)
        self.no_route[rows] = costs.min(axis=1) >= MASKED
        if config.commit:
            costs += MASKED * (np.arange(self.goal_node + 1) == self._previous[rows, None])
        else:  # A stored state in motion beats an agent at rest on it, which would wait for ever.
            costs[:, :-1] += MASKED * (steps[:, :-1] < min(self._at_node, limit / 2))
        if config.temperature:  # Adding Gumbel noise to the scores samples their softmax.
            noise = [self._generators[row].gumbel(size=costs.shape[1]) for row in rows]
            costs -= config.temperature * np.array(noise)
        nodes = costs.argmin(axis=1)
        local = steps[:, -1] <= min(config.local_horizon, limit)
        self.node[rows] = np.where(local, self.goal_node, nodes)
        self._previous[rows[~local]] = nodes[~local]
        predicted = np.minimum(steps[np.arange(len(rows)), nodes], limit)
        self._hold[rows] = np.where(local | (not config.commit), 1, np.ceil(predicted) + 1)


class WaypointFollower(_ScoringFollower):
    """Visits each node of the route with fewest hops, and deletes an edge that takes too long.

    Attributes:
        deleted: For each env, the indices of the edges that it gave up on.
    """

    def __init__(self, graph: Atlas, n_envs: int) -> None:
        super().__init__(graph, n_envs)
        self.deleted: defaultdict[int, list[int]] = defaultdict(list)
        self._came_from = np.full(n_envs, -1)
        self._waited = np.zeros(n_envs, dtype=int)
        self._barred = np.zeros((n_envs, self.goal_node), dtype=bool)

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``, and what they deleted."""
        super().reset(rows, seeds)
        for row in rows:
            self.deleted.pop(row, None)

    def _retarget(self, row: int, goal: Array) -> None:
        super()._retarget(row, goal)
        self._came_from[row], self._barred[row] = -1, False

    def _costs(self, row: int) -> tuple[Array, Array]:
        costs = self.graph.edge_costs.copy()
        costs[self.deleted[row]] = np.inf
        return costs, self._exits[row]

    def _choose(self, rows: Array, observation: Batch, arrived: Array | None) -> None:
        self._hold[rows] = 1
        self._waited[rows] += 1
        for row, steps in zip(rows, self._steps_to_nodes(observation), strict=True):
            node = self.node[row]
            if node == self.goal_node and self._came_from[row] < 0:
                self._enter(row, steps)
            elif node != self.goal_node and self._is_at(node, steps):
                self._came_from[row], self.node[row] = node, self._following[row, node]
                self._waited[row] = 0
            elif self._waited[row] > 3 * self.graph.longest_edge:
                self._give_up(row, steps)

    def _is_at(self, node: int, steps: Array) -> bool:
        """Whether the agent is as close to each of the node's neighbours as the node is."""
        leaving = self.graph.edges[:, 0] == node
        excess = steps[self.graph.edges[leaving, 1]] - self.graph.links.steps[leaving]
        return bool(
            steps[node] < min(self._at_node, self.graph.longest_edge / 2)
            or excess.max(initial=-np.inf) <= 1
        )

    def _give_up(self, row: int, steps: Array) -> None:
        edge = self._came_from[row], self.node[row]
        self.deleted[row].extend(np.flatnonzero((self.graph.edges == edge).all(axis=1)))
        if edge[0] < 0:
            self._barred[row, edge[1]] = True
        self._search(row)
        self._enter(row, steps)

    def _enter(self, row: int, steps: Array) -> None:
        """Head for the goal if it is in reach, else for the nearest node that leads there."""
        usable = np.isfinite(self._remaining[row, :-1]) & ~self._barred[row]
        in_reach = steps[-1] <= self.graph.longest_edge
        self.no_route[row] = not (usable.any() or in_reach)
        nearest = np.where(usable, steps[:-1], np.inf).argmin()
        self.node[row] = self.goal_node if in_reach or self.no_route[row] else nearest
        self._came_from[row], self._waited[row] = -1, 0
