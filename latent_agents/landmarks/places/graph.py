"""``PlaceGraph``: how a graph of places is built, grown, searched and stored."""

from dataclasses import asdict, dataclass, replace
from typing import ClassVar, Self

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.interface import Follower, Graph, Route
from latent_agents.landmarks.places.atlas import Atlas
from latent_agents.landmarks.places.context_finding import find_contexts
from latent_agents.landmarks.places.contexts import Contexts
from latent_agents.landmarks.places.crossings import Crossings
from latent_agents.landmarks.places.edges import Edges, connect, usual_pace
from latent_agents.landmarks.places.footprint import Footprint
from latent_agents.landmarks.places.nodes import with_gaps_filled, with_take_offs
from latent_agents.landmarks.places.pairs import PairTable
from latent_agents.landmarks.places.regions import Regions
from latent_agents.landmarks.places.route_follower import RouteFollower
from latent_agents.landmarks.places.tracks import Tracks
from latent_agents.landmarks.search import shortest_routes
from latent_agents.networks.distances import Reachability
from latent_agents.networks.layers import from_arrays, to_arrays
from latent_agents.planning import Plan
from latent_agents.storage import Section

_BRISK_STEPS = 5
_EDGE_ARRAYS = ("edges", "edge_steps", "edge_penalties", "edge_jumps")
_CROSSING_ARRAYS = ("passes", "walks", "jumps", "pushes")


