"""A point among keys, doors, levers and trapdoors, for tests of what a graph learns of its ways.

In a map, ``a`` to ``f`` are keys and ``A`` to ``F`` their doors. Entering ``/`` throws a lever,
which opens ``+`` and shuts ``-``, or the reverse; with key ``a`` on the map, it needs that key.
``v`` can only be passed downwards. ``?`` leads to one of the digits, and on ``~`` each step may.
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import latent_agents as la

SPEED, RADIUS, SLIP = 0.2, 0.4, 0.1


class Dungeon(gym.Env):
    """Starts and goals are anywhere, or at the reset options ``start`` and ``goal``."""

    def __init__(self, rows, origin=0.0, unit=1.0, keys_at_start=0.3):
        self.tiles = np.array([list(row) for row in rows])
        self.origin, self.unit, self.keys_at_start = origin, unit, keys_at_start
        self.has = {
            tile: tile in self.tiles for tile in "abcdef/" if tile in "abc/" or tile in self.tiles
        }
        self.floor = np.argwhere(np.isin(self.tiles, [".", "S", "G"]))
        self.exits = np.argwhere(np.char.isdigit(self.tiles))
        point = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        state = spaces.Box(-np.inf, np.inf, (3 + len(self.has),), np.float64)
        self.observation_space = spaces.Dict(
            observation=state, achieved_goal=point, desired_goal=point
        )
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)

    def where(self, tile):
        """Return the goal in the middle of a tile."""
        return self.origin + self.unit * np.argwhere(self.tiles == tile)[0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        ends = rng.choice(self.floor, 2)
        self.held = {t: has and rng.random() < self.keys_at_start for t, has in self.has.items()}
        if options:
            ends = np.array([np.argwhere(self.tiles == options[k])[0] for k in ("start", "goal")])
            self.held = dict.fromkeys(self.held, False)
        self.point, self.goal = ends + rng.uniform(-0.2, 0.2, (2, 2))
        self.colour = rng.integers(3)  # It decides nothing.
        return self._observe(), {}

    def step(self, action):
        left, point = self._tile(self.point), self.point
        for move in np.diag(SPEED * np.clip(action, -1, 1)):
            if self._lets_in(self._tile(point + move), move):
                point = point + move
        tile = self._tile(point)
        if tile in "abcdef":
            self.held[tile] = True
        elif tile == "/" and left != "/" and (self.held["a"] or not self.has["a"]):
            self.held["/"] = not self.held["/"]
        elif tile == "?" or (tile == "~" and self.np_random.random() < SLIP):
            point = self.np_random.choice(self.exits).astype(float)
        self.point, seen = point, self._observe(point)
        reward = float(self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}))
        return seen, reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) <= RADIUS * self.unit) - 1.0

    def _tile(self, point):
        return self.tiles[round(point[0]), round(point[1])]

    def _lets_in(self, tile, move):
        if tile in "ABCDEF":
            return self.held[tile.lower()]
        if tile in "+-":
            return self.held["/"] == (tile == "+")
        return tile != "#" and not (tile == "v" and move[0] < 0)

    def _observe(self, point=None):
        here = self.origin + self.unit * (self.point if point is None else point)
        return {
            "observation": np.array([*here, self.colour, *self.held.values()], float),
            "achieved_goal": here,
            "desired_goal": self.origin + self.unit * self.goal,
        }


def dungeon(rows, steps=300, **settings):
    """Return a function that makes the env."""
    return lambda: gym.wrappers.TimeLimit(Dungeon(rows, **settings), steps)


class Steering:
    """Walks straight at its goal."""

    def __init__(self, unit=1.0):
        self.unit = unit

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        offset = (observation["desired_goal"] - observation["achieved_goal"]) / self.unit
        return offset / np.abs(offset).max(axis=-1, keepdims=True).clip(min=SPEED), None


def wandering(env, episodes, steps=200, hold=10, seed=0):
    """Return episodes of an agent that keeps each random direction for a while."""
    rng, seen, actions = np.random.default_rng(seed), [], []
    for episode in range(episodes):
        observation = env.reset(seed=seed + episode)[0]
        for action in rng.uniform(-1.5, 1.5, (steps // hold, 2)).repeat(hold, axis=0).clip(-1, 1):
            seen.append(observation["observation"])
            actions.append(action)
            observation = env.step(action)[0]
    ends = np.arange(len(actions)) % steps == steps - 1
    return la.Episodes.from_arrays(np.array(seen), np.array(actions), ends, achieved=[0, 1])


def success(make, planner, start="S", goal="G", episodes=16, unit=1.0):
    """Return the share of episodes in which steering reaches one tile from another."""
    options = {"start": start, "goal": goal}
    return la.evaluate(
        Steering(unit), make, episodes, planner=planner, options=options
    ).success_rate
