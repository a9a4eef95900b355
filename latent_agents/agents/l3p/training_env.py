"""Checking that L3P can learn in an env, and running it as a batch."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, unwrap_vec_normalize

from latent_agents.envs.bodies import Body, body_named
from latent_agents.interop.access import has_wrapper
from latent_agents.interop.accidents import VecAccidents
from latent_agents.interop.arrival import Reached, infer_arrival
from latent_agents.interop.arrival_check import VecArrivalCheck
from latent_agents.interop.task import GOAL_KEYS, Task

_WIDEST_ACTIONS = 1e18  # Bounds beyond this stand for none.


@dataclass(frozen=True)
class TrainingEnv:
    """A batch of goal envs, and how to tell that a goal is reached in it.

    Attributes:
        given: The envs as the user gave them, for trying the agent out.
        envs: The same, monitored and with ``accidents``, for training.
        rewarded: The test by which training pays, which may be tighter than ``reached``.
    """

    task: Task
    given: VecEnv
    envs: VecEnv
    accidents: VecAccidents
    reached: Reached
    rewarded: Reached

    @classmethod
    def of(cls, given: VecEnv, body: str | None, reached: Reached | None) -> Self:
        """Prepare a batch for training, or say why L3P cannot learn in it."""
        task, envs = require_learnable(given), given
        if reached is not None:
            reached = rewarded = _checked(reached, task)
        elif arrival := infer_arrival(given, task):
            envs, reached = VecArrivalCheck(given, arrival), arrival
            rewarded = _tightened(task, arrival)
        else:
            raise ValueError(
                f"L3P cannot tell when a goal of {task.name} is reached: it has no compute_reward "
                "that pays 0/1 or -1/0. Pass reached=, a function that maps a batch of achieved "
                "goals and one of desired goals to booleans, or --reached MODULE:NAME."
            )
        is_lost = _fitting(body_named(body), task)().is_lost if body else None
        envs = accidents = VecAccidents(envs, is_lost)
        if not has_wrapper(given, Monitor, VecMonitor):
            envs = VecMonitor(envs)
        return cls(task, given, envs, accidents, reached, rewarded)


def require_learnable(envs: VecEnv) -> Task:
    """Return the envs' task, unless L3P cannot learn in its spaces."""
    task = Task.of(envs)
    task.require_goals("L3P")
    assert isinstance(task.observation_space, spaces.Dict)
    actions, parts = task.action_space, task.observation_space.spaces
    if not isinstance(actions, spaces.Box) or not all(
        isinstance(part, spaces.Box) for part in parts.values()
    ):
        raise TypeError(
            f"L3P needs Box actions and observations, but {task.name} has "
            f"{(actions, *parts.values())}."
        )
    for key, part in parts.items():
        if len(part.shape or ()) == 3 and part.dtype == np.uint8:
            raise TypeError(
                f"L3P reads vectors, but {key!r} of {task.name} is an image. Leave it out with "
                "gymnasium.wrappers.FilterObservation, or replace it by a vector of features."
            )
    if not (actions.high.astype(float) - actions.low <= _WIDEST_ACTIONS).all():
        raise ValueError(
            f"L3P explores all of the action space, but that of {task.name} is as good as "
            f"unbounded: {actions}. Give the env the bounds of its useful actions."
        )
    if unwrap_vec_normalize(envs) is not None:
        raise ValueError("L3P scales its own inputs and plans in raw units: drop VecNormalize.")
    return task


def _checked(reached: Reached, task: Task) -> Reached:
    """Try the test on goals that are met, missed by a little, and missed by far on either side."""
    achieved = np.outer([0, 0.37, 1e9, -1e9, *np.zeros(task.goal_size)], np.ones(task.goal_size))
    answer = np.asarray(reached(achieved, np.zeros_like(achieved)))
    if answer.shape != (len(achieved),) or not np.isin(answer, (0, 1)).all():
        raise ValueError(
            f"reached must give one boolean for each pair of goals, but for two arrays of shape "
            f"{achieved.shape} it gave {answer!r}. Reduce with axis=-1, and compare with a "
            "threshold."
        )
    if answer[2:4].all() and not answer[0]:
        raise ValueError("reached holds far from a goal and not at it. Turn its comparison round.")
    return lambda achieved, desired: np.asarray(reached(achieved, desired), bool)


def _tightened(task: Task, reached: Reached) -> Reached:
    """Use the profile's radius, unless a wrapper has changed the rule that it was chosen for."""
    radius, stated = task.profile.reward_radius, task.profile.success_radius
    if radius is None or stated is None:
        return reached
    probes = stated * np.outer([0.99, 1.01], np.eye(task.goal_size)[0])
    if reached(np.zeros_like(probes), probes).tolist() != [True, False]:
        return reached
    return lambda achieved, desired: np.linalg.norm(achieved - desired, axis=-1) <= radius


def _fitting(body: type[Body], task: Task) -> type[Body]:
    """Return the body, unless it states other spaces than the task's."""
    shape = task.shapes["observation"] or ()
    states_fit = body.state_size is None or (
        task.shapes.keys() == set(GOAL_KEYS) and len(shape) == 1 and shape[0] >= body.state_size
    )
    if not states_fit or body.action_size not in (None, spaces.flatdim(task.action_space)):
        raise ValueError(
            f"The {body.name} body reads {body.state_size} numbers under 'observation' and "
            f"makes {body.action_size} of an action, but {task.name} has {task.shapes} and "
            f"{task.action_space}. Drop the wrappers that change these, or pass body=None."
        )
    return body
