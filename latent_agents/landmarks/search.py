"""The cheapest way from every node to a goal. It knows nodes by number, and nothing of geometry."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from latent_agents.arrays import Array


def adjacency(edges: Array, costs: Array, count: int) -> csr_array:
    """Return edges as a matrix for ``csgraph``, which up to SciPy 1.17 needs 32-bit indices."""
    order = np.argsort(edges[:, 0], kind="stable")
    return _matrix(edges[order, 0], edges[order, 1], costs[order], count)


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
    targets = np.concatenate([edges[:, 1], np.full(len(leaving), goal)])
    sources, weights = np.append(edges[:, 0], leaving), np.append(costs, exits[leaving])
    backwards = _matrix(targets, sources, weights, goal + 1)
    remaining, following = dijkstra(backwards, indices=goal, return_predecessors=True)
    return remaining, np.where(following < 0, goal, following)


def _matrix(sorted_rows: Array, columns: Array, values: Array, count: int) -> csr_array:
    offsets = sorted_rows.searchsorted(np.arange(count + 1)).astype(np.int32)
    return csr_array((values, columns.astype(np.int32), offsets), shape=(count, count))
