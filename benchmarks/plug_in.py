"""Planners for agents that were trained without this library. Run ``stock_agents.py`` first."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from clap_mazes import clap
from common import LARGE, RESULTS_PAGE, SHARED
from l3p_mazes import SINGLE_START
from sb3_contrib import TQC
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import latent_agents as la
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.work import figures
from latent_agents.envs.controllers import StraightController
from latent_agents.interop.access import make_env
from latent_agents.interop.batching import as_vec_env
from latent_agents.interop.sb3_zip import load_sb3_zip
from latent_agents.interop.task import Task
from latent_agents.wrappers import AsGoalEnv, LandmarkSubgoalWrapper, VecGoalBridgeWrapper

STOCK = SHARED / "stock"


class Steering:
    """Moves straight at its goal, in envs whose first actions are velocities."""

    def __init__(self, gain: float, size: int) -> None:
        self._gain, self._size = gain, size

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> Any:
        """Return actions, as SB3's agents do."""
        offsets = self._gain * (observation["desired_goal"] - observation["achieved_goal"])
        offsets /= np.abs(offsets).max(axis=1, keepdims=True).clip(min=1)
        return np.pad(offsets, ((0, 0), (0, self._size - offsets.shape[1]))), None


def stock_agent(name: str) -> Any:
    """Open one of the stock zips."""
    return load_sb3_zip(STOCK / f"{name}.zip", Task.of(make_env(LARGE)))


def fit(agent: Any, env: Any, **options: Any) -> tuple[Any, Result]:
    """Fit a planner, and return it with what that took."""
    start = time.process_time()
    planner = la.LandmarkPlanner.from_agent(agent, env, seed=0, **options)
    seconds = round(time.process_time() - start)
    return planner, {"fit_seconds": seconds, "env_steps": planner.report.env_steps}


def compare(agent: Any, env: Any, pairs: str | None = "hard", **options: Any) -> Result:
    """Evaluate an agent bare, and under a planner fitted to it."""
    planner, cost = fit(agent, env, **options)
    return cost | {
        "planned": figures(agent, env, pairs=pairs, planner=planner),
        "bare": figures(agent, env, pairs=pairs),
    }


def stock(name: str, **options: Any) -> Result:
    """Plan for a stock agent on the large maze."""
    return compare(stock_agent(name), LARGE, **options)


def bridge() -> Result:
    """Guide SAC by CLaP's bridge alone."""
    env = VecGoalBridgeWrapper(as_vec_env(LARGE, 100), clap()[0].planner, inject="goal")
    return {"planned": figures(stock_agent("sac"), env, pairs="hard")}


def zoo() -> Result:
    """Plan for TQC under a time feature and ``VecNormalize``."""
    envs = make_vec_env(LARGE, 16, wrapper_class=TimeFeatureWrapper)
    normalize = VecNormalize.load(str(STOCK / "tqc" / "vecnormalize.pkl"), envs)
    agent = TQC.load(STOCK / "tqc" / "model.zip", normalize, buffer_size=16)
    planner, cost = fit(agent, envs, normalize=normalize)
    stacks = {
        "planned": lambda: TimeFeatureWrapper(LandmarkSubgoalWrapper(make_env(LARGE), planner)),
        "bare": lambda: TimeFeatureWrapper(make_env(LARGE)),
    }
    return cost | {
        name: figures(agent, make, pairs="hard", normalize=normalize)
        for name, make in stacks.items()
    }


def ogbench_giant() -> Result:
    """Solve OGBench's five tasks, 20 episodes each. It needs the ogbench package."""
    import ogbench  # noqa: F401

    def make() -> gym.Env[Any, Any]:
        return AsGoalEnv(
            gym.make("pointmaze-giant-v0"), achieved=[0, 1], desired="goal", radius=1.0
        )

    free = np.argwhere(make().unwrapped.maze_map == 0)

    def anywhere(rng: np.random.Generator) -> dict[str, Any]:
        start, goal = map(tuple, rng.choice(free, 2, replace=False))
        return {"task_info": {"init_ij": start, "goal_ij": goal}}

    agent = Steering(5, 2)
    planner, cost = fit(agent, make, reset_options=anywhere)
    tasks = [{"task_id": 1 + episode % 5} for episode in range(100)]
    return cost | {
        "planned": figures(agent, lambda: LandmarkSubgoalWrapper(make(), planner), options=tasks),
        "bare": figures(agent, make, options=tasks),
    }


def single_start() -> Result:
    """Fit from one start cell, and go to random goals."""
    env = la.env_spec(LARGE, maze_map=SINGLE_START)
    return compare(stock_agent("sac"), env, None, steps=600_000)


def easy(env: str, **options: Any) -> Result:
    """Plan where steering straight succeeds already."""
    agent = Steering(20, 4) if env.startswith("Fetch") else StraightController()
    return compare(agent, env, None, **options)


HARD = [
    *(
        Job("Large", method, 0, stock, {"name": method.split()[0].lower()})
        for method in ("SAC + HER", "TD3 + HER", "DDPG + HER", "PPO")
    ),
    Job("Large", "DDPG + HER, by its critic", 0, stock, {"name": "ddpg", "reachability": "critic"}),
    Job("Large", "SAC + HER, under CLaP's bridge alone", 0, bridge),
    Job("Large", "TQC + HER, time feature, VecNormalize", 0, zoo),
    Job("Large, always from (7, 1)", "SAC + HER", 0, single_start),
    Job("OGBench giant maze", "Steering straight", 0, ogbench_giant),
]
EASY = [
    Job(env, "Steering straight", 0, easy, {"env": env, **options})
    for env, options in (("PointMaze_Open-v3", {}), ("FetchReach-v4", {"steps": 20_000}))
]
SUCCESS = {"Planned": "planned.success", "Bare": "bare.success"}

JOBS, PAGE = HARD + EASY, RESULTS_PAGE
REPORTS = [
    Table("hard", HARD, SUCCESS | {"Steps of fitting": "env_steps", "CPU seconds": "fit_seconds"}),
    Table("easy", EASY, SUCCESS | {"Steps, planned": "planned.steps", "Steps, bare": "bare.steps"}),
]
