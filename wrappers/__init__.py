"""Planners as wrappers, for one env, a Gymnasium ``VectorEnv`` or an SB3 ``VecEnv``."""

from latent_agents.wrappers.allow_transfer import AllowTransfer
from latent_agents.wrappers.as_goal_env import AsGoalEnv
from latent_agents.wrappers.flatten_goals import FlattenGoals
from latent_agents.wrappers.goal_bridge import (
    GoalBridgeWrapper,
    ReturnToGoWrapper,
    VecGoalBridgeWrapper,
    VecReturnToGoWrapper,
    VectorGoalBridgeWrapper,
)
from latent_agents.wrappers.landmark_subgoal import (
    LandmarkSubgoalWrapper,
    VecLandmarkSubgoalWrapper,
    VectorLandmarkSubgoalWrapper,
)
from latent_agents.wrappers.record_plan_video import RecordPlanVideo

__all__ = [
    "AllowTransfer",
    "AsGoalEnv",
    "FlattenGoals",
    "GoalBridgeWrapper",
    "LandmarkSubgoalWrapper",
    "RecordPlanVideo",
    "ReturnToGoWrapper",
    "VecGoalBridgeWrapper",
    "VecLandmarkSubgoalWrapper",
    "VecReturnToGoWrapper",
    "VectorGoalBridgeWrapper",
    "VectorLandmarkSubgoalWrapper",
]
