"""What the single, vector and ``VecEnv`` forms of every planning wrapper share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Array, Batch, Info, Options, as_parts
from latent_agents.envs.scene_files import remove_scene_file
from latent_agents.interop.access import AnyEnv, EnvSource, attribute
from latent_agents.interop.arrival import SuccessJudge, success_flags
from latent_agents.interop.sealed import layered
from latent_agents.interop.wrapper_order import PlanningWrapper
from latent_agents.planning import Guide, Plan, Step

_FIRST_ROW = np.zeros(1, dtype=int)


class Relay:
    """Passes env results to a guide, and keeps the task's own goal and success in sight."""

    def __init__(self, env: AnyEnv, guide: Guide) -> None:
        self.guide, self._judge = guide, SuccessJudge(env, guide.reached)

    def __call__(
        self,
        rows: Array,
        observation: Batch,
        reward: Array,
        infos: Sequence[Info],
        is_reset: Array | bool = False,
    ) -> tuple[Batch, Batch]:
        """Return the rows' rewritten observations, and the columns to add to their infos."""
        flags, is_innermost = success_flags(infos), "task_goal" not in infos[0]
        if is_innermost and None in flags:
            flags = self._judge(infos, np.where(is_reset, np.nan, reward), lambda: observation)
        success = None if flags.count(None) == len(flags) else np.array(flags, dtype=bool)
        columns: Batch = {}
        if is_innermost:  # Else an inner planner has written both columns.
            if "desired_goal" in observation:
                columns["task_goal"] = observation["desired_goal"].copy()
            if success is not None:
                columns["is_success"] = success
        observation, added = self.guide.observe(Step(rows, observation, reward, success))
        return observation, columns | added


class GuidedWrapper(gym.Wrapper, PlanningWrapper):
    """Runs a guide that was started for one env, as a batch of one."""

    def __init__(self, env: gym.Env, guide: Guide) -> None:
        super().__init__(env)
        remove_scene_file(env)
        self.observation_space = guide.observation_space
        self._relay = Relay(env, guide)

    @property
    def plans(self) -> list[Plan]:
        """The current plan of each planner, innermost first."""
        return [*(attribute(self.env, "plans") or []), *self._relay.guide.plans(0)]

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[Batch, Info]:
        """Reset the env and plan for its goal."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._relay.guide.reset(_FIRST_ROW, [seed])
        return self._rewrite(observation, None, info)

    def step(self, action: object) -> tuple[Batch, SupportsFloat, bool, bool, Info]:
        """Step the env and advance the plan. The reward is the task's."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self._rewrite(observation, reward, info)
        return observation, reward, terminated, truncated, info

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: object) -> Array:
        """Return the env's reward for any goals. It reads no planner state, as HER requires."""
        return self.env.get_wrapper_attr("compute_reward")(achieved_goal, desired_goal, info)

    def has_wrapper_attr(self, name: str) -> bool:
        """Say whether any layer has the attribute; ``compute_reward`` is only ever the env's."""
        ours = name != "compute_reward" and hasattr(self, name)
        return ours or self.env.has_wrapper_attr(name)

    def _rewrite(
        self, observation: object, reward: SupportsFloat | None, info: Info
    ) -> tuple[Batch, Info]:
        batch = {key: np.asarray(part)[None] for key, part in as_parts(observation).items()}
        earned = np.array(0 if reward is None else reward, float, ndmin=1)
        batch, columns = self._relay(_FIRST_ROW, batch, earned, (info,), reward is None)
        info = info.copy()
        for key, column in columns.items():
            info[key] = column.item() if column.ndim == 1 else column[0]
        return {key: part[0] for key, part in batch.items()}, info


def count_envs(env: AnyEnv, form: type) -> int:
    """Return how many envs a wrapper has been given, if they come in the class that it takes."""
    if not isinstance(env, form):
        raise TypeError(
            f"This wrapper takes a {form.__name__}, not a {type(env).__name__}. A wrapper's name "
            "starts with Vector for a Gymnasium VectorEnv, with Vec for an SB3 VecEnv, and with "
            "neither for one env."
        )
    return 1 if isinstance(env, gym.Env) else int(env.num_envs)


def wrap_any(
    source: EnvSource,
    single: Callable[..., gym.Env],
    vector: Callable[..., VecEnv],
    *arguments: object,
) -> Any:
    """Apply a wrapper's single or ``VecEnv`` form, whichever fits. An id or factory is made."""
    return layered(source, partial(_either_form, single, vector, arguments))


def _either_form(
    single: Callable[..., gym.Env],
    vector: Callable[..., VecEnv],
    arguments: Sequence[object],
    env: gym.Env | VecEnv,
) -> gym.Env | VecEnv:
    return (vector if isinstance(env, VecEnv) else single)(env, *arguments)
