"""Feeding an agent the next point of a latent bridge to its goal."""

import os
from typing import Any, Literal

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Options
from latent_agents.bridge.guide import BridgeGuide, ReturnToGoGuide
from latent_agents.bridge.planner import BridgePlanner
from latent_agents.interop.access import AnyEnv, attribute
from latent_agents.interop.task import Task
from latent_agents.interop.wrapper_order import OBSERVATION_WRAPPERS, BridgeWrapper, refuse_inner
from latent_agents.planning import WithGoal
from latent_agents.storage import PathLike
from latent_agents.wrappers.guided import GuidedWrapper, count_envs
from latent_agents.wrappers.guided_vector import GuidedVecEnv, GuidedVectorEnv


class GoalBridgeWrapper(GuidedWrapper, BridgeWrapper, RecordConstructorArgs):
    """Plans a Brownian bridge to ``desired_goal`` or, without one, to where the data ended.

    Args:
        env: An env like the planner's, perhaps under a ``LandmarkSubgoalWrapper``.
        planner: A ``BridgePlanner``, the path of a file that holds one, or a shipped name.
        inject: ``"latent"`` adds ``latent_target``, the current ``latent``, ``return_to_go`` and
            ``timestep``; a Box observation moves under ``observation``. ``"goal"`` overwrites
            ``desired_goal`` instead, for agents that know nothing of latents.
        target_return: Where ``return_to_go`` starts. By default, the data's best return.
        with_goal: As in ``LandmarkSubgoalWrapper``, for ``inject="goal"``.
        **settings: ``repin``, ``sample`` or ``length``, as in ``BridgeConfig``.
    """

    def __init__(
        self,
        env: gym.Env,
        planner: BridgePlanner | PathLike,
        inject: Literal["latent", "goal"] = "latent",
        target_return: float | None = None,
        with_goal: WithGoal | None = None,
        **settings: Any,
    ) -> None:
        options: Options = {
            "inject": inject,
            "target_return": target_return,
            "with_goal": with_goal,
        }
        recorded = os.fspath(planner) if isinstance(planner, os.PathLike) else planner
        RecordConstructorArgs.__init__(self, planner=recorded, **options, **settings)
        self.planner = BridgePlanner.resolve(planner).with_settings(**settings)
        guide = _start(env, count_envs(env, gym.Env), self.planner, **options)
        super().__init__(env, guide)


class VectorGoalBridgeWrapper(GuidedVectorEnv, BridgeWrapper):
    """``GoalBridgeWrapper``, with the same options, for all envs of a ``VectorEnv`` at once."""

    def __init__(self, env: VectorEnv, planner: BridgePlanner | PathLike, **options: Any) -> None:
        super().__init__(env, _start(env, count_envs(env, VectorEnv), planner, **options))


class VecGoalBridgeWrapper(GuidedVecEnv, BridgeWrapper):
    """``GoalBridgeWrapper``, with the same options, for all envs of an SB3 ``VecEnv`` at once."""

    def __init__(self, venv: VecEnv, planner: BridgePlanner | PathLike, **options: Any) -> None:
        super().__init__(venv, _start(venv, count_envs(venv, VecEnv), planner, **options))


class ReturnToGoWrapper(GuidedWrapper, RecordConstructorArgs):
    """Adds ``return_to_go`` and ``timestep``, which a ``DecisionTransformer`` reads.

    Args:
        env: Any env. A Box observation moves under ``observation``.
        target_return: Where ``return_to_go`` starts. Each reward is subtracted from it.
    """

    def __init__(self, env: gym.Env, target_return: float) -> None:
        RecordConstructorArgs.__init__(self, target_return=float(target_return))
        guide = ReturnToGoGuide(env.observation_space, count_envs(env, gym.Env), target_return)
        super().__init__(env, guide)


class VecReturnToGoWrapper(GuidedVecEnv):
    """``ReturnToGoWrapper`` for an SB3 ``VecEnv``."""

    def __init__(self, venv: VecEnv, target_return: float) -> None:
        super().__init__(
            venv, ReturnToGoGuide(venv.observation_space, count_envs(venv, VecEnv), target_return)
        )


def _start(
    env: AnyEnv,
    n_envs: int,
    source: BridgePlanner | PathLike,
    inject: Literal["latent", "goal"] = "latent",
    target_return: float | None = None,
    with_goal: WithGoal | None = None,
    **settings: Any,
) -> BridgeGuide:
    refuse_inner(env, "The bridge wrapper", OBSERVATION_WRAPPERS)
    planner = BridgePlanner.resolve(source).with_settings(**settings)
    hooks = with_goal or attribute(env, "with_goal"), attribute(env, "state_at_goal")
    return BridgeGuide(planner, Task.of(env), n_envs, inject, target_return, *hooks)
