"""Making a goal env of one whose observation is a flat vector."""

from collections.abc import Callable, Sequence
from typing import SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from latent_agents.arrays import Array, Batch, Info, Options
from latent_agents.interop.wrapper_order import GoalAdapter

GoalSampler = Callable[[np.random.Generator], ArrayLike]


class AsGoalEnv(gym.Wrapper, GoalAdapter, RecordConstructorArgs):
    """Splits a flat observation into ``observation``, ``achieved_goal`` and ``desired_goal``.

    Steps keep the env's own reward unless ``sparse_reward`` is set. ``compute_reward`` pays 1
    within ``radius`` of a goal, else 0. Where the goal is the env's own, so is any success flag.

    Args:
        env: An env with a vector for its observation.
        achieved: The indices of the achieved goal in that vector.
        desired: Integers are the indices of the goal in it, which are then left out of
            ``observation``. Floats are a fixed goal. A function draws each episode's goal from a
            NumPy generator. A string is the key under which ``reset``'s info gives the goal, as a
            goal or as a whole observation; OGBench's is ``"goal"``.
        radius: How close counts as reached.
        sparse_reward: Pay ``compute_reward`` at each step, as training with HER needs.
    """

    def __init__(
        self,
        env: gym.Env,
        achieved: Sequence[int] | Array,
        desired: Sequence[float] | Array | str | GoalSampler,
        radius: float,
        sparse_reward: bool = False,
    ) -> None:
        given = desired if isinstance(desired, str) or callable(desired) else np.ravel(desired)
        RecordConstructorArgs.__init__(
            self,
            achieved=np.ravel(achieved).tolist(),
            desired=given.tolist() if isinstance(given, np.ndarray) else given,
            radius=float(radius),
            sparse_reward=sparse_reward,
        )
        super().__init__(env)
        space = env.observation_space
        if isinstance(space, spaces.MultiDiscrete):
            space = spaces.Box(
                space.start, space.start + space.nvec - 1, dtype=space.nvec.dtype.type
            )
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            raise TypeError(f"AsGoalEnv needs a vector for an observation, not {space}.")
        if not radius > 0:
            raise ValueError(f"radius must be above 0, got {radius}.")
        self._achieved = _indices("achieved", np.ravel(achieved), space.shape[0])
        self._desired, self._radius, self._sparse_reward = given, float(radius), sparse_reward
        self.states_arrival = not sparse_reward  # Rewards need not confirm ``compute_reward``.
        self._in_vector = self._achieved[:0]
        if isinstance(given, np.ndarray) and given.dtype.kind != "f":
            self._in_vector = _indices("desired", given, space.shape[0])
        self._sets_goals = not (isinstance(given, str) or len(self._in_vector))
        # A goal may lie between the values of an integer observation.
        self._dtype = space.low.dtype.type if space.low.dtype.kind == "f" else np.float64
        self._goal = (
            self._checked(given, "desired") if isinstance(given, np.ndarray) else np.empty(0)
        )
        self._rng = np.random.default_rng()
        self._kept = kept = np.delete(np.arange(space.shape[0]), self._in_vector)
        # Where they lie in ``observation``. A model of other coordinates is refused.
        self.achieved_coordinates = tuple(kept.searchsorted(self._achieved).tolist())
        goal_space = spaces.Box(-np.inf, np.inf, self._achieved.shape, self._dtype)
        self._flat_dtype = space.dtype  # Some envs build their space anew whenever it is read.
        self.observation_space = spaces.Dict(
            observation=spaces.Box(space.low[kept], space.high[kept], dtype=space.low.dtype.type),
            achieved_goal=goal_space,
            desired_goal=goal_space,
        )

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[Batch, Info]:
        """Reset the env and note its goal, or draw one."""
        flat, info = self.env.reset(seed=seed, options=options)
        if isinstance(self._desired, str) and self._desired not in info:
            raise ValueError(
                f"reset's info has no {self._desired!r}, only {sorted(info)}. Say where the goal "
                "is: under another key, at some indices of the observation, or at a fixed point."
            )
        if callable(self._desired):
            if seed is not None:  # Another stream than the env's, or goals would follow starts.
                self._rng = np.random.default_rng([seed, 1])
            self._goal = self._checked(self._desired(self._rng), "The sampled goal")
        return self._split(flat, info)

    def step(self, action: object) -> tuple[Batch, SupportsFloat, bool, bool, Info]:
        """Step the env."""
        flat, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self._split(flat, info)
        if self._sparse_reward:
            reward = float(self.compute_reward(observation["achieved_goal"], self._goal, info))
        return observation, reward, terminated, truncated, info

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: object) -> Array:
        """Return 1 for each pair of goals within the radius, else 0."""
        gaps = np.subtract(achieved_goal, desired_goal, dtype=float)
        return (np.linalg.norm(gaps, axis=-1) <= self._radius).astype(float)

    def _checked(self, goal: ArrayLike, name: str) -> Array:
        if np.size(goal) != len(self._achieved):
            raise ValueError(
                f"{name} has shape {np.shape(goal)}, but achieved lists {len(self._achieved)} "
                "indices. They need equally many numbers."
            )
        return np.array(goal, self._dtype).ravel()

    def _split(self, flat: Array, info: Info) -> tuple[Batch, Info]:
        flat = np.asarray(flat, self._flat_dtype)
        achieved = flat[self._achieved].astype(self._dtype, copy=False)
        if self._sets_goals:  # A flag of the env's would speak of another goal.
            info = info | {"is_success": bool(self.compute_reward(achieved, self._goal, info))}
        elif not isinstance(self._desired, str):
            self._goal = flat[self._in_vector].astype(self._dtype, copy=False)
        elif self._desired in info:
            goal = np.asarray(info[self._desired])
            goal = goal[self._achieved] if goal.shape == flat.shape else goal
            self._goal = self._checked(goal, f"info[{self._desired!r}]")
        parts = {"observation": flat[self._kept], "achieved_goal": achieved}
        return parts | {"desired_goal": self._goal.copy()}, info


def _indices(name: str, values: Array, size: int) -> Array:
    if values.dtype.kind not in "iu" or not len(values):
        raise TypeError(f"{name} must list indices as integers, not {values.tolist()}.")
    if values.min() < -size or values.max() >= size:
        raise ValueError(
            f"An index in {name}={values.tolist()} is outside the observation's {size} numbers. "
            "For a fixed goal, write desired's numbers as floats."
        )
    return values % size
