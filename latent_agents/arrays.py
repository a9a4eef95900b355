"""The arrays and plain values that every layer passes around."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

Batch = dict[str, Array]
"""Named arrays that share their first axis, such as the observations of several envs."""

Observation = Array | Batch

State = tuple[Array, ...] | None
"""What SB3's ``predict`` carries from one step to the next."""

Info = dict[str, Any]
"""What an env's ``reset`` or ``step`` returns beside the observation."""

Options = dict[str, Any]
"""The options of an env's ``reset``, or the keyword arguments of any call."""

Json = dict[str, Any]
"""Values that come from JSON, or are bound for it."""


def as_parts(observation: Any) -> Batch:
    """Return an observation as a dict, with a Box under ``"observation"``."""
    return observation if isinstance(observation, dict) else {"observation": observation}


def side_by_side(batch: Batch, keys: Iterable[str]) -> Array:
    """Flatten some parts of a batch and join them, shape ``(rows, size)``."""
    return np.concatenate([batch[key].reshape(len(batch[key]), -1) for key in keys], axis=1)


def state_keys(keys: Iterable[str]) -> list[str]:
    """Return all of an observation's keys but the goals', in the order that networks read them."""
    return sorted(set(keys) - {"achieved_goal", "desired_goal"})


def state_of(observation: Batch) -> Array:
    """Return all of a batch of observations but its goals, shape ``(n, state_size)``."""
    return side_by_side(observation, state_keys(observation))


def as_floats(values: Array) -> Array:
    """Return an array as float32, or as float64 if that would lose anything."""
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)
