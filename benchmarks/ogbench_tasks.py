"""What the OGBench suites share: its data, its envs as goal envs, and its five tasks."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from filelock import FileLock
from ogbench_data import FOLDER
from stable_baselines3.common.vec_env import VecEnv

import latent_agents as la
from latent_agents.bench.suite import Result
from latent_agents.bench.work import figures
from latent_agents.wrappers import AsGoalEnv

TASKS = range(1, 6)
_RADIUS = 0.5  # Success is the env's own flag, whatever this is.


def data_path(name: str) -> Path:
    """Return the file of a dataset such as ``antmaze-large-stitch``."""
    path = FOLDER / f"{name}-v0.npz"
    if not path.exists():
        raise FileNotFoundError(f"Make {path} first: python benchmarks/ogbench_data.py {name}")
    return path


def goal_env(name: str, achieved: Sequence[int], **arguments: Any) -> gym.Env[Any, Any]:
    """Make a dataset's env, with these coordinates for its goal."""
    env = gym.make(f"{name.rpartition('-')[0]}-v0", disable_env_checker=True, **arguments)
    return AsGoalEnv(env, achieved, "goal", _RADIUS)


def clap(
    store: Path, name: str, achieved: Any, seed: int, **settings: Any
) -> tuple[la.CLaP, Result]:
    """Return CLaP on a dataset and its CPU seconds, training it unless ``store`` holds it."""
    seconds = store.with_suffix(".seconds")
    with FileLock(store.with_suffix(".lock")):
        if not store.exists():
            start, data = time.process_time(), la.Episodes.load(data_path(name), achieved)
            model = la.CLaP(data, seed=seed, **settings).learn()
            children = os.times().children_user + os.times().children_system  # The compiler's.
            seconds.write_text(f"{time.process_time() - start + children:.0f}")
            model.save(store)
    return la.CLaP.load(store), {"training_seconds": int(seconds.read_text())}


def five_tasks(agent: Any, envs: VecEnv, episodes: int = 50, seed: int = 0) -> Result:
    """Run ``episodes`` episodes of each task, and return the figures of all and of each task."""
    np.random.seed(seed)  # OGBench's jitter and teleports draw from the global generator.
    options = [{"task_id": task} for task in TASKS for _ in range(episodes)]
    result = figures(agent, envs, len(options), seed=seed, options=options)
    by_task = np.reshape(result["success"], (len(TASKS), episodes)).mean(axis=1)
    return result | {"tasks": {str(task): by_task[task - 1] for task in TASKS}}
