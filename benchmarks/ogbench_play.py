"""CLaP with its defaults on OGBench's play data. Make the data with ``ogbench_data.py`` first."""

import json
import time
import tracemalloc
from dataclasses import replace

import numpy as np
from common import SHARED
from filelock import FileLock
from ogbench_tasks import TASKS, clap, data_path, five_tasks, goal_env
from stable_baselines3.common.vec_env import DummyVecEnv

import latent_agents as la
from latent_agents.arrays import Array
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.landmarks.changes.graph import ChangeGraph
from latent_agents.landmarks.changes.search import Failures, Found
from latent_agents.wrappers import VecGoalBridgeWrapper

NAMED, AUTO = "Coordinates named", 'achieved="auto"'
STRAIGHT, GREEDY = "Straight to the goal", "Greedy, without search"
EPISODES = {NAMED: 50, AUTO: 50, STRAIGHT: 1, GREEDY: 1}  # Of each task.
SEEDS = 2
SECOND_SEED, SECOND_SEED_OF_PUZZLE = 25, 10  # Their episodes of each task.
_ENVS = 10
_FIRST_SEED = 100_000  # The recipe was chosen on episodes below this.


def cubes(count: int) -> list[int]:
    """Return where the cubes' positions are in an observation."""
    return [19 + 9 * cube + axis for cube in range(count) for axis in range(3)]


def buttons(count: int) -> list[int]:
    """Return where the buttons' states are: the first number of each one-hot pair."""
    return [19 + 4 * button for button in range(count)]


GOALS = {
    "cube-double": cubes(2),
    "cube-triple": cubes(3),
    "cube-quadruple": cubes(4),
    "scene": [*cubes(1), 28, 32, 36, 38],
    "puzzle-4x4": buttons(16),
    "puzzle-4x5": buttons(20),
    "puzzle-4x6": buttons(24),
}


class GreedyGraph(ChangeGraph):
    """Takes the possible change that leaves the fewest things and switches wrong, and no more."""

    def find(self, start: Array, goal: Array, failures: Failures) -> Found:
        """Look one change ahead."""
        model, things = self.model, self.model.space.things
        after, costs = model.outcomes(start[None], model.options(goal), goal, strict=True)
        differ = model.space.differ(np.vstack([after[0], start]), goal)
        wrong = differ[:, [*things.leads, *things.switches]].sum(axis=1)
        best = int((wrong[:-1] + costs[0]).argmin())
        return Found([best], after[0, [best]]) if wrong[-1] else Found([], after[0, :0])


def success(task: str, method: str, episodes: int, seed: int) -> Result:
    """Run a dataset's five tasks. Where "auto" finds the named coordinates, it is the same run."""
    name, achieved = f"{task}-play", GOALS[task]
    if method == AUTO:
        achieved = list(la.Episodes.load(data_path(name), "auto").achieved)
    run = f"{name}-{'named' if achieved == GOALS[task] else 'auto'}-{seed}"
    model, training = clap(SHARED / f"{run}.safetensors", name, achieved, seed)
    if method in (STRAIGHT, GREEDY):
        return _five_tasks(model, name, method, episodes, seed)
    kept = SHARED / f"{run}-{episodes}.json"
    with FileLock(kept.with_suffix(".lock")):
        if not kept.exists():
            kept.write_text(json.dumps(_five_tasks(model, name, method, episodes, seed)))
    return json.loads(kept.read_text()) | training


def _five_tasks(model: la.CLaP, name: str, method: str, episodes: int, seed: int) -> Result:
    if method == GREEDY:
        graph = model.landmarks.graph
        greedy = GreedyGraph(graph.model, graph.experience, graph.budget)
        model.landmarks = replace(model.landmarks, graph=greedy)
    # Many of these envs at once would take gigabytes, and longer to make than to run.
    count = min(_ENVS, len(TASKS) * episodes)
    envs = DummyVecEnv([lambda: goal_env(name, model.achieved)] * count)
    envs = VecGoalBridgeWrapper(envs, model.planner) if method == STRAIGHT else model.wrap(envs)
    return five_tasks(model, envs, episodes, _FIRST_SEED + 1_000 * seed)


def planning(task: str, possible: bool, seed: int) -> Result:
    """Time the five tasks' plans, or searches that spend their budget on a cube in mid-air."""
    name, achieved = f"{task}-play", GOALS[task]
    planner = la.LandmarkPlanner.from_dataset(la.Episodes.load(data_path(name), achieved), seed)
    env, seconds, changes = goal_env(name, achieved), [], []
    for number in TASKS:
        observation = env.reset(seed=seed, options={"task_id": number})[0]
        start, goal = observation["achieved_goal"], observation["desired_goal"]
        goal[2] += 0 if possible else 2
        began = time.process_time()
        route = planner.route(start, goal)
        seconds.append(time.process_time() - began)
        changes.append(len(route.subgoals) if route else 0)
    tracemalloc.start()
    planner.route(start, goal)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": max(seconds), "changes": max(changes), "megabytes": peak / 1e6}


def jobs(method: str, seeds: int) -> list[Job]:
    """Return one method's jobs."""

    def config(task: str, seed: int) -> Result:
        second = SECOND_SEED_OF_PUZZLE if task.startswith("puzzle") else SECOND_SEED
        return {"method": method, "episodes": second if seed else EPISODES[method], "task": task}

    return [
        Job(task, method, seed, success, config(task, seed))
        for task in GOALS
        for seed in range(seeds)
    ]


CONTROLS = sorted(jobs(STRAIGHT, 1) + jobs(GREEDY, 1), key=lambda job: list(GOALS).index(job.task))
SEARCHES = [*((task, "Five tasks", True) for task in GOALS), ("cube-quadruple", "No way", False)]
PLANNING = [
    Job(task, method, 0, planning, {"task": task, "possible": possible})
    for task, method, possible in SEARCHES
]
FIGURES = {"Success": "success", "Steps": "steps", "CPU seconds of training": "training_seconds"}

JOBS, PAGE = jobs(NAMED, SEEDS) + jobs(AUTO, 1) + CONTROLS + PLANNING, "../docs/changes.md"
REPORTS = [
    Table("named", jobs(NAMED, SEEDS), FIGURES, provenance=True),
    Table("auto", jobs(AUTO, 1), FIGURES),
    Table("controls", CONTROLS, {"Success": "success"}),
    Table(
        "planning",
        PLANNING,
        {
            "Slowest plan, CPU seconds": "seconds:.3f",
            "Most changes": "changes",
            "MB": "megabytes:.1f",
        },
    ),
]
