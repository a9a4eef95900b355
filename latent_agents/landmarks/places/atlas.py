"""What a follower reads of a graph of places: its nodes, edges, costs, and the ways on and off."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, connected_components

from latent_agents.arrays import Array
from latent_agents.landmarks.config import LOOKAHEAD, PlannerConfig
from latent_agents.landmarks.places.crossings import Crossings
from latent_agents.landmarks.places.edges import TRUSTED, Edges, cost_of
from latent_agents.landmarks.places.footprint import Footprint
from latent_agents.landmarks.places.pairs import PairTable, neighbourhoods
from latent_agents.landmarks.places.regions import Regions
from latent_agents.landmarks.places.shortcuts import known_paces
from latent_agents.landmarks.search import adjacency
from latent_agents.networks.distances import Reachability
from latent_agents.planning import Plan

_LEAP_STEPS = 4  # Brisk steps that only a jump makes up in one.


@dataclass(frozen=True, eq=False)
class Atlas:
    """A directed graph over places, and what follows from it.

    Attributes:
        config: How it was built and is to be followed.
        reachability: Estimates the steps of any trip.
        regions: The nodes.
        crossings: What experience showed of the ways between them.
        links: The edges.
        typical_edge: The steps between typical neighbours, beyond which a trip is penalised.
        step_scale: Turns the network's cautious estimates into the steps of a brisk agent.
        direct_steps: Where landmarks do not help, agents are shown the task's goal for at least
            this many steps, and after that until they stall. ``None`` plans from the start.
        footprint: Where no agent has shown what it can do, subgoals are kept in sight within it.
    """

    config: PlannerConfig
    reachability: Reachability
    regions: Regions
    crossings: Crossings
    links: Edges
    typical_edge: float
    step_scale: float = 1.0
    direct_steps: int | None = None
    footprint: Footprint | None = None

    @property
    def landmarks(self) -> Array:
        """Where each node is, shape ``(nodes, goal_size)``."""
        return self.regions.landmarks

    @property
    def edges(self) -> Array:
        """Pairs of nodes ``(from, to)``, sorted by ``to``."""
        return self.links.pairs

    @property
    def edge_steps(self) -> Array:
        """The estimated steps of each edge."""
        return np.where(self.links.jumps, 1, self.step_scale * self.links.steps)

    @cached_property
    def edge_costs(self) -> Array:
        """What search pays for each edge."""
        return self.cost(self.links.steps) + self.links.penalties

    @property
    def longest_edge(self) -> float:
        """The most steps that an edge may need and still be trusted."""
        return self.config.max_edge or TRUSTED * self.typical_edge

    @property
    def lookaheads(self) -> tuple[float, float]:
        """The most steps ahead that an agent aims: in general, and where its route is straight."""
        config, horizon = self.config, self.reachability.leg_steps
        near = horizon * (config.lookahead or LOOKAHEAD)
        far = max(near, horizon * config.straight_lookahead)
        return config.max_edge or near, config.max_edge or far

    @cached_property
    def leap(self) -> float:
        """The strides that no ordinary step covers."""
        return max(_LEAP_STEPS / self.reachability.leg_steps, self.regions.spacing / 2)

    @cached_property
    def edge_lengths(self) -> Array:
        """The straight distance that each edge spans, in strides."""
        return self.regions.distances(*self.landmarks[self.edges.T])

    @cached_property
    def nodes_as_plan(self) -> Plan:
        """The nodes and their contexts, to be drawn."""
        contexts, nodes = self.regions.contexts, np.arange(len(self.landmarks))
        if len(contexts) == 1:
            return Plan(landmarks=self.landmarks)
        named = contexts.names
        return Plan(landmarks=self.landmarks, contexts=nodes % len(contexts), context_names=named)

    @cached_property
    def _paces(self) -> PairTable:
        return known_paces(self.reachability, self.regions, self.crossings, self.links)

    @cached_property
    def take_off_aims(self) -> Array:
        """What to aim at in order to jump from each node."""
        nodes = self.regions.nodes_at(np.arange(len(self.regions.points)))
        pushes, jumps = self.crossings.pushes[nodes].sum(0), self.crossings.take_offs[nodes].sum(0)
        return (self.regions.points + pushes / jumps.clip(1)[:, None]).repeat(len(nodes), axis=0)

    @cached_property
    def ways_out(self) -> Array:
        """Each node, then those that trusted walks lead to, padded with itself again."""
        return neighbourhoods(self._trusted_walks, len(self.landmarks))

    @cached_property
    def ways_in(self) -> Array:
        """Like ``ways_out``, with the nodes that they come from, unless in a shut door."""
        walks = self._trusted_walks
        walks = walks[self.crossings.kept_out(self.regions)[walks[:, 0]] <= 1]
        return neighbourhoods(walks[:, ::-1], len(self.landmarks))

    @cached_property
    def _trusted_walks(self) -> Array:
        pairs, steps, penalties, jumps = self.links
        likely = (penalties <= self.reachability.leg_steps) | (self.crossings.walked(*pairs.T) > 0)
        return pairs[likely & ~jumps & (steps <= self.longest_edge)]

    def tabulate(self) -> None:
        """Work out now all that following needs, so that no step of an episode is slow."""
        _ = self._paces, self.ways_in, self.ways_out, self.edge_costs, self.edge_lengths

    def cost(self, steps: Array) -> Array:
        """Return what search pays for trips of so many steps."""
        return steps if self.config.max_edge else cost_of(steps, self.typical_edge)

    def trusted_cost(self, steps: Array) -> Array:
        """Like ``cost``, but infinite for untrusted trips other than each row's shortest."""
        limit = np.maximum(self.longest_edge, steps.min(axis=-1, keepdims=True))
        return np.where(steps <= limit, self.cost(steps), np.inf)

    def steps(self, starts: Array, start_nodes: Array, ends: Array, end_nodes: Array) -> Array:
        """Return the steps of straight trips between points, given the nodes that they are at."""
        steps = self.reachability.steps(starts, ends)
        if not len(self._paces):
            return steps
        lengths = np.maximum(self.regions.distances(starts, ends), 1e-9)
        known = self._paces(start_nodes, end_nodes) * lengths
        return np.where(np.isnan(known), steps, known)

    def exit_costs(self, goal: Array) -> Array:
        """Return the cost from each node straight to a goal, in whichever context."""
        ends = self.regions.nodes_at(self.regions.place_of(goal))
        nodes, costs = self.ways_in[ends], np.full(len(self.landmarks), np.inf)
        steps = self.steps(self.landmarks[nodes], nodes, goal, ends[:, None])
        costs[nodes] = self.trusted_cost(steps)
        return costs

    def steps_onward(self, following: Array, goal: Array) -> Array:
        """Return the steps from each node to the one that follows it, with the goal's 0 last."""
        steps, count = np.zeros(len(following)), len(self.regions.contexts)
        taken = following[self.edges[:, 0]] == self.edges[:, 1]
        steps[self.edges[taken, 0]] = self.edge_steps[taken]
        (last,) = np.nonzero(following[:-1] == len(self.landmarks))
        ends = self.regions.place_of(goal) * count + last % count
        steps[last] = self.step_scale * self.steps(self.landmarks[last], last, goal, ends)
        return steps

    def main_component(self) -> Array:
        """Mark the places that trusted edges reach from the largest strongly connected part."""
        pairs = np.vstack([self._trusted_walks, self.edges[self.links.jumps]])
        links = adjacency(pairs, np.ones(len(pairs)), len(self.landmarks))
        labels = connected_components(links, connection="strong")[1]
        reached = breadth_first_order(links, np.argmax(labels == np.bincount(labels).argmax()))[0]
        return np.isin(np.arange(len(self.regions.points)), reached // len(self.regions.contexts))
