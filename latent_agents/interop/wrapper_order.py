"""The order of wrappers, inside out: env, landmarks, bridge, observation wrappers, VecNormalize."""

from dataclasses import replace
from itertools import takewhile

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from latent_agents.interop.access import AnyEnv, attribute, wrapper_names
from latent_agents.interop.task import Task

OBSERVATION_WRAPPERS = frozenset(
    {
        "FlattenObservation",
        "FrameStackObservation",
        "NormalizeObservation",
        "TimeAwareObservation",
        "TimeFeatureWrapper",
        "VecFrameStack",
        "VecNormalize",
    }
)
"""Wrappers known to belong outside the planners, which work in raw units."""

BRIDGE_WRAPPERS = frozenset(f"{form}GoalBridgeWrapper" for form in ("", "Vec", "Vector"))
PLANNING_WRAPPERS = BRIDGE_WRAPPERS | {
    f"{form}LandmarkSubgoalWrapper" for form in ("", "Vec", "Vector")
}


def _above_the_raw_units(env: AnyEnv) -> list[str]:
    """Return the wrappers' names down to any ``AsGoalEnv``, which hides what lies beneath it."""
    return list(takewhile("AsGoalEnv".__ne__, wrapper_names(env)))


def refuse_inner(env: AnyEnv, user: str, names: frozenset[str]) -> None:
    """Raise if ``env`` has one of the named wrappers, which ``user`` must come before."""
    for name in _above_the_raw_units(env):
        if name in names:
            raise ValueError(
                f"{user} cannot take an env that has {name} already. The order, inside out, is: "
                "env, landmarks, bridge, observation wrappers, VecNormalize."
            )


def beneath_observation_wrappers(env: AnyEnv) -> Task:
    """Describe the env as a planner will meet it, inside any observation wrappers."""
    task = Task.of(env)
    if not OBSERVATION_WRAPPERS.intersection(_above_the_raw_units(env)):
        return task
    layer = attribute(env, "env")  # The outermost wrapper's.
    while isinstance(layer, gym.Wrapper) and OBSERVATION_WRAPPERS.intersection(
        wrapper_names(layer)
    ):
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
