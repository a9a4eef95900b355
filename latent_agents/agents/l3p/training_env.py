"""Checking that L3P can learn in an env, and running it as a batch."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, unwrap_vec_normalize

from latent_agents.envs.bodies import BODIES, Body
from latent_agents.interop.access import has_wrapper
from latent_agents.interop.accidents import VecAccidents
from latent_agents.interop.arrival import Reached, infer_arrival
from latent_agents.interop.task import GOAL_KEYS, Task


@dataclass(frozen=True)
class TrainingEnv:
    """A monitored batch of goal envs, and how to tell that a goal is reached in it."""

    envs: VecEnv
    task: Task
    reached: Reached
    reward_radius: float | None

    @classmethod
    def of(cls, envs: VecEnv, body: str | None) -> Self:
        """Prepare a batch for training, or say why L3P cannot learn in it."""
        task = Task.of(envs)
        task.require_goals("L3P")
        assert isinstance(task.observation_space, spaces.Dict)
        parts = (task.action_space, *task.observation_space.values())
        if not all(isinstance(part, spaces.Box) for part in parts):
            raise TypeError(f"L3P needs Box actions and observations, but {task.name} has {parts}.")
        if unwrap_vec_normalize(envs) is not None:
            raise ValueError("L3P scales its own inputs and plans in raw units: drop VecNormalize.")
        reached = infer_arrival(envs, task)
        if reached is None:
            raise ValueError(
                f"L3P cannot tell when a goal of {task.name} is reached. The env needs a "
                "compute_reward(achieved, desired, info) that pays 0/1 or -1/0."
            )
        if body is not None:
            _require_fits(BODIES[body], task)
        envs = VecAccidents(envs, BODIES[body].is_lost if body else None)
        if not has_wrapper(envs, Monitor, VecMonitor):
            envs = VecMonitor(envs)
        return cls(envs, task, reached, _reward_radius(task, reached))


def _reward_radius(task: Task, reached: Reached) -> float | None:
    """Return the preset's radius, unless a wrapper has changed the rule that it was chosen for."""
    preset = task.profile
    if preset.reward_radius is None or preset.success_radius is None:
        return None
    probes = preset.success_radius * np.outer([0.99, 1.01], np.eye(task.goal_size)[0])
    as_stated = reached(np.zeros_like(probes), probes).tolist() == [True, False]
    return preset.reward_radius if as_stated else None


def _require_fits(body: type[Body], task: Task) -> None:
    """Raise unless the task's spaces are this robot's."""
    shape = task.shapes["observation"] or ()
    if not (
        task.shapes.keys() == set(GOAL_KEYS)
        and len(shape) == 1
        and shape[0] >= body.state_size
        and task.action_space.shape == (body.action_size,)
    ):
        raise ValueError(
            f"The {body.__name__} body reads {body.state_size} numbers under 'observation' and "
            f"makes {body.action_size} of an action, but {task.name} has {task.shapes} and "
            f"{task.action_space}. Drop the wrappers that change these, or pass body=None."
        )
