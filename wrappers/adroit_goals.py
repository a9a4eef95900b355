"""Giving the stock Adroit envs the goals that models of our form of them expect."""

from functools import partial
from typing import SupportsFloat

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from latent_agents.arrays import Array, Batch, Info, Options
from latent_agents.envs.adroit import GOAL_TASKS
from latent_agents.interop.access import EnvSource
from latent_agents.interop.arguments import creator_of
from latent_agents.interop.batching import SteppedInTurn
from latent_agents.interop.sealed import layered
from latent_agents.interop.task import Task
from latent_agents.interop.wrapper_order import GoalAdapter


class AdroitGoals(gym.Wrapper, GoalAdapter, RecordConstructorArgs):
    """Adds goals to a stock Adroit env, and leaves its rewards and ends as they are.

    What D4RL would have paid goes into ``info["d4rl_reward"]``, from which scores are computed.
    """

    allows_transfer = True  # Our form is the very same simulation.

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._rules = rules = GOAL_TASKS[type(env.unwrapped)]
        self.observation_space = rules.goal_space(env.observation_space)
        self.compute_reward, self.state_at_goal = rules.compute_reward, rules.state_at_goal
        self.with_goal = getattr(rules, "with_goal", None)
        self._has_failed = False

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[Batch, Info]:
        """Reset the env."""
        flat, info = self.env.reset(seed=seed, options=options)
        self._has_failed = False
        return self._rules.observe(flat, self.unwrapped), {"success": False} | info

    def step(self, action: Array) -> tuple[Batch, SupportsFloat, bool, bool, Info]:
        """Step the env."""
        flat, reward, terminated, truncated, info = self.env.step(action)
        if not self.get_wrapper_attr("sparse_reward"):
            paid = 0.0 if self._has_failed else self._rules.d4rl_reward(flat, reward)
            info = info | {"d4rl_reward": paid}
        self._has_failed |= self._rules.has_failed(flat)
        return self._rules.observe(flat, self.unwrapped), reward, terminated, truncated, info


def in_form_of(task: Task, source: EnvSource) -> EnvSource:
    """Return the env with goals, if it is the stock form of the Adroit task that ``task`` is."""
    ours = creator_of(task.env_id)
    return layered(source, partial(_with_goals, ours)) if ours in GOAL_TASKS.values() else source


def _with_goals(ours: object, env: gym.Env | VecEnv) -> gym.Env | VecEnv:
    single = env.envs[0] if isinstance(env, DummyVecEnv) else env
    if not (
        isinstance(single, gym.Env)
        and GOAL_TASKS.get(type(single.unwrapped)) is ours
        and isinstance(single.observation_space, gym.spaces.Box)
    ):
        return env
    if isinstance(env, DummyVecEnv):
        return SteppedInTurn([AdroitGoals(each) for each in env.envs])
    return AdroitGoals(single)
