"""The offline learners' defaults on plain arrays: mixed quality, discrete actions, and reading."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import h5py
import numpy as np
from common import RESULTS_PAGE

import latent_agents as la
from latent_agents.arrays import Array, Batch
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.work import figures
from latent_agents.envs.maze import Maze

_FIRST_DATA_SEED = 1_000_000  # Far from those of evaluation.
Actor = Callable[[Any, bool, np.random.Generator], Any]


def swing_up(observation: Array, is_good: bool, rng: np.random.Generator) -> Array:
    """Pump energy into the pendulum and catch it at the top, or push at random."""
    cos, sin, speed = observation
    lacking = 15 * (1 - cos) - speed**2 / 2
    torque = (
        -10 * np.arctan2(sin, cos) - 2 * speed if cos > 0.85 else np.copysign(1, speed) * lacking
    )
    torque = np.clip(torque, -2, 2) + rng.normal(0, 0.2) if is_good else rng.uniform(-2, 2)
    return np.float32([torque]).clip(-2, 2)


def balance(observation: Array, is_good: bool, rng: np.random.Generator) -> int:
    """Push the cart under the pole, nine times in ten or only three."""
    follows = rng.random() < (0.9 if is_good else 0.3)
    return int(observation @ [0.1, 0.5, 5, 1.5] > 0 if follows else rng.integers(2))


def recorded(env: gym.Env[Any, Any], act: Actor, episodes: int, seed: int) -> list[Array]:
    """Return observations, actions, ends and rewards. Every second episode is a good one."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(episodes):
        observation, ended = env.reset(seed=_FIRST_DATA_SEED * (1 + seed) + index)[0], False
        while not ended:
            action = act(observation, index % 2 == 1, rng)
            following, reward, terminated, truncated, _ = env.step(action)
            flat = observation["observation"] if isinstance(observation, dict) else observation
            rows.append((flat, action, ended := terminated or truncated, reward))
            observation = following
    return [np.array(column) for column in zip(*rows, strict=True)]


def mixed_quality(env: str, seed: int) -> Result:
    """Train the Decision Transformer on 200 episodes, of which half are good."""
    act = {"Pendulum-v1": swing_up, "CartPole-v1": balance}[env]
    data = la.Episodes.from_arrays(*recorded(gym.make(env), act, 200, seed))
    model, returns = la.DecisionTransformer(data, seed=seed).learn(), data.returns_to_go()
    episodes = la.evaluate(model, lambda: model.wrap(gym.make(env))).episodes
    return {
        "return": [round(episode.episode_return, 1) for episode in episodes],
        "good": returns[data.starts[1::2]].mean(),
        "all": returns[data.starts].mean(),
    }


class GridMaze(gym.Env[Batch, int]):
    """A walker that moves one cell at a time, between the maze's hard pairs or from anywhere."""

    action_space = gym.spaces.Discrete(4)
    observation_space = gym.spaces.Dict(
        {
            key: gym.spaces.Box(0, 99, (2,))
            for key in ("observation", "achieved_goal", "desired_goal")
        }
    )

    def __init__(self, maze: Maze, hard: bool) -> None:
        self._maze = maze
        self._pairs = maze.hard_pairs() if hard else [(cell, (0, 0)) for cell in maze.free_cells]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Batch, Any]:
        """Draw a start and a goal."""
        super().reset(seed=seed)
        self._cell, self._goal = self.np_random.choice(self._pairs)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Batch, float, bool, bool, dict[str, Any]]:
        """Move, unless a wall is in the way."""
        ahead = self._cell + ((0, 1), (0, -1), (1, 0), (-1, 0))[action]
        self._cell = self._cell if self._maze.walls[tuple(ahead)] else ahead
        there = bool((self._cell == self._goal).all())
        return self._observe(), float(there), there, False, {"success": there}

    def _observe(self) -> Batch:
        cells = self._cell, self._cell, self._goal
        keys = ("observation", "achieved_goal", "desired_goal")
        return {key: cell.astype(np.float32) for key, cell in zip(keys, cells, strict=True)}


def grid(side: int, seed: int) -> Result:
    """Train CLaP on 500 random walks of 200 steps, in a maze that differs with the seed."""
    maze = Maze.random(side, seed)

    def make(hard: bool = True) -> gym.Env[Any, Any]:
        return gym.wrappers.TimeLimit(GridMaze(maze, hard), 200)

    walks = recorded(make(hard=False), lambda _, __, rng: rng.integers(4), 500, seed)
    model = la.CLaP(la.Episodes.from_arrays(*walks[:3], achieved=[0, 1]), seed=seed).learn()
    shortest = np.mean([maze.moves_between(*pair) for pair in maze.hard_pairs()])
    return figures(model, lambda: model.wrap(make())) | {"shortest": shortest}


def reading(suffix: str, steps: int) -> Result:
    """Time the reading of an ant's arrays from a file, and measure the memory that it takes."""
    arrays = {
        "observations": np.ones((steps, 29), np.float32),
        "actions": np.ones((steps, 8), np.float32),
        "terminals": np.arange(steps) % 200 == 199,
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"data.{suffix}")
        if suffix == "npz":
            np.savez(path, **arrays)
        else:
            with h5py.File(path, "w") as file:
                file.update(arrays)
        load = la.Episodes.load
        tracemalloc.start()
        start = time.process_time()
        load(path, achieved=[0, 1])
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    return {"seconds": seconds, "memory": peak / sum(array.nbytes for array in arrays.values())}


MIXED = [
    Job(env, "Decision Transformer", seed, mixed_quality, {"env": env})
    for env in ("Pendulum-v1", "CartPole-v1")
    for seed in range(2)
]
GRIDS = [Job("Grid maze, 15 x 15", "CLaP", seed, grid, {"side": 15}) for seed in range(2)]
READING = [
    Job(f"{steps:,} steps", suffix, 0, reading, {"suffix": suffix, "steps": steps})
    for steps in (1_000_000, 10_000_000)
    for suffix in ("npz", "hdf5")
]

JOBS, PAGE = MIXED + GRIDS + READING, RESULTS_PAGE
REPORTS = [
    Table("mixed", MIXED, {"Return": "return", "Good episodes": "good", "All episodes": "all"}),
    Table("grid", GRIDS, {"Success": "success", "Steps": "steps", "Shortest path": "shortest"}),
    Table("reading", READING, {"CPU seconds": "seconds", "Peak memory, in their size": "memory"}),
]
