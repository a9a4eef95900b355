"""The commands that train an agent."""

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro
from tyro.conf import Positional

import latent_agents as la
from latent_agents.agents.clap.config import CLAP_PRESETS
from latent_agents.agents.cql.config import CQL_PRESETS
from latent_agents.agents.decision_transformer.config import TRANSFORMER_PRESETS
from latent_agents.agents.l3p.config import L3P_PRESETS
from latent_agents.cli.common import learn_with_progress, require_budget, show
from latent_agents.cli.envs import (
    EnvFlags,
    FlatEnvFlags,
    Recipe,
    describe,
    read_indices,
    recipe_for,
)
from latent_agents.cli.runs import (
    CHECKPOINT,
    MODEL,
    RECORD,
    Record,
    merged,
    read_record,
    run_folder,
    write_record,
)
from latent_agents.cli.settings import CompileFlag, Settings, require_same_config
from latent_agents.interop.access import env_spec
from latent_agents.interop.task import Task
from latent_agents.storage import ModelFile

if TYPE_CHECKING:
    from latent_agents.agents.offline import OfflineAgent


@dataclass(frozen=True)
class Run:
    """What every kind of training is told."""

    out: Path | None = None
    """The folder for the results. By default a new one under runs/."""
    resume: bool = False
    """Go on with the run in --out, as it was begun."""
    preset: str = "auto"
    """Supplies the settings that no --config flag gives, and the defaults shown for those. auto
    chooses one by the task; paper is the method as published."""
    seed: int | None = None
    """Decides the run. By default 0."""
    device: str | None = None
    """Where updates run. By default a GPU, if there is one."""
    compile: CompileFlag = None
    """Give updates to torch.compile. auto, the default, does so where a run repays it."""
    tensorboard: bool = False
    """Write TensorBoard logs to the folder."""
    half: bool = False
    """Save the model in fp16."""
    json: bool = False
    """Print the results as JSON."""

    def checkpoint(self) -> Path | None:
        """Return the checkpoint to go on from, if there is one."""
        path = self.out / CHECKPOINT if self.resume and self.out else None
        return path if path and path.exists() else None

    def record(
        self, settings: Settings, begun: Record | None, fixed: Record, **free: object
    ) -> Record:
        """Check the flags, and return the record of the run that they begin or go on with."""
        import torch

        settings.check()
        if (self.seed or 0) < 0:
            raise ValueError(f"--seed must be at least 0, got {self.seed}.")
        if str(self.device).startswith("cuda") and not torch.cuda.is_available():
            raise ValueError("torch finds no CUDA device here. Leave --device out to use the CPU.")
        switches = {"tensorboard": self.tensorboard or None, "half": self.half or None}
        record = merged(begun, {**fixed, "seed": self.seed}, device=self.device, **switches, **free)
        return {"seed": 0, "device": "auto", "command": settings.argv} | record


FlatRun = Annotated[Run, tyro.conf.arg(name="")]


def train_commands(argv: Sequence[str]) -> dict[str, Callable[..., None]]:
    """Train an agent: l3p in an env, or clap, dt or cql on a dataset."""
    return {
        "l3p": _online_command(Settings(L3P_PRESETS, argv)),
        "clap": _offline_command("CLaP", Settings(CLAP_PRESETS, argv)),
        "dt": _offline_command("DecisionTransformer", Settings(TRANSFORMER_PRESETS, argv)),
        "cql": _offline_command("CQL", Settings(CQL_PRESETS, argv)),
    }


