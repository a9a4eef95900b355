"""What all ways of following a route over places have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.interface import Follower
from latent_agents.landmarks.places.atlas import Atlas
from latent_agents.landmarks.search import shortest_routes
from latent_agents.planning import Plan

THERE = 0.4  # Subgoal horizons. A node this close is as good as reached.


class NodeFollower(Follower):
    """Holds each env's subgoal for a while, and searches again when its goal has moved.

    Nodes are numbered like the graph's landmarks, and ``goal_node`` comes after them.

    Attributes:
        node: Each env's current subgoal.
        no_route: Whether no way to its goal is left.
    """

    def __init__(self, graph: Atlas, n_envs: int) -> None:
        self.graph, self.regions, self.goal_node = graph, graph.regions, len(graph.landmarks)
        self.node = np.full(n_envs, self.goal_node)
        self.no_route, self._off_graph, self._on_subgoal = np.zeros((3, n_envs), dtype=bool)
        self._hold = np.zeros(n_envs, dtype=int)  # Steps until the next choice.
        # The steps until anyone's, for these goals, and how many have passed without being counted.
        self._calm, self._calm_goals, self._passed = 0, b"", 0
        shape = (n_envs, graph.landmarks.shape[1])
        self._goal, self._searched_goal, self._aims = np.full((3, *shape), np.inf)
        self._exits = np.full((n_envs, self.goal_node), np.inf)
        self._remaining = np.zeros((n_envs, self.goal_node + 1))
        self._following = np.full((n_envs, self.goal_node + 1), self.goal_node)
        self._points = np.concatenate([graph.landmarks, graph.landmarks[:1]])

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``."""
        self._goal[rows] = self._searched_goal[rows] = np.inf
        self._calm = 0

    def subgoals(self, rows: Array, observation: Batch, arrived: Array | None = None) -> Array:
        """Advance ``rows`` by one step, and return what their agents should aim at."""
        goals, is_everyone = observation["desired_goal"], len(rows) == len(self.node)
        # Most steps change nothing, and those must cost next to nothing.
        if is_everyone and self._passed + 1 < self._calm and goals.tobytes() == self._calm_goals:
            self._passed += 1
            return self._aims.copy()
        self._hold -= self._passed
        self._hold[rows] -= 1
        if changed := np.count_nonzero(self._goal.take(rows, 0) != goals):
            self._goal[rows] = goals
            moved = self.regions.distances(self._searched_goal[rows], goals)
            for row in rows[moved > self.regions.spacing / 2]:
                self._retarget(row, self._goal[row])
        if choosing := np.count_nonzero(due := self._hold[rows] <= 0):
            if choosing == len(rows):
                self._choose(rows, observation, arrived)
            else:
                seen = {key: part[due] for key, part in observation.items()}
                self._choose(rows[due], seen, None if arrived is None else arrived[due])
        if changed or choosing:
            self._aims[rows] = self._aim(rows, self.node[rows], goals)
            self._on_subgoal = self.node != self.goal_node
        self._passed, self._calm = 0, int(self._hold.min()) if is_everyone else 0
        self._calm_goals = goals.tobytes()
        return self._aims.take(rows, 0)

    def info(self, rows: Array) -> Batch:
        """Return new columns for ``info``."""
        return {
            "on_subgoal": self._on_subgoal.take(rows),
            "goal_off_graph": self._off_graph.take(rows),
            "no_route": self.no_route.take(rows),
        }

    def plan(self, row: int) -> Plan:
        """Return one env's subgoal and the route beyond it."""
        route = self._aim(np.array([row]), self._nodes_from(row, self.node[row]), self._goal[row])
        return replace(self.graph.nodes_as_plan, goal=route[-1], subgoal=route[0], route=route)

    @abstractmethod
    def _choose(self, rows: Array, observation: Batch, arrived: Array | None) -> None:
        """Set ``node``, ``no_route`` and ``_hold`` for ``rows``."""

    def _retarget(self, row: int, goal: Array) -> None:
        self._searched_goal[row], self._hold[row] = goal, 0
        self.node[row] = self.goal_node
        self._off_graph[row] = not self.regions.covers(goal)
        self._exits[row] = self.graph.exit_costs(goal)
        self._search(row)

    def _search(self, row: int) -> None:
        routes = shortest_routes(self.graph.edges, *self._costs(row))
        self._remaining[row], self._following[row] = routes

    def _costs(self, row: int) -> tuple[Array, Array]:
        """Return what one env pays for each edge, and for leaving each node for the goal."""
        return self.graph.edge_costs, self._exits[row]

    def _nodes_from(self, row: int, first: int) -> Array:
        nodes = [first]
        while nodes[-1] != self.goal_node:
            nodes.append(self._following[row, nodes[-1]])
        return np.array(nodes)

    def _locate(self, nodes: Array, goals: Array) -> Array:
        """Return where nodes are, given the goals that ``goal_node`` stands for."""
        return np.where(nodes[..., None] == self.goal_node, goals, self._points.take(nodes, 0))

    def _aim(self, rows: Array, nodes: Array, goals: Array) -> Array:
        """Return what the agents of ``rows`` are shown for these nodes."""
        return self._locate(nodes, goals)
