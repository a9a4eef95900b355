"""Make OGBench's datasets again by its procedure, on all cores. An interrupted run resumes.

    python benchmarks/ogbench_data.py pointmaze-giant-stitch cube-double-play

Each becomes ``FOLDER/NAME-v0.npz``, with the official file's name and arrays. To use an official
file instead, put it there.
"""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import ogbench  # noqa: F401 (registers the ids)
import tyro
from ogbench.manipspace.oracles.plan import button_plan, cube_plan, drawer_plan, window_plan
from ogbench_ant import load_expert, train_expert
from tqdm import tqdm

from latent_agents.arrays import Array

FOLDER = Path(os.environ.get("OGBENCH_DATA", "runs/ogbench"))
MAZE_STEPS, PLAY_STEPS, PUZZLE_STEPS = 1_000_000, 150_000, 100_000

_PART_STEPS = 10_000
_EXPERT = "ant-expert.npz"
_STITCH_CELLS = 4
_STACKING = {"single": (0, 0), "double": (0, 0.25), "triple": (0.05, 0.35), "quadruple": (0.1, 0.5)}

Episode = list[tuple[Array, Array]]  # Each observation, and the action that was taken on it.


def episode_rows(name: str) -> int:
    """Return the rows of one of a dataset's episodes."""
    return 201 if name.endswith("stitch") else 2001 if name.endswith("giant-navigate") else 1001


@cache
def _env(name: str) -> gym.Env[Any, Any]:
    task, _, kind = name.rpartition("-")
    mode = {"mode": "data_collection"} if kind == "play" else {}
    limit = episode_rows(name)
    return gym.make(f"{task}-v0", terminate_at_goal=False, max_episode_steps=limit, **mode)


def _maze_episodes(name: str, folder: Path, rng: np.random.Generator) -> Iterator[Episode]:
    env, is_ant = _env(name), name.startswith("ant")
    maze: Any = env.unwrapped
    act = load_expert(folder / _EXPERT) if is_ant else lambda _, heading: heading
    walls, free = maze.maze_map, [tuple(cell) for cell in np.argwhere(maze.maze_map == 0).tolist()]
    corridors = ([1, 1, 0, 0], [0, 0, 1, 1])
    corners = [
        (i, j)
        for i, j in free
        if walls[[i - 1, i + 1, i, i], [j, j, j - 1, j + 1]].tolist() not in corridors
    ]

    @cache
    def search(start: Any, goal: Any) -> tuple[Array, Array]:
        """Return the next cell's centre, and each cell's moves to the goal."""
        return maze.get_oracle_subgoal(maze.ij_to_xy(start), maze.ij_to_xy(goal))

    def draw(cells: Any) -> Any:
        return tuple(cells[rng.integers(len(cells))])

    while True:
        start, goal = draw(free), draw(corners)
        if name.endswith("stitch"):
            away = np.argwhere(search(start, start)[1] == _STITCH_CELLS).tolist()
            goal = draw(away or [start])
        options = {"task_info": {"init_ij": start, "goal_ij": goal}}
        observation, episode = env.reset(seed=int(rng.integers(2**31)), options=options)[0], []
        for _ in range(episode_rows(name)):
            offset = search(maze.xy_to_ij(maze.get_xy()), goal)[0] - maze.get_xy()
            action = act(observation, offset / (np.linalg.norm(offset) + 1e-6))
            action = (action + rng.normal(0, 0.2 if is_ant else 0.5, action.shape)).clip(-1, 1)
            episode.append((observation, action))
            observation, *_, info = env.step(action)
            if info["success"] and name.endswith("navigate"):
                maze.set_goal(goal := draw(corners))
        yield episode


def _play_episodes(name: str, folder: Path, rng: np.random.Generator) -> Iterator[Episode]:
    env, (family, variant, *_) = _env(name), name.split("-")
    world: Any = env.unwrapped
    shared = {"env": env, "noise": 0.1, "noise_smoothing": 0.5}
    oracles = {
        "cube": cube_plan.CubePlanOracle(**shared),
        "button": button_plan.ButtonPlanOracle(gripper_always_closed=family == "puzzle", **shared),
        "drawer": drawer_plan.DrawerPlanOracle(**shared),
        "window": window_plan.WindowPlanOracle(**shared),
    }

    def begin(observation: Array, info: dict[str, Any]) -> Any:
        oracle = oracles[info["privileged/target_task"]]
        oracle.reset(observation, info)
        return oracle

    while True:
        observation, info = env.reset(seed=int(rng.integers(2**31)))
        stacking = rng.uniform(*_STACKING[variant]) if family == "cube" else 0.5
        oracle, episode = begin(observation, info), []
        for _ in range(episode_rows(name)):
            episode.append((observation, np.clip(oracle.select_action(observation, info), -1, 1)))
            observation, *_, info = env.step(episode[-1][1])
            if oracle.done:
                oracle = begin(*world.set_new_target(p_stack=stacking))
            if family == "scene":
                _, y, height = info["privileged/block_0_pos"]
                if y >= 0.29 or (y <= -0.3 and not 0.06 <= height <= 0.08):
                    break  # The cube is out of sight, so the benchmark makes the episode again.
        else:
            yield episode


def _make_part(name: str, folder: Path, index: int) -> Path:
    path = folder / f"{name}.parts" / f"{index}.npz"
    if not path.exists():
        np.random.seed(index)  # OGBench's jitter, teleports and oracles draw from this.
        source = _play_episodes if name.endswith("play") else _maze_episodes
        episodes, length = source(name, folder, np.random.default_rng(index)), episode_rows(name)
        rows = [row for _ in range(_PART_STEPS // (length - 1)) for row in next(episodes)]
        observations, actions = (np.array(column, np.float32) for column in zip(*rows, strict=True))
        ends = np.arange(len(rows)) % length == length - 1
        _save(path, observations=observations, actions=actions, terminals=ends)
    return path


def _save(path: Path, **arrays: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(draft := path.with_suffix(".draft.npz"), **arrays)
    draft.replace(path)


def main(
    names: tyro.conf.Positional[tuple[str, ...]], folder: Path = FOLDER, workers: int | None = None
) -> None:
    """Make each dataset that the folder does not hold yet."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    folder.mkdir(parents=True, exist_ok=True)
    for name in (name for name in names if not (folder / f"{name}-v0.npz").exists()):
        if not name.endswith(("-navigate", "-stitch", "-play")) or name.startswith("humanoid"):
            raise ValueError(f"{name} is no point or ant maze, and no play dataset.")
        if name.startswith("ant") and not (folder / _EXPERT).exists():
            train_expert(folder / _EXPERT)
        play = PUZZLE_STEPS if name.startswith("puzzle") else PLAY_STEPS
        count = (play if name.endswith("play") else MAZE_STEPS) // _PART_STEPS
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            made = pool.map(partial(_make_part, name, folder), range(count))
            parts = [dict(np.load(path)) for path in tqdm(made, name, count)]
        joined = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        _save(folder / f"{name}-v0.npz", **joined)
        shutil.rmtree(folder / f"{name}.parts")


if __name__ == "__main__":
    tyro.cli(main)
