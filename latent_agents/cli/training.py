"""The commands that train an agent."""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional

import latent_agents as la
from latent_agents.agents.clap.config import CLAP_PRESETS
from latent_agents.agents.cql.config import CQL_PRESETS
from latent_agents.agents.decision_transformer.config import TRANSFORMER_PRESETS
from latent_agents.agents.l3p.config import L3P_PRESETS
from latent_agents.cli.common import learn_with_progress, open_env, require_budget, run_folder, show
from latent_agents.interop.task import Task

_MODEL, _CHECKPOINT = "model.safetensors", "checkpoint.safetensors"


@dataclass(frozen=True)
class Run:
    """What every kind of training is told."""

    out: Path | None = None
    """The folder for the results. By default a new one under runs/."""
    preset: str = "auto"
    """Supplies the settings that no --config flag gives, and the defaults shown for those. auto
    chooses one by the task; paper is the method as published."""
    seed: int = 0
    """Decides the run."""
    device: str = "auto"
    """Where updates run."""
    tensorboard: bool = False
    """Write TensorBoard logs to the folder."""
    half: bool = False
    """Save the model in fp16."""
    json: bool = False
    """Print the results as JSON."""

    def check(self) -> None:
        """Raise if the seed or the device cannot be used."""
        import torch

        if self.seed < 0:
            raise ValueError(f"--seed must be at least 0, got {self.seed}.")
        if self.device.startswith("cuda") and not torch.cuda.is_available():
            raise ValueError("torch finds no CUDA device here. Leave --device out to use the CPU.")


FlatRun = Annotated[Run, tyro.conf.arg(name="")]


class _Settings:
    """A command line's --config flags, which can be laid over any of an agent's presets."""

    def __init__(self, presets: Mapping[str, Any], argv: Sequence[str]) -> None:
        early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        early.add_argument("--preset", default="auto")
        self._presets, self._argv = presets, argv
        self._name = early.parse_known_args(argv)[0].preset
        self.shown = presets.get(self._name, presets["default"])

    def describing(self, command: Callable[..., None]) -> Callable[..., None]:
        """Give a command's ``config`` parameter the type of these settings."""
        command.__annotations__["config"] = type(self.shown)
        return command

    def check(self) -> None:
        """Raise if there is no such preset."""
        if self._name not in ("auto", *self._presets):
            names = ", ".join(self._presets)
            raise ValueError(f"Unknown preset {self._name!r}. Choose auto, or one of {names}.")

    @property
    def are_given(self) -> bool:
        """Whether the command line states any."""
        flags = (argument.lstrip("-").startswith("config.") for argument in self._argv)
        return self._name != "auto" or any(flags)

    def recipe(self, automatic: str) -> str:
        """Return the name of the preset, given the one that auto stands for."""
        return automatic if self._name == "auto" else self._name

    def resolve(self, recipe: str) -> Any:
        """Return that preset under the flags."""

        def read(config: Any = self._presets[recipe]) -> Any:
            return config

        return tyro.cli(self.describing(read), args=self._argv, return_unknown_args=True)[0]


def train_commands(argv: Sequence[str]) -> dict[str, Callable[..., None]]:
    """Train an agent: l3p in an env, or clap, dt or cql on a dataset."""
    return {
        "l3p": _online_command(_Settings(L3P_PRESETS, argv)),
        "clap": _offline_command("CLaP", _Settings(CLAP_PRESETS, argv)),
        "dt": _offline_command("DecisionTransformer", _Settings(TRANSFORMER_PRESETS, argv)),
        "cql": _offline_command("CQL", _Settings(CQL_PRESETS, argv)),
    }


def _announce(task: Task, recipe: str) -> None:
    print(f"Task profile: {task.profile.name}; recipe: {recipe}", file=sys.stderr)


