"""Telling whether copies made from an env's spec would behave like the env itself."""

import tempfile
from collections.abc import Iterator, Mapping
from numbers import Number
from types import ModuleType
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec

from latent_agents.interop.access import attribute, make_env

_DEEPEST = 5  # An ant maze holds an ant, which holds a model, whose options hold the gravity.
_NOT_BEHAVIOUR = {"spec", "mujoco_renderer", "_np_random"}


def is_as_made(env: gym.Env[Any, Any], spec: EnvSpec) -> bool:
    """Whether the env, after a seeded reset, holds all that a new one does, and no new method."""
    with make_env(spec) as fresh:
        new, given = _contents(fresh), _contents(env)
    added = (value for name, value in vars(env.unwrapped).items() if (name,) not in new)
    return new.items() <= given.items() and not any(map(callable, added))


def _contents(env: gym.Env[Any, Any]) -> dict[tuple[Any, ...], Any]:
    env.reset(seed=0)
    time_limit = attribute(env, "_max_episode_steps")
    return {**dict(_walk(env.unwrapped, (), ())), ("time limit",): time_limit}


def _walk(
    value: Any, path: tuple[Any, ...], parents: tuple[int, ...]
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield the path to everything within a value, with something comparable for each."""
    members: Mapping[Any, Any] = {}
    if isinstance(value, str) and value.startswith(tempfile.gettempdir()):
        yield path, "temporary"  # Each maze is built from a file of its own.
    elif isinstance(value, np.ndarray | np.generic):
        yield path, hash(value.tobytes())
    elif isinstance(value, Number | str | bytes | None):
        yield path, repr(value)
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        yield path, len(value)
        members = value if isinstance(value, Mapping) else dict(enumerate(value))
    elif isinstance(value, mujoco.MjModel | mujoco.MjOption):
        members = {name: getattr(value, name) for name in dir(value) if name[0] != "_"}
    else:
        yield path, getattr(value, "__qualname__", type(value).__qualname__)
        members = {} if callable(value) else getattr(value, "__dict__", {})
    if len(path) < _DEEPEST and id(value) not in parents and not isinstance(value, ModuleType):
        for name, member in members.items():
            if name not in _NOT_BEHAVIOUR:
                yield from _walk(member, (*path, name), (*parents, id(value)))
