"""The command that trains L3P."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tyro.conf import Positional

import latent_agents as la
from latent_agents.cli.agents import imported, is_code
from latent_agents.cli.common import learn_with_progress, require_budget, show
from latent_agents.cli.envs import (
    EnvFlags,
    FlatEnvFlags,
    Recipe,
    json_object,
    recipe_for,
)
from latent_agents.cli.run_flags import FlatRun, save_model
from latent_agents.cli.runs import (
    CHECKPOINT,
    MODEL,
    Record,
    merged,
    read_record,
    run_folder,
    setting_up,
    write_record,
)
from latent_agents.cli.settings import Settings, require_same_config
from latent_agents.interop.access import env_spec
from latent_agents.interop.task import Task
from latent_agents.storage import ModelFile


def online_command(settings: Settings) -> Callable[..., None]:
    """Return the command, with these settings for its --config flags."""

    def train(
        run: FlatRun,
        env: Positional[str | None] = None,
        making: FlatEnvFlags = EnvFlags(),  # noqa: B008
        steps: int | None = None,
        reached: str | None = None,
        config: Any = settings.shown,
    ) -> None:
        """Train L3P in a goal env.

        Args:
            run: Where and how.
            env: A Gymnasium id, or MODULE:ID for one that a module registers.
            making: How the env is made.
            steps: Env steps in all. By default the task's budget, or the resumed run's.
            reached: MODULE:NAME of a function that maps batches of achieved and desired goals to
                booleans. It is needed where the reward is dense.
            config: The settings.
        """
        begun = read_record(run.out) if run.resume else None
        checkpoint = run.checkpoint()
        saved = Task.from_json(ModelFile.read(checkpoint, "L3P").task) if checkpoint else None
        of_env = _env_record(env, making, begun, saved)
        fixed, free = ({}, of_env) if making.allow_transfer else (of_env, {})
        fixed = {"agent": "L3P", "reached": reached, **fixed}
        record = run.record(settings, begun, fixed, steps=steps, **free)
        with run_folder(run.out, "l3p", run.resume) as folder:
            with setting_up(folder, None if begun or checkpoint else record):
                envs = _training_envs(record, None if begun else saved)
                test = _arrival_test(record.get("reached"))
                if checkpoint:
                    model = la.L3P.load(checkpoint, envs, record["device"], reached=test)
                else:
                    first = Settings(settings.presets, record["command"]).keywords()
                    first |= {"seed": record["seed"], "device": record["device"]}
                    model = la.L3P("MultiInputPolicy", envs, reached=test, **first)
                if run.resume:
                    merged({"seed": model.seed}, {"seed": run.seed})
                    asked = settings.over(model.config)
                    require_same_config(model.config, asked.fitted_to(model.task, asked.n_envs))
                total = _steps_in_all(model, record.get("steps"), folder)
            if begun:
                write_record(folder, record)
            model.tensorboard_log = str(folder) if record.get("tensorboard") else None
            options = {"reset_num_timesteps": False, "checkpoint": folder / CHECKPOINT}
            learn_with_progress(model, total - model.num_timesteps, **options)
            save_model(model, folder, record)
        sizes = {"steps": model.num_timesteps, "landmarks": len(model.planner.landmarks)}
        report = asdict(model.planner.report) if model.planner.report else {}
        results = {"model": folder / MODEL, "preset": model.preset, **sizes, "validation": report}
        show(results, run.json)
        if report and not run.json:
            print(model.planner.report)

    return settings.describing(train)


def _arrival_test(name: str | None) -> Callable[..., Any] | None:
    if name is None:
        return None
    if not (is_code(name) and callable(test := imported(name))):
        raise ValueError(f"--reached takes a function as MODULE:NAME, not {name}.")
    return test


def _steps_in_all(model: la.L3P, steps: int | None, folder: Path) -> int:
    total = require_budget(model, model.planned_timesteps or None if steps is None else steps)
    # A finished model lies beyond the last checkpoint, and no shorter run may replace it.
    finished = la.L3P.load(folder / MODEL) if (folder / MODEL).exists() else model
    if total <= (taken := max(model.num_timesteps, finished.num_timesteps)):
        raise ValueError(f"This run has taken {taken} steps. Raise --steps.")
    return total


def _env_record(
    env: str | None, making: EnvFlags, begun: Record | None, saved: Task | None
) -> Record:
    """Return what the flags say of the env."""
    named = env or (begun or {}).get("env") or (saved and saved.env_id)
    if not named:
        raise ValueError("Name the env to train in, as in: train l3p PointMaze_UMaze-v3.")
    env_id = env_spec(named).id
    if begun and "env" in begun and env_spec(begun["env"]).id == env_id:
        env = None  # The record also names the module that registers it.
    arguments = making.arguments(env_id)
    if making.maze and saved and not (begun or making.allow_transfer):  # It keeps its time limit.
        given = json_object(making.env_kwargs, "--env-kwargs")
        arguments |= {"max_episode_steps": saved.time_limit} | given
    kept = (begun or {}).get("env_kwargs", {}) if env is None else {}
    return {
        "env": env,
        "env_kwargs": kept | arguments,
        "env_goals": making.goals() or None,
        "allow_transfer": making.allow_transfer or None,
    }


def _training_envs(record: Record, saved: Task | None) -> Recipe:
    """Return a record's env. A run that has only a checkpoint goes on in that one's."""
    named, arguments = record.get("env"), record["env_kwargs"]
    if saved and (named is None or env_spec(named).id == saved.env_id):
        spec = saved.spec(**arguments)
    else:
        spec = env_spec(str(named), **arguments)
    goals = record.get("env_goals", {})
    return recipe_for(spec, goals and goals | {"sparse_reward": True}, "allow_transfer" in record)