@dataclass(frozen=True, eq=False)
class PlaceGraph(Atlas, Graph):  # type: ignore[override]  # Its landmarks are derived.
    """Landmarks joined by the edges that an agent can be trusted with."""

    kind: ClassVar[str] = "places"

    @classmethod
    def connect(
        cls,
        config: PlannerConfig,
        reachability: Reachability,
        points: Array,
        tracks: Tracks,
        rng: np.random.Generator,
    ) -> Self:
        """Find the contexts and jumps in some experience, and join landmarks by what it shows.

        Args:
            config: Which planner this is for.
            reachability: Estimates steps.
            points: The landmarks, shape ``(places, goal_size)``.
            tracks: The experience.
            rng: Draws samples of it.
        """
        regions = Regions(points, reachability.stride)
        if config.contexts:
            regions = replace(regions, contexts=find_contexts(tracks, regions, rng))
        if config.n_landmarks is None:
            regions = with_take_offs(regions, tracks)
        crossings = Crossings.count(tracks, regions)
        links, typical = connect(reachability, regions, crossings, config.max_edge)
        walks = links.only(~links.jumps)
        starts, ends = regions.landmarks[walks.pairs.T] / tracks.brisk_step
        estimated = usual_pace(walks.steps, np.linalg.norm(ends - starts, axis=1), typical)
        scale = 1 / max(1, estimated * tracks.speed(_BRISK_STEPS, rng))
        return cls(config, reachability, regions, crossings, links, typical, scale)

    def __str__(self) -> str:
        contexts = len(self.regions.contexts)
        return f"{len(self.regions.points)} landmarks" + f" in {contexts} contexts" * (contexts > 1)

    def follower(self, n_envs: int) -> Follower:
        """Return fresh episode state for a batch of envs."""
        return RouteFollower(self, n_envs)

    def route(self, observation: Batch) -> Route | None:
        """Return the cheapest way from ``achieved_goal`` to ``desired_goal``, if there is one."""
        return RouteFollower(self, 1).route(observation)

    def updated(self, episodes: Episodes, rng: np.random.Generator) -> Self:
        """Return a graph with landmarks and edges wherever these episodes went too."""
        tracks = Tracks.of(episodes)
        regions = with_gaps_filled(self.regions, tracks.positions[tracks.sample(rng)])
        regions = with_take_offs(regions, tracks)
        news = Crossings.count(tracks, regions)
        news = news if news.go_both_ways else news.both_ways()

        # The network has not learned the new ways, so they are taken to go at the usual pace.
        count, old = len(regions.contexts), self.links.only(~self.links.jumps)
        lengths = regions.distances(*self.landmarks[old.pairs.T])
        pace = usual_pace(old.steps, lengths, self.typical_edge)
        opened = news.walks[self.crossings.walked(*news.walks[:, :2].T) == 0, :2]
        steps = np.append(old.steps, pace * regions.distances(*regions.landmarks[opened.T]))
        known = PairTable(np.vstack([old.pairs, opened]) // count, steps, np.inf)

        crossings = self.crossings + news
        links, typical = connect(self.reachability, regions, crossings, self.config.max_edge, known)
        footprint = self.footprint and self.footprint.joined(tracks.positions, regions)
        parts = regions, crossings, links, typical, self.step_scale, self.direct_steps, footprint
        return type(self)(self.config, self.reachability, *parts)

    def overview(self, goal: Array | None = None) -> Plan:
        """Return the nodes and edges, with each node's steps to ``goal`` if one is given."""
        return replace(
            self.nodes_as_plan,
            goal=goal,
            edges=self.edges,
            edge_steps=self.edge_steps,
            edge_costs=self.edge_costs,
            jumps=self.links.jumps,
            steps_to_goal=None if goal is None else self._steps_to(goal),
        )

    def _steps_to(self, goal: Array) -> Array:
        """Return the steps, without penalties, of each node's cheapest route."""
        exits = self.exit_costs(goal)
        costs, following = shortest_routes(self.edges, self.edge_costs, exits)
        steps = self.steps_onward(following, goal)
        for _ in range(len(steps).bit_length()):  # Each round doubles the hops that are summed.
            steps, following = steps + steps[following], following[following]
        return np.where(np.isfinite(costs), steps, np.inf)[:-1]

    def to_section(self) -> Section:
        """Return the graph as part of a model file."""
        settings = {
            "config": asdict(self.config),
            "reachability": self.reachability.settings,
            "contexts": asdict(self.regions.contexts),
            "typical_edge": self.typical_edge,
            "step_scale": self.step_scale,
            "direct_steps": self.direct_steps,
            "footprint": self.footprint and self.footprint.size.tolist(),
        }
        arrays = {"landmarks": self.regions.points} | dict(
            zip(_EDGE_ARRAYS, self.links, strict=True)
        )
        arrays |= {name: getattr(self.crossings, name) for name in _CROSSING_ARRAYS}
        if self.footprint:
            arrays["footprint"] = self.footprint.cells
        return Section(settings, arrays | to_arrays(self.reachability, "reachability."))

    @classmethod
    def from_section(cls, section: Section) -> Self:
        """Invert ``to_section``."""
        settings, arrays = section.settings, section.arrays
        reachability = from_arrays(
            lambda: Reachability.from_settings(settings["reachability"]), arrays, "reachability."
        )
        contexts = Contexts.from_json(settings["contexts"])
        regions = Regions(arrays["landmarks"], reachability.stride, contexts)
        links = Edges(*(arrays[name] for name in _EDGE_ARRAYS))
        crossings = Crossings(*(arrays[name] for name in _CROSSING_ARRAYS))
        pairs = np.vstack([links.pairs, crossings.walks[:, :2], crossings.jumps[:, :2]])
        if (
            regions.points.shape[1:] != reachability.stride.shape
            or any(column.shape != (len(links.pairs),) for column in links[1:])
            or crossings.passes.shape != regions.landmarks.shape[:1]
            or crossings.pushes.shape != regions.landmarks.shape
            or not np.isin(pairs, np.arange(len(regions.landmarks))).all()
        ):
            raise ValueError("the graph's arrays do not fit each other")
        config, typical = PlannerConfig(**settings["config"]), float(settings["typical_edge"])
        size = settings.get("footprint")
        footprint = Footprint(arrays["footprint"], np.array(size, float)) if size else None
        scale, direct_steps = float(settings.get("step_scale", 1)), settings["direct_steps"]
        parts = regions, crossings, links, typical, scale, direct_steps, footprint
        return cls(config, reachability, *parts)
