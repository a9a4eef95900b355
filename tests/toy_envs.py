"""Small envs and agents that are no MuJoCo maze, for tests that must really learn."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class WalledRoom(gym.Env):
    """A point in a room that a wall splits, but for a gap at the top. It ends on success.

    The goal has five numbers in mixed units: x, y in thousands, their sum, a far offset x and a
    constant. ``scale`` multiplies them all. Starts and goals are anywhere, or with the reset
    option ``across`` low down on either side of the wall.
    """

    def __init__(self, scale=1.0, rewards=(-1.0, 0.0), ends_on_success=True):
        self.scale, self.rewards, self.ends_on_success = scale, rewards, ends_on_success
        goal = spaces.Box(-np.inf, np.inf, (5,), np.float64)
        state = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.observation_space = spaces.Dict(
            observation=state, achieved_goal=goal, desired_goal=goal
        )
        self.action_space = spaces.Box(-2.0, 2.0, (2,), np.float32)

    def as_goal(self, points):
        x, y = np.moveaxis(points, -1, 0)
        return self.scale * np.stack([x, 1000 * y, 0.01 * (x + y), 500 - x, 0 * x + 3], -1)

    def as_point(self, goals):
        return goals[..., :2] / (self.scale * np.array([1, 1000]))

    def compute_reward(self, achieved_goal, desired_goal, info):
        distance = np.linalg.norm(self.as_point(achieved_goal - desired_goal), axis=-1)
        return np.where(distance <= 0.4, self.rewards[1], self.rewards[0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal, self.steps = self._free_point(), self._free_point(), 0
        if options and options.get("across"):
            self.point, self.goal = self.np_random.uniform([(1, 0), (5, 0)], [(2, 1), (6, 1)])
        return self._observe(), {}

    def step(self, action):
        for move in np.diag(0.08 * np.clip(action, -2, 2)):
            if self._is_free(self.point + move):
                self.point = self.point + move
        self.steps += 1
        seen = self._observe()
        reward = float(self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}))
        return seen, reward, self.ends_on_success and reward == self.rewards[1], False, {}

    def _observe(self):
        return {
            "observation": self.scale * self.point,
            "achieved_goal": self.as_goal(self.point),
            "desired_goal": self.as_goal(self.goal),
        }

    def _is_free(self, point):
        x, y = point
        return 0 <= x <= 7 and 0 <= y <= 6 and not (2.8 < x < 4.2 and y < 4.5)

    def _free_point(self):
        while not self._is_free(point := self.np_random.uniform(0, (7, 6))):
            pass
        return point


def make_room(**kwargs):
    return gym.wrappers.TimeLimit(WalledRoom(**kwargs), 150)


class RoomSteering:
    """Walks straight at its goal."""

    def __init__(self, scale=1.0):
        self.room = WalledRoom(scale)

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        offset = self.room.as_point(observation["desired_goal"] - observation["achieved_goal"])
        return (8 * offset).clip(-2, 2).astype(np.float32), None
