"""Step three of the pipeline: the cost from every node to a goal, by exact or soft minimum."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from latent_agents.arrays import Array

MASKED = 1e6
"""What the published planners add to an edge that they do not trust."""

_SOFT_ROUNDS = 20
_EXPONENT_OFFSET = 340  # Centres exp(-cost) in float64's range, which doubles the costs it holds.


def shortest_routes(edges: Array, costs: Array, exits: Array) -> tuple[Array, Array]:
    """Return each node's cost to the goal, and the next node on its cheapest way there.

    The goal is the last node of both results. A node with no way there has an infinite cost
    and leads to the goal.

    Args:
        edges: Pairs ``(from, to)`` sorted by ``to``, shape ``(n_edges, 2)``.
        costs: Of the edges; infinite for a closed one.
        exits: The cost of going straight to the goal from each node; likewise.
    """
    goal = len(exits)
    (leaving,) = np.nonzero(np.isfinite(exits))
    sources = np.concatenate([edges[:, 0], leaving], dtype=np.int32)
    offsets = np.append(np.searchsorted(edges[:, 1], np.arange(goal + 1)), len(sources))
    weights = np.concatenate([costs, exits[leaving]])
    backwards = csr_array((weights, sources, offsets.astype(np.int32)), shape=(goal + 1, goal + 1))
    remaining, following = dijkstra(backwards, indices=goal, return_predecessors=True)
    return remaining, np.where(following < 0, goal, following)


def soft_costs(edges: Array, costs: Array, exits: Array, temperature: float) -> Array:
    """Return L3P's soft cost from each node to the goal, with the goal last.

    Each round replaces every ``W[i, j]`` by the softmin-weighted mean over ``k`` of
    ``W[i, k] + W[k, j]``. Both sums factor into matrix products, so no cube is ever stored.
    Routes beyond about 1,000 times the temperature underflow, and count as masked.
    """
    goal = len(exits)
    table = np.full((goal + 1, goal + 1), MASKED)
    table[edges[:, 0], edges[:, 1]] = np.minimum(costs, MASKED)
    table[:goal, goal] = np.minimum(exits, MASKED)
    np.fill_diagonal(table, 0)
    for _ in range(_SOFT_ROUNDS):
        weights = np.exp(_EXPONENT_OFFSET - table / temperature)
        weighted, total = weights * table, weights @ weights
        sums = weighted @ weights + weights @ weighted
        table = np.divide(sums, total, out=np.full_like(sums, MASKED), where=total > 1e-300)
    return np.append(table[:goal, goal], 0)
