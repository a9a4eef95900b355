"""What commands share: choosing an env, claiming a place for results, and printing them."""

import json
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import gymnasium as gym
from filelock import Timeout

from latent_agents.envs.maze_file import maze_arguments, read_maze
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task
from latent_agents.storage import claim_folder, exclusive_folder, require_writable

RUNS = Path("runs")


def open_env(
    env_id: str | None, maze: Path | None = None, saved: Task | None = None
) -> gym.Env[Any, Any]:
    """Make the env that was asked for, or else the one that a model was made for."""
    arguments = maze_arguments(read_maze(maze)) if maze else {}
    try:
        if env_id is not None:
            return make_env(env_id, **arguments)
        if saved is not None:
            return saved.make(**arguments)
    except TypeError as error:
        if "argument 'maze_map'" in str(error):
            raise ValueError("This env takes no --maze. Use a PointMaze or AntMaze id.") from error
        raise
    raise ValueError("Say which env to use, with --env ID.")


@contextmanager
def run_folder(chosen: Path | None, name: str, resume: bool = False) -> Iterator[Path]:
    """Yield a folder that holds no one's results, unless resuming, and that no other run has."""
    if resume and not (chosen and chosen.is_dir()):
        raise ValueError("--resume needs --out with the folder of the run to go on with.")
    folder = chosen or claim_folder(RUNS / name)
    try:
        with exclusive_folder(folder):
            if not resume and any(not file.name.startswith(".") for file in folder.iterdir()):
                raise FileExistsError(f"{folder} is not empty. Choose another --out.")
            yield folder
    except Timeout:
        raise FileExistsError(f"Another run is using {folder}. Choose another --out.") from None


def require_new_file(path: Path, overwrite: bool) -> None:
    """Fail now if ``path`` is taken or cannot be written."""
    if path.is_dir() or (path.exists() and not overwrite):
        raise FileExistsError(f"{path} exists. Choose another --out, or pass --overwrite.")
    require_writable(path.parent)


def require_budget(model: Any, steps: int | None) -> int:
    """Return ``steps`` or else the task's budget, unless L3P would learn nothing from so few."""
    steps = model.task.training_steps if steps is None else steps
    if steps <= model.config.learning_starts:
        raise ValueError(f"Train for more than {model.config.learning_starts} steps, not {steps}.")
    return steps


def learn_with_progress(model: Any, steps: int, **options: Any) -> None:
    """Train an SB3 model, and keep its progress bar out of the results on standard output."""
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "rich is experimental")
        model.learn(steps, progress_bar=True, **options)


def show(values: Mapping[str, Any], as_json: bool) -> None:
    """Print results as JSON, or as a table without the values that do not apply."""
    if as_json:
        print(json.dumps(values, default=str))
        return
    rows = dict(_rows(values))
    for name, text in rows.items():
        print(f"{name:<{max(map(len, rows))}}  {text}")


def _rows(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        name = f"{prefix}{key}".replace("_", " ")
        if isinstance(value, Mapping):
            yield from _rows(value, f"{name}: ")
        elif value is not None:
            parts = value if isinstance(value, list | tuple) else [value]
            texts = (f"{part:.4g}" if isinstance(part, float) else str(part) for part in parts)
            yield name, ", ".join(texts)
