"""Telling whether a checkpoint of offline training belongs to a run."""

import json
from dataclasses import asdict, is_dataclass, replace
from pathlib import Path

import numpy as np

from latent_agents.agents.cql.config import CQLConfig
from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.arrays import Json, Options
from latent_agents.data.episodes import Episodes
from latent_agents.interop.matching import check_same
from latent_agents.interop.task import Task
from latent_agents.storage import ModelFile, PathLike, checksum, refusing_damage, to_json

Config = TransformerConfig | CQLConfig


def plain_settings(config: Config) -> Json:
    """Return a config as it reads back from JSON."""
    return json.loads(to_json(asdict(config)))


def given_settings(config: Config, default: Config) -> Json:
    """Return the settings in which a config differs from the default one, but for ``compile``."""
    defaults = plain_settings(default) | {"compile": config.compile}
    return {key: value for key, value in plain_settings(config).items() if value != defaults[key]}


def run_in(path: PathLike, task: Task) -> Json:
    """Return the description of the run in a checkpoint, or nothing if there is none."""
    if not Path(path).is_file() or "run" not in (file := ModelFile.read(path)).sections:
        return {}
    with refusing_damage(path):
        saved = Task.from_json(file.task)
    try:
        check_same(saved, task, "It")
    except ValueError as error:
        raise FileExistsError(
            f"{path} is no checkpoint of this run: its dataset is not of this task. {error}"
        ) from error
    return file.sections["run"].settings


def resumed_config(config: Config, given: Json, run: Json) -> Config:
    """Return the config with which a run began, whose defaults may have changed since.

    Raises:
        FileExistsError: If it was given other settings.
    """
    began = run["config"]
    for name in [*given, *run.get("given", ())]:
        if name not in given or not _agree(given[name], began[name]):
            raise FileExistsError(
                f"That checkpoint is of another run: its {name} is not the same. "
                "To resume, give the same settings as at first. Else choose another path."
            )
    flat: Options = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in began.items()
        if not (name == "compile" or isinstance(value, dict) or is_dataclass(getattr(config, name)))
    }
    return replace(config, **flat)


def fingerprint(episodes: Episodes, prefix: str) -> str:
    """Return a checksum of the data."""
    values = {"actions": episodes.actions, "rewards": episodes.rewards, **episodes.observations}
    rounded = {name: array.astype(np.float32, copy=False) for name, array in values.items()}
    layout = {"lengths": episodes.lengths, "terminated": episodes.terminated}
    return checksum(prefix, rounded | layout)


def _agree(ours: object, theirs: object) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
    return bool(ours == theirs)
