"""Finding the coordinates of an observation that last, where goals are whole observations."""

import numpy as np

from latent_agents.arrays import Array
from latent_agents.data import motion

_RESTING = 0.55  # The share of steps in which a thing lies still.
_SPREAD = 0.12  # Least spread of its resting values, as a share of its whole spread.
_PERSISTENCE = 0.2  # Least correlation of a resting value with later ones.
_JITTER = 12  # White noise takes no step this many times its lower quartile.
_BUSIEST = 4  # The jumps of a switch of the world's, for each change of those that last.
_ALWAYS = 0.9  # The share of those changes at which a gripper is at one level.
_SAME = 0.999  # The correlation of two coordinates that say the same.
_VELOCITY = 0.9  # And of one with the steps of another, whose velocity it is.
_PLACE_LAG = 20
_PLACE_SLACK = 6  # A position forgets its past at most this much faster than the slowest number.


def lasting_coordinates(observations: Array, ends: Array) -> list[int]:
    """Return the coordinates that stay as they were left: the world's, rather than the robot's.

    They rest most of the time, at values that differ and that outlast the robot's next moves.
    Where nothing does, as in a maze, they are those that change most slowly. Orientations are left
    out, since tests of success mostly ignore them, and so are copies of an earlier coordinate.

    Args:
        observations: Shape ``(rows, size)``, episode after episode.
        ends: The last row of each episode.
    """
    ends = motion.first_episodes(ends)
    values = observations[: ends[-1] + 1].astype(float)
    turning = [index for vector in unit_vectors(values) for index in vector]
    varies = motion.step_sizes(values, ends).any(axis=0)
    columns = {int(i): values[:, i] for i in np.setdiff1d(np.flatnonzero(varies), turning)}
    chosen: list[int] = []
    for index in _with_busy_switches(_left_lying(columns, ends), columns, ends) or _slowest(
        columns, ends
    ):
        if all(abs(np.corrcoef(columns[index], columns[i])[0, 1]) < _SAME for i in chosen):
            chosen.append(index)
    if not chosen:
        raise ValueError(
            'achieved="auto" found no coordinate that changes and then lasts. List the indices '
            "of those that a goal names instead."
        )
    return chosen


def unit_vectors(values: Array) -> list[Array]:
    """Return the runs of columns that are a cosine and a sine, or a quaternion."""
    sample = values[:: len(values) // 2000 + 1].astype(float)
    found, start = [], 0
    while start < sample.shape[1]:
        for size in (2, 4):
            part = sample[:, start : start + size]
            on_sphere = np.allclose(np.square(part).sum(axis=1), 1, atol=1e-3)
            if part.shape[1] == size and on_sphere and not np.isin(part, (-1, 0, 1)).all():
                found.append(np.arange(start, start + size))
                start += size - 1
                break
        start += 1
    return found


def stillness(column: Array, ends: Array) -> float:
    """Return ``motion.rest_threshold``, or the noise on a switch that jumps too often for that."""
    sizes, still = motion.step_sizes(column, ends), motion.rest_threshold(column, ends)
    jitter = _JITTER * np.quantile(sizes, 0.25)
    if jitter > still and (at := level_indices(column, jitter)) is not None and at.any():
        noise = sizes[np.diff(at, append=at[-1]) == 0]
        offsets = column - (np.bincount(at, column) / np.bincount(at))[at]
        if np.square(noise).mean() > offsets.var():  # Movement would add up over time.
            return max(still, float(noise.max()))
    return still


def travels(column: Array, moving: Array, still: float) -> bool:
    """Whether a coordinate passes through the values on its way, as a position on a grid does."""
    if not moving.any():
        return False
    if (at := level_indices(column, still)) is None:
        return True
    jumps = np.diff(at)[moving[:-1]]
    return bool(at.max() > 1 and (in_runs(moving) or np.mean(np.abs(jumps) == 1) > 0.95))


def level_indices(column: Array, still: float) -> Array | None:
    """Return which of its few levels a coordinate is at in each row; ``None`` if it has many."""
    levels = motion.levels(column, still)
    return None if levels is None else np.searchsorted((levels[1:] + levels[:-1]) / 2, column)


def in_runs(moving: Array) -> bool:
    """Whether a step that moves is mostly followed by another."""
    return bool(moving[1:][moving[:-1]].mean() > max(0.6, 2 * moving.mean()))


def _left_lying(columns: dict[int, Array], ends: Array) -> list[int]:
    """Return the columns that mostly rest, at values that they keep."""
    rests, intervals = {}, []
    for index, column in columns.items():
        moving = motion.step_sizes(column, ends) > (still := stillness(column, ends))
        rest = ~moving
        # A switch rests between any two jumps. Anything else has only paused.
        if motion.levels(column, still) is None:
            rest = ~motion.during(*motion.bursts(moving, ends, motion.PAUSE), len(column))
        if moving.any() and rest.mean() > _RESTING and column[rest].std() > _SPREAD * column.std():
            rests[index] = rest
            intervals.append(len(column) / len(motion.bursts(~rest, ends, 0)[0]))
    if not rests:
        return []
    longest = min(np.median(intervals), np.median(np.diff(ends, prepend=-1))) / 2
    lags = np.unique(np.linspace(0, longest, 11)[1:].round().clip(min=1)).astype(int)
    return [
        index
        for index, rest in rests.items()
        if np.mean([_correlation(columns[index], ends, lag, rest) for lag in lags]) > _PERSISTENCE
    ]


def _with_busy_switches(lasting: list[int], columns: dict[int, Array], ends: Array) -> list[int]:
    """Where only switches last, add those that are worked too often to, like a smallest disc.

    A gripper jumps as often, but it is at the same level whenever the world changes.
    """
    switches = {}
    for index, column in columns.items():
        moving = motion.step_sizes(column, ends) > (still := stillness(column, ends))
        at = level_indices(column, still)
        if at is not None and moving.any() and not travels(column, moving, still):
            switches[index] = moving, at
    if not lasting or not switches.keys() >= set(lasting):
        return lasting
    (rows,) = np.nonzero(np.any([switches[index][0] for index in lasting], axis=0))
    return [
        index
        for index, (moving, at) in switches.items()
        if index in lasting
        or (
            moving.sum() < _BUSIEST * len(rows)
            and all(np.bincount(at[each]).max() < _ALWAYS * len(rows) for each in (rows, rows + 1))
        )
    ]


def _slowest(columns: dict[int, Array], ends: Array) -> list[int]:
    """Return the columns that are nearly as like their past as any, and are no velocities."""
    lag = int(np.clip(np.median(np.diff(ends, prepend=-1)) / 10, 1, _PLACE_LAG))
    moves = [np.diff(each) * ~np.isin(np.arange(len(each) - 1), ends) for each in columns.values()]
    lost = {
        index: 1 - _correlation(column, ends, lag, np.ones(len(column), bool))
        for index, column in columns.items()
        if not any(abs(np.corrcoef(column[1:], each)[0, 1]) > _VELOCITY for each in moves)
    }
    most = min(0.5, _PLACE_SLACK * min(lost.values(), default=0))
    return [index for index in lost if lost[index] <= most]


def _correlation(column: Array, ends: Array, lag: int, counted: Array) -> float:
    """Return how like a column is to itself ``lag`` steps later, among the counted rows."""
    rows = np.flatnonzero(counted[:-lag] & counted[lag:])
    rows = rows[rows + lag <= ends[np.searchsorted(ends, rows)]]
    if not len(rows):
        return 0.0
    return float(
        1 - np.square(column[rows + lag] - column[rows]).mean() / (2 * column[counted].var())
    )
