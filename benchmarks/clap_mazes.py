"""CLaP on Maze2D: scores, generalisation, and proof that the plan does the work."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from filelock import FileLock
from harness import LARGE, RUNS, Result, figures, run, trained

import latent_agents as la
from latent_agents.agents.clap.config import CLaPConfig
from latent_agents.data.episodes import Episodes
from latent_agents.data.minari_io import read_episodes
from latent_agents.envs.access import make_env
from latent_agents.envs.controllers import StraightController, WaypointController
from latent_agents.envs.task import Task
from latent_agents.wrappers import GoalBridgeWrapper

EPISODES = 200
PAPER_UPDATES = 750  # At least as much time as the default recipe takes.


def maze(size: str = "Large") -> gym.Env[Any, Any]:
    """Make a Maze2D env."""
    return make_env(f"LatentAgents/Maze2D-{size}-v0")


def dataset_id(size: str = "Large", search: str = "shortest") -> str:
    """Return the id of a million generated steps, which are collected on first use."""
    name = f"maze2d-{size.lower()}{'' if search == 'shortest' else '-depth-first'}-v0"
    with FileLock(RUNS / f"{name}.lock"):
        if f"local/{name}" not in minari.list_local_datasets():
            la.collect(f"local/{name}", maze(size), search)
    if minari.load_dataset(f"local/{name}").total_steps != 1_000_000:
        raise ValueError(f"local/{name} is some other dataset. Set another MINARI_DATASETS_PATH.")
    return f"local/{name}"


@cache
def data(size: str = "Large", search: str = "shortest") -> Episodes:
    """Read a dataset once."""
    return read_episodes(dataset_id(size, search))


def clap(size: str = "Large", search: str = "shortest", seed: int = 0) -> tuple[Any, float]:
    """Return the default recipe's model."""
    return trained(
        f"clap-{size}-{search}-{seed}", lambda: la.CLaP(data(size, search), seed=seed).learn()
    )


def score(size: str, search: str, seed: int) -> Result:
    """Score the default recipe."""
    model, seconds = clap(size, search, seed)
    return figures(model, model.wrap(maze(size)), EPISODES) | {"training_seconds": seconds}


def variant(name: str, train: Any) -> Result:
    """Score another model on the large maze."""
    model, seconds = trained(name, train)
    return figures(model, model.wrap(maze()), EPISODES) | {"training_seconds": seconds}


def random_goals() -> Result:
    """Run the large model on the stock maze's random pairs."""
    model = clap()[0]
    return figures(model, model.wrap(make_env(LARGE)), EPISODES)


def short_episodes() -> Result:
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
    return {
        "stack": figures(model, model.wrap(maze()), EPISODES, pairs="hard"),
        "bridge_alone": figures(
            model, GoalBridgeWrapper(maze(), model.planner), EPISODES, pairs="hard"
        ),
    }


def wrong_goal() -> Result:
    """Show the planners the far corner, and score the true goal."""
    model = clap()[0]
    corner = np.array([-4.5, 3.0])

    def misled() -> gym.Env[Any, Any]:
        env = maze()
        return model.wrap(
            gym.wrappers.TransformObservation(
                env, lambda o: o | {"desired_goal": corner}, env.observation_space
            )
        )

    return figures(model, misled, EPISODES)


SIZES = ("Large", "Medium", "UMaze")
EQUAL_UPDATES = sum(CLaPConfig().stage_updates.values())
JOBS = {
    **{
        f"{size}-{seed}": partial(score, size, "shortest", seed)
        for size in SIZES
        for seed in range(3)
    },
    "depth-first": partial(score, "Large", "depth-first", 0),
    "random-goals": random_goals,
    "short-episodes": short_episodes,
    "transformer": partial(
        variant, "transformer", lambda: la.DecisionTransformer(data(), seed=0).learn(EQUAL_UPDATES)
    ),
    "paper": partial(
        variant, "clap-paper", lambda: la.CLaP(data(), preset="paper", seed=0).learn(PAPER_UPDATES)
    ),
    "no-refinement": partial(
        variant, "clap-unrefined", lambda: la.CLaP(data(), refinement_updates=0, seed=0).learn()
    ),
    "no-landmarks": lambda: figures(
        clap()[0], GoalBridgeWrapper(maze(), clap()[0].planner), EPISODES
    ),
    "wrong-goal": wrong_goal,
    "straight": lambda: figures(StraightController(), maze(), EPISODES),
    "waypoints": lambda: figures(WaypointController(Task.of(maze())), maze(), EPISODES),
}

if __name__ == "__main__":
    run("clap_mazes", JOBS)
