"""Commands that make something: datasets, agents and planners."""

import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from tyro.conf import Positional

import latent_agents as la
from latent_agents.agents.clap.config import CLAP_PRESETS
from latent_agents.agents.decision_transformer.config import TRANSFORMER_PRESETS
from latent_agents.agents.l3p.config import L3P_PRESETS, L3PConfig
from latent_agents.cli.common import (
    learn_with_progress,
    open_env,
    require_budget,
    require_new_file,
    run_folder,
    show,
)
from latent_agents.cli.inspecting import open_agent
from latent_agents.landmarks.config import PlannerConfig


def train_commands(preset: str) -> dict[str, Callable[..., None]]:
    """Train an agent: l3p in an env, or clap or dt on a dataset."""
    return {
        "l3p": _online_command(L3P_PRESETS.get(preset, L3P_PRESETS["default"])),
        "clap": _offline_command("CLaP", CLAP_PRESETS.get(preset, CLAP_PRESETS["default"])),
        "dt": _offline_command(
            "DecisionTransformer", TRANSFORMER_PRESETS.get(preset, TRANSFORMER_PRESETS["default"])
        ),
    }


def _online_command(defaults: L3PConfig) -> Callable[..., None]:
    def train(
        env: Positional[str],
        steps: int | None = None,
        out: Path | None = None,
        resume: bool = False,
        maze: Path | None = None,
        preset: Literal["default", "paper"] = "default",
        seed: int = 0,
        device: str = "auto",
        tensorboard: bool = False,
        half: bool = False,
        json: bool = False,
        config: L3PConfig = defaults,
    ) -> None:
        """Train L3P in a goal env.

        Args:
            env: A Gymnasium id.
            steps: Env steps in all. By default the task's budget, or the resumed run's.
            out: The folder for the model and its checkpoint. By default a new one under runs/.
            resume: Go on from the checkpoint in --out, with the settings saved in it.
            maze: A maze file, whose walls replace the env's.
            preset: Supplies the defaults of the --config flags.
            seed: Decides the run.
            device: Where updates run.
            tensorboard: Write TensorBoard logs to the folder.
            half: Save the model in fp16.
            json: Print the results as JSON.
            config: The settings.
        """
        made = open_env(env, maze)
        model = la.L3P("MultiInputPolicy", made, preset=config, seed=seed, device=device)
        require_budget(model, steps)
        print(f"Task preset: {model.task.preset.name}", file=sys.stderr)
        with run_folder(out, "l3p", resume) as folder:
            checkpoint = folder / "checkpoint.safetensors"
            if resume and checkpoint.exists():
                model = la.L3P.load(checkpoint, made, device)
            elif resume and (folder / "model.safetensors").exists():
                raise FileExistsError(
                    f"{folder} holds a finished model and no checkpoint to resume."
                )
            total = require_budget(model, steps or model.planned_timesteps or None)
            if total <= model.num_timesteps:
                raise ValueError(f"This run has taken {model.num_timesteps} steps. Raise --steps.")
            model.tensorboard_log = str(folder) if tensorboard else None
            remaining = total - model.num_timesteps
            learn_with_progress(model, remaining, reset_num_timesteps=False, checkpoint=checkpoint)
            model.save(path := folder / "model.safetensors", half=half)
        show(
            {
                "model": path,
                "steps": model.num_timesteps,
                "landmarks": len(model.planner.landmarks),
            },
            json,
        )

    return train


def _offline_command(kind: str, defaults: Any) -> Callable[..., None]:
    def train(
        dataset: Positional[str],
        updates: int | None = None,
        out: Path | None = None,
        preset: Literal["auto", "default", "expert", "demonstrations", "paper"] = "auto",
        seed: int = 0,
        device: str = "auto",
        tensorboard: bool = False,
        half: bool = False,
        json: bool = False,
        config: Any = defaults,
    ) -> None:
        """Train offline on a Minari dataset.

        Args:
            dataset: A Minari id. It is downloaded if it is not local.
            updates: In all. By default as many as the settings state.
            out: The folder for the model. By default a new one under runs/.
            preset: Supplies the defaults of the --config flags. auto chooses one by the data,
                and keeps the flags that differ from the defaults shown here.
            seed: Decides the run.
            device: Where updates run.
            tensorboard: Write TensorBoard logs to the folder.
            half: Save the model in fp16.
            json: Print the results as JSON.
            config: The settings.
        """
        with run_folder(out, kind.lower()) as folder:
            log = str(folder) if tensorboard else None
            changed = {
                key: value for key, value in vars(config).items() if value != vars(defaults)[key]
            }
            model = getattr(la, kind)(
                dataset, preset=preset, seed=seed, device=device, tensorboard_log=log, **changed
            )
            print(f"Task preset: {model.task.preset.name}; recipe: {model.preset}", file=sys.stderr)
            model.learn(updates, progress_bar=True).save(
                path := folder / "model.safetensors", half=half
            )
        show({"model": path, "updates": model.num_timesteps, "losses": model.losses}, json)

    train.__annotations__["config"] = type(defaults)
    return train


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
