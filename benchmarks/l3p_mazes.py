"""L3P with its defaults: the large maze, other mazes, a single start and blocked passages."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from common import LARGE, RESULTS_PAGE
from gymnasium_robotics.envs.maze.maps import LARGE_MAZE

import latent_agents as la
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.work import figures, train_l3p
from latent_agents.envs.maze import Maze
from latent_agents.envs.maze_file import maze_arguments
from latent_agents.interop.access import env_spec

PAIRS = {"hard": {"pairs": "hard"}, "random": {}}
SINGLE_START = [list(row) for row in LARGE_MAZE]
SINGLE_START[7][1] = "r"


def random_maze(folder: Path, seed: int, side: int, maze_seed: int) -> Result:
    """Learn a maze that no setting was tuned on."""
    arguments = maze_arguments(Maze.random(side, maze_seed))
    return train_l3p(folder, seed, LARGE, arguments=arguments, tests=PAIRS)


def single_start(folder: Path, seed: int) -> Result:
    """Learn the large maze with every episode starting in cell (7, 1)."""
    arguments = {"maze_map": SINGLE_START}
    return train_l3p(folder, seed, LARGE, arguments=arguments, tests={"random": {}})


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
        env = env_spec("LatentAgents/GatedMaze-v0", continuing_task=False)
        result["memory" if remember else "no_memory"] = figures(
            model, env, planner=replace(model.planner, graph=graph), options=blockages(100, midway)
        )
    return result


MAZES = [
    *(
        Job(size, "L3P", seed, train_l3p, {"env": f"PointMaze_{size}-v3", "tests": PAIRS})
        for size, seeds in (("Large", 3), ("Medium", 1), ("UMaze", 1))
        for seed in range(seeds)
    ),
    *(
        Job(
            f"Random maze {at}, {side} x {side}",
            "L3P",
            0,
            random_maze,
            {"side": side, "maze_seed": at},
        )
        for at, side in enumerate((9, 11, 13, 15, 15), 1)
    ),
    *(Job("Large, always from (7, 1)", "L3P", seed, single_start) for seed in range(2)),
]
GATES = [
    Job(task, "L3P", 0, blocked, {"midway": midway})
    for task, midway in (("Closed from the start", False), ("Closed midway", True))
]
COLUMNS = {
    "Random pairs": "random.planned.success",
    "Without the planner": "random.bare.success",
    "Hard pairs": "hard.planned.success",
    "Hard, without": "hard.bare.success",
    "Env steps": "env_steps",
    "CPU seconds": "training_seconds",
}
GATE_COLUMNS = {
    "Success": "memory.success",
    "Steps to the goal": "memory.steps",
    "Without the memory of failures": "no_memory.success",
}

JOBS, PAGE = MAZES + GATES, RESULTS_PAGE
REPORTS = [Table("mazes", MAZES, COLUMNS), Table("gates", GATES, GATE_COLUMNS)]
