"""Telling whether a goal is reached, whichever way an env pays or reports it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv

from latent_agents.arrays import Array, Batch, Info
from latent_agents.interop.access import AnyEnv, attribute, call
from latent_agents.interop.task import Task

Reached = Callable[[Array, Array], Array]
"""Maps achieved and desired goals, each ``(n, goal_size)``, to ``n`` booleans."""

_GAPS = np.array([0, *np.logspace(-12, 12, 49)])


class RewardError(ValueError):
    """An env's ``compute_reward`` cannot be asked about goals of our choosing."""


@dataclass(frozen=True)
class Arrival:
    """A test of arrival that was inferred from an env. It is called like any ``Reached``.

    Attributes:
        test: The test itself.
        rewards: What ``compute_reward`` pays away from a goal and at it, if it is the test.
        is_stated: Whether the user stated it, so that the env's steps need not bear it out.
    """

    test: Reached
    rewards: tuple[float, float] | None = None
    is_stated: bool = False

    def __call__(self, achieved: Array, desired: Array) -> Array:
        """Say which goals are reached."""
        return self.test(achieved, desired)


def success_flags(infos: Sequence[Info]) -> list[bool | None]:
    """Return each info's success flag, under either usual name, or ``None`` if it has none."""
    flags = (info.get("is_success", info.get("success")) for info in infos)
    return [flag if flag is None or type(flag) is bool else _as_flag(flag) for flag in flags]


def _as_flag(value: object) -> bool | None:
    """Read one number as a flag. A dict, several numbers and NaN are truthy, but no flags."""
    array = np.asarray(value, dtype=object)
    number = array.item() if array.size == 1 else None
    is_flag = isinstance(number, int | float | np.bool_ | np.number) and not np.isnan(number)
    return bool(number) if is_flag else None


def infer_arrival(env: AnyEnv, task: Task, info: Info | None = None) -> Arrival | None:
    """Return the env's own test of arrival, or ``None`` if it cannot be known.

    A reward with two values, such as 0/1 or -1/0, is its own test. A dense one needs a profile.

    Args:
        env: Is asked for rewards.
        task: Describes it.
        info: That of a real step, in case the reward reads it. Without one, a ``VecEnv`` whose
            reward does so takes a step, and must be reset afterwards.
    """
    ask, rewards = _probe(env, task, info)
    if len(np.unique(rewards)) == 2 and rewards[0] > rewards[-1]:
        return Arrival(
            lambda achieved, desired: ask(achieved, desired) >= rewards[0],
            (float(rewards[-1]), float(rewards[0])),
            bool(attribute(env, "states_arrival")),
        )
    if (radius := task.profile.success_radius) is not None:
        return Arrival(lambda here, goal: np.linalg.norm(here - goal, axis=-1) <= radius)
    return None


def probe_rewards(env: AnyEnv, task: Task) -> Array:
    """Return the rewards at the goal and ever farther from it; none if the env has no such."""
    return _probe(env, task, None)[1]


def _probe(env: AnyEnv, task: Task, info: Info | None) -> tuple[Reached, Array]:
    """Return a way to ask for rewards that this env accepts, and its answers to the probes."""
    if not task.has_goals or not call(env, "has_wrapper_attr", "compute_reward"):
        return partial(_ask, env, {}, True), np.empty(0)
    gaps, errors = np.outer(_GAPS, np.ones(task.goal_size)), []
    for given in _infos_to_try(env, info):
        for as_list in (True, False):  # SB3's HER passes a list, and Gymnasium's envs one dict.
            ask = partial(_ask, env, given, as_list)
            try:
                return ask, ask(np.zeros_like(gaps), gaps)
            except RewardError as error:
                errors.append(error)
    raise errors[-2]


def _infos_to_try(env: AnyEnv, info: Info | None) -> Iterator[Info]:
    if not isinstance(env.unwrapped, SubprocVecEnv):  # An error would end its worker.
        yield {}
    if info is not None:
        yield info
    elif isinstance(env, VecEnv):
        env.reset()
        yield env.step(np.array([env.action_space.sample() for _ in range(env.num_envs)]))[3][0]


def _ask(env: AnyEnv, info: Info, as_list: bool, achieved: Array, desired: Array) -> Array:
    infos = [info] * len(achieved) if as_list else info
    try:
        rewards = np.asarray(call(env, "compute_reward", achieved, desired, infos))
    except Exception as error:
        raise RewardError(
            f"compute_reward failed on {len(achieved)} pairs of goals with {type(error).__name__}: "
            f"{error}. It must take two arrays of shape {achieved.shape} and a list of infos, and "
            "give one reward a pair. Or pass reached=, a function of the two arrays alone."
        ) from error
    if rewards.shape != (len(achieved),):
        raise RewardError(
            f"compute_reward gave shape {rewards.shape} for {len(achieved)} pairs of goals. "
            "It must give one reward a pair: reduce with axis=-1."
        )
    return rewards


class SuccessJudge:
    """Says which real steps were successes: by the env's flags, else its rewards, else a test.

    The test was inferred from ``compute_reward``, which knows nothing of a wrapper that changes
    the goals' units. So where steps pay only that function's two values, they overrule it.

    Args:
        env: The env or batch whose steps are judged.
        reached: The user's own test, which only flags overrule.

    Attributes:
        error: Why ``compute_reward`` gave no test. That matters only if flags never come.
    """

    error: RewardError | None = None

    def __init__(self, env: AnyEnv, reached: Reached | None = None) -> None:
        self._env, self._is_inferred = env, reached is not None
        self._arrival = reached and Arrival(reached)
        self._pays_two_values, self._has_missed = True, False

    def __call__(
        self, infos: Sequence[Info], rewards: Array, observe: Callable[[], Batch]
    ) -> list[bool | None]:
        """Return each step's success, or ``None`` where it cannot be known.

        Args:
            infos: One for each step.
            rewards: Likewise; NaN for a reset.
            observe: Gives the steps' raw observations, if they are needed.
        """
        flags = success_flags(infos)
        if None not in flags or not (arrival := self._infer(infos[0])):
            return flags
        seen = observe()
        found = np.asarray(arrival(seen["achieved_goal"], seen["desired_goal"]), bool)
        if arrival.rewards and not arrival.is_stated and self._pays_two_values:
            missed, hit = (rewards == value for value in arrival.rewards)
            is_reset = np.isnan(rewards)
            self._pays_two_values = bool((missed | hit | is_reset).all())
            self._has_missed |= bool(missed.any())
            # Until a miss has been paid, the higher value may be the lower one shifted up.
            if self._pays_two_values and self._has_missed:
                found = hit | (found & is_reset)
        pairs = zip(flags, found.tolist(), strict=True)
        return [own if flag is None else flag for flag, own in pairs]

    def _infer(self, info: Info) -> Arrival | None:
        if not self._is_inferred:
            self._is_inferred = True
            try:
                self._arrival = infer_arrival(self._env, Task.of(self._env), info)
            except RewardError as error:
                self.error = error
        return self._arrival
