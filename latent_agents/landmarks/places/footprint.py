"""Where the data went, finely enough to tell whether a straight line stays there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.places.regions import Regions
from latent_agents.landmarks.places.tracks import Tracks

_CELLS = 0.1 * 1.4 ** np.arange(6)  # Strides. The finest that single steps fill is taken.
_UNFILLED = 0.005  # The largest share of entries into a cell that may be its only one.
_FRINGE = 0.03  # The share of entries, into the least visited cells, that may be left out.
_ALONG = np.linspace(0, 1, 34)[1:-1, None]
_ASIDE = np.resize([0.3, -0.3], len(_ALONG))  # Cells. Without, a diagonal slips between two walls.


@dataclass(frozen=True, eq=False)
class Footprint:
    """The cells of a grid that episodes often passed through.

    Attributes:
        cells: Whole numbers, shape ``(n, goal_size)``, counted from the first landmark.
        size: Of a cell along each coordinate, in strides.
    """

    cells: Array
    size: Array

    @classmethod
    def of(cls, tracks: Tracks, regions: Regions) -> Self | None:
        """Return the footprint of some tracks, unless they are too sparse for one."""
        for size in np.maximum(_CELLS[:, None], tracks.brisk_step / regions.stride):
            cells = _cells(tracks.positions, regions, size)
            cells = cells[np.diff(_keys(cells), append=0) != 0]
            _, rows, entries = np.unique(_keys(cells), return_index=True, return_counts=True)
            if np.sum(entries == 1) <= _UNFILLED * len(cells):
                fewest = np.quantile(entries.repeat(entries), _FRINGE)
                places = regions.place_of(regions.points[0] + cells[rows] * size * regions.stride)
                busiest = np.zeros(len(regions.points))
                np.maximum.at(busiest, places, entries)
                return cls(cells[rows[entries >= np.minimum(fewest, busiest[places] / 4)]], size)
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
        points[..., 0] += _ASIDE * self.size.flat[0] * regions.stride[0]
        keys = _keys(_cells(points, regions, self.size))
        found = self._sorted_keys.take(self._sorted_keys.searchsorted(keys), mode="clip")
        return (found == keys).all(axis=-1)


def _cells(points: Array, regions: Regions, size: Array) -> Array:
    return np.rint((points - regions.points[0]) / (size * regions.stride)).astype(np.int64)


def _keys(cells: Array) -> Array:
    """Hash each cell to one number. Overflow does no harm."""
    return cells @ np.int64(1_000_003) ** np.arange(cells.shape[-1])
