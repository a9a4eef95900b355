"""Learn a policy and its landmarks on a robot that the library has never seen."""

from typing import Any

import gymnasium as gym
import numpy as np

import latent_agents as la
from latent_agents.wrappers import AsGoalEnv


class Rover(gym.Env[np.ndarray, np.ndarray]):
    """A rover in a 6 x 6 m yard with a wall. It observes its place and its goal."""

    observation_space = gym.spaces.Box(0, 6, (4,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        """Start anywhere, with a goal anywhere."""
        super().reset(seed=seed)
        points = filter(is_free, self.np_random.uniform(0, 6, (50, 2)))
        self.place, self.goal = next(points), next(points)
        return np.append(self.place, self.goal), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Any]:
        """Drive, and slide along whatever is in the way."""
        for move in np.diag(0.15 * action):
            if is_free(self.place + move):
                self.place = self.place + move
        return np.append(self.place, self.goal), 0.0, False, False, {}


def is_free(point: np.ndarray) -> bool:
    """Say whether a point is inside the yard and outside the wall."""
    return point.min() >= 0 and point.max() <= 6 and not (2.4 < point[0] < 3.6 and point[1] < 4.5)


def make_env() -> gym.Env[Any, Any]:
    """Say which numbers are the goal, and how close counts as reached."""
    env = gym.wrappers.TimeLimit(Rover(), 150)
    return AsGoalEnv(env, achieved=[0, 1], desired=[2, 3], radius=0.4, sparse_reward=True)


# L3P is a Stable-Baselines3 algorithm, and takes SB3's name for a policy on dict observations.
model = la.L3P("MultiInputPolicy", make_env, seed=0).learn(30_000)
model.save("rover.safetensors")
print("Success:", la.evaluate(model, lambda: model.wrap(make_env())).success_rate)
