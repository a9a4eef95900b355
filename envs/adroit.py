"""The four Adroit tasks as goal envs, under D4RL's scoring rules."""

from functools import cache
from typing import Any, ClassVar, SupportsFloat

import numpy as np
from gymnasium import spaces
from gymnasium_robotics.envs.adroit_hand.adroit_door import AdroitHandDoorEnv
from gymnasium_robotics.envs.adroit_hand.adroit_hammer import AdroitHandHammerEnv
from gymnasium_robotics.envs.adroit_hand.adroit_pen import AdroitHandPenEnv
from gymnasium_robotics.envs.adroit_hand.adroit_relocate import AdroitHandRelocateEnv

from latent_agents.arrays import Array, Batch, Info, Options

_PEN_DROPPED_BELOW = 0.075
_DOOR_OPEN = (1.57, 1.8)  # The hinge and the latch at their stops.
_NAIL_HOME = (0.0904,)


@cache
def _palm_term_is_added() -> bool:
    """Whether this Gymnasium-Robotics rewards the palm's distance, which D4RL penalises."""
    with AdroitHandRelocateEnv() as env:
        env.reset(seed=0)
        return bool(env.step(np.zeros(env.action_space.shape))[1] > 0)


class GoalTask:
    """Keeps the stock task's flat vector under ``observation``, and adds its goals.

    Its class methods hold the rules, so that they can be applied to a stock env too.
    """

    success_radius: ClassVar[float]
    goal_size: ClassVar[int]

    def __init__(self, **kwargs: Any) -> None:
        if kwargs.get("reward_type", "dense") != "dense":
            raise ValueError(
                "D4RL's rules use the dense reward. compute_reward gives a sparse one."
            )
        super().__init__(**kwargs)
        self.observation_space: spaces.Space = self.goal_space(self.observation_space)

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[Batch, Info]:
        """Start an episode as the stock task does."""
        flat, _ = super().reset(seed=seed, options=options)  # type: ignore[misc]
        return self.observe(flat, self), {"success": False}

    def step(self, action: Array) -> tuple[Batch, float, bool, bool, Info]:
        """Move the hand, and pay D4RL's dense reward."""
        flat, reward, _, _, info = super().step(action)  # type: ignore[misc]
        reward = self.d4rl_reward(flat, reward)
        info = {"success": bool(info["success"]), "d4rl_reward": reward}
        return self.observe(flat, self), reward, self.has_failed(flat), False, info

    @classmethod
    def compute_reward(cls, achieved_goal: Array, desired_goal: Array, info: object) -> Array:
        """Return 1 for each pair of goals that the task would call a success, else 0."""
        distance = np.linalg.norm(achieved_goal - desired_goal, axis=-1)
        return (distance <= cls.success_radius).astype(np.float64)

    @classmethod
    def state_at_goal(cls, flat: Array, goal: Array) -> Array:
        """Return a flat vector as it would be at ``goal``, for planners that know only those."""
        flat = flat.copy()
        cls._write_goal(flat, goal)
        return flat

    @classmethod
    def goal_space(cls, flat_space: spaces.Space) -> spaces.Dict:
        """Return the space of ``observe``'s results."""
        goals = spaces.Box(-np.inf, np.inf, (cls.goal_size,), np.float64)
        return spaces.Dict(observation=flat_space, achieved_goal=goals, desired_goal=goals)

    @classmethod
    def observe(cls, flat: Array, hand: object) -> Batch:
        """Return the flat vector that the env ``hand`` has just given, with its goals."""
        achieved, desired = cls._goals(flat, hand)
        return {
            "observation": flat,
            "achieved_goal": achieved.copy(),
            "desired_goal": desired.copy(),
        }

    @classmethod
    def d4rl_reward(cls, flat: Array, stock_reward: SupportsFloat) -> float:
        """Return what D4RL pays for a step."""
        palm = np.linalg.norm(cls._palm_offset(flat)) if _palm_term_is_added() else 0
        return float(stock_reward) - 0.2 * float(palm)

    @staticmethod
    def has_failed(flat: Array) -> bool:
        """Say whether D4RL ends the episode here."""
        return False

    @staticmethod
    def _goals(flat: Array, hand: object) -> tuple[Array, Array]:
        raise NotImplementedError

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        raise NotImplementedError

    @staticmethod
    def _palm_offset(flat: Array) -> Array:
        return np.zeros(3)


