"""CLaP on Maze2D: scores, generalisation, and proof that the plan does the work."""

import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from common import LARGE, RESULTS_PAGE, SHARED, trained
from filelock import FileLock

import latent_agents as la
from latent_agents.agents.clap.config import CLaPConfig
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.work import figures, train_offline
from latent_agents.data.episodes import Episodes
from latent_agents.envs.controllers import StraightController, WaypointController
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task
from latent_agents.wrappers import GoalBridgeWrapper, VecGoalBridgeWrapper
from latent_agents.wrappers.guided import wrap_any

EPISODES = 200
PAPER_UPDATES = 750  # At least as much time as the default recipe takes.


def maze(size: str = "Large") -> str:
    """Return a Maze2D id."""
    return f"LatentAgents/Maze2D-{size}-v0"


def dataset_id(size: str = "Large", search: str = "shortest") -> str:
    """Return the id of a million generated steps, which are collected on first use."""
    name = f"maze2d-{size.lower()}{'' if search == 'shortest' else '-depth-first'}-v0"
    with FileLock(SHARED / f"{name}.lock"):
        if f"local/{name}" not in minari.list_local_datasets():
            la.collect(f"local/{name}", maze(size), search)
    if minari.load_dataset(f"local/{name}").total_steps != 1_000_000:
        raise ValueError(f"local/{name} is some other dataset. Set another MINARI_DATASETS_PATH.")
    return f"local/{name}"


@cache
def data(size: str = "Large", search: str = "shortest") -> Episodes:
    """Read a dataset once."""
    return Episodes.load(dataset_id(size, search))


def clap(size: str = "Large", search: str = "shortest", seed: int = 0) -> tuple[Any, Result]:
    """Return the default recipe's model."""
    return trained(
        f"clap-{size}-{search}-{seed}", lambda: la.CLaP(data(size, search), seed=seed).learn()
    )


def score(size: str, seed: int, search: str = "shortest") -> Result:
    """Score the default recipe."""
    model, training = clap(size, search, seed)
    return figures(model, model.wrap(maze(size)), EPISODES) | training


def variant(folder: Path, seed: int, **config: Any) -> Result:
    """Score another agent or recipe on the large maze."""
    return train_offline(folder, seed, dataset=dataset_id(), episodes=EPISODES, **config)


def bridged(model: la.CLaP) -> gym.Env[Any, Any]:
    """Return the large maze under a model's bridge, without its landmarks."""
    return wrap_any(maze(), GoalBridgeWrapper, VecGoalBridgeWrapper, model.planner)


def as_in_d4rl() -> Episodes:
    """Return the same steps in episodes of the scoring horizon, paid at the evaluation goal."""
    tours, env = data(), make_env(maze())
    states, goal = tours.observations["observation"], env.reset(seed=0)[0]["desired_goal"]
    rows = np.delete(np.arange(len(states)), tours.ends)
    ends = np.arange(1, len(rows) + 1) % Task.of(env).time_limit == 0
    ends[:-1] |= (states[rows[:-1] + 1] != states[rows[1:]]).any(axis=1)
    rewards = env.unwrapped.compute_reward(states[rows + 1, :2], goal, {})
    return Episodes.from_arrays(
        states[rows], tours.actions[rows], ends, rewards, next_observations=states[rows + 1]
    )


def baseline(agent: str, updates: int, seed: int) -> Result:
    """Score an agent that learns from rewards, on the data as D4RL gives it."""
    episodes, start = as_in_d4rl(), time.process_time()
    model = getattr(la, agent)(episodes, seed=seed, compile=False).learn(updates)
    cost = {"updates": updates, "training_seconds": round(time.process_time() - start)}
    return figures(model, model.wrap(maze()), EPISODES) | cost


def bridge_alone(seed: int) -> Result:
    """Leave the large model's landmarks out."""
    model = clap(seed=seed)[0]
    return figures(model, bridged(model), EPISODES)


def scripted(waypoints: bool) -> Result:
    """Score a controller that learns nothing."""
    controller = WaypointController(Task.of(maze()).maze) if waypoints else StraightController()
    return figures(controller, maze(), EPISODES)


def random_goals() -> Result:
    """Run the large model on the stock maze's random pairs."""
    model = clap()[0]
    return figures(model, model.wrap(LARGE), EPISODES)


def short_episodes(landmarks: bool) -> Result:
    """Train on the same steps cut into episodes of at most 60, and cross the whole maze."""

    def train() -> Any:
        pieces = (
            replace(
                episode,
                observations={
                    key: part[at : at + 61] for key, part in episode.observations.items()
                },
                actions=episode.actions[at : at + 60],
                rewards=episode.rewards[at : at + 60],
            )
            for episode in minari.load_dataset(dataset_id())
            for at in range(0, len(episode), 60)
        )
        return la.CLaP(Episodes.join(pieces, data().task), seed=0).learn()

    model = trained("clap-short-episodes", train)[0]
    env = model.wrap(maze()) if landmarks else bridged(model)
    return figures(model, env, EPISODES, pairs="hard")


def wrong_goal() -> Result:
    """Show the planners the far corner, and score the true goal."""
    model = clap()[0]
    corner = np.array([-4.5, 3.0])

    def misled() -> gym.Env[Any, Any]:
        env = make_env(maze())
        return model.wrap(
            gym.wrappers.TransformObservation(
                env, lambda o: o | {"desired_goal": corner}, env.observation_space
            )
        )

    return figures(model, misled, EPISODES)


SCORES = [
    Job(size, "CLaP", seed, score, {"size": size})
    for size in ("UMaze", "Medium", "Large")
    for seed in range(3)
]
EQUAL_UPDATES = sum(CLaPConfig().stage_updates.values())
BRIEF_CQL = "CQL, 20,000 of the usual 1,000,000 updates"
UNSTEADY = ("The bridge without landmarks", "No refinement", "Decision Transformer", BRIEF_CQL)
OTHERS = [
    Job("Large", method, seed, work, config)
    for method, work, config in (
        ("CLaP on depth-first data", score, {"size": "Large", "search": "depth-first"}),
        ("Scripted waypoints, with the wall map", scripted, {"waypoints": True}),
        ("The bridge without landmarks", bridge_alone, {}),
        ("No refinement", variant, {"agent": "CLaP", "settings": {"refinement_updates": 0}}),
        ("Steering straight at the goal", scripted, {"waypoints": False}),
        (
            "Decision Transformer",
            baseline,
            {"agent": "DecisionTransformer", "updates": EQUAL_UPDATES},
        ),
        (BRIEF_CQL, baseline, {"agent": "CQL", "updates": 20_000}),
        (
            "CLaP as published, stopped after 750 of its 214,000 updates",
            variant,
            {"agent": "CLaP", "updates": PAPER_UPDATES, "settings": {"preset": "paper"}},
        ),
        ("A plan to a wrong goal", wrong_goal, {}),
    )
    for seed in range(3 if method in UNSTEADY else 1)
]
BEYOND = [
    Job("Random goals of the stock large maze", "CLaP", 0, random_goals),
    *(
        Job("Hard pairs, from 60-step episodes", method, 0, short_episodes, {"landmarks": on})
        for method, on in (("CLaP", True), ("The bridge alone", False))
    ),
]
COLUMNS = {"Score": "score", "Success": "success", "CPU seconds": "training_seconds"}

JOBS, PAGE = SCORES + OTHERS + BEYOND, RESULTS_PAGE
REPORTS = [
    Table("scores", SCORES, COLUMNS),
    Table("others", OTHERS, COLUMNS | {"Updates": "updates"}),
    Table("beyond", BEYOND, {"Success": "success"}),
]
