"""Telling whether a goal is reached, whichever way an env pays or reports it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from latent_agents.arrays import Array
from latent_agents.interop.access import AnyEnv, call
from latent_agents.interop.task import Task

Reached = Callable[[Array, Array], Array]
"""Maps achieved and desired goals, each ``(n, goal_size)``, to ``n`` booleans."""


def success_flags(
    infos: Sequence[Mapping[str, Any]],
    arrival: Callable[[], Reached | None] = lambda: None,
    goals: Callable[[], Sequence[Array]] = tuple,
) -> list[Any]:
    """Return each info's success flag, under either usual name, or ``None`` if it is unknown.

    Some envs report none, or only on the last step. Only then are ``arrival`` and ``goals`` asked
    for the test of arrival, and the achieved and desired goals to put to it.
    """
    flags = [info.get("is_success", info.get("success")) for info in infos]
    if None in flags and (reached := arrival()):
        found = reached(*goals())
        flags = [own if flag is None else flag for flag, own in zip(flags, found, strict=True)]
    return flags


def goal_rewards(env: AnyEnv, achieved: Array, desired: Array) -> Array:
    """Ask the env for the rewards of a batch of goal pairs, as SB3's HER does."""
    rewards = np.asarray(call(env, "compute_reward", achieved, desired, [{} for _ in achieved]))
    if rewards.shape != (len(achieved),):
        raise ValueError(
            f"compute_reward gave shape {rewards.shape} for {len(achieved)} pairs of goals. "
            "It must give one reward a pair: reduce with axis=-1."
        )
    return rewards


def probe_rewards(env: AnyEnv, task: Task) -> Array:
    """Return the rewards at the goal and ever farther from it; none if the env cannot be asked."""
    if not task.has_goals or not call(env, "has_wrapper_attr", "compute_reward"):
        return np.empty(0)
    gaps = np.outer([0, *np.logspace(-6, 6, 49)], np.ones(task.goal_size))
    return goal_rewards(env, np.zeros_like(gaps), gaps)


def infer_arrival(env: AnyEnv, task: Task) -> Reached | None:
    """Return the env's own test of arrival, or ``None`` if it cannot be known.

    A reward with two values, such as 0/1 or -1/0, is its own test. A dense one needs a preset.
    """
    rewards = probe_rewards(env, task)
    if len(np.unique(rewards)) == 2 and rewards[0] > rewards[-1]:
        return lambda achieved, desired: goal_rewards(env, achieved, desired) >= rewards[0]
    if (radius := task.profile.success_radius) is not None:
        return lambda achieved, desired: np.linalg.norm(achieved - desired, axis=-1) <= radius
    return None
