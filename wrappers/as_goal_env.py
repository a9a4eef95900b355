"""Making a goal env of one whose observation is a flat vector."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from latent_agents.arrays import Array, Batch


class AsGoalEnv(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Splits a flat observation into ``observation``, ``achieved_goal`` and ``desired_goal``.

    Steps keep the env's own reward unless ``sparse_reward`` is set. ``compute_reward`` pays 1
    within ``radius`` of a goal, else 0.

    Args:
        env: An env with a vector for its observation.
        achieved: The indices of the achieved goal in that vector.
        desired: The indices of the goal in it, which are then left out of ``observation``. Or the
            key under which ``reset``'s info gives the goal, as a goal or as a whole observation;
            OGBench's is ``"goal"``.
        radius: How close counts as reached.
        sparse_reward: Pay ``compute_reward`` at each step, as training with HER needs.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        achieved: Sequence[int],
        desired: Sequence[int] | str,
        radius: float,
        sparse_reward: bool = False,
    ) -> None:
        self._achieved = [int(index) for index in achieved]
        self._desired = desired if isinstance(desired, str) else [int(index) for index in desired]
        self._radius, self._sparse_reward = float(radius), sparse_reward
        RecordConstructorArgs.__init__(
            self,
            achieved=self._achieved,
            desired=self._desired,
            radius=self._radius,
            sparse_reward=sparse_reward,
        )
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            raise TypeError(f"AsGoalEnv needs a vector for an observation, not {space}.")
        in_vector = [] if isinstance(self._desired, str) else self._desired
        if not all(
            -space.shape[0] <= index < space.shape[0] for index in self._achieved + in_vector
        ):
            raise ValueError(f"An index is outside the observation's {space.shape[0]} numbers.")
        if not self._achieved or len(in_vector) not in (0, len(self._achieved)) or not radius > 0:
            raise ValueError(
                "achieved and desired need equally many indices, and radius must be > 0."
            )
        self._kept = np.delete(np.arange(space.shape[0]), in_vector)
        dtype: Any = space.dtype
        goal_space = spaces.Box(-np.inf, np.inf, (len(self._achieved),), dtype)
        self.observation_space = spaces.Dict(
            observation=spaces.Box(space.low[self._kept], space.high[self._kept], dtype=dtype),
            achieved_goal=goal_space,
            desired_goal=goal_space,
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Batch, dict[str, Any]]:
        """Reset the env and note its goal."""
        observation, info = self.env.reset(seed=seed, options=options)
        if isinstance(self._desired, str) and self._desired not in info:
            raise KeyError(f"reset's info has no {self._desired!r}, only {sorted(info)}.")
        return self._split(observation, info), info

    def step(self, action: Any) -> tuple[Batch, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the env."""
        flat, reward, terminated, truncated, info = self.env.step(action)
        observation = self._split(flat, info)
        if self._sparse_reward:
            goals = observation["achieved_goal"], observation["desired_goal"]
            reward = float(self.compute_reward(*goals, info))
        return observation, reward, terminated, truncated, info

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Return 1 for each pair of goals within the radius, else 0."""
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) <= self._radius).astype(float)

    def _split(self, flat: Array, info: dict[str, Any]) -> Batch:
        flat = np.asarray(flat, self.env.observation_space.dtype)
        if not isinstance(self._desired, str):
            self._goal = flat[self._desired]
        elif self._desired in info:
            goal = np.array(info[self._desired], flat.dtype)
            self._goal = goal[self._achieved] if goal.shape == flat.shape else goal
            if self._goal.shape != (len(self._achieved),):
                raise ValueError(
                    f"info[{self._desired!r}] has shape {goal.shape}, which is neither a goal's "
                    "nor an observation's."
                )
        return {
            "observation": flat[self._kept],
            "achieved_goal": flat[self._achieved],
            "desired_goal": self._goal.copy(),
        }
