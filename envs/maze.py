"""Maze layouts, for drawing, evaluation and data generation. Planners never read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse.csgraph import shortest_path

from latent_agents.arrays import Array

Cell = tuple[int, int]
MazeMap = Sequence[Sequence[int | str]]


@dataclass(frozen=True)
class Maze:
    """Rows of ``#`` (wall) and ``.`` (free), top row first, centred on the origin."""

    rows: tuple[str, ...]
    cell_size: float = 1.0

    @classmethod
    def from_map(cls, maze_map: MazeMap, cell_size: float = 1.0) -> Self:
        """Read Gymnasium-Robotics' ``maze_map``, in which everything but 1 is free."""
        rows = ("".join("#" if cell == 1 else "." for cell in row) for row in maze_map)
        return cls(tuple(rows), float(cell_size))

    @classmethod
    def random(cls, size: int, seed: int, loops: float = 0.1) -> Self:
        """Dig an odd-sized square maze depth first, then open a share of its inner walls."""
        rng = np.random.default_rng(seed)
        walls = np.ones((size, size), dtype=int)
        walls[1, 1], trail = 0, [np.array([1, 1])]
        while trail:
            ahead = trail[-1] + 2 * rng.permutation([(0, 1), (0, -1), (1, 0), (-1, 0)])
            undug = [c for c in ahead if min(c) > 0 and max(c) < size and walls[tuple(c)]]
            if undug:
                walls[tuple(undug[0])] = walls[tuple((undug[0] + trail[-1]) // 2)] = 0
                trail.append(undug[0])
            else:
                trail.pop()
        between_rooms = np.indices((size - 2, size - 2)).sum(axis=0) % 2 == 1
        walls[1:-1, 1:-1][between_rooms & (rng.random(between_rooms.shape) < loops)] = 0
        return cls.from_map(walls.tolist())

    @cached_property
    def walls(self) -> Array:
        """Booleans, shape ``(rows, columns)``."""
        return np.array([[cell == "#" for cell in row] for row in self.rows])

    @cached_property
    def free_cells(self) -> list[Cell]:
        """Every free ``(row, column)``, in reading order."""
        return [(int(row), int(column)) for row, column in np.argwhere(~self.walls)]

    @cached_property
    def path_lengths(self) -> Array:
        """Moves between each pair of ``free_cells``; infinite where there is no way."""
        cells = np.array(self.free_cells)
        return shortest_path(np.abs(cells[:, None] - cells).sum(axis=-1) == 1, unweighted=True)

    def to_map(self) -> MazeMap:
        """Return the ``maze_map`` argument of a Gymnasium-Robotics maze."""
        return self.walls.astype(int).tolist()

    def centre(self, cells: Array | Cell) -> Array:
        """Return the ``(x, y)`` of ``(row, column)`` pairs, shape ``(..., 2)``."""
        offsets = np.asarray(cells) + 0.5 - np.array(self.walls.shape) / 2
        return offsets[..., ::-1] * (self.cell_size, -self.cell_size)

    def cell_at(self, points: Array) -> Array:
        """Return the ``(row, column)`` of ``(x, y)`` points, clipped to the grid."""
        shape = np.array(self.walls.shape)
        offsets = (np.asarray(points) / (self.cell_size, -self.cell_size))[..., ::-1]
        return np.clip(np.floor(offsets + shape / 2).astype(int), 0, shape - 1)

    def with_wall(self, cell: Cell) -> Self:
        """Return this maze with one more cell solid."""
        walls = self.walls.copy()
        walls[cell] = True
        return self.from_map(walls.astype(int).tolist(), self.cell_size)

    def moves_between(self, start: Cell, goal: Cell) -> float:
        """Return the length of the shortest path; infinite if there is none."""
        return float(self.path_lengths[self.free_cells.index(start), self.free_cells.index(goal)])

    def hard_pairs(self) -> list[tuple[Cell, Cell]]:
        """Return the ordered cell pairs at or above the 90th percentile of path length."""
        lengths = self.path_lengths
        joined = np.isfinite(lengths) & (lengths > 0)
        hard = joined & (lengths >= np.percentile(lengths[joined], 90))
        return [
            (self.free_cells[start], self.free_cells[goal]) for start, goal in np.argwhere(hard)
        ]
