"""CLaP with its defaults on OGBench's mazes. Make the data with ``ogbench_data.py`` first."""

import numpy as np
from common import RESULTS_PAGE, SHARED
from ogbench_tasks import clap, data_path, five_tasks, goal_env
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.wrappers import VecGoalBridgeWrapper

PLACE = [0, 1]
_ENVS = 10
DATASETS = (
    "pointmaze-giant-stitch",
    "pointmaze-teleport-navigate",
    "pointmaze-teleport-stitch",
    "antmaze-large-stitch",
    "antmaze-giant-stitch",
    "antmaze-giant-navigate",
)


def success(name: str, landmarks: bool, episodes: int, seed: int) -> Result:
    """Run a dataset's five tasks, with the landmarks or with the same decoder alone."""
    model, training = clap(SHARED / f"{name}-{seed}.safetensors", name, PLACE, seed)
    envs = DummyVecEnv([lambda: goal_env(name, PLACE)] * _ENVS)
    envs = model.wrap(envs) if landmarks else VecGoalBridgeWrapper(envs, model.planner)
    return five_tasks(model, envs, episodes) | (training if landmarks else {})


def pace(name: str) -> Result:
    """Measure how far the data's ant gets in each of the first 50 steps of an episode."""
    with np.load(data_path(name)) as arrays:
        places, ends = arrays["observations"][:, PLACE], np.flatnonzero(arrays["terminals"])
    starts = np.append(0, ends[:-1] + 1)
    steps = starts[:, None] + np.arange(10, 60, 5)
    return {"pace": float(np.linalg.norm(places[steps + 5] - places[steps], axis=-1).mean() / 5)}


PLANNED, ALONE = (
    [
        Job(name, method, seed, success, {"name": name, "landmarks": on, "episodes": episodes})
        for name in DATASETS
        for seed in range(2)
    ]
    for method, on, episodes in (("CLaP", True, 50), ("Without landmarks", False, 10))
)
PACE = [Job(DATASETS[3], "Data", 0, pace, {"name": DATASETS[3]})]
ROWS = [job for name in DATASETS for job in PLANNED + ALONE if job.task == name]

JOBS, PAGE = PLANNED + ALONE + PACE, RESULTS_PAGE
REPORTS = [
    Table(
        "success", ROWS, {"Success": "success", "Steps": "steps", "CPU seconds": "training_seconds"}
    ),
    Table("pace", PACE, {"Metres a step": "pace"}),
]
