"""Step four of the pipeline: what all ways of following a route have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.graph import LandmarkGraph
from latent_agents.landmarks.search import shortest_routes
from latent_agents.planning import Plan

THERE_LEGS = 0.4  # A node this close is as good as reached.


class Follower(ABC):
    """Chooses subgoals for a batch of envs, and searches again when a goal has moved.

    Nodes are numbered like the graph's landmarks, and ``goal_node`` comes after them.

    Attributes:
        node: Each env's current subgoal.
        off_graph: Whether its goal is far from every landmark.
        no_route: Whether no way to its goal is left.
    """

    def __init__(self, graph: LandmarkGraph, n_envs: int) -> None:
        self.graph, self.goal_node = graph, len(graph.landmarks)
        self.node = np.full(n_envs, self.goal_node)
        self.off_graph, self.no_route = np.zeros((2, n_envs), dtype=bool)
        self._hold = np.zeros(n_envs, dtype=int)  # Steps until the next choice.
        shape = (n_envs, graph.landmarks.shape[1])
        self._goal, self._searched_goal, self._aims = np.full((3, *shape), np.inf)
        self._exits = np.full((n_envs, self.goal_node), np.inf)
        self._remaining = np.zeros((n_envs, self.goal_node + 1))
        self._following = np.full((n_envs, self.goal_node + 1), self.goal_node)
        self._points = np.concatenate([graph.landmarks, graph.landmarks[:1]])

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``."""
        self._goal[rows] = self._searched_goal[rows] = np.inf

    def subgoals(self, rows: Array, observation: Batch, arrived: Array | None = None) -> Array:
        """Advance ``rows`` by one step, and return what their agents should aim at.

        Args:
            rows: Indices into the batch.
            observation: Theirs, with the goal to plan for under ``desired_goal``.
            arrived: Whether each is at that goal by the task's own rule, if that is known.
        """
        # Most steps change nothing. For those, take and count_nonzero are NumPy's quickest calls.
        goals = observation["desired_goal"]
        if changed := np.count_nonzero(self._goal.take(rows, 0) != goals):
            self._goal[rows] = goals
            moved = self.graph.distances(self._searched_goal[rows], goals) > self.graph.spacing / 2
            if moved.any():
                self._retarget(rows[moved], goals[moved])
        hold = self._hold[rows] = self._hold[rows] - 1
        if choosing := np.count_nonzero(due := hold <= 0):
            seen = {key: part[due] for key, part in observation.items()}
            self._choose(rows[due], seen, None if arrived is None else arrived[due])
        if changed or choosing:
            self._aims[rows] = self._locate(self.node[rows], goals)
        return self._aims.take(rows, 0)

    def plan(self, row: int) -> Plan:
        """Return one env's subgoal and the route beyond it."""
        nodes = [self.node[row]]
        while nodes[-1] != self.goal_node:
            nodes.append(self._following[row, nodes[-1]])
        route = self._locate(np.array(nodes), self._goal[row])
        return Plan(route[-1], route[0], route, self.graph.landmarks)

    @abstractmethod
    def _choose(self, rows: Array, observation: Batch, arrived: Array | None) -> None:
        """Set ``node``, ``no_route`` and ``_hold`` for ``rows``."""

    def _retarget(self, rows: Array, goals: Array) -> None:
        self._searched_goal[rows], self._hold[rows] = goals, 0
        self.node[rows] = self.goal_node
        self.off_graph[rows] = ~self.graph.covers(goals)
        self._exits[rows] = self.graph.exit_costs(goals)
        for row in rows:
            self._search(row)

    def _search(self, row: int) -> None:
        routes = shortest_routes(self.graph.edges, *self._costs(row))
        self._remaining[row], self._following[row] = routes

    def _costs(self, row: int) -> tuple[Array, Array]:
        """Return what one env pays for each edge, and for leaving each node for the goal."""
        return self.graph.edge_costs, self._exits[row]

    def _locate(self, nodes: Array, goals: Array) -> Array:
        """Return where nodes are, given the goals that ``goal_node`` stands for."""
        return np.where(nodes[..., None] == self.goal_node, goals, self._points.take(nodes, 0))
