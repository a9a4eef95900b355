"""Values for some pairs of nodes, looked up many at a time."""

import numpy as np

from latent_agents.arrays import Array

_BASE = np.int64(2**32)


class PairTable:
    """Maps pairs of nodes to values. Of a pair that is given twice, the later value holds.

    Args:
        pairs: Shape ``(n, 2)``.
        values: Shape ``(n,)``.
        default: The value of every other pair.
    """

    def __init__(self, pairs: Array, values: Array, default: float = 0) -> None:
        keys, rows = np.unique((pairs[:, 0] * _BASE + pairs[:, 1])[::-1], return_index=True)
        self._keys = np.append(keys, np.iinfo(np.int64).max)
        self._values, self._default = np.append(values[::-1][rows], default), default

    def __len__(self) -> int:
        return len(self._keys) - 1

    def __call__(self, sources: Array, targets: Array) -> Array:
        """Return the value of each pair. The two arrays are broadcast."""
        keys = sources * _BASE + targets
        rows = self._keys.searchsorted(keys)
        return np.where(self._keys.take(rows) == keys, self._values.take(rows), self._default)


def tally(sources: Array, targets: Array, weights: Array | None = None) -> Array:
    """Return each different pair and how often it occurs, as rows ``(from, to, count)``."""
    keys, rows = np.unique(sources * _BASE + targets, return_inverse=True)
    counts = np.bincount(rows, weights, len(keys)).astype(np.int64)
    return np.column_stack([*np.divmod(keys, _BASE), counts])


def neighbourhoods(pairs: Array, count: int) -> Array:
    """Return a row for each node: itself, those it is paired with, and itself at least once."""
    sources, targets = pairs[np.argsort(pairs[:, 0], kind="stable")].T
    columns = 1 + np.arange(len(sources)) - np.searchsorted(sources, sources)
    table = np.arange(count)[:, None].repeat(columns.max(initial=0) + 2, axis=1)
    table[sources, columns] = targets
    return table
