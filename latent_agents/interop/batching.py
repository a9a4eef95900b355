"""Turning whatever the user gave into a ``VecEnv``, without ever running a different env.

An env object is stepped as given. Only what says how to make an env is multiplied.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import psutil
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from latent_agents.interop.access import EnvSource, attribute, env_spec, make_env
from latent_agents.interop.point_batch import PointMazeVecEnv
from latent_agents.interop.sealed import recipe_of

_LOG = logging.getLogger(__name__)
_IMMUTABLE = (bool, int, float, str, np.number, np.bool_)
MAX_COPIES = 16  # More separate simulators than this cost memory and gain no speed.
_MOST_BYTES = 600e6  # For the copies of one batch. Sixteen of MuJoCo's robots take under half.
# The copies that fitted, by spec. Later ones reuse freed memory, and so would measure too little.
_FEWER: dict[str, int] = {}


@contextmanager
def borrowed(source: EnvSource, n_envs: int, *, frugal: bool = True) -> Iterator[VecEnv]:
    """Yield ``as_vec_env`` of the source, then close only the envs that were made for it."""
    with ExitStack() as made:
        yield as_vec_env(source, n_envs, MAX_COPIES, made.enter_context, frugal=frugal)


def as_vec_env(
    source: EnvSource,
    n_envs: int,
    max_copies: int | None = None,
    own: Callable[[gym.Env], gym.Env] = lambda env: env,
    *,
    frugal: bool = False,
) -> VecEnv:
    """Return a batch of up to ``n_envs`` episodes of an id, a spec or a function that makes envs.

    An env gives a batch of one, and a ``VecEnv`` keeps its envs.

    Args:
        source: What the user gave.
        n_envs: The wanted batch size.
        max_copies: A lower limit for when each episode needs an env of its own.
        own: Called on each env that this function makes.
        frugal: Make fewer still of an env that takes much memory. That is measured, so it may vary.
    """
    if recipe := recipe_of(source):
        return recipe[1](as_vec_env(recipe[0], n_envs, max_copies, own, frugal=frugal))
    if isinstance(source, VecEnv):
        return SteppedInTurn(source.envs) if type(source) is DummyVecEnv else source
    if isinstance(source, gym.Env):
        if n_envs > 1 and not attribute(source, "one_at_a_time"):
            _LOG.warning(
                "Stepping %s as given, one episode at a time. Its id, or a function that makes "
                "it, would run several at once.",
                source,
            )
        return SteppedInTurn([source])
    if isinstance(source, str | EnvSpec):
        spec = env_spec(source) if isinstance(source, str) else source
        if PointMazeVecEnv.can_run(spec):
            return PointMazeVecEnv(own(make_env(spec)), n_envs)
        source = partial(make_env, spec)
    envs = [own(_checked(source() if callable(source) else source))]
    memory = psutil.Process().memory_info
    before = memory().rss  # The first env has paid for imports and for all that copies share.
    name = repr(envs[0].spec)
    while len(envs) < min(n_envs, max_copies or n_envs) and envs[0].render_mode != "human":
        if frugal and (len(envs) == _FEWER.get(name) or _is_full(len(envs), memory().rss - before)):
            _LOG.warning("Making only %d copies of %s, to save memory.", len(envs), envs[0])
            if envs[0].spec:
                _FEWER[name] = len(envs)
            break
        if (env := source()).unwrapped is envs[0].unwrapped:  # As ``lambda: env`` does.
            break
        envs.append(own(env))
    return SteppedInTurn(envs)


def _is_full(copies: int, growth: int) -> bool:
    """Whether twice as many copies would be too large, given what all but the first have taken.

    Only powers of two are, so that the noise of the measurement seldom changes a seeded run.
    """
    return (
        copies > 1 and copies.bit_count() == 1 and growth / (copies - 1) * 2 * copies > _MOST_BYTES
    )


def _checked(env: object) -> gym.Env:
    if not isinstance(env, gym.Env):
        raise TypeError(
            "Expected a Gymnasium env, its id, a function that makes one, or an SB3 VecEnv, "
            f"not {type(env).__name__}."
        )
    return env


class SteppedInTurn(DummyVecEnv):
    """A ``DummyVecEnv`` with float64 rewards, whose envs may reuse their arrays and infos.

    Attributes:
        restarts: Whether an env is reset as soon as its episode ends.
    """

    restarts = True

    def __init__(self, envs: Sequence[gym.Env]) -> None:
        space = envs[0].observation_space
        parts = space.values() if isinstance(space, gym.spaces.Dict) else ()
        if any(isinstance(part, gym.spaces.Dict) for part in parts):
            raise TypeError(
                f"The observations of {envs[0]} hold nested dicts. Make vectors of them with "
                "latent_agents.wrappers.FlattenGoals(env, radius)."
            )
        super().__init__([partial(lambda env: env, env) for env in envs])

    def step_wait(self) -> VecEnvStepReturn:
        """Step every env, and restart those that end once their results have been copied."""
        rewards, dones, infos = np.empty(self.num_envs), np.empty(self.num_envs, bool), []
        for row, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(self.actions[row])
            rewards[row], dones[row] = np.asarray(reward).item(), terminated or truncated
            infos.append(_copied(info))
            infos[row]["TimeLimit.truncated"] = bool(truncated and not terminated)
            if dones[row]:
                infos[row]["terminal_observation"] = deepcopy(observation)
            if dones[row] and self.restarts:
                observation, info = env.reset()
                self.reset_infos[row] = _copied(info)
            self._save_obs(row, observation)
        return self._obs_from_buf(), rewards, dones, infos


def _copied(info: dict[str, object]) -> dict[str, object]:
    return {key: v if isinstance(v, _IMMUTABLE) else deepcopy(v) for key, v in info.items()}
