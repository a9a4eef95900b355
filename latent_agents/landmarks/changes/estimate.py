"""How many changes a state is from a goal, if nothing were in the way.

Shifts of switches commute, and each comes full circle. Without preconditions, the number of times
to make each therefore solves linear equations modulo the number of levels. That count guides the
search through millions of states, and the search still checks every precondition.
"""

from dataclasses import dataclass
from itertools import product
from math import gcd, log
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.model import ChangeModel
from latent_agents.landmarks.changes.things import FIXED

_MOST_SOLUTIONS = 256
_MOST_SPARE_SHIFTS = 8
_LARGEST_TABLE = 500_000  # States times shifts.


@dataclass(frozen=True)
class ShiftEquations:
    """The equations ``times @ shifts = lack`` modulo ``modulus``, solved for any ``lack``.

    Attributes:
        modulus: The levels of each switch.
        solve: ``lack @ solve`` is a solution, if there is one.
        check: There is one if ``lack @ check`` is zero.
        idle: Counts of shifts that change nothing, and so lead to the other solutions.
    """

    modulus: int
    solve: Array
    check: Array
    idle: Array

    @classmethod
    def of(cls, shifts: Array, modulus: int) -> Self | None:
        """Eliminate as Gauss did. It can fail only where the modulus is not prime."""
        kinds, size = shifts.shape
        rows, pivots = np.hstack([shifts.T, np.eye(size, dtype=int)]), list[int]()
        for kind in range(kinds):
            rank = len(pivots)
            usable = [row for row in range(rank, size) if gcd(rows[row, kind], modulus) == 1]
            if usable:
                rows[[rank, usable[0]]] = rows[[usable[0], rank]]
                pivot = rows[rank] * pow(int(rows[rank, kind]), -1, modulus) % modulus
                rows = (rows - np.outer(rows[:, kind], pivot)) % modulus
                rows[rank] = pivot
                pivots.append(kind)
        rank, free = len(pivots), np.setdiff1d(np.arange(kinds), pivots)
        if rows[rank:, :kinds].any():
            return None
        solve, basis = np.zeros((size, kinds), int), np.eye(kinds, dtype=int)[free]
        solve[:, pivots], basis[:, pivots] = rows[:rank, kinds:].T, -rows[:rank, free].T
        basis = basis[: int(log(_MOST_SOLUTIONS + 0.5, modulus))]
        mixes = np.array(list(product(range(modulus), repeat=len(basis))), int)
        return cls(modulus, solve, rows[rank:, kinds:].T, mixes @ basis % modulus)

    def fewest(self, lack: Array) -> Array:
        """Return the fewest shifts that add up to each row, and infinity where none do."""
        times = (lack @ self.solve % self.modulus).astype(np.int8)[:, None] + self.idle.astype(
            np.int8
        )
        fewest = (times % self.modulus).sum(axis=-1).min(axis=1)
        return np.where((lack @ self.check % self.modulus).any(axis=1), np.inf, fewest)


class ShiftTable:
    """The fewest shifts for every lack, by breadth-first search, where the states are few."""

    def __init__(self, shifts: Array, counts: Array) -> None:
        self._counts, self._table = counts, np.full(counts, np.inf)
        frontier, made = np.zeros((1, len(counts)), int), 0
        while len(frontier):
            self._table[*frontier.T], made = made, made + 1
            reached = np.zeros(counts, bool)
            reached[*((frontier[:, None] + shifts) % counts).T] = True
            frontier = np.argwhere(reached & np.isinf(self._table))

    def fewest(self, lack: Array) -> Array:
        """Return the fewest shifts that add up to each row, and infinity where none do."""
        return self._table[*(lack % self._counts).T]


def _solver(shifts: Array, counts: Array) -> ShiftEquations | ShiftTable | None:
    """Return what counts the shifts of some switches with these numbers of levels, if any can."""
    # With far more shifts than switches, the solutions are too many to find a short one.
    few = len(shifts) <= len(counts) + _MOST_SPARE_SHIFTS
    if few and np.ptp(counts) == 0 and (equations := ShiftEquations.of(shifts, int(counts[0]))):
        return equations
    small = counts.prod(dtype=float) * (len(shifts) + 1) <= _LARGEST_TABLE
    return ShiftTable(shifts, counts) if small else None


class Estimate:
    """Estimates the changes from states to ``goal``: zero only there, infinite if there is no way.

    Args:
        model: The world.
        goal: A state.
        usable: Whether each kind of shift may be made.
    """

    def __init__(self, model: ChangeModel, goal: Array, usable: Array) -> None:
        self._things, self._goal = model.space.things, goal
        shifts, switches = model.shifts[usable], self._things.switches
        self._solved: list[tuple[Array, ShiftEquations | ShiftTable]] = []
        self._shares = np.zeros(len(goal))  # Of a change, for each other switch that is wrong.
        labels = connected_components((shifts.T != 0) @ (shifts != 0))[1]
        for label in np.unique(labels):
            linked, counts = switches[labels == label], model.space.counts[labels == label]
            own = shifts[:, labels == label]
            own = own[own.any(axis=1)]
            if not model.side_effects[linked].any() and (solver := _solver(own, counts)):
                self._solved.append((linked, solver))
            else:
                self._shares[linked] = 1 / (own != 0).sum(axis=1).max(initial=1)

    def __call__(self, states: Array) -> Array:
        """Return the estimate for each state."""
        things = self._things
        differ = things.differ(states, self._goal)
        total = differ[:, things.leads].sum(axis=1) + (states != self._goal) @ self._shares
        for linked, solver in self._solved:
            total += solver.fewest((self._goal[linked] - states[:, linked]).astype(int))
        return np.where(differ[:, things.owner == FIXED].any(axis=1), np.inf, total)
