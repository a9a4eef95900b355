"""The soft search of L3P and MSS."""

import numpy as np

from latent_agents.arrays import Array

MASKED = 1e6
"""What the published planners add to an edge that they do not trust."""

_SOFT_ROUNDS = 20
_EXPONENT_OFFSET = 340  # Centres exp(-cost) in float64's range, which doubles the costs it holds.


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
