"""Making vectors of goals that are dicts, as in ``FrankaKitchen-v1``."""

from itertools import pairwise, starmap

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from latent_agents.arrays import Array, Batch
from latent_agents.interop.task import GOAL_KEYS
from latent_agents.interop.wrapper_order import GoalAdapter


class FlattenGoals(gym.ObservationWrapper, GoalAdapter, RecordConstructorArgs):
    """Joins the parts of each dict within a goal env's observation into one vector.

    Steps keep the env's own reward. ``compute_reward`` pays 1 when every part of the goal is
    within ``radius``, else 0.

    Args:
        env: An env whose ``achieved_goal`` and ``desired_goal`` are dicts with the same keys.
        radius: How close counts as reached. The kitchen's is 0.3.

    Attributes:
        goal_parts: Where each key of the env's goals lies in the vector.
    """

    states_arrival = True

    def __init__(self, env: gym.Env, radius: float) -> None:
        RecordConstructorArgs.__init__(self, radius=float(radius))
        super().__init__(env)
        space = env.observation_space
        given = dict(space.spaces) if isinstance(space, spaces.Dict) else {}
        goals = given.get("desired_goal")
        if not (given.keys() >= set(GOAL_KEYS) and isinstance(goals, spaces.Dict)):
            raise TypeError(
                f"FlattenGoals needs an observation with {', '.join(GOAL_KEYS)}, whose goals are "
                f"dicts, not {space}."
            )
        if not radius > 0:
            raise ValueError(f"radius must be above 0, got {radius}.")
        # Both goals are read through one space, so that their parts come in one order.
        self._spaces, self._radius = given | {"achieved_goal": goals}, radius
        self.observation_space = spaces.Dict(
            {key: spaces.flatten_space(part) for key, part in self._spaces.items()}
        )
        ends = np.cumsum([0, *map(spaces.flatdim, goals.values())]).tolist()
        self.goal_parts = dict(zip(goals, starmap(slice, pairwise(ends)), strict=True))

    def observation(self, observation: dict[str, object]) -> Batch:
        """Return the observation with a vector under each key."""
        flat = {key: spaces.flatten(part, observation[key]) for key, part in self._spaces.items()}
        return {key: np.asarray(part) for key, part in flat.items()}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: object) -> Array:
        """Return 1 for each pair of goals whose parts are all within the radius, else 0."""
        gaps = np.subtract(achieved_goal, desired_goal, dtype=float)
        distances = [np.linalg.norm(gaps[..., part], axis=-1) for part in self.goal_parts.values()]
        return (np.max(distances, axis=0) <= self._radius).astype(float)
