"""CLaP and the Decision Transformer on Adroit. Make the data with ``adroit_data.py`` first."""

from functools import cache
from typing import Any

import gymnasium as gym
from common import RESULTS_PAGE, trained

import latent_agents as la
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.work import figures, train_offline
from latent_agents.data.episodes import Episodes
from latent_agents.wrappers import GoalBridgeWrapper, LandmarkSubgoalWrapper

DATASETS = ("pen-expert", "door-expert", "hammer-expert", "relocate-expert", "door-human")


@cache
def data(name: str) -> Episodes:
    """Read a dataset once."""
    return Episodes.load(f"local/{name}-v0")


def clap(name: str, seed: int) -> tuple[Any, Result]:
    """Return CLaP as it trains with no settings given."""
    return trained(f"clap-{name}-{seed}", lambda: la.CLaP(data(name), seed=seed).learn())


def measure(name: str, model: Any, env: Any) -> Result:
    """Evaluate; pen's scores scatter so much that it gets three times the episodes."""
    return figures(model, env, 300 if name.startswith("pen") else 100)


def score(name: str, seed: int) -> Result:
    """Score CLaP."""
    model, training = clap(name, seed)
    return measure(name, model, model.wrap(model.task.spec())) | training


def transformer(name: str) -> Result:
    """Score the Decision Transformer, with as many updates as CLaP's decoder gets."""
    counts = clap(name, 0)[0].config.stage_updates
    updates = counts["pretraining"] + counts["finetuning"] + counts["refinement"]
    model, training = trained(
        f"transformer-{name}", lambda: la.DecisionTransformer(data(name), seed=0).learn(updates)
    )
    return measure(name, model, model.wrap(model.task.spec())) | training


def stacked(name: str) -> Result:
    """Put landmarks under the first seed's bridge."""
    model, landmarks = clap(name, 0)[0], la.LandmarkPlanner.from_dataset(data(name), seed=0)
    return measure(
        name, model, lambda: model.wrap(LandmarkSubgoalWrapper(model.task.make(), landmarks))
    )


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


METHODS = {
    "CLaP": score,
    "CLaP over landmarks": stacked,
    "CLaP to a wrong goal": wrong_goal,
    "Decision Transformer": transformer,
}
JOBS = [
    Job(name, method, seed, work, {"name": name})
    for name in DATASETS
    for method, work in METHODS.items()
    for seed in range(2 if work is score else 1)
]
JOBS.insert(
    2 * (len(METHODS) + 1),
    Job(
        "door-expert", "CQL", 0, train_offline, {"agent": "CQL", "dataset": "local/door-expert-v0"}
    ),
)
PAGE = RESULTS_PAGE
REPORTS = [Table("scores", JOBS, {"Score": "score", "CPU seconds": "training_seconds"})]
