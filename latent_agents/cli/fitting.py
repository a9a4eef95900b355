"""Commands that make datasets and planners."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

import latent_agents as la
from latent_agents.cli.common import open_env, require_new_file, show
from latent_agents.cli.inspecting import open_agent
from latent_agents.landmarks.config import PlannerConfig


def collect(
    env: Positional[str],
    dataset: Positional[str],
    steps: int = 1_000_000,
    search: Literal["shortest", "depth-first"] = "shortest",
    agent: str | None = None,
    planner: str | None = None,
    maze: Path | None = None,
    infos: bool = False,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Write a Minari dataset of the scripted maze controller, or of an agent.

    Args:
        env: A Gymnasium id.
        dataset: The new dataset's id, such as local/maze2d-large-v0.
        steps: How many.
        search: How the scripted controller finds its paths.
        agent: A model file, a shipped name or an SB3 zip, to act in its place.
        planner: A planner file for that agent.
        maze: A maze file, whose walls replace the env's.
        infos: Also store the env's numeric infos.
        seed: Decides the data.
        json: Print the results as JSON.
    """
    if planner is not None and agent is None:
        raise ValueError("--planner guides an agent. Give one with --agent.")
    actor, made = (
        (search, open_env(env, maze)) if agent is None else open_agent(agent, planner, env, maze)
    )
    written = la.collect(dataset, made, actor, steps, seed, infos=infos, progress_bar=True)
    show(
        {"dataset": written.id, "episodes": written.total_episodes, "steps": written.total_steps},
        json,
    )


def fit(
    agent: str | None = None,
    env: str | None = None,
    dataset: str | None = None,
    out: Path = Path("planner.safetensors"),
    overwrite: bool = False,
    maze: Path | None = None,
    steps: int = 276_000,
    reachability: Literal["rollouts", "critic"] = "rollouts",
    seed: int = 0,
    json: bool = False,
    config: PlannerConfig = PlannerConfig(),  # noqa: B008
) -> None:
    """Fit a landmark planner to an agent that you already have, or to a dataset.

    Args:
        agent: An SB3 zip, which is not unpickled, or an L3P model.
        env: The agent's Gymnasium id.
        dataset: A Minari id, in place of an agent.
        out: The planner file.
        overwrite: Replace that file if it exists.
        maze: A maze file, whose walls replace the env's.
        steps: The most env steps to watch the agent for.
        reachability: Measure the agent's trips, or read their steps from its HER critic.
        seed: Decides the fit.
        json: Print the results as JSON.
        config: The settings.
    """
    if (agent is None) == (dataset is None):
        raise ValueError("Give either --agent (with --env) or --dataset.")
    if agent is None and (env or maze or reachability != "rollouts"):
        raise ValueError("--env, --maze and --reachability go with --agent, not with --dataset.")
    require_new_file(out, overwrite)
    if agent is None:
        planner = la.LandmarkPlanner.from_dataset(dataset, seed, preset=config)
    else:
        actor, made = open_agent(agent, None, env, maze, plan=False)
        planner = la.LandmarkPlanner.from_agent(
            actor, made, seed, steps=steps, reachability=reachability, preset=config
        )
    require_new_file(out, overwrite)  # Fitting took a while.
    planner.save(out)
    report = asdict(planner.report) if planner.report else {}
    show({"planner": out, "landmarks": len(planner.landmarks), **report}, json)
