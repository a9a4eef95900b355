"""Commands that make datasets and planners."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

import latent_agents as la
from latent_agents.cli.agents import AgentFlags, FlatAgentFlags
from latent_agents.cli.common import require_new_file, show
from latent_agents.cli.envs import EnvFlags, read_indices
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.storage import claim_file


def collect(
    env: Positional[str],
    dataset: Positional[str],
    acting: FlatAgentFlags,
    steps: int = 1_000_000,
    search: Literal["shortest", "depth-first"] = "shortest",
    planner: str | None = None,
    infos: bool = False,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Write a Minari dataset of an agent, or of the scripted maze controller.

    Args:
        env: A Gymnasium id, or MODULE:ID for one that a module registers.
        dataset: The new dataset's id, such as local/maze2d-large-v0.
        acting: The agent, if not the scripted controller.
        steps: How many.
        search: How the scripted controller finds its paths.
        planner: A planner file for the agent.
        infos: Also store the env's numeric infos.
        seed: Decides the data.
        json: Print the results as JSON.
    """
    if acting.agent is None and (planner or acting.normalize):
        raise ValueError("--planner and --normalize serve an agent. Give one with --agent.")
    actor, envs = acting.open(env, planner) if acting.agent else (search, acting.making.recipe(env))
    written = la.collect(dataset, envs, actor, steps, seed, infos=infos, progress_bar=True)
    show(
        {"dataset": written.id, "episodes": written.total_episodes, "steps": written.total_steps},
        json,
    )


def fit(
    acting: FlatAgentFlags,
    env: str | None = None,
    dataset: str | None = None,
    out: Path = Path("planner.safetensors"),
    overwrite: bool = False,
    steps: int = 300_000,
    reachability: Literal["rollouts", "critic"] = "rollouts",
    seed: int = 0,
    json: bool = False,
    config: PlannerConfig = PlannerConfig(),  # noqa: B008
) -> None:
    """Fit a landmark planner to an agent that you already have, or to a dataset.

    Args:
        acting: The agent.
        env: Its Gymnasium id, or MODULE:ID for one that a module registers.
        dataset: In place of an agent, an npz or HDF5 file or a Minari id. Flat data needs
            --achieved, which may be auto.
        out: The planner file.
        overwrite: Replace that file if it exists.
        steps: The most env steps to watch the agent for.
        reachability: Measure the agent's trips, or read their steps from its HER critic.
        seed: Decides the fit.
        json: Print the results as JSON.
        config: The settings.
    """
    if (acting.agent is None) == (dataset is None):
        raise ValueError("Give either --agent (with --env) or --dataset.")
    require_new_file(out, overwrite)
    found: dict[str, object] = {}
    if dataset is not None:
        only_achieved = AgentFlags(making=EnvFlags(achieved=acting.making.achieved))
        if env or reachability != "rollouts" or acting != only_achieved:
            raise ValueError("--env, its flags and --reachability go with --agent, not --dataset.")
        episodes = la.Episodes.load(dataset, read_indices(acting.making.achieved))
        planner = la.LandmarkPlanner.from_dataset(episodes, seed, preset=config)
        found["achieved"] = episodes.achieved
    else:
        actor, envs = acting.open(env, plan=False)
        planner = la.LandmarkPlanner.from_agent(
            actor, envs, seed, steps=steps, reachability=reachability, preset=config
        )
    if out.exists() and not overwrite:  # It appeared while fitting.
        out = claim_file(out)
    planner.save(out)
    found |= {"graph": planner.kind, "landmarks": len(planner.landmarks)}
    show({"planner": out, **found, **(asdict(planner.report) if planner.report else {})}, json)
