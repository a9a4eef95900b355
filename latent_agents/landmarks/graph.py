"""Landmarks joined by the legs that an agent can be trusted with."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from latent_agents.arrays import Array
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.networks.distances import Reachability
from latent_agents.networks.layers import from_arrays, to_arrays
from latent_agents.storage import Section

NEIGHBOURS = 16  # Only the nearest landmarks are weighed, so that work grows linearly.
TRUSTED_REACHES = 3.0
SGM_OUT_EDGES = 5
VISITED_SAMPLE = 20_000  # How many stored steps the landmarks are chosen among.
MOVES_SAMPLE = 50_000  # How many moves are searched for evidence of each leg.


def move_steps(leg_steps: int) -> int:
    """Return the steps in one of the moves that ``connect`` takes as evidence."""
    return max(1, leg_steps // 6)


@dataclass(frozen=True, eq=False)
class LandmarkGraph:
    """A directed graph over goals.

    Attributes:
        config: How it was built and is to be followed.
        reachability: Estimates the steps of any leg.
        landmarks: Shape ``(nodes, goal_size)``.
        edges: Pairs ``(from, to)`` sorted by ``to``, shape ``(n_edges, 2)``.
        edge_steps: The estimated steps of each edge.
        reach: The steps between typical neighbours, beyond which a leg is penalised.
        states: The rest of each node's observation, if the nodes are stored states.
    """

    config: PlannerConfig
    reachability: Reachability
    landmarks: Array
    edges: Array
    edge_steps: Array
    reach: float
    states: Array | None = None

    @classmethod
    def connect(
        cls,
        config: PlannerConfig,
        reachability: Reachability,
        landmarks: Array,
        moves: Array,
        states: Array | None = None,
    ) -> Self:
        """Weigh the legs between landmarks, and keep those that ``config`` trusts.

        Without a ``max_edge``, a leg is trusted if it is shorter than those between typical
        neighbours, or if the agent was seen to move between its ends. Networks blur walls, but
        nothing ever went through one.

        Args:
            config: Which planner this is for.
            reachability: Estimates steps.
            landmarks: Shape ``(nodes, goal_size)``.
            moves: Achieved goals a few steps apart in one episode, shape ``(2, n, goal_size)``.
            states: The rest of each node's observation, if the nodes are stored states.
        """
        if len(landmarks) < 2:
            raise ValueError("No graph can be built: the achieved goal never changed.")
        bare = cls(config, reachability, landmarks, np.empty((0, 2)), np.empty(0), 1.0, states)
        sources = np.arange(len(landmarks))[:, None]
        targets = sources.T
        if config.follower == "route":
            targets = bare.tree.query(bare.tree.data, min(NEIGHBOURS + 1, len(landmarks)))[1]
        from_states = None if states is None else states[sources]
        steps = reachability.steps(landmarks[sources], landmarks[targets], from_states)
        steps[sources == targets] = np.inf
        ranked = np.sort(steps, axis=1)
        reach = max(1.3 * float(np.median(ranked[:, min(3, len(landmarks) - 2)])), 1e-3)

        sources, targets = np.broadcast_arrays(sources, targets)
        limit = config.max_edge or TRUSTED_REACHES * reach
        if config.max_edge is None:
            seen = np.zeros((len(landmarks),) * 2, dtype=bool)
            seen[tuple(bare.tree.query(moves / bare.stride)[1])] = True
            steps += limit * ~(seen[sources, targets] | seen[targets, sources] | (steps <= reach))
        kept = steps <= limit
        if config.max_edge is None:
            kept |= _spanning(sources, targets, steps)
        elif config.follower == "waypoint":
            kept &= steps <= ranked[:, :SGM_OUT_EDGES][:, -1:]
        elif config.follower == "greedy":  # Each node keeps its cheapest way in.
            kept |= steps == steps.min(axis=0)
        edges = np.stack([sources[kept], targets[kept]], axis=1)
        order = np.argsort(edges[:, 1], kind="stable")
        return cls(config, reachability, landmarks, edges[order], steps[kept][order], reach, states)

    @cached_property
    def stride(self) -> Array:
        """The unit of each goal coordinate."""
        return self.reachability.stride.astype(float)

    @cached_property
    def tree(self) -> KDTree:
        """The landmarks in units of strides."""
        return KDTree(self.landmarks / self.stride)

    @cached_property
    def spacing(self) -> float:
        """The typical distance from a landmark to the next, in strides."""
        return float(np.quantile(self.tree.query(self.tree.data, 2)[0][:, 1], 0.75))

    @cached_property
    def edge_costs(self) -> Array:
        """What search pays for each edge."""
        return self.cost(self.edge_steps)

    @property
    def longest_leg(self) -> float:
        """The most steps that a leg may need and still be trusted."""
        return self.config.max_edge or TRUSTED_REACHES * self.reach

    @cached_property
    def _neighbourhoods(self) -> Array:
        """Each landmark, then those it has trusted edges to, padded with itself again."""
        sources, targets = self.edges[self.edge_steps <= self.longest_leg].T
        order = np.argsort(sources, kind="stable")
        sources, targets = sources[order], targets[order]
        columns = 1 + np.arange(len(sources)) - np.searchsorted(sources, sources)
        table = np.arange(len(self.landmarks))[:, None].repeat(columns.max(initial=0) + 1, axis=1)
        table[sources, columns] = targets
        return table

    def around(self, goals: Array) -> Array:
        """Return each goal's nearest landmark and that one's neighbours, shape ``(n, width)``."""
        return self._neighbourhoods[self.tree.query(goals / self.stride)[1]]

    def distances(self, starts: Array, goals: Array) -> Array:
        """Return straight-line distances in strides. Leading axes are broadcast."""
        return np.sqrt(np.square((goals - starts) / self.stride).sum(axis=-1))

    def cost(self, steps: Array) -> Array:
        """Return what search pays for legs. Long estimates are the unreliable ones."""
        if self.config.follower == "waypoint":
            return np.ones_like(steps)
        if self.config.max_edge is not None:
            return steps
        return steps * np.maximum(1, steps / self.reach) ** 2

    def trusted_cost(self, steps: Array) -> Array:
        """Like ``cost``, but infinite for untrusted legs other than each row's shortest."""
        limit = np.maximum(self.longest_leg, steps.min(axis=-1, keepdims=True))
        return np.where(steps <= limit, self.cost(steps), np.inf)

    def exit_costs(self, goals: Array) -> Array:
        """Return the cost from each landmark straight to each goal, shape ``(n, nodes)``."""
        count = len(self.landmarks)
        nodes = self.around(goals) if self.config.follower == "route" else np.arange(count)[None]
        states = None if self.states is None else self.states[nodes]
        steps = self.reachability.steps(self.landmarks[nodes], goals[:, None], states)
        costs = np.full((len(goals), count), np.inf)
        costs[np.arange(len(goals))[:, None], nodes] = self.trusted_cost(steps)
        return costs

    def covers(self, goals: Array) -> Array:
        """Say whether each goal is about as close to a landmark as landmarks are to each other."""
        return self.tree.query(goals / self.stride)[0] <= 1.5 * self.spacing

    def main_component(self) -> Array:
        """Mark the largest set of landmarks that all lead to each other by trusted legs."""
        sources, targets = self.edges[self.edge_steps <= self.longest_leg].T
        links = csr_array((np.ones(len(sources)), (sources, targets)), (len(self.landmarks),) * 2)
        labels = connected_components(links, connection="strong")[1]
        return labels == np.bincount(labels).argmax()

    def to_section(self) -> Section:
        """Return the graph as part of a model file."""
        arrays = {"landmarks": self.landmarks, "edges": self.edges, "edge_steps": self.edge_steps}
        if self.states is not None:
            arrays["states"] = self.states
        settings = {
            "config": asdict(self.config),
            "reachability": self.reachability.settings,
            "reach": self.reach,
        }
        return Section(settings, arrays | to_arrays(self.reachability, "reachability."))

    @classmethod
    def from_section(cls, section: Section) -> Self:
        """Invert ``to_section``."""
        settings, arrays = section.settings, section.arrays
        reachability = from_arrays(
            lambda: Reachability.from_settings(settings["reachability"]), arrays, "reachability."
        )
        landmarks, edges, steps = arrays["landmarks"], arrays["edges"], arrays["edge_steps"]
        if (
            landmarks.shape[1:] != reachability.stride.shape
            or edges.shape != (len(steps), 2)
            or not np.isin(edges, np.arange(len(landmarks))).all()
        ):
            raise ValueError("the graph's arrays do not fit each other")
        config = PlannerConfig(**settings["config"])
        reach = float(settings["reach"])
        return cls(config, reachability, landmarks, edges, steps, reach, arrays.get("states"))


def _spanning(sources: Array, targets: Array, steps: Array) -> Array:
    """Mark the legs of a minimum spanning forest, both ways: the least risky way to join up."""
    legs = np.isfinite(steps)
    shape = (len(steps), len(steps))
    forest = minimum_spanning_tree(csr_array((steps[legs], (sources[legs], targets[legs])), shape))
    return (forest + forest.T)[sources.ravel(), targets.ravel()].reshape(steps.shape) > 0
