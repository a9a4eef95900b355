"""The commands that train on a dataset."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tyro.conf import Positional

import latent_agents as la
from latent_agents.cli.common import show
from latent_agents.cli.envs import read_indices
from latent_agents.cli.run_flags import FlatRun, save_model
from latent_agents.cli.runs import CHECKPOINT, MODEL, Record, read_record, run_folder, setting_up
from latent_agents.cli.settings import Settings, require_same_config

if TYPE_CHECKING:
    from latent_agents.agents.offline import OfflineAgent


def offline_command(kind: str, settings: Settings) -> Callable[..., None]:
    """Return a learner's command, with these settings for its --config flags."""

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
        source = dataset
        if dataset and (Path(dataset).is_file() or Path(dataset, "data").is_dir()):
            source = str(Path(dataset).resolve())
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
            with setting_up(folder, None if begun or has_checkpoint else record):
                model = _offline_model(kind, record, settings, folder)
            model.learn(record.get("updates"), progress_bar=True, checkpoint=folder / CHECKPOINT)
            save_model(model, folder, record)
            (folder / CHECKPOINT).unlink(missing_ok=True)
        found = {"achieved": model.achieved, "updates": model.num_timesteps, "losses": model.losses}
        show({"model": folder / MODEL, **found}, run.json)

    return settings.describing(train)


def _offline_model(kind: str, record: Record, settings: Settings, folder: Path) -> OfflineAgent:
    episodes = la.Episodes.load(record["dataset"], record.get("achieved"))
    learner = getattr(la, kind)
    first, automatic = Settings(settings.presets, record["command"]), learner.preset_for(episodes)
    config = first.over(settings.presets[automatic])
    require_same_config(config, settings.over(config))
    print(f"Preset: {first.preset or automatic}", file=sys.stderr)
    return learner(
        episodes,
        preset=config,
        seed=record["seed"],
        device=record["device"],
        tensorboard_log=str(folder) if record.get("tensorboard") else None,
    )
