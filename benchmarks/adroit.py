"""CLaP and the Decision Transformer on Adroit. Make the data with ``adroit_data.py`` first."""

from functools import cache, partial
from typing import Any

import gymnasium as gym
from harness import Result, figures, run, trained

import latent_agents as la
from latent_agents.data.episodes import Episodes
from latent_agents.data.minari_io import read_episodes
from latent_agents.wrappers import GoalBridgeWrapper, LandmarkSubgoalWrapper

DATASETS = ("pen-expert", "door-expert", "hammer-expert", "relocate-expert", "door-human")


@cache
def data(name: str) -> Episodes:
    """Read a dataset once."""
    return read_episodes(f"local/{name}-v0")


def clap(name: str, seed: int) -> tuple[Any, float]:
    """Return CLaP as it trains with no settings given."""
    return trained(f"clap-{name}-{seed}", lambda: la.CLaP(data(name), seed=seed).learn())


def measure(name: str, model: Any, env: Any) -> Result:
    """Evaluate; pen's scores scatter so much that it gets three times the episodes."""
    return figures(model, env, 300 if name.startswith("pen") else 100)


def score(name: str, seed: int) -> Result:
    """Score CLaP."""
    model, seconds = clap(name, seed)
    return measure(name, model, model.wrap(model.task.make())) | {"training_seconds": seconds}


def transformer(name: str) -> Result:
    """Score the Decision Transformer, with as many updates as CLaP's decoder gets."""
    counts = clap(name, 0)[0].config.stage_updates
    updates = counts["pretraining"] + counts["finetuning"] + counts["refinement"]
    model = trained(
        f"transformer-{name}", lambda: la.DecisionTransformer(data(name), seed=0).learn(updates)
    )[0]
    return measure(name, model, model.wrap(model.task.make()))


def stacked(name: str) -> Result:
    """Put landmarks under the first seed's bridge."""
    model, landmarks = clap(name, 0)[0], la.LandmarkPlanner.from_dataset(data(name), seed=0)
    return measure(name, model, model.wrap(LandmarkSubgoalWrapper(model.task.make(), landmarks)))


def wrong_goal(name: str) -> Result:
    """End the bridge where episodes start. The flat vector still shows any true target."""
    model, start = clap(name, 0)[0], data(name).observations["achieved_goal"][0].astype(float)

    def misled() -> gym.Env[Any, Any]:
        env = model.task.make()
        env = gym.wrappers.TransformObservation(
            env, lambda o: o | {"desired_goal": start}, env.observation_space
        )
        return GoalBridgeWrapper(env, model.planner)

    return measure(name, model, misled)


JOBS = {
    **{f"{name}-{seed}": partial(score, name, seed) for seed in range(2) for name in DATASETS},
    **{
        f"{name}-{job.__name__}": partial(job, name)
        for job in (stacked, wrong_goal, transformer)
        for name in DATASETS
    },
}

if __name__ == "__main__":
    run("adroit", JOBS)
