"""What the single, vector and ``VecEnv`` forms of every planning wrapper share."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Array, Batch, as_parts
from latent_agents.envs.scene_files import remove_scene_file
from latent_agents.interop.access import AnyEnv, EnvSource, attribute, made
from latent_agents.interop.arrival import Reached, infer_arrival, success_flags
from latent_agents.interop.task import Task
from latent_agents.planning import Guide, Plan, Step

_FIRST_ROW = np.zeros(1, dtype=int)


class Relay:
    """Passes env results to a guide, and keeps the task's own goal and success in sight."""

    def __init__(self, env: AnyEnv, guide: Guide) -> None:
        self._env, self.guide = env, guide

    def __call__(
        self, rows: Array, observation: Batch, reward: Array, infos: Sequence[Mapping[str, Any]]
    ) -> tuple[Batch, Batch]:
        """Return the rows' rewritten observations, and the columns to add to their infos."""
        columns: Batch = {}
        success = self._success(observation, infos)
        if "task_goal" not in infos[0]:  # Else an inner planner has written both columns.
            if "desired_goal" in observation:
                columns["task_goal"] = observation["desired_goal"].copy()
            if success is not None:
                columns["is_success"] = success
        observation, added = self.guide.observe(Step(rows, observation, reward, success))
        return observation, columns | added

    @cached_property
    def _reached(self) -> Reached | None:
        if self.guide.reached is not None:
            return self.guide.reached
        try:
            return infer_arrival(self._env, Task.of(self._env))
        except (ValueError, TypeError, LookupError):  # Only HER needs a compute_reward for batches.
            return None

    def _success(self, observation: Batch, infos: Sequence[Mapping[str, Any]]) -> Array | None:
        flags = success_flags(
            infos,
            lambda: None if "task_goal" in infos[0] else self._reached,
            lambda: (observation["achieved_goal"], observation["desired_goal"]),
        )
        return None if all(flag is None for flag in flags) else np.array(flags, dtype=bool)


class GuidedWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """Runs a guide on one env, as a batch of one.

    Args:
        env: The env below.
        guide: Started for one env.
        vector_form: Puts the same planner around a ``VecEnv``, so that evaluation can batch it.
    """

    def __init__(
        self, env: gym.Env[Any, Any], guide: Guide, vector_form: Callable[[VecEnv], VecEnv] | None
    ) -> None:
        super().__init__(env)
        remove_scene_file(env)
        self.observation_space = guide.observation_space
        # A user's subclass may act differently, so it must be the thing that runs.
        self.vector_form = (
            vector_form if type(self).__module__.startswith("latent_agents.") else None
        )
        self._relay = Relay(env, guide)

    @property
    def plans(self) -> list[Plan]:
        """The current plan of each planner, innermost first."""
        return [*(attribute(self.env, "plans") or []), *self._relay.guide.plans(0)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the env and plan for its goal."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._relay.guide.reset(_FIRST_ROW, [seed])
        return self._rewrite(observation, 0.0, info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the env and advance the plan. The reward is the task's."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self._rewrite(observation, reward, info)
        return observation, reward, terminated, truncated, info

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        """Return the env's reward for any goals. It reads no planner state, as HER requires."""
        return self.env.get_wrapper_attr("compute_reward")(achieved_goal, desired_goal, info)

    def has_wrapper_attr(self, name: str) -> bool:
        """Say whether any layer has the attribute; ``compute_reward`` is only ever the env's."""
        ours = name != "compute_reward" and hasattr(self, name)
        return ours or self.env.has_wrapper_attr(name)

    def _rewrite(
        self, observation: Any, reward: SupportsFloat, info: dict[str, Any]
    ) -> tuple[Batch, dict[str, Any]]:
        batch = {key: np.asarray(part)[None] for key, part in as_parts(observation).items()}
        batch, columns = self._relay(_FIRST_ROW, batch, np.array([reward], dtype=float), [info])
        added = {key: per_env(column)[0] for key, column in columns.items()}
        return {key: part[0] for key, part in batch.items()}, info | added


def count_envs(env: Any, form: Any) -> int:
    """Return how many envs a wrapper has been given, if they come in the class that it takes."""
    if not isinstance(env, form):
        raise TypeError(
            f"This wrapper takes a {form.__name__}, not a {type(env).__name__}. A wrapper's name "
            "starts with Vector for a Gymnasium VectorEnv, with Vec for an SB3 VecEnv, and with "
            "neither for one env."
        )
    return 1 if form is gym.Env else int(env.num_envs)


def wrap_any(source: EnvSource, single: Any, vector: Any, *arguments: Any) -> Any:
    """Apply a wrapper's single or ``VecEnv`` form, whichever fits. An id or factory is made."""
    env = made(source)
    return (vector if isinstance(env, VecEnv) else single)(env, *arguments)


def per_env(column: Array) -> Any:
    """Split an info column into rows: plain scalars, or arrays."""
    return column.tolist() if column.ndim == 1 else column
