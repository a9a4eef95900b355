"""Which goal coordinates rest and change together.

A *thing* is a group of coordinates that travel together, such as a block's position. A *switch* is
one coordinate that jumps among a few values. Any other coordinate is never seen to change.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from latent_agents.arrays import Array
from latent_agents.data import motion

SWITCH, FIXED = -1, -2

_TOLERANCE_SHARE = 0.12  # Of a thing's typical displacement.
_SIZE_SHARE = 0.55  # Of how close two things come, so that neither is taken for the other.
_PAUSE_SHARE = 0.15  # Of a typical movement's duration.
_SELDOM_ALONE = 0.2
_FLOAT32_ROUNDING = 2e-7


@dataclass(frozen=True, eq=False)
class Things:
    """The parts of a goal. Every array has one entry for each coordinate.

    Attributes:
        owner: The first coordinate of its thing, or ``SWITCH`` or ``FIXED``.
        family: The first coordinate of the first thing that has its thing's size and range.
        still: The largest step that counts as rest.
        tolerance: How far its thing may be from a place and still be there.
        path: The length of its thing's typical movement.
        driven: Whether its thing moves only when switches do, and so follows from them.
        pause: The steps after which its thing, if still, has come to rest.
    """

    owner: Array
    family: Array
    still: Array
    tolerance: Array
    path: Array
    driven: Array
    pause: Array

    @classmethod
    def find(cls, goals: Array, ends: Array) -> Self:
        """Find the parts of goals ``(rows, goal_size)``, whose episodes end at ``ends``."""
        still = np.array([motion.rest_threshold(column, ends) for column in goals.T])
        moving = motion.step_sizes(goals, ends) > still
        owner = np.where(moving.any(axis=0), SWITCH, FIXED)
        travelling = np.flatnonzero(
            [_travels(*column) for column in zip(goals.T, moving.T, still, strict=True)]
        )
        owner[travelling] = travelling[_first_companions(moving[:, travelling], ends)]
        rounding = _FLOAT32_ROUNDING * np.abs(goals).max(axis=0) * (owner == FIXED)
        tolerance, path = 2 * still + rounding, np.ones(len(owner))
        driven, pause = np.zeros(len(owner), bool), np.zeros(len(owner), int)
        for group in _groups(owner):
            places = goals[:, group].astype(float)
            first, last = motion.bursts(moving[:, group].any(axis=1), ends, motion.PAUSE)
            covered = np.append(0, np.linalg.norm(motion.step_sizes(places, ends), axis=1).cumsum())
            paths = covered[last] - covered[first]
            moved = np.linalg.norm(places[last] - places[first], axis=1)
            path[group] = motion.weighted_median(paths, moved)
            near = _TOLERANCE_SHARE * motion.weighted_median(moved, moved)
            tolerance[group] = min(near, _half_cell(places, still[group]))
            pause[group] = max(2, _PAUSE_SHARE * motion.weighted_median(last - first, moved))
            alone = ~(np.abs(goals[last] - goals[first]) > still)[:, owner == SWITCH].any(axis=1)
            driven[group] = moved @ alone < _SELDOM_ALONE * moved.sum()
        family = _families(goals, owner)
        for lead in np.unique(family[owner >= 0]):
            peers = [group for group in _groups(owner) if family[group[0]] == lead]
            resting = goals[~moving[:, family == lead].any(axis=1)]
            size = _clearance([resting[:, group] for group in peers])
            near = tolerance[family == lead]
            tolerance[family == lead] = np.clip(_SIZE_SHARE * size, near / 2, near)
        return cls(owner, family, still, np.maximum(tolerance, still), path, driven, pause)

    @cached_property
    def groups(self) -> list[Array]:
        """The coordinates of each thing."""
        return _groups(self.owner)

    @cached_property
    def switches(self) -> Array:
        """The coordinates that are switches."""
        return np.flatnonzero(self.owner == SWITCH)

    @cached_property
    def leads(self) -> Array:
        """The first coordinate of each thing."""
        return np.unique(self.owner[self.owner >= 0])

    @cached_property
    def members(self) -> Array:
        """Whether each coordinate belongs to each thing, shape ``(goal_size, things)``."""
        return self.owner[:, None] == self.leads

    def peers(self, thing: int) -> Array:
        """Return the coordinates of all things of a thing's family, itself included."""
        family = self.family[self.leads[thing]]
        return np.array([each for each in self.groups if self.family[each[0]] == family])

    def distances(self, first: Array, second: Array) -> Array:
        """Return how far each thing is apart in two arrays of goals, shape ``(..., things)``."""
        return np.sqrt(np.square(first - second) @ self.members)

    def differ(self, first: Array, second: Array) -> Array:
        """Return which coordinates differ. A thing's do so together, beyond its tolerance."""
        of_things = self.distances(first, second) @ self.members.T
        return np.where(self.owner >= 0, of_things, np.abs(first - second)) > self.tolerance

    def handled(self, before: Array, after: Array) -> Array:
        """Return the thing that was handled in each change, or -1 where switches were.

        Of several, it is the one that went farthest for its kind. The others were side effects.
        """
        switched = self.differ(before, after)[:, self.switches].any(axis=1, keepdims=True)
        distances = self.distances(before, after)
        shares = distances / self.path[self.leads]
        shares *= ~switched | (~self.driven[self.leads] & (distances > self.tolerance[self.leads]))
        return np.column_stack([np.zeros(len(shares)), shares]).argmax(axis=1) - 1

    def joined(self, newer: Self) -> Self:
        """Return these parts, and ``newer``'s for the coordinates that only it saw change."""
        fresh = self.owner == FIXED
        parts = {name: np.where(fresh, vars(newer)[name], vars(self)[name]) for name in _FIELDS}
        return type(self)(**parts)


