"""Where the data went, finely enough to tell whether a straight line stays there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.places.regions import Regions

_CELLS = 0.1 * 1.4 ** np.arange(6)  # Strides. The finest that the data fill is taken.
_UNFILLED = 0.005  # The largest share of entries into a cell that may be its only one.
_FRINGE = 0.03  # The share of entries, into the least visited cells, that is left out.
_ALONG = np.linspace(0, 1, 14)[1:-1, None]


@dataclass(frozen=True, eq=False)
class Footprint:
    """The cells of a grid that episodes often passed through.

    Attributes:
        cells: Whole numbers, shape ``(n, goal_size)``, counted from the first landmark.
        size: Of a cell, in strides.
    """

    cells: Array
    size: float

    @classmethod
    def of(cls, positions: Array, regions: Regions) -> Self | None:
        """Return the footprint of consecutive positions, unless they are too sparse for one."""
        for size in _CELLS.tolist():
            cells = _cells(positions, regions, size)
            cells = cells[np.diff(_keys(cells), append=0) != 0]
            _, rows, entries = np.unique(_keys(cells), return_index=True, return_counts=True)
            if np.sum(entries == 1) <= _UNFILLED * len(cells):
                fewest = np.quantile(entries.repeat(entries), _FRINGE)
                return cls(cells[rows[entries >= fewest]], size)
        return None

    def joined(self, positions: Array, regions: Regions) -> Self:
        """Return this footprint with the cells of more positions."""
        cells = np.vstack([self.cells, _cells(positions, regions, self.size)])
        return type(self)(cells[np.unique(_keys(cells), return_index=True)[1]], self.size)

    @cached_property
    def _sorted_keys(self) -> Array:
        return np.sort(_keys(self.cells))

    def holds(self, starts: Array, ends: Array, regions: Regions) -> Array:
        """Say whether each straight line stays inside. Leading axes are broadcast."""
        points = starts[..., None, :] + _ALONG * (ends - starts)[..., None, :]
        keys = _keys(_cells(points, regions, self.size))
        found = self._sorted_keys.take(self._sorted_keys.searchsorted(keys), mode="clip")
        return (found == keys).all(axis=-1)


def _cells(points: Array, regions: Regions, size: float) -> Array:
    return np.rint((points - regions.points[0]) / (size * regions.stride)).astype(np.int64)


def _keys(cells: Array) -> Array:
    """Hash each cell to one number. Overflow does no harm."""
    return cells @ np.int64(1_000_003) ** np.arange(cells.shape[-1])
