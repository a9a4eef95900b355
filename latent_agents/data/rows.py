"""Checking recorded arrays, and adding a row for each final observation."""

from collections.abc import Mapping

import numpy as np
from minari import EpisodeData
from numpy.typing import ArrayLike

from latent_agents.arrays import Array, Batch

Observations = ArrayLike | Mapping[str, ArrayLike]


def numbers(name: str, values: ArrayLike, rows: int | None = None) -> Array:
    """Return an array of finite numbers in its own dtype, or say where it is not one."""
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.empty(1, object)
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise ValueError(
            f"{name} must be an array of numbers, with a row for each step. If it is a list of "
            "episodes, join them with np.concatenate."
        )
    if rows is not None and len(array) != rows:
        raise ValueError(
            f"{name} has {len(array):,} rows, but actions has {rows:,}. Every array needs one row "
            "for each step, and an observation is the one before that step's action."
        )
    # A sum is the cheapest look at every value. Only if it fails are the rows searched.
    if not np.isfinite(array.sum(dtype=np.float64)):
        for row in np.flatnonzero(~np.isfinite(array).reshape(len(array), -1).all(axis=1)):
            raise ValueError(
                f"{name} is not finite in row {row}. Repair that row, or leave its episode out."
            )
    return array


def flags(name: str, values: ArrayLike, rows: int) -> Array:
    """Return one boolean for each row."""
    array = scalars(name, values, rows)
    for row in np.flatnonzero((array != 0) & (array != 1)):
        raise ValueError(
            f"{name} must be true or false in each row, but row {row} is {array[row]}."
        )
    return array != 0


def scalars(name: str, values: ArrayLike, rows: int) -> Array:
    """Return one number for each row."""
    array = numbers(name, values, rows)
    if array.size != rows:
        raise ValueError(f"{name} needs one value in each row, but has shape {array.shape}.")
    return array.reshape(rows)


def parts(name: str, observations: Observations, rows: int) -> Batch:
    """Return checked observations by key. A plain array goes under ``"observation"``."""
    if not isinstance(observations, Mapping):
        return {"observation": numbers(name, observations, rows)}
    return {key: numbers(f"{name}[{key!r}]", part, rows) for key, part in observations.items()}


def final_observations(seen: Batch, following: Observations | None, last: Array) -> Batch:
    """Return what each episode's last action led to, or else the observation before it."""
    after = seen if following is None else parts("next_observations", following, last[-1] + 1)
    shapes = [{key: part.shape for key, part in side.items()} for side in (after, seen)]
    if shapes[0] != shapes[1]:
        raise ValueError("next_observations has {}, but observations has {}.".format(*shapes))
    return {key: part[last].reshape(len(last), -1) for key, part in after.items()}


def with_last_rows(table: Array, ends: Array, last: Array | int) -> Array:
    """Return a table as ``(rows, size)``, with ``last`` put in after the rows in ``ends``."""
    table = table.reshape(len(table), -1)
    rows = np.broadcast_to(last, (len(ends), table.shape[1]))
    # As one item a row, NumPy moves whole rows instead of single numbers.
    item = np.dtype((np.void, table.shape[1] * table.itemsize))
    old, new = (np.ascontiguousarray(part, table.dtype).view(item)[:, 0] for part in (table, rows))
    return np.insert(old, ends + 1, new).view(table.dtype).reshape(-1, table.shape[1])


def episode_tables(episode: EpisodeData, sizes: Mapping[str, int]) -> Batch:
    """Return an episode's arrays as tables with one row more than it has steps."""
    seen = episode.observations
    given = dict(seen if isinstance(seen, Mapping) else {"observation": seen})
    given |= {"actions": episode.actions, "rewards": episode.rewards}
    steps, tables = len(episode.actions), {}
    fix = "Repair it, or leave it out with filter_episodes."
    if steps == 0:
        raise ValueError(f"Episode {episode.id} is empty. {fix}")
    for key, size in sizes.items():
        values = np.asarray(given.get(key, ()))
        count = steps if key in ("actions", "rewards") else steps + 1
        if len(values) != count or values.size != count * size:
            raise ValueError(
                f"Episode {episode.id} is misaligned: with {steps} actions, {key} needs {count} "
                f"rows of {size}, but has shape {values.shape}. {fix}"
            )
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise ValueError(
                f"Episode {episode.id} has non-finite values in {key}, row {row}. {fix}"
            )
        tables[key] = np.zeros((steps + 1, size), values.dtype)
        tables[key][:count] = values.reshape(count, size)
    return tables
