"""Turning whatever the user gave into a ``VecEnv``, without ever running a different env."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from latent_agents.interop.access import EnvSource, attribute, make_env
from latent_agents.interop.copies import is_as_made
from latent_agents.interop.point_batch import PointMazeVecEnv

_LOG = logging.getLogger(__name__)
_MAKES_OWN = (PassiveEnvChecker, OrderEnforcing, TimeLimit)  # Inside out, as gym.make adds them.
MAX_COPIES = 16  # More separate simulators than this cost memory and gain no speed.


@contextmanager
def borrowed(source: EnvSource, n_envs: int) -> Iterator[VecEnv]:
    """Yield ``as_vec_env`` of the source, then close only the envs that were made for it."""
    with ExitStack() as made:
        yield as_vec_env(source, n_envs, MAX_COPIES, made.enter_context)


def as_vec_env(
    source: EnvSource,
    n_envs: int,
    max_copies: int | None = None,
    own: Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]] = lambda env: env,
) -> VecEnv:
    """Return a batch of up to ``n_envs`` episodes of an env, a factory or an id.

    A ``VecEnv`` is returned as it is. Our wrappers become their vector forms. An env that
    ``gym.make`` alone built is simulated in a batch or copied. Any other is stepped as given.

    Args:
        source: What the user gave.
        n_envs: The wanted batch size.
        max_copies: A lower limit for when each episode needs an env of its own.
        own: Called on each env that this function makes.
    """
    if isinstance(source, VecEnv):
        return source
    if isinstance(source, VectorEnv) or not (isinstance(source, gym.Env | str) or callable(source)):
        raise TypeError(
            "Expected a Gymnasium env, its id, a function that makes one, or an SB3 VecEnv, "
            f"not {type(source).__name__}."
        )
    factory = partial(make_env, source) if isinstance(source, str) else source
    env = factory if isinstance(factory, gym.Env) else own(factory())

    layers, base = [], env
    while isinstance(base, gym.Wrapper) and getattr(base, "vector_form", None):
        layers.append(vars(base)["vector_form"])
        base = base.env
    spec = base.spec if _built_by_make(base) else None
    n_copies = min(n_envs, max_copies or n_envs) - 1

    batch: VecEnv
    if spec and PointMazeVecEnv.can_run(base):
        batch = PointMazeVecEnv(base, n_envs)
    elif not isinstance(factory, gym.Env):
        return _stepped_in_turn([env, *(own(factory()) for _ in range(n_copies))])
    elif spec and n_copies and base.render_mode != "human" and is_as_made(base, spec):
        batch = _stepped_in_turn([base, *(own(make_env(spec)) for _ in range(n_copies))])
    else:
        if n_envs > 1 and not attribute(env, "one_at_a_time"):
            _LOG.warning(
                "Stepping %s as given, one episode at a time: a copy might differ from it. "
                "A function that makes the env would run several at once.",
                env,
            )
        return _stepped_in_turn([env])
    for vector_form in reversed(layers):
        batch = vector_form(batch)
    return batch


def _built_by_make(env: gym.Env[Any, Any]) -> bool:
    """Whether the env's spec tells all there is to know about its wrappers."""
    for wrapper_class in reversed(_MAKES_OWN):
        if isinstance(env, gym.Wrapper) and type(env) is wrapper_class:
            env = env.env
    return not isinstance(env, gym.Wrapper)


class _KeepsLastObservation(gym.Wrapper[Any, Any, Any, Any]):
    """``DummyVecEnv`` resets before it is read, and some envs write into the same arrays again."""

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = deepcopy(observation) if terminated or truncated else observation
        return observation, reward, terminated, truncated, info


def _stepped_in_turn(envs: list[gym.Env[Any, Any]]) -> VecEnv:
    return DummyVecEnv([partial(_KeepsLastObservation, env) for env in envs])
