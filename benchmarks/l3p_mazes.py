"""L3P with its defaults: the large maze, other mazes, a single start and blocked passages."""

from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium_robotics.envs.maze.maps import LARGE_MAZE
from harness import LARGE, Result, figures, run, trained

import latent_agents as la
from latent_agents.envs.access import make_env
from latent_agents.envs.maze import Maze
from latent_agents.envs.maze_file import maze_arguments
from latent_agents.envs.task import Task
from latent_agents.wrappers import LandmarkSubgoalWrapper

RANDOM_MAZES = ((9, 1), (11, 2), (13, 3), (15, 4), (15, 5))  # Side and seed.


def single_start() -> gym.Env[Any, Any]:
    """Make the large maze with every episode starting in cell (7, 1)."""
    maze_map = [list(row) for row in LARGE_MAZE]
    maze_map[7][1] = "r"
    return make_env(LARGE, maze_map=maze_map)


def learn(name: str, env: gym.Env[Any, Any], seed: int, steps: int | None = None) -> Result:
    """Train for the task's budget, and evaluate with and without the planner."""
    task = Task.of(env)
    steps = steps or task.training_steps
    model, seconds = trained(
        f"l3p-{name}-{seed}", lambda: la.L3P("MultiInputPolicy", env, seed=seed).learn(steps)
    )
    result = {
        "env_steps": steps,
        "training_seconds": seconds,
        "landmarks": len(model.planner.landmarks),
    }
    for pairs in ("hard", None) if name != "single-start" else (None,):
        result[pairs or "random"] = {
            "planned": figures(model, model.wrap(task.make()), pairs=pairs),
            "bare": figures(model, task.make(), pairs=pairs),
        }
    return result


def random_maze(side: int, seed: int) -> Result:
    """Learn a maze that no setting was tuned on."""
    maze = Maze.random(side, seed)
    env = make_env(LARGE, **maze_arguments(maze))
    sizes = {"free_cells": len(maze.free_cells), "time_limit": Task.of(env).time_limit}
    return sizes | learn(f"random-{side}-{seed}", env, 0)


def blockages(count: int, midway: bool, seed: int = 0) -> list[dict[str, Any]]:
    """Draw hard pairs, each with a cell whose closing makes the shortest path longer, not void.

    A midway gate closes after 10 steps for each cell before it. The ball needs about 20.
    """
    maze, rng = Maze.from_map(LARGE_MAZE), np.random.default_rng(seed)
    hard, drawn = maze.hard_pairs(), []
    while len(drawn) < count:
        start, goal = hard[rng.integers(len(hard))]
        cell = maze.free_cells[rng.integers(len(maze.free_cells))]
        if cell in (start, goal):
            continue
        detour = maze.with_wall(cell).moves_between(start, goal)
        if maze.moves_between(start, goal) < detour < np.inf:
            step = int(10 * maze.moves_between(start, cell)) * midway
            gate = {"block_cell": cell, "block_step": step}
            drawn.append({"reset_cell": start, "goal_cell": goal, **gate})
    return drawn


def blocked(midway: bool) -> Result:
    """Run the shipped model in the gated maze, with and without its memory of failures."""
    model, result = la.load("l3p/pointmaze-large"), {}
    for remember in (True, False):
        graph = model.planner.graph
        graph = replace(graph, config=replace(graph.config, remember_failures=remember))
        env = make_env("LatentAgents/GatedMaze-v0", continuing_task=False)
        env = LandmarkSubgoalWrapper(env, replace(model.planner, graph=graph))
        result["memory" if remember else "no_memory"] = figures(
            model, env, options=blockages(100, midway)
        )
    return result


def stock(size: str, seed: int) -> Result:
    """Learn one of the stock mazes."""
    return learn(size, make_env(f"PointMaze_{size}-v3"), seed)


JOBS = {
    **{f"Large-{seed}": partial(stock, "Large", seed) for seed in range(3)},
    **{size: partial(stock, size, 0) for size in ("UMaze", "Medium")},
    **{f"random-{side}-{seed}": partial(random_maze, side, seed) for side, seed in RANDOM_MAZES},
    **{
        f"single-start-{seed}": lambda seed=seed: learn("single-start", single_start(), seed)
        for seed in range(2)
    },
    "blocked-from-start": partial(blocked, False),
    "blocked-midway": partial(blocked, True),
}

if __name__ == "__main__":
    run("l3p_mazes", JOBS)
