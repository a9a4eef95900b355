"""Which goal coordinates rest and change together.

A *thing* is a group of coordinates that travel together, such as a block's position. A *switch* is
one coordinate that jumps among a few values. Any other coordinate is never seen to change.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from latent_agents.arrays import Array

SWITCH, FIXED = -1, -2


@dataclass(frozen=True, eq=False)
class Things:
    """The parts of a goal. Every array has one entry for each coordinate.

    Attributes:
        owner: The first coordinate of its thing, or ``SWITCH`` or ``FIXED``.
        family: The first coordinate of the first thing that has its thing's size and range.
        still: The largest step that counts as rest.
        tolerance: How far its thing may be from a place and still be there.
        path: The length of its thing's typical movement; more for one that others carry.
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

    @cached_property
    def groups(self) -> list[Array]:
        """The coordinates of each thing."""
        return groups_of(self.owner)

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
        names = (each.name for each in fields(self))
        return type(self)(*(np.where(fresh, vars(newer)[name], vars(self)[name]) for name in names))


def groups_of(owner: Array) -> list[Array]:
    """Return the coordinates of each thing, given each coordinate's owner."""
    return [np.flatnonzero(owner == lead) for lead in np.unique(owner[owner >= 0])]
