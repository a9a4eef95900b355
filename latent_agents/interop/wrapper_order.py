"""The order of wrappers, inside out: env, landmarks, bridge, observation wrappers, VecNormalize."""

from abc import ABC
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

from latent_agents.arrays import Info
from latent_agents.interop.access import AnyEnv, attribute, has_wrapper, layers
from latent_agents.interop.task import Task


class PlanningWrapper:
    """A base of every form of our wrappers that plan."""


class BridgeWrapper:
    """A base of every form of the bridge wrapper."""


class GoalAdapter:
    """A base of the wrappers that make a goal env, whose units are then the raw ones."""


class TimeFeatureWrapper(ABC):  # noqa: B024
    """Stands for sb3-contrib's class, which need not be installed."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        home = "sb3_contrib.common.wrappers.time_feature"
        return any(base.__module__ == home for base in other.__mro__)


OBSERVATION_WRAPPERS: frozenset[type] = frozenset(
    {
        wrappers.FlattenObservation,
        wrappers.FrameStackObservation,
        wrappers.NormalizeObservation,
        wrappers.TimeAwareObservation,
        wrappers.vector.FlattenObservation,
        wrappers.vector.NormalizeObservation,
        TimeFeatureWrapper,
        VecFrameStack,
        VecNormalize,
    }
)
"""Wrappers known to belong outside the planners, which work in raw units."""

PLANNING_WRAPPERS: frozenset[type] = frozenset({PlanningWrapper})


def _outermost(env: AnyEnv, classes: Iterable[type]) -> type | None:
    """Return the class of a wrapper among ``classes``, unless a ``GoalAdapter`` hides it."""
    classes = tuple(classes)
    for layer in takewhile(lambda layer: not isinstance(layer, GoalAdapter), layers(env)):
        if isinstance(layer, classes):
            return type(layer)
    if has_wrapper(env, GoalAdapter):
        return None
    return next((each for each in classes if has_wrapper(env, each)), None)  # In another process.


def refuse_inner(env: AnyEnv, user: str, classes: Iterable[type]) -> None:
    """Raise if ``env`` has a wrapper of one of these classes, which ``user`` must come before."""
    if found := _outermost(env, classes):
        raise ValueError(
            f"{user} cannot take an env that has {found.__name__} already. The order, inside out, "
            "is: env, landmarks, bridge, observation wrappers, VecNormalize."
        )


def reset_info(venv: VecEnv, row: int) -> Info:
    """Return the info of one env's last reset, which only our own wrappers pass on."""
    while isinstance(venv, VecEnvWrapper) and not isinstance(venv, PlanningWrapper):
        venv = venv.venv
    return venv.reset_infos[row]


def beneath_observation_wrappers(env: AnyEnv) -> Task:
    """Describe the env as a planner will meet it, inside any observation wrappers."""
    task = Task.of(env)
    if not _outermost(env, OBSERVATION_WRAPPERS):
        return task
    layer = attribute(env, "env")  # The outermost wrapper's.
    while isinstance(layer, gym.Wrapper) and _outermost(layer, OBSERVATION_WRAPPERS):
        layer = layer.env
    # TimeFeatureWrapper widens the inner env's own space in place, so only an observation tells.
    observation = layer.reset()[0]
    parts = {
        key: space
        if space.shape == np.shape(observation[key])
        else spaces.Box(-np.inf, np.inf, np.shape(observation[key]), space.dtype)
        for key, space in layer.observation_space.items()
    }
    return replace(task, observation_space=spaces.Dict(parts))
