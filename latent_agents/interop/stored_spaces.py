"""Gymnasium's spaces as plain values, and comparing their bounds."""

import numpy as np
from gymnasium import spaces

from latent_agents.arrays import Json


def space_to_json(space: spaces.Space) -> Json:
    """Return a space as plain values, or refuse one whose elements have no fixed size."""
    if isinstance(space, spaces.Dict):
        return {"parts": {key: space_to_json(part) for key, part in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"tuple": [space_to_json(part) for part in space.spaces]}
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"bits": np.asarray(space.n).tolist()}
    dtype = str(space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return {"nvec": space.nvec.tolist(), "start": space.start.tolist(), "dtype": dtype}
    if isinstance(space, spaces.Box):
        return {"low": space.low.tolist(), "high": space.high.tolist(), "dtype": dtype}
    raise TypeError(
        f"A model cannot be saved for the space {space}, which has no fixed size. Leave it out of "
        "the observation, as with gymnasium.wrappers.FilterObservation."
    )


def space_from_json(values: Json) -> spaces.Space:
    """Invert ``space_to_json``."""
    if "parts" in values:
        return spaces.Dict([(key, space_from_json(part)) for key, part in values["parts"].items()])
    if "tuple" in values:
        return spaces.Tuple(map(space_from_json, values["tuple"]))
    if "n" in values:
        return spaces.Discrete(values["n"], start=values["start"])
    if "bits" in values:
        return spaces.MultiBinary(values["bits"])
    if "nvec" in values:
        return spaces.MultiDiscrete(values["nvec"], values["dtype"], start=values["start"])
    low, high = (np.array(values[bound], values["dtype"]) for bound in ("low", "high"))
    return spaces.Box(low, high, dtype=low.dtype.type)


def same_bounds(one: spaces.Space, other: spaces.Space, may_be_narrower: tuple[bool, bool]) -> bool:
    """Whether two spaces have one shape and the same bounds, but where either may be narrower."""
    if one.shape != other.shape:
        return False
    ours, theirs = bounds_of(one), bounds_of(other)
    fits = np.isclose(ours, theirs, rtol=1e-5, atol=0)
    is_inside = np.array([ours[0] > theirs[0], ours[1] < theirs[1]])
    return bool((fits | np.where(is_inside, *may_be_narrower)).all())


def bounds_of(space: spaces.Space) -> np.ndarray:
    """Return a space's lowest and highest values, shape ``(2, size)``."""
    if isinstance(space, spaces.Box):
        return np.array([space.low.ravel(), space.high.ravel()], float)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return np.array([np.ravel(space.start), np.ravel(space.start + count - 1)], float)
    return bounds_of(spaces.flatten_space(space))
