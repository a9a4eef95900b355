"""Showing goals of any size in two dimensions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from latent_agents.arrays import Array

Projection = Callable[[Array], ArrayLike]
"""Maps goals, one a row, to points."""

_MOST_STRETCH = 5  # Axes whose ranges differ by more than this have other units, most likely.


@dataclass(frozen=True)
class GoalView:
    """A map from goals to points of a plane, and the labels of its two axes."""

    project: Projection
    labels: tuple[str, str]

    def __call__(self, goals: Array) -> Array:
        """Return the points of some goals, shape ``(n, 2)``."""
        points = np.asarray(self.project(np.array(goals, float, ndmin=2)), float)
        if points.shape != (len(np.atleast_2d(goals)), 2):
            raise ValueError(
                "projection must map goals of shape (n, goal_size) to points of shape (n, 2), "
                f"but gave {points.shape} for {np.atleast_2d(goals).shape}."
            )
        return points

    @classmethod
    def choose(cls, goals: Array, coordinates: Sequence[int] | None, names: Sequence[str]) -> Self:
        """Show these coordinates, or else the first two, or the principal plane of larger goals."""
        size = goals.shape[1]
        if coordinates is None and size > 3 and len(goals) > 2:
            plane, middle = principal_plane(goals), goals.mean(axis=0)
            labels = "First principal component", "Second principal component"
            return cls(lambda goals: (goals - middle) @ plane, labels)
        if coordinates is None and size == 1:
            return cls(lambda goals: goals * (1, 0), (names[0], ""))
        across, up = checked_coordinates(coordinates, size) or (0, 1)
        return cls(lambda goals: goals[:, [across, up]], (names[across], names[up]))


def checked_coordinates(coordinates: Sequence[int] | None, size: int) -> list[int] | None:
    """Return two indices into a goal of this size, or say that they are not."""
    if coordinates is None:
        return None
    if len(coordinates) != 2 or not all(index in range(-size, size) for index in coordinates):
        raise ValueError(f"coordinates must be two indices below {size}, got {coordinates}.")
    return [int(index) for index in coordinates]


def coordinate_names(names: Sequence[str] | None, size: int) -> list[str]:
    """Return the user's names for a goal's coordinates, or ``goal[0]`` and so on."""
    if names is not None and (isinstance(names, str) or len(names) != size):
        raise ValueError(f"names needs one name for each of {size} coordinates, got {names!r}.")
    return [f"goal[{index}]" for index in range(size)] if names is None else list(names)


def principal_plane(points: Array) -> Array:
    """Return the two directions along which points vary most, shape ``(size, 2)``."""
    padded = np.pad(points, ((0, 0), (0, 1)))  # So that one number still gives a plane.
    return np.linalg.eigh(np.cov(padded.T))[1][:-1, :-3:-1]


def share_units(ranges: Array) -> bool:
    """Whether two axes of these ranges should be drawn to one scale."""
    return bool(ranges.max() <= _MOST_STRETCH * ranges.min())


def states_of(plan_rows: Sequence[Array | None]) -> tuple[Array, Array]:
    """Stack the goals that are there, and return them also with each coordinate in [0, 1]."""
    states = np.vstack([rows for rows in plan_rows if rows is not None]).astype(float)
    ranges = np.ptp(states, axis=0)
    ranges = np.maximum(ranges, ranges.max() / 10 or 1)  # Else mere jitter would fill the scale.
    return states, (states - states.min(axis=0)) / ranges