_FIELDS = tuple(Things.__dataclass_fields__)


def _groups(owner: Array) -> list[Array]:
    return [np.flatnonzero(owner == lead) for lead in np.unique(owner[owner >= 0])]


def _travels(column: Array, moving: Array, still: float) -> bool:
    """Whether a coordinate passes through the values on its way, as a position on a grid does."""
    if not moving.any():
        return False
    if (levels := motion.levels(column, still)) is None:
        return True
    rows, bounds = np.flatnonzero(moving), (levels[1:] + levels[:-1]) / 2
    jumps = np.searchsorted(bounds, column[rows + 1]) - np.searchsorted(bounds, column[rows])
    return len(levels) > 2 and bool(np.mean(np.abs(jumps) == 1) > 0.95)


def _first_companions(moving: Array, ends: Array) -> Array:
    """Group the columns that mostly move at the same times, and return each one's first fellow."""
    touched = np.zeros((moving.shape[1],) * 2)
    counts = np.cumsum(np.pad(moving, ((3, 2), (0, 0))), axis=0, dtype=np.int32)
    for index, column in enumerate(moving.T):
        first, last = motion.bursts(column, ends, motion.PAUSE)
        met = counts[last + 4] > counts[first]  # Within two steps of the burst.
        touched[index] = (last - first) @ met / (last - first).sum()
    labels = connected_components(np.minimum(touched, touched.T) > 0.5)[1]
    return np.unique(labels, return_index=True)[1][labels]


def _families(goals: Array, owner: Array) -> Array:
    """Group the things of one size that range over the same region."""
    family, means, spreads, groups = (
        owner.copy(),
        goals.mean(axis=0),
        goals.std(axis=0),
        _groups(owner),
    )
    for group in groups:
        for first in (each for each in groups if len(each) == len(group)):
            if np.linalg.norm(means[group] - means[first]) <= 1.5 * np.linalg.norm(spreads[first]):
                family[group] = family[first[0]]
                break
    return family


def _clearance(places: list[Array]) -> float:
    """Return how close any two of some things come, or infinity if nothing tells."""
    apart = [np.linalg.norm(one - other, axis=1) for one, other in combinations(places, 2)]
    return float(np.quantile(apart, 0.01)) if np.size(apart) else np.inf


def _half_cell(places: Array, still: Array) -> float:
    """Return half the spacing of a thing that lives on a grid, and infinity for any other."""
    found = [motion.levels(*column) for column in zip(places.T, still, strict=True)]
    gaps = [np.diff(levels).min() for levels in found if levels is not None and len(levels) > 1]
    return min(gaps) / 2 if len(gaps) == len(found) else np.inf
