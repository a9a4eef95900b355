"""Ours against SORB, MSS, SGM and L3P as published, on one agent and its replay; and ablations."""

import time
import zlib
from functools import cache
from typing import Any

from common import LARGE, PAPER_THRESHOLD, RESULTS_PAGE, SHARED, adapted
from filelock import FileLock

import latent_agents as la
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.work import figures
from latent_agents.interop.access import make_env
from latent_agents.interop.batching import as_vec_env
from latent_agents.wrappers import LandmarkSubgoalWrapper, VecLandmarkSubgoalWrapper

TUNING_SEED = 10_000
THRESHOLDS = (22, 30, 38, 48, 60)
# Half the published pools, and a third of the clean-up: each costs minutes at full size.
SMALLER = {"sorb": {"n_landmarks": 1000}, "sgm": {"n_landmarks": 1000, "cleanup_steps": 32_000}}
STEPS = 200_000


@cache
def model() -> Any:
    """Train the agent that all planners share. Its replay comes back from its last checkpoint."""
    checkpoint = SHARED / f"rivals-{zlib.crc32(repr(la.L3PConfig()).encode()):08x}.checkpoint"
    with FileLock(SHARED / "rivals.lock"):
        if checkpoint.exists():
            agent = la.L3P.load(checkpoint, LARGE)
        else:
            agent = la.L3P("MultiInputPolicy", LARGE, seed=0)
        remaining = STEPS - agent.num_timesteps
        return agent.learn(remaining, reset_num_timesteps=False, checkpoint=checkpoint)


def episodic(planner: Any, n_envs: int = 20) -> Any:
    """Return a batch of mazes whose episodes end on success."""
    envs = as_vec_env(la.env_spec(LARGE, continuing_task=False), n_envs)
    return envs if planner is None else VecLandmarkSubgoalWrapper(envs, planner)


def microseconds_per_step(planner: Any) -> float:
    """Time the wrapper alone on one env, searches included, over whole episodes."""
    base = make_env(LARGE, continuing_task=False)
    env, spent, steps = LandmarkSubgoalWrapper(base, planner), 0.0, 0
    relay = env._relay

    def timed(*arguments: Any) -> Any:
        nonlocal spent, steps
        start = time.process_time()
        result = relay(*arguments)
        spent, steps = spent + time.process_time() - start, steps + 1
        return result

    timed.guide, env._relay = relay.guide, timed
    la.evaluate(model(), env, 5, pairs="hard")
    return round(1e6 * spent / steps)


def row(planner: Any) -> Result:
    """Return one row of the table."""
    costs = {"nodes": len(planner.landmarks), "microseconds": microseconds_per_step(planner)}
    return figures(model(), episodic(planner), pairs="hard") | costs


def rival(preset: str) -> Result:
    """Give a rival its best threshold on tuning seeds, then measure it."""
    tried = {}
    for threshold in THRESHOLDS:
        settings = (
            {"max_edge": threshold, **SMALLER[preset]} if preset in SMALLER else adapted(threshold)
        )
        planner = model().fit_planner(preset, **settings)
        result = la.evaluate(model(), episodic(planner), 20, TUNING_SEED, pairs="hard")
        tried[threshold] = (result.success_rate, -(result.mean_steps_to_goal or 0), planner)
    best = max(tried, key=lambda threshold: tried[threshold][:2])
    return {
        "max_edge": best,
        "sweep": {key: value[0] for key, value in tried.items()},
        **row(tried[best][2]),
    }


def ours(planned: bool) -> Result:
    """Measure our default planner, or none."""
    return row(model().planner) if planned else figures(model(), episodic(None), pairs="hard")


def ablation(setting: str, value: Any) -> Result:
    """Vary one setting, from the published planner at its best threshold and from ours."""
    bases: dict[str, Any] = {
        "paper": adapted(value if setting == "max_edge" else PAPER_THRESHOLD),
        "default": {},
    }
    if setting == "temperature":
        del bases["default"]  # Ours has no soft search.
    planners = {
        name: model().fit_planner(name, **base | {setting: value}) for name, base in bases.items()
    }
    return {name: figures(model(), episodic(p, 100), pairs="hard") for name, p in planners.items()}


PUBLISHED = {"SORB": "sorb", "MSS": "mss", "SGM": "sgm", "L3P as published": "paper"}
PLANNERS = [
    Job("Large", "No planner", 0, ours, {"planned": False}),
    *(Job("Large", method, 0, rival, {"preset": preset}) for method, preset in PUBLISHED.items()),
    Job("Large", "Ours, untuned", 0, ours, {"planned": True}),
]
ABLATIONS = [
    Job("Large", label.format(value), 0, ablation, {"setting": setting, "value": value})
    for label, setting, values in (
        ("No commitment", "commit", [False]),
        ("Hard minimum", "temperature", [0.0]),
        ("{} landmarks", "n_landmarks", [25, 100, 400]),
        ("Threshold of {} steps", "max_edge", [22, 38, 48, 80]),
    )
    for value in values
]
COLUMNS = {
    "Success": "success",
    "Steps to the goal": "steps",
    "Threshold": "max_edge",
    "Nodes": "nodes",
    "Microseconds a step": "microseconds",
}

JOBS, PAGE = PLANNERS + ABLATIONS, RESULTS_PAGE
REPORTS = [
    Table("planners", PLANNERS, COLUMNS),
    Table("ablations", ABLATIONS, {"L3P as published": "paper.success", "Ours": "default.success"}),
]
