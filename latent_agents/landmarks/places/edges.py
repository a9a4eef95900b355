"""Joining nodes by the edges that an agent can be trusted with, and putting a price on risk."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

from latent_agents.arrays import Array
from latent_agents.landmarks.places.crossings import WELL_KNOWN, Crossings
from latent_agents.landmarks.places.pairs import PairTable
from latent_agents.landmarks.places.regions import Regions
from latent_agents.landmarks.search import adjacency
from latent_agents.networks.distances import Reachability

TRUSTED = 3.0  # Typical edges. A longer one is kept only to join the graph up.
NEIGHBOURS = 16  # Only the nearest places are weighed, so that work grows linearly.

_UNTRIED = 10  # Typical edges that it costs to count on a jump seen only in other contexts.
_LOST = 10  # Tours of all places that it costs to land where there is no way back.


class Edges(NamedTuple):
    """Directed edges, sorted by the node that they lead to.

    Attributes:
        pairs: Nodes ``(from, to)``, shape ``(n, 2)``.
        steps: What each is estimated to take.
        penalties: The steps that search adds for the risk of it not leading there.
        jumps: Whether it is a jump.
    """

    pairs: Array
    steps: Array
    penalties: Array
    jumps: Array

    @classmethod
    def walks(cls, pairs: Array, steps: Array) -> Self:
        """Return edges without risk."""
        return cls(pairs, steps, np.zeros(len(steps)), np.zeros(len(steps), bool))

    def only(self, rows: Array) -> Self:
        """Return some of the edges, sorted."""
        rows = np.arange(len(self.steps))[rows]
        rows = rows[np.argsort(self.pairs[rows, 1], kind="stable")]
        return type(self)(*(column[rows] for column in self))


def typical_edge(steps: Array) -> float:
    """Return the steps to a typical neighbour, given a row of each node's steps to others."""
    return max(1.3 * float(np.median(np.sort(steps)[:, min(3, steps.shape[1] - 1)])), 1e-3)


def cost_of(steps: Array, typical: float) -> Array:
    """Return what search pays for trips. Long estimates are the unreliable ones."""
    return steps * np.maximum(1, steps / typical) ** 2


def connect(
    reachability: Reachability,
    regions: Regions,
    crossings: Crossings,
    max_edge: float | None,
    known: PairTable | None = None,
) -> tuple[Edges, float]:
    """Return the edges between nodes, and the steps of a typical one.

    Without a ``max_edge``, two places are joined if the trip is shorter than a typical edge, or
    if the agent was seen to cross between them. Networks blur walls, but nothing ever went through
    one. A direction or a context in which it never crossed costs more, the more often it passed by.

    Args:
        reachability: Estimates steps.
        regions: The nodes.
        crossings: What was seen there.
        max_edge: A threshold in steps.
        known: The most steps between pairs of places that the network has not learned.
    """
    pairs = regions.near_pairs(NEIGHBOURS)
    sources, targets = regions.nodes_at(pairs[:, 0]), regions.nodes_at(pairs[:, 1])
    forth, back = crossings.walked(sources, targets), crossings.walked(targets, sources)
    missed = crossings.missed(regions, pairs)

    steps = reachability.steps(*regions.points[pairs.T])
    if known is not None:
        steps = np.minimum(steps, known(*pairs.T))
    typical = typical_edge(steps.reshape(len(regions.points), -1))
    # The network sees no context, so it takes the ways at and behind a door to be slow.
    lengths, is_walked = (
        regions.distances(*regions.points[pairs.T]),
        forth.any(0) & (len(forth) > 1),
    )
    steps[is_walked] = np.minimum(steps, lengths * usual_pace(steps, lengths, typical))[is_walked]

    limit, seen = max_edge or TRUSTED * typical, (forth + back).any(axis=0)
    if max_edge is None:
        steps += limit * ~(seen | (steps <= typical))
    passes = crossings.passes.reshape(len(regions.points), -1).sum(axis=1)
    is_known = np.minimum(missed, passes[pairs].min(axis=1)) >= WELL_KNOWN
    is_open, kept = ~(is_known & (~seen | crossings.go_both_ways)), steps <= limit
    if max_edge is None:
        usable = is_open.any(axis=0)
        kept[usable] |= _spanning(pairs[usable], steps[usable], len(regions.points))
    kept = kept & is_open

    nodes = np.stack([sources[kept], targets[kept]], axis=1)
    walks = Edges.walks(nodes, np.broadcast_to(steps, kept.shape)[kept])
    kept_out = crossings.kept_out(regions)[nodes[:, 0]]
    doubts = np.maximum(missed[kept], kept_out)
    walks = walks._replace(penalties=reachability.leg_steps * doubts**2)
    edges = _with_jumps(walks, crossings, regions, typical, limit)
    return edges.only(np.arange(len(edges.steps))), typical


def usual_pace(steps: Array, lengths: Array, typical: float) -> float:
    """Return the steps that a stride takes between neighbours."""
    near = (steps <= max(typical, steps.min(initial=np.inf))) & (lengths > 0)
    return float(np.median(steps[near] / lengths[near])) if near.any() else 0.0


def _with_jumps(
    walks: Edges, crossings: Crossings, regions: Regions, typical: float, limit: float
) -> Edges:
    """Add the jumps as edges, and charge every edge the expected cost of jumping amiss.

    That is the cost of getting from where the agent lands to where it meant to be. A walk of
    more than ``limit`` steps that was never seen is no way out of a trap.
    """
    if not len(crossings.jumps):
        return walks
    (sources, targets, counts), total = crossings.jumps.T, len(crossings.passes)
    passes, take_offs = crossings.passes, crossings.take_offs
    # One jump may be a glitch in the data, but a context does not change by itself.
    usable = (counts > 1) | ((sources - targets) % len(regions.contexts) != 0)
    untried = crossings.untried_jumps(regions)
    pairs = np.vstack([walks.pairs, crossings.jumps[usable, :2], untried])
    waits = typical * (passes[sources] / take_offs[sources] - 1)[usable]
    waits = np.append(waits, np.full(len(untried), _UNTRIED * typical))
    lost = _LOST * typical * len(regions.points)
    is_guess = (walks.steps > limit) & (crossings.walked(*walks.pairs.T) == 0)
    costs = np.append(cost_of(walks.steps, typical) + walks.penalties + lost * is_guess, 1 + waits)
    landings, landing = np.unique(targets, return_inverse=True)
    recovery = dijkstra(adjacency(pairs, costs, total), indices=landings, limit=lost).clip(max=lost)

    amiss = np.bincount(sources, counts * recovery[landing, sources], total)
    passing = amiss / (passes - take_offs + 1)
    risks = [
        np.average(recovery[landing[sources == source], target], weights=counts[sources == source])
        for source, target in crossings.jumps[usable, :2]
    ]
    return Edges(
        pairs,
        np.append(walks.steps, np.ones(len(waits))),
        np.append(
            walks.penalties + passing[walks.pairs[:, 0]], waits + np.pad(risks, (0, len(untried)))
        ),
        np.arange(len(pairs)) >= len(walks.steps),
    )


def _spanning(pairs: Array, steps: Array, count: int) -> Array:
    """Mark the pairs of a minimum spanning forest, both ways: the least risky way to join up."""
    forest = np.column_stack(minimum_spanning_tree(adjacency(pairs, steps, count)).nonzero())
    return PairTable(np.vstack([forest, forest[:, ::-1]]), np.ones(2 * len(forest)))(*pairs.T) > 0
