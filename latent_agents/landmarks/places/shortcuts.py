"""Where experience overrules the network about a trip straight from one node to another."""

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.places.crossings import Crossings
from latent_agents.landmarks.places.edges import Edges
from latent_agents.landmarks.places.pairs import PairTable
from latent_agents.landmarks.places.regions import Regions
from latent_agents.networks.distances import Reachability

_IN_SIGHT = 96  # The nearest places, to which lines are checked.
_FARTHEST = 4.0  # Strides.
_OFTEN = 8  # Crossings, or passes.


def known_paces(
    reachability: Reachability, regions: Regions, crossings: Crossings, edges: Edges
) -> PairTable:
    """Return the steps that a stride takes between nodes, or NaN where the network knows best.

    An edge that is quicker than the network thinks goes at its own pace. The pace is infinite
    where the line runs the wrong way through a one-way passage, through a door that is locked in
    that context, or over a place from which the agent may be made to jump.
    """
    walks = edges.only(~edges.jumps)
    ends = regions.landmarks[walks.pairs.T]
    paces = walks.steps / np.maximum(regions.distances(*ends), 1e-9)
    quicker = walks.steps < 0.9 * reachability.steps(*ends)
    opened, paces = walks.pairs[quicker], paces[quicker]
    obstructed = _obstructed(regions, crossings)
    pairs = np.vstack([opened, opened[:, [1, 1]], obstructed])
    return PairTable(
        pairs, np.concatenate([paces, paces, np.full(len(obstructed), np.inf)]), np.nan
    )


def _closed_ways(regions: Regions, crossings: Crossings) -> PairTable:
    """Mark the ways between nodes that were only ever taken in reverse, or in other contexts."""
    places = crossings.walks[:, :2] // len(regions.contexts)
    places = np.unique(np.vstack([places, places[:, ::-1]]), axis=0)
    nodes = regions.nodes_at(places)
    forth = crossings.walked(nodes[..., 0], nodes[..., 1])
    back = crossings.walked(nodes[..., 1], nodes[..., 0]) * crossings.go_both_ways
    closed = (crossings.missed(regions, places) >= _OFTEN) & ((forth.sum(0) > 1) | (back >= _OFTEN))
    return PairTable(nodes[closed], np.ones(closed.sum()))


def _obstructed(regions: Regions, crossings: Crossings) -> Array:
    """Return the pairs of nodes whose line crosses a closed way or a risky place."""
    closed, found = _closed_ways(regions, crossings), [np.empty((0, 2), int)]
    if len(closed) or crossings.risky.any():
        pairs, count = regions.near_pairs(_IN_SIGHT), len(regions.contexts)
        pairs = pairs[regions.distances(*regions.points[pairs.T]) <= _FARTHEST]
        crossed = regions.crossed(pairs)
        between = (crossed != crossed[:, :1]) & (crossed != crossed[:, -1:])
        for context in range(count):
            nodes = crossed * count + context
            unfit = closed(nodes[:, :-1], nodes[:, 1:]).any(axis=1)
            unfit |= (crossings.risky[nodes] & between).any(axis=1)
            unfit &= crossings.walked(nodes[:, 0], nodes[:, -1]) == 0
            found.append(pairs[unfit] * count + context)
    return np.vstack(found)
