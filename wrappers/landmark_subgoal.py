"""Feeding an agent nearby landmarks in place of a distant goal."""

import os
from typing import Literal, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Array, Batch, Info, Options
from latent_agents.interop.access import AnyEnv, attribute
from latent_agents.interop.task import Task
from latent_agents.interop.wrapper_order import OBSERVATION_WRAPPERS, BridgeWrapper, refuse_inner
from latent_agents.landmarks.guide import LandmarkGuide
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.planning import WithGoal, substitute_goals
from latent_agents.storage import PathLike
from latent_agents.wrappers.guided import GuidedWrapper, count_envs
from latent_agents.wrappers.guided_vector import GuidedVecEnv, GuidedVectorEnv


class LandmarkSubgoalWrapper(GuidedWrapper, RecordConstructorArgs):
    """Overwrites ``desired_goal`` with the next landmark on the way to it. Spaces stay the same.

    ``info`` gains ``task_goal``, ``is_success`` (the task's), ``on_subgoal``, ``goal_off_graph``
    and ``no_route``.

    Args:
        env: A goal env.
        planner: A ``LandmarkPlanner``, the path of a file that holds one, or a shipped name.
        reward: ``"task"`` keeps the env's reward. ``"subgoal"`` is for training: each hop is an
            episode that pays for its own subgoal. Its last step is truncated, and a ``reset()``
            without seed or options then starts the next hop in place.
        with_goal: For observations that hold the goal in a second form: maps one observation and
            a goal to the observation under that goal.
            By default the planner's, or the env's own method of that name.

    Example:
        >>> env = LandmarkSubgoalWrapper(gym.make("PointMaze_Large-v3"), "l3p/pointmaze-large")
        >>> observation, info = env.reset(seed=0)
        >>> bool((env.plans[0].route[-1] == info["task_goal"]).all())
        True
    """

    def __init__(
        self,
        env: gym.Env,
        planner: LandmarkPlanner | PathLike,
        reward: Literal["task", "subgoal"] = "task",
        with_goal: WithGoal | None = None,
    ) -> None:
        recorded = os.fspath(planner) if isinstance(planner, os.PathLike) else planner
        RecordConstructorArgs.__init__(self, planner=recorded, reward=reward, with_goal=with_goal)
        if reward not in ("task", "subgoal"):
            raise ValueError(f'reward must be "task" or "subgoal", got {reward!r}.')
        self.planner, guide = _start(env, count_envs(env, gym.Env), planner, with_goal)
        self.landmarks = self.planner.landmarks
        super().__init__(env, guide)
        self.legs_are_episodes, self._with_goal = reward == "subgoal", guide.with_goal
        self._subgoal = np.empty(0)
        self._next_hop: tuple[Batch, Info] | None = None

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[Batch, Info]:
        """Reset the env and plan for its goal, or go on to the next hop."""
        waiting, self._next_hop = self._next_hop, None
        if waiting is None or seed is not None or options:
            waiting = super().reset(seed=seed, options=options)
        self._subgoal = waiting[0]["desired_goal"].copy()
        return waiting

    def step(self, action: object) -> tuple[Batch, SupportsFloat, bool, bool, Info]:
        """Step the env and advance along the route."""
        observation, reward, terminated, truncated, info = super().step(action)
        if not self.legs_are_episodes:
            return observation, reward, terminated, truncated, info
        self._next_hop = None
        if not np.array_equal(observation["desired_goal"], self._subgoal):
            if not (terminated or truncated):
                self._next_hop = observation, dict(info)
            observation = self._under_goal(observation, self._subgoal)
            truncated = truncated or not terminated
        reward = self.compute_reward(observation["achieved_goal"], self._subgoal, info)
        return observation, float(reward), terminated, truncated, info

    def _under_goal(self, observation: Batch, goal: Array) -> Batch:
        batch = {key: part[None].copy() for key, part in observation.items()}
        batch = substitute_goals(batch, goal[None].copy(), self._with_goal)
        return {key: part[0] for key, part in batch.items()}


class VectorLandmarkSubgoalWrapper(GuidedVectorEnv):
    """``LandmarkSubgoalWrapper`` for all envs of a Gymnasium ``VectorEnv`` at once."""

    def __init__(
        self,
        env: VectorEnv,
        planner: LandmarkPlanner | PathLike,
        with_goal: WithGoal | None = None,
    ) -> None:
        self.planner, guide = _start(env, count_envs(env, VectorEnv), planner, with_goal)
        super().__init__(env, guide)


class VecLandmarkSubgoalWrapper(GuidedVecEnv):
    """``LandmarkSubgoalWrapper`` for all envs of an SB3 ``VecEnv`` at once."""

    def __init__(
        self, venv: VecEnv, planner: LandmarkPlanner | PathLike, with_goal: WithGoal | None = None
    ) -> None:
        planner, guide = _start(venv, count_envs(venv, VecEnv), planner, with_goal)
        super().__init__(venv, guide)
        self.landmarks = planner.landmarks


def _start(
    env: AnyEnv, n_envs: int, source: LandmarkPlanner | PathLike, with_goal: WithGoal | None
) -> tuple[LandmarkPlanner, LandmarkGuide]:
    refuse_inner(env, "The landmark wrapper", OBSERVATION_WRAPPERS | {BridgeWrapper})
    planner = LandmarkPlanner.resolve(source)
    with_goal = with_goal or planner.with_goal or attribute(env, "with_goal")
    return planner, planner.start(Task.of(env), n_envs, with_goal)
