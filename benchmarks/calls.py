"""The CPU time of each public call and command, on an input and on one ten times as large."""

import contextlib
import io
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import latent_agents as la
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.timing import seconds_in_turns
from latent_agents.cli import main
from latent_agents.envs.controllers import StraightController

LARGE, SHIPPED = "PointMaze_Large-v3", "l3p/pointmaze-large"
Work = Callable[[], object]
_numbers = itertools.count()


def walks(steps: int) -> dict[str, np.ndarray]:
    """Return episodes of 200 steps of a ball that drifts about a square, as OGBench's arrays."""
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (steps // 200, 10, 2)).astype(np.float32).repeat(20, axis=1)
    places = rng.uniform(0, 20, (steps // 200, 1, 2)).astype(np.float32)
    places = np.clip(places + 0.1 * (actions.cumsum(axis=1) - actions), 0, 20).reshape(-1, 2)
    ends = np.arange(steps) % 200 == 199
    return {"observations": places, "actions": actions.reshape(-1, 2), "terminals": ends}


def episodes(steps: int) -> la.Episodes:
    """Return those walks as goal data, with a reward for going right."""
    arrays = walks(steps)
    return la.Episodes.from_arrays(*arrays.values(), arrays["actions"][:, 0], achieved=[0, 1])


def npz(steps: int) -> str:
    """Return a file of those walks."""
    np.savez(path := f"walks-{steps}.npz", **walks(steps))
    return path


def planner(landmarks: int) -> la.LandmarkPlanner:
    """Return a planner on those walks."""
    return la.LandmarkPlanner.from_dataset(episodes(100_000), 0, n_landmarks=landmarks)


def new_id() -> str:
    """Return a free Minari id."""
    return f"local/calls-v{next(_numbers)}"


def routes(landmarks: int) -> Work:
    """Find 100 routes."""
    graph, pairs = planner(landmarks), np.random.default_rng(0).uniform(1, 19, (100, 2, 2))
    return lambda: [graph.route(*pair) for pair in pairs]


def subgoals(landmarks: int) -> Work:
    """Follow routes for 2,000 steps."""
    graph = planner(landmarks)

    def work() -> None:
        for goal in np.random.default_rng(0).uniform(1, 19, (10, 2)):
            follower, here = graph.follow(), 20 - goal
            for _ in range(200):
                seen = {"observation": here, "achieved_goal": here, "desired_goal": goal}
                here = here + np.clip(follower.subgoal(seen) - here, -0.1, 0.1)

    return work


def saved_and_loaded(landmarks: int) -> Work:
    """Write a planner and read it."""
    graph = planner(landmarks)
    return lambda: (graph.save("planner"), la.load("planner"))


def plotted(landmarks: int) -> Work:
    """Draw a planner with a route, and save the picture."""
    graph = planner(landmarks)
    return lambda: la.plot(graph, start=(1, 1), goal=(19, 19)).figure.savefig("plot.png")


def learned(kind: str, updates: int) -> Work:
    """Train an offline agent, without the compiler."""
    data = episodes(20_000)
    return lambda: getattr(la, kind)(data, seed=0, compile=False).learn(updates)


def command(line: str) -> Work:
    """Run a command in this process. ``{id}`` in it is a free Minari id."""

    def work() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            assert main(line.format(id=new_id()).split()) == 0

    return work


def steps_flag(steps: int) -> str:
    """Return the flag for episodes of this length."""
    return f'--env-kwargs {{{{"max_episode_steps":{steps}}}}}'


# What is timed and what grows: the smaller size, and how to make the work for a size.
CALLS: dict[tuple[str, str], tuple[int, Callable[[int], Work]]] = {
    ("Episodes.from_arrays", "steps"): (
        1_000_000,
        lambda n: partial(la.Episodes.from_arrays, *walks(n).values(), achieved=[0, 1]),
    ),
    ("Episodes.load", "steps in an npz file"): (10**6, lambda n: partial(la.Episodes.load, npz(n))),
    ("Episodes.load", "steps in Minari, 75 an episode"): (
        20_000,
        lambda n: partial(la.Episodes.load, la.collect(new_id(), "PointMaze_UMaze-v3", steps=n).id),
    ),
    ("LandmarkPlanner.from_agent", "env steps"): (
        27_600,
        lambda n: partial(la.LandmarkPlanner.from_agent, StraightController(), LARGE, 0, steps=n),
    ),
    ("planner.route, 100 times", "landmarks"): (200, routes),
    ("follower.subgoal, 2,000 times", "landmarks"): (200, subgoals),
    ("planner.updated", "new steps"): (
        20_000,
        lambda n: partial(planner(200).updated, episodes(n)),
    ),
    ("planner.to_networkx", "landmarks"): (200, lambda n: planner(n).to_networkx),
    ("save and load", "landmarks"): (200, saved_and_loaded),
    ("plot", "landmarks"): (200, plotted),
    ("CLaP.learn", "updates"): (50, partial(learned, "CLaP")),
    ("DecisionTransformer.learn", "updates"): (50, partial(learned, "DecisionTransformer")),
    ("CQL.learn", "updates"): (50, partial(learned, "CQL")),
    ("collect", "steps"): (100_000, lambda n: command(f"collect {LARGE} {{id}} --steps {n}")),
    ("fit, as from_dataset", "steps"): (
        100_000,
        lambda n: command(f"fit --dataset {npz(n)} --achieved 0 1 --overwrite"),
    ),
    ("train l3p, as L3P.learn", "env steps"): (
        8000,
        lambda n: command(f"train l3p PointMaze_UMaze-v3 --steps {n} --compile false"),
    ),
    ("evaluate", "episodes"): (30, lambda n: command(f"evaluate {SHIPPED} --episodes {n}")),
    ("record, as RecordPlanVideo", "steps"): (
        50,
        lambda n: command(f"record {SHIPPED} {steps_flag(n)}"),
    ),
}
STARTS = {
    "import latent_agents": ["-c", "import latent_agents"],
    "latent-agents --help": ["-m", "latent_agents", "--help"],
    "latent-agents info MODEL": ["-m", "latent_agents", "info", SHIPPED],
    "latent-agents plot MODEL": [
        "-m",
        "latent_agents",
        "plot",
        SHIPPED,
        "--overwrite",
        "--out=a.png",
    ],
}


def cpu_seconds() -> float:
    """Return the CPU time of this process and of its finished children, such as encoders."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def time_call(call: str, grows: str) -> Result:
    """Time the work at both sizes, after a run of the smaller one that pays for imports."""
    size, prepare = CALLS[call, grows]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["MINARI_DATASETS_PATH"] = scratch
        works = {"small": prepare(size), "large": prepare(10 * size)}
        works["small"]()
        seconds = seconds_in_turns(works, 1, cpu_seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"size": size, **seconds, "growth": seconds["large"] / seconds["small"], "peak": peak}


def time_starts() -> Result:
    """Time whole processes that do little else than start."""
    with tempfile.TemporaryDirectory() as scratch:
        run = partial(subprocess.run, check=True, capture_output=True, cwd=Path(scratch))
        works = {name: partial(run, [sys.executable, *words]) for name, words in STARTS.items()}
        return seconds_in_turns(works, 1, cpu_seconds)


SIZED = [Job(call, grows, 0, time_call, {"call": call, "grows": grows}) for call, grows in CALLS]
JOBS = [*SIZED, Job("A new process", "CPU seconds", 0, time_starts)]
COLUMNS = {
    "How many": "size",
    "CPU seconds": "small:.3g",
    "At ten times": "large:.3g",
    "Growth": "growth:.1f",
    "Peak GiB": "peak:.1f",
}
REPORTS = [
    Table("calls", SIZED, COLUMNS, provenance=True, labels=("Call or command", "What grows")),
    Table(
        "starts", JOBS[-1:], {name: f"{name}:.1f" for name in STARTS}, labels=("CPU seconds", "")
    ),
]
PAGE, WORKERS = "../docs/timings.md", 1
