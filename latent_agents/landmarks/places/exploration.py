"""Gathering experience: short trips nearby, and planned journeys to the edge of what is known."""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order
from scipy.spatial import KDTree

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.places.atlas import Atlas
from latent_agents.landmarks.places.nodes import thin
from latent_agents.landmarks.places.route_follower import RouteFollower
from latent_agents.landmarks.search import adjacency

TRIP_HORIZONS = 2  # A trip is given up after this long.
_TRIP_STRIDES = 1.3  # The typical length of a trip.
_TRIPS_PER_STAY = 6
_INTO_THE_UNKNOWN = 0.3  # The share of trips that aim at any point instead of a visited one.
_JOURNEY_HORIZONS = 40
_HOPELESS = 64  # Subgoal horizons of penalty. No journey needs such an edge.
_JOURNEY_FAILURES = 3
_UNSEEN_PASSES = 0.5  # Keeps a context in which a place was never visited from drawing everyone.
_WORTH_A_JOURNEY = 0.4  # A landmark visited at most this often, compared with the agent's own.


class Explorer:
    """Sets goals for a batch of envs, whose agents know only how to reach nearby ones.

    Each env makes a few trips to random goals around it. Then, if the graph has a landmark that
    was seldom visited, it follows a route there and makes its next trips from that place.

    Args:
        n_envs: The size of the batch.
        stride: The unit of each goal coordinate.
        leg_steps: The subgoal horizon.
        rng: The source of all choices.

    Attributes:
        targets: Where each env's trip or journey ends.
        trip: A number for each env's current trip, never used twice; -1 on a journey.
    """

    def __init__(
        self,
        n_envs: int,
        stride: Array,
        leg_steps: int,
        rng: np.random.Generator,
    ) -> None:
        self._stride, self._leg_steps, self._rng = stride, leg_steps, rng
        self.trip = np.full(n_envs, -1)
        self._trips_started = 0
        self.targets = np.zeros((n_envs, len(stride)))
        self._steps_left, self._trips_left = np.zeros((2, n_envs), dtype=int)
        self._rows = np.arange(n_envs)
        self._follower: RouteFollower | None = None

    def update(self, visited: Array, graph: Atlas | None) -> None:
        """Take in the goals reached so far, each as often as it was, and any routes known."""
        points = visited / self._stride
        self._places = KDTree(points[thin(points, 0.1)])
        self._follower = RouteFollower(graph, len(self._rows)) if graph else None
        if graph:
            count = len(graph.regions.points)
            visits = np.bincount(graph.regions.place_of(visited), minlength=count)[:, None]
            passes = graph.crossings.passes.reshape(count, -1) + _UNSEEN_PASSES
            self._visits = 1 + (visits * passes / passes.sum(axis=1, keepdims=True)).ravel()
            ways = graph.edges[graph.links.penalties < _HOPELESS * self._leg_steps]
            self._ways = adjacency(ways, np.ones(len(ways)), len(graph.landmarks))

    def restart(self, rows: Array) -> None:
        """Note that ``rows`` began new episodes."""
        self._steps_left[rows] = self._trips_left[rows] = 0

    def goals(self, observation: Batch, arrived: Array) -> Array:
        """Advance by one step, given which envs are at their ``targets``; return their goals."""
        self._steps_left -= 1
        for row, memory in self._follower.failures.items() if self._follower else ():
            if self.trip[row] < 0 and len(memory) >= _JOURNEY_FAILURES:
                self._steps_left[row] = 0
        if self._follower:
            wanted = self._follower.goal_context
            there = wanted == self._follower.regions.contexts.of(observation)
            arrived = arrived & (there | (wanted < 0) | (self.trip >= 0))
        (idle,) = np.nonzero(arrived | (self._steps_left <= 0))
        if len(idle):
            self._move_on(idle, {key: part[idle] for key, part in observation.items()})
        goals = self.targets.copy()
        (travelling,) = np.nonzero(self.trip < 0)
        if self._follower and len(travelling):
            seen = {key: part[travelling] for key, part in observation.items()}
            seen["desired_goal"] = goals[travelling]
            goals[travelling] = self._follower.subgoals(travelling, seen)
        return goals

    def _move_on(self, rows: Array, observation: Batch) -> None:
        staying = self._trips_left[rows] > 0
        self._trips_left[rows] = np.where(staying, self._trips_left[rows], _TRIPS_PER_STAY) - 1
        rng, size = self._rng, len(self._stride)
        points = observation["achieved_goal"] / self._stride
        aims = points + rng.normal(0, _TRIP_STRIDES / size**0.5, points.shape)
        known = rng.random(len(rows)) >= _INTO_THE_UNKNOWN
        aims[known] = self._places.data[self._places.query(aims[known])[1]]
        self.targets[rows] = aims * self._stride
        self._steps_left[rows] = TRIP_HORIZONS * self._leg_steps
        self.trip[rows] = self._trips_started + np.arange(len(rows))
        self._trips_started += len(rows)

        if self._follower and not staying.all():
            graph = self._follower.graph
            here = graph.regions.node_of(observation)[~staying]
            rare = np.array([self._rare_node(node) for node in here])
            leaving = self._visits[rare] <= _WORTH_A_JOURNEY * self._visits[here]
            rows, rare = rows[~staying][leaving], rare[leaving]
            self.send(rows, graph.landmarks[rare])
            self._follower.goal_context[rows] = rare % len(graph.regions.contexts)

    def _rare_node(self, here: int) -> int:
        """Draw a node that can be reached from here, most likely a seldom visited one."""
        nodes = breadth_first_order(self._ways, here, return_predecessors=False)
        rarity = self._visits[nodes] ** -2.0
        return int(self._rng.choice(nodes, p=rarity / rarity.sum()))

    def send(self, rows: Array, destinations: Array) -> None:
        """Start journeys."""
        self.targets[rows], self.trip[rows] = destinations, -1
        horizons = _JOURNEY_HORIZONS if self._follower else TRIP_HORIZONS
        self._steps_left[rows] = horizons * self._leg_steps
        self._trips_left[rows] = _TRIPS_PER_STAY
        if self._follower:
            self._follower.reset(rows, [None] * len(rows))
            self._follower.goal_context[rows] = -1
