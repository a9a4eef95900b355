"""A car that cannot turn on the spot, in a corridor with two hairpin bends."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ROWS, COLUMNS = 5, 7  # Of cells 1 m wide. Each second row is a wall, with a gap at alternate ends.
FREE = [
    (x, y)
    for y in range(ROWS)
    for x in range(COLUMNS)
    if y % 2 == 0 or x == (COLUMNS - 1) * (y == 1)
]
SPEED, TURNING_RADIUS, GOAL_RADIUS, JITTER = 0.1, 0.6, 0.4, 0.2


class Car(gym.Env):
    """Actions are speed and steering. ``options={"ends": True}`` sends it from end to end."""

    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        {
            key: spaces.Box(-np.inf, np.inf, (size,))
            for key, size in (("observation", 4), ("achieved_goal", 2), ("desired_goal", 2))
        }
    )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        """Draw a heading, a start and a goal."""
        super().reset(seed=seed)
        rng = self.np_random
        cells = [FREE[0], FREE[-1]] if (options or {}).get("ends") else rng.choice(FREE, 2)
        self.place, self.goal = 0.5 + np.array(cells) + rng.uniform(-JITTER, JITTER, (2, 2))
        self.heading = rng.uniform(-math.pi, math.pi)
        return self._seen(), {}

    def step(self, action: np.ndarray) -> tuple:
        """Drive, sliding along walls. It turns only as far as it moves."""
        (speed, steering), before = np.clip(action, -1, 1).tolist(), self.place
        for move in SPEED * speed * np.diag([math.cos(self.heading), math.sin(self.heading)]):
            if tuple(map(math.floor, self.place + move)) in FREE:
                self.place = self.place + move
        driven = math.copysign(math.dist(before, self.place), speed)
        self.heading += driven * steering / TURNING_RADIUS
        seen = self._seen()
        reward = float(self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}))
        return seen, reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: object) -> np.ndarray:
        """Pay 0 at the goal, and -1 elsewhere."""
        return (np.linalg.norm(achieved - desired, axis=-1) <= GOAL_RADIUS) - 1.0

    def _seen(self) -> dict[str, np.ndarray]:
        state = [*self.place, math.cos(self.heading), math.sin(self.heading)]
        parts = {"observation": state, "achieved_goal": self.place, "desired_goal": self.goal}
        return {key: np.array(part, np.float32) for key, part in parts.items()}


gym.register("Car-v0", Car, max_episode_steps=400)