def _online_command(settings: Settings) -> Callable[..., None]:
    def train(
        run: FlatRun,
        env: Positional[str | None] = None,
        making: FlatEnvFlags = EnvFlags(),  # noqa: B008
        steps: int | None = None,
        config: Any = settings.shown,
    ) -> None:
        """Train L3P in a goal env.

        Args:
            run: Where and how.
            env: A Gymnasium id, or MODULE:ID for one that a module registers.
            making: How the env is made.
            steps: Env steps in all. By default the task's budget, or the resumed run's.
            config: The settings.
        """
        begun = read_record(run.out) if run.resume else None
        checkpoint = run.checkpoint()
        saved = Task.from_json(ModelFile.read(checkpoint, "L3P").task) if checkpoint else None
        of_env = _env_record(env, making, begun, saved)
        fixed, free = ({}, of_env) if making.allow_transfer else (of_env, {})
        record = run.record(settings, begun, {"agent": "L3P", **fixed}, steps=steps, **free)
        envs = _training_envs(record, None if begun else saved)
        task = describe(envs)
        if checkpoint and saved:
            saved.check_same(task, "This run")
            model = la.L3P.load(checkpoint, envs, record["device"])
            merged({"seed": model.seed}, {"seed": run.seed})
            if begun:
                _config_of(record, settings, task, task.profile.online_recipe)
            else:
                asked = settings.over(model.config).fitted_to(task, model.n_envs)
                require_same_config(model.config, asked)
        else:
            config = _config_of(record, settings, task, task.profile.online_recipe)
            choices = {"preset": config, "seed": record["seed"], "device": record["device"]}
            model = la.L3P("MultiInputPolicy", envs, **choices)
        total = require_budget(model, record.get("steps") or model.planned_timesteps or None)
        with run_folder(run.out, "l3p", run.resume) as folder:
            # A finished model lies beyond the last checkpoint, and no shorter run may replace it.
            finished = la.L3P.load(folder / MODEL) if (folder / MODEL).exists() else model
            if total <= (taken := max(model.num_timesteps, finished.num_timesteps)):
                raise ValueError(f"This run has taken {taken} steps. Raise --steps.")
            if begun or not checkpoint:
                write_record(folder, record)
            model.tensorboard_log = str(folder) if record.get("tensorboard") else None
            options = {"reset_num_timesteps": False, "checkpoint": folder / CHECKPOINT}
            learn_with_progress(model, total - model.num_timesteps, **options)
            _save(model, folder, record)
        sizes = {"steps": model.num_timesteps, "landmarks": len(model.planner.landmarks)}
        show({"model": folder / MODEL, **sizes}, run.json)

    return settings.describing(train)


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


def _offline_command(kind: str, settings: Settings) -> Callable[..., None]:
    def train(
        run: FlatRun,
        dataset: Positional[str | None] = None,
        achieved: tuple[str, ...] = (),
        updates: int | None = None,
        config: Any = settings.shown,
    ) -> None:
        """Train offline on a dataset.

        Args:
            run: Where and how.
            dataset: An npz file as OGBench's, an HDF5 file as D4RL's, or a Minari id, which is
                downloaded if it is not local.
            achieved: Makes goal data of flat data: the indices of the goal's coordinates, such as
                0 1 or 3:9, or auto for those that last.
            updates: In all. By default as many as the settings state.
            config: The settings.
        """
        begun = read_record(run.out) if run.resume else None
        source = str(Path(dataset).resolve()) if dataset and Path(dataset).is_file() else dataset
        has_checkpoint = run.checkpoint() is not None
        fixed = {"agent": kind, "achieved": read_indices(achieved), "updates": updates}
        # A checkpoint knows its data by their values, so a file may have moved.
        free = {"dataset": source} if has_checkpoint else {}
        record = run.record(
            settings, begun, fixed if free else {**fixed, "dataset": source}, **free
        )
        if "dataset" not in record:
            raise ValueError("Name the dataset: a Minari id, or an npz or HDF5 file.")
        with run_folder(run.out, kind.lower(), run.resume) as folder:
            if is_new := not (begun or has_checkpoint):
                write_record(folder, record)  # Reading the data may take long.
            try:
                model = _offline_model(kind, record, settings, folder)
            except Exception:
                if is_new:
                    (folder / RECORD).unlink()
                raise
            model.learn(record.get("updates"), progress_bar=True, checkpoint=folder / CHECKPOINT)
            _save(model, folder, record)
            (folder / CHECKPOINT).unlink(missing_ok=True)
        found = {"achieved": model.achieved, "updates": model.num_timesteps, "losses": model.losses}
        show({"model": folder / MODEL, **found}, run.json)

    return settings.describing(train)


def _offline_model(kind: str, record: Record, settings: Settings, folder: Path) -> "OfflineAgent":
    episodes, learner = (
        la.Episodes.load(record["dataset"], record.get("achieved")),
        getattr(la, kind),
    )
    return learner(
        episodes,
        preset=_config_of(record, settings, episodes.task, learner.preset_for(episodes)),
        seed=record["seed"],
        device=record["device"],
        tensorboard_log=str(folder) if record.get("tensorboard") else None,
    )


def _config_of(record: Record, settings: Settings, task: Task, automatic: str) -> Any:
    """Return the config that a run began with, unless the flags now ask for another."""
    first = Settings(settings.presets, record["command"])
    config = first.over(settings.presets[automatic])
    require_same_config(config, settings.over(config))
    print(f"Task: {task.profile.name}; preset: {first.preset or automatic}", file=sys.stderr)
    return config


def _save(model: "la.L3P | OfflineAgent", folder: Path, record: Record) -> None:
    try:
        model.save(folder / MODEL, half="half" in record)
    except ValueError:
        model.save(folder / MODEL)  # This raises too, unless only fp16 was at fault.
        warnings.warn("The weights are too large for fp16, and are saved in full.", stacklevel=2)