class PenEnv(GoalTask, AdroitHandPenEnv):
    """The goal is the pen's direction, a unit vector. Dropping the pen ends the episode."""

    goal_size = 3
    success_radius = 0.1**0.5  # Unit vectors this close have a dot product of 0.95.

    @staticmethod
    def with_goal(observation: Batch, goal: Array) -> Batch:
        """Make the target in the flat vector follow a subgoal."""
        flat = observation["observation"]
        flat[36:39], flat[42:45] = goal, flat[33:36] - goal
        return observation

    @staticmethod
    def _goals(flat: Array, hand: object) -> tuple[Array, Array]:
        return flat[33:36], flat[36:39]

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        flat[33:39], flat[42:45] = np.tile(goal, 2), 0

    @staticmethod
    def has_failed(flat: Array) -> bool:
        """Say whether the pen has dropped."""
        return bool(flat[26] < _PEN_DROPPED_BELOW)


class DoorEnv(GoalTask, AdroitHandDoorEnv):
    """The goal is the angle of the door and of its latch. Only the door's decides success."""

    goal_size = 2
    success_radius = _DOOR_OPEN[0] - 1.35

    @classmethod
    def compute_reward(cls, achieved_goal: Array, desired_goal: Array, info: object) -> Array:
        """Return 1 for each pair of goals whose door angles are close, else 0."""
        return super().compute_reward(achieved_goal[..., :1], desired_goal[..., :1], info)

    @staticmethod
    def _goals(flat: Array, hand: object) -> tuple[Array, Array]:
        return flat[[28, 27]], np.array(_DOOR_OPEN)

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        flat[[28, 27]] = goal

    @staticmethod
    def _palm_offset(flat: Array) -> Array:
        return flat[35:38]


class HammerEnv(GoalTask, AdroitHandHammerEnv):
    """The goal is the nail's depth."""

    goal_size = 1
    success_radius = 0.0094  # The task allows 0.01, of which the nail is 0.0034 off to one side.

    @staticmethod
    def _goals(flat: Array, hand: object) -> tuple[Array, Array]:
        return flat[26:27], np.array(_NAIL_HOME)

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        flat[26:27] = goal

    @staticmethod
    def _palm_offset(flat: Array) -> Array:
        return flat[33:36] - flat[36:39]


class RelocateEnv(GoalTask, AdroitHandRelocateEnv):
    """The goal is the ball's position."""

    goal_size = 3
    success_radius = 0.1

    @staticmethod
    def with_goal(observation: Batch, goal: Array) -> Batch:
        """Make the offsets from the target in the flat vector follow a subgoal."""
        observation["observation"][33:39] += np.tile(observation["desired_goal"] - goal, 2)
        return observation

    @staticmethod
    def _goals(flat: Array, hand: object) -> tuple[Array, Array]:
        assert isinstance(hand, AdroitHandRelocateEnv)
        return hand.data.xpos[hand.obj_body_id], hand.data.site_xpos[hand.target_obj_site_id]

    @staticmethod
    def _write_goal(flat: Array, goal: Array) -> None:
        flat[33:36], flat[36:39] = flat[30:33], 0  # It holds only offsets from the goal.

    @staticmethod
    def _palm_offset(flat: Array) -> Array:
        return flat[30:33]


GOAL_TASKS: dict[object, type[GoalTask]] = {
    task.__bases__[1]: task for task in (PenEnv, DoorEnv, HammerEnv, RelocateEnv)
}
"""Our form of each stock class."""
