"""When a recorded number moves and when it rests, whatever its units.

Values lie in rows, episode after episode, and ``ends`` holds each episode's last row.
"""

import numpy as np

from latent_agents.arrays import Array

PAUSE = 6
"""Steps for which a movement may halt and still be one movement, until the data tells better."""

_STILL_SHARE = 0.05  # Of a brisk step.
_NOISE_QUARTILES = 12  # White noise takes no step this many times its lower quartile.
_MOST_LEVELS = 32
_ENOUGH_ROWS = 200_000


def first_episodes(ends: Array) -> Array:
    """Return the ends of as many of the first episodes as show how a dataset's numbers move."""
    return ends[: np.searchsorted(ends, _ENOUGH_ROWS) + 1]


def step_sizes(values: Array, ends: Array) -> Array:
    """Return how far each row is from the next of its episode, number by number."""
    sizes = np.abs(np.diff(values.astype(float), axis=0, append=values[-1:]))
    sizes[ends] = 0
    return sizes


def weighted_median(values: Array, weights: Array) -> float:
    """Return the value below which half of the weight lies, or 0 if there are no values."""
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(total, total[-1] / 2)]]) if len(values) else 0.0


def rest_threshold(column: Array, ends: Array) -> float:
    """Return the largest step of one number that is no movement, but creep or sensor noise."""
    column, sizes = column.astype(float), step_sizes(column, ends)
    near, far = np.quantile(sizes, 0.25), np.quantile(np.abs(column - np.roll(column, 4)), 0.25)
    noise = _NOISE_QUARTILES * near if far < 1.3 * near else 0.0  # Movement adds up over time.
    moves = sizes[sizes > noise]
    return max(float(noise), _STILL_SHARE * weighted_median(moves, moves))


def bursts(moving: Array, ends: Array, pause: int) -> tuple[Array, Array]:
    """Return the rows before and after each run of moving steps, bridging ``pause`` still ones."""
    rows = np.flatnonzero(moving)
    apart = np.diff(rows + (pause + 1) * np.searchsorted(ends, rows)) > pause + 1
    return np.append(rows[:1], rows[1:][apart]), np.append(rows[:-1][apart], rows[-1:]) + 1


def during(first: Array, last: Array, rows: int) -> Array:
    """Return which of ``rows`` rows lie in any span from ``first`` up to, but without, ``last``."""
    opened, closed = (np.bincount(at.clip(0, rows), minlength=rows + 1) for at in (first, last))
    return np.cumsum(opened - closed)[:rows] > 0


def levels(column: Array, threshold: float) -> Array | None:
    """Return the few values that a discrete number takes, ascending; ``None`` if it is not one."""
    values = np.unique(column).astype(float)
    breaks = np.flatnonzero(np.diff(values) > threshold / 2) + 1
    if len(breaks) >= _MOST_LEVELS:
        return None
    groups = np.split(values, breaks)
    if max(map(np.ptp, groups)) > 2 * threshold:
        return None
    return np.array([np.median(group) for group in groups])
