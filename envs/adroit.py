"""The four Adroit tasks as goal envs, under D4RL's scoring rules."""

from functools import cache
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from gymnasium_robotics.envs.adroit_hand.adroit_door import AdroitHandDoorEnv
from gymnasium_robotics.envs.adroit_hand.adroit_hammer import AdroitHandHammerEnv
from gymnasium_robotics.envs.adroit_hand.adroit_pen import AdroitHandPenEnv
from gymnasium_robotics.envs.adroit_hand.adroit_relocate import AdroitHandRelocateEnv

from latent_agents.arrays import Array, Batch

_PEN_DROPPED_BELOW = 0.075
_DOOR_OPEN = (1.57, 1.8)  # The hinge and the latch at their stops.
_NAIL_HOME = (0.0904,)


@cache
def _palm_term_is_added() -> bool:
    """Whether this Gymnasium-Robotics rewards the palm's distance, which D4RL penalises."""
    with AdroitHandRelocateEnv() as env:
        env.reset(seed=0)
        return bool(env.step(np.zeros(env.action_space.shape))[1] > 0)


class _AsGoalTask:
    """Keeps the stock task's flat vector under ``observation``, and adds its goals."""

    success_radius: ClassVar[float]

    def __init__(self, **kwargs: Any) -> None:
        if kwargs.get("reward_type", "dense") != "dense":
            raise ValueError(
                "D4RL's rules use the dense reward. compute_reward gives a sparse one."
            )
        super().__init__(**kwargs)
        goal_space = spaces.Box(-np.inf, np.inf, self._goals(np.zeros(46))[0].shape, np.float64)
        self.observation_space: Any = spaces.Dict(
            observation=self.observation_space, achieved_goal=goal_space, desired_goal=goal_space
        )
        self._palm_weight = -0.2 if _palm_term_is_added() else 0.0

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Batch, dict[str, Any]]:
        """Start an episode as the stock task does."""
        flat, _ = super().reset(seed=seed, options=options)  # type: ignore[misc]
        return self._observe(flat), {"success": False}

    def step(self, action: Array) -> tuple[Batch, float, bool, bool, dict[str, Any]]:
        """Move the hand, and pay D4RL's dense reward."""
        flat, reward, _, _, info = super().step(action)  # type: ignore[misc]
        reward += self._palm_weight * np.linalg.norm(self._palm_offset(flat))
        success = {"success": bool(info["success"])}
        return self._observe(flat), float(reward), self._has_failed(flat), False, success

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Return 1 for each pair of goals that the task would call a success, else 0."""
        distance = np.linalg.norm(achieved_goal - desired_goal, axis=-1)
        return (distance <= self.success_radius).astype(np.float64)

    @classmethod
    def state_at_goal(cls, flat: Array, goal: Array) -> Array:
        """Return a flat vector as it would be at ``goal``, for planners that know only those."""
        flat = flat.copy()
        cls._write_goal(flat, goal)
        return flat

    def _observe(self, flat: Array) -> Batch:
        achieved, desired = self._goals(flat)
        return {
            "observation": flat,
            "achieved_goal": achieved.copy(),
            "desired_goal": desired.copy(),
        }

    def _goals(self, flat: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        raise NotImplementedError

    def _palm_offset(self, flat: Array) -> Array:
        return np.zeros(3)

    def _has_failed(self, flat: Array) -> bool:
        return False


class PenEnv(_AsGoalTask, AdroitHandPenEnv):
    """The goal is the pen's direction, a unit vector. Dropping the pen ends the episode."""

    success_radius = 0.1**0.5  # Unit vectors this close have a dot product of 0.95.

    @staticmethod
    def with_goal(observation: Batch, goal: Array) -> Batch:
        """Make the target in the flat vector follow a subgoal."""
        flat = observation["observation"]
        flat[36:39], flat[42:45] = goal, flat[33:36] - goal
        return observation

    def _goals(self, flat: Array) -> tuple[Array, Array]:
        return flat[33:36], flat[36:39]

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        flat[33:39], flat[42:45] = np.tile(goal, 2), 0

    def _has_failed(self, flat: Array) -> bool:
        return bool(flat[26] < _PEN_DROPPED_BELOW)


class DoorEnv(_AsGoalTask, AdroitHandDoorEnv):
    """The goal is the angle of the door and of its latch. Only the door's decides success."""

    success_radius = _DOOR_OPEN[0] - 1.35

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Return 1 for each pair of goals whose door angles are close, else 0."""
        return super().compute_reward(achieved_goal[..., :1], desired_goal[..., :1], info)

    def _goals(self, flat: Array) -> tuple[Array, Array]:
        return flat[[28, 27]], np.array(_DOOR_OPEN)

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        flat[[28, 27]] = goal

    def _palm_offset(self, flat: Array) -> Array:
        return flat[35:38]


class HammerEnv(_AsGoalTask, AdroitHandHammerEnv):
    """The goal is the nail's depth."""

    success_radius = 0.0094  # The task allows 0.01, of which the nail is 0.0034 off to one side.

    def _goals(self, flat: Array) -> tuple[Array, Array]:
        return flat[26:27], np.array(_NAIL_HOME)

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        flat[26:27] = goal

    def _palm_offset(self, flat: Array) -> Array:
        return flat[33:36] - flat[36:39]


class RelocateEnv(_AsGoalTask, AdroitHandRelocateEnv):
    """The goal is the ball's position."""

    success_radius = 0.1

    @staticmethod
    def with_goal(observation: Batch, goal: Array) -> Batch:
        """Make the offsets from the target in the flat vector follow a subgoal."""
        observation["observation"][33:39] += np.tile(observation["desired_goal"] - goal, 2)
        return observation

    def _goals(self, flat: Array) -> tuple[Array, Array]:
        return self.data.xpos[self.obj_body_id], self.data.site_xpos[self.target_obj_site_id]

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        flat[33:36], flat[36:39] = flat[30:33], 0  # It holds only offsets from the goal.

    def _palm_offset(self, flat: Array) -> Array:
        return flat[30:33]