def _checkpoint_in(folder: Path) -> Path:
    """Return where a run's checkpoint goes, unless starting there would replace a finished run."""
    if (folder / _MODEL).exists() and not (folder / _CHECKPOINT).exists():
        raise FileExistsError(f"{folder} holds a finished model and no checkpoint to resume.")
    return folder / _CHECKPOINT


def _online_command(settings: _Settings) -> Callable[..., None]:
    def train(
        env: Positional[str],
        run: FlatRun,
        steps: int | None = None,
        resume: bool = False,
        maze: Path | None = None,
        config: Any = settings.shown,
    ) -> None:
        """Train L3P in a goal env.

        Args:
            env: A Gymnasium id.
            run: Where and how.
            steps: Env steps in all. By default the task's budget, or the resumed run's.
            resume: Go on from the checkpoint in --out, with the settings saved in it.
            maze: A maze file, whose walls replace the env's.
            config: The settings.
        """
        settings.check()
        run.check()
        task = Task.of(made := open_env(env, maze))
        config = settings.resolve(recipe := settings.recipe(task.profile.online_recipe))
        model = la.L3P("MultiInputPolicy", made, preset=config, seed=run.seed, device=run.device)
        require_budget(model, steps)
        with run_folder(run.out, "l3p", resume) as folder:
            checkpoint = _checkpoint_in(folder)
            if checkpoint.exists():
                asked, model = model, la.L3P.load(checkpoint, made, run.device)
                recipe, differ = "the checkpoint's", asked.config != model.config
                if run.seed not in (0, model.seed) or (settings.are_given and differ):
                    raise ValueError(
                        "This run began with another seed or other settings. Give --resume "
                        "the same ones, or none."
                    )
            total = require_budget(model, steps or model.planned_timesteps or None)
            # A finished model lies beyond the last checkpoint, and no shorter run may replace it.
            finished = la.L3P.load(folder / _MODEL) if (folder / _MODEL).exists() else model
            if total <= (taken := max(model.num_timesteps, finished.num_timesteps)):
                raise ValueError(f"This run has taken {taken} steps. Raise --steps.")
            _announce(task, recipe)
            model.tensorboard_log = str(folder) if run.tensorboard else None
            remaining = total - model.num_timesteps
            learn_with_progress(model, remaining, reset_num_timesteps=False, checkpoint=checkpoint)
            model.save(folder / _MODEL, half=run.half)
        sizes = {"steps": model.num_timesteps, "landmarks": len(model.planner.landmarks)}
        show({"model": folder / _MODEL, **sizes}, run.json)

    return settings.describing(train)


def _offline_command(kind: str, settings: _Settings) -> Callable[..., None]:
    def train(
        dataset: Positional[str],
        run: FlatRun,
        updates: int | None = None,
        resume: bool = False,
        config: Any = settings.shown,
    ) -> None:
        """Train offline on a Minari dataset.

        Args:
            dataset: A Minari id. It is downloaded if it is not local.
            run: Where and how.
            updates: In all. By default as many as the settings state.
            resume: Go on from the checkpoint in --out. Give all other flags as at first.
            config: The settings.
        """
        from latent_agents.data.episodes import Episodes

        settings.check()
        run.check()
        with run_folder(run.out, kind.lower(), resume) as folder:
            checkpoint, episodes = _checkpoint_in(folder), Episodes.load(dataset)
            recipe = settings.recipe(episodes.task.profile.offline_recipe(len(episodes.lengths)))
            _announce(episodes.task, recipe)
            model = getattr(la, kind)(
                episodes,
                preset=settings.resolve(recipe),
                seed=run.seed,
                device=run.device,
                tensorboard_log=str(folder) if run.tensorboard else None,
            )
            model.learn(updates, progress_bar=True, checkpoint=checkpoint)
            model.save(folder / _MODEL, half=run.half)
            checkpoint.unlink()
        sizes = {"updates": model.num_timesteps, "losses": model.losses}
        show({"model": folder / _MODEL, **sizes}, run.json)

    return settings.describing(train)
