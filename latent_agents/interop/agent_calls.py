"""Calling and copying a user's agent, whichever form it has."""

import inspect
import io
import pickle
import random
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Array

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
_CODE = (type, FunctionType, ModuleType)
_SHARED = (*_GENERATORS, *_CODE, torch.nn.Parameter, BaseAlgorithm, gym.Env, VecEnv)
_LARGE_ARRAY = 250_000  # Numbers. An array of more is taken for weights or data.


def mapped(observation: Any, change: Callable[[Array], object]) -> Any:
    """Return an observation with each of its arrays changed."""
    if isinstance(observation, dict):
        return {key: change(part) for key, part in observation.items()}
    if isinstance(observation, tuple):
        return tuple(map(change, observation))
    return change(observation)


class Caller:
    """An agent, with the ``state`` of the episodes that it runs."""

    def __init__(self, agent: Any) -> None:
        self._agent, self.state = agent, None
        self._names = _keywords_of(agent.predict) if hasattr(agent, "predict") else None

    def __call__(self, observation: object, starts: Array, deterministic: bool) -> Array:
        """Return what the agent does, as an array."""
        agent = self._agent
        if not hasattr(agent, "predict"):
            result = (
                _forward(agent, observation)
                if isinstance(agent, torch.nn.Module)
                else agent(observation)
            )
            if isinstance(result, tuple) and result[-1] is None:  # It returns a predict's pair.
                result = result[0]
        else:
            if self._names is None:
                result = agent.predict(observation, self.state, starts, deterministic=deterministic)
            else:
                known = {
                    "state": self.state,
                    "episode_start": starts,
                    "deterministic": deterministic,
                }
                result = agent.predict(observation, **{name: known[name] for name in self._names})
            result, self.state = result if isinstance(result, tuple) else (result, None)
        return np.array(result.numpy(force=True) if isinstance(result, torch.Tensor) else result)


def _keywords_of(predict: Callable[..., object]) -> set[str] | None:
    """Return which of SB3's arguments a ``predict`` names, or ``None`` if it takes them all."""
    signature = inspect.signature(predict)
    try:
        signature.bind("observation", "state", "episode_start", deterministic=True)
    except TypeError:
        return signature.parameters.keys() & {"state", "episode_start", "deterministic"}
    return None


def _forward(module: torch.nn.Module, observation: object) -> object:
    """Run a module in evaluation mode, on tensors of its weights' type and device."""
    weight = next(module.parameters(), torch.empty(0))

    def tensor(part: Array) -> torch.Tensor:
        is_index = part.dtype.kind == "i"
        return torch.tensor(part, dtype=None if is_index else weight.dtype, device=weight.device)

    training = [layer for layer in module.modules() if layer.training]
    try:
        for layer in training:
            layer.training = False
        with torch.no_grad():
            return module(mapped(observation, tensor))
    finally:
        for layer in training:
            layer.training = True


def copier(agent: object) -> Callable[[], object]:
    """Return a function that copies the agent as it is now, or gives it if it cannot be copied.

    Copies have their own memory, and share weights, code, generators, envs and connections.
    """
    shared: list[object] = []

    class Writer(pickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            if not _is_shared(part):
                return None
            shared.append(part)
            return len(shared) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return shared[index]

    try:
        Writer(stream := io.BytesIO()).dump(agent)
    except Exception:
        return lambda: agent
    return lambda: Reader(io.BytesIO(stream.getvalue())).load()


def _is_shared(part: object) -> bool:
    if isinstance(part, np.ndarray):
        return part.size > _LARGE_ARRAY
    if isinstance(part, _SHARED):
        return True
    try:
        part.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except TypeError, RuntimeError, pickle.PicklingError:  # Such as a lock or an open file.
        return True
    return False
