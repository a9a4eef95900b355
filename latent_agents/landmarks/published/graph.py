"""The published planners' graphs: every pair of nodes is weighed, and a threshold decides."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from latent_agents.arrays import Array
from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.interface import Follower
from latent_agents.landmarks.places.crossings import Crossings
from latent_agents.landmarks.places.edges import Edges, typical_edge
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.places.regions import Regions
from latent_agents.landmarks.published.followers import GreedyFollower, WaypointFollower
from latent_agents.networks.distances import Reachability
from latent_agents.storage import Section

_SGM_OUT_EDGES = 5


@dataclass(frozen=True, eq=False)
class GreedyGraph(PlaceGraph):
    """The graph of L3P, MSS and SORB.

    Attributes:
        states: The rest of each node's observation, if the nodes are stored states.
    """

    kind: ClassVar[str] = "greedy"

    states: Array | None = None

    @classmethod
    def by_threshold(
        cls,
        config: PlannerConfig,
        reachability: Reachability,
        landmarks: Array,
        states: Array | None = None,
    ) -> Self:
        """Join the landmarks that are at most ``config.max_edge`` steps apart."""
        regions = Regions(landmarks, reachability.stride)
        from_states = None if states is None else states[:, None]
        steps = reachability.steps(landmarks[:, None], landmarks, from_states)
        np.fill_diagonal(steps, np.inf)
        pairs = np.argwhere(cls._kept(steps, config.max_edge or np.inf).T)[:, ::-1]
        links = Edges.walks(pairs, steps[pairs[:, 0], pairs[:, 1]])
        parts = regions, Crossings.none(regions), links, typical_edge(steps)
        return cls(config, reachability, *parts, states=states)

    @staticmethod
    def _kept(steps: Array, limit: float) -> Array:
        return (steps <= limit) | (steps == steps.min(axis=0))  # Each keeps its cheapest way in.

    def follower(self, n_envs: int) -> Follower:
        """Return fresh episode state for a batch of envs."""
        return GreedyFollower(self, n_envs)

    def exit_costs(self, goal: Array) -> Array:
        """Return the cost from each node straight to a goal."""
        steps = self.reachability.steps(self.landmarks, goal, self.states)
        return self.trusted_cost(steps)

    def updated(self, episodes: Episodes, rng: np.random.Generator) -> Self:
        """Refuse, since only the networks decide these graphs."""
        raise ValueError("A published planner cannot be updated. Train on, and fit it again.")

    def to_section(self) -> Section:
        """Return the graph as part of a model file."""
        section = super().to_section()
        if self.states is not None:
            section.arrays["states"] = self.states
        return section

    @classmethod
    def from_section(cls, section: Section) -> Self:
        """Invert ``to_section``."""
        return replace(super().from_section(section), states=section.arrays.get("states"))


class WaypointGraph(GreedyGraph):
    """The graph of SGM: a few edges from each node, which all cost the same."""

    kind: ClassVar[str] = "waypoint"

    @staticmethod
    def _kept(steps: Array, limit: float) -> Array:
        return steps <= np.sort(steps)[:, :_SGM_OUT_EDGES][:, -1:].clip(max=limit)

    def cost(self, steps: Array) -> Array:
        """Count hops."""
        return np.ones_like(steps)

    def follower(self, n_envs: int) -> Follower:
        """Return fresh episode state for a batch of envs."""
        return WaypointFollower(self, n_envs)


PUBLISHED_GRAPHS = {graph.kind: graph for graph in (GreedyGraph, WaypointGraph)}
"""By ``PlannerConfig.follower``."""
