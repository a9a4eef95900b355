"""Finding the file that a model's name stands for."""

import os
from pathlib import Path

from latent_agents.storage.drafts import PathLike

SHIPPED_FOLDER = Path(__file__).parents[1] / "pretrained"


def shipped_models() -> list[str]:
    """Return the names of the models that come with the package."""
    files = SHIPPED_FOLDER.glob("*/*.safetensors")
    return sorted(f"{file.parent.name}/{file.stem}" for file in files)


def locate(source: PathLike) -> Path:
    """Return the file that a path or a shipped name stands for. A user's file comes first.

    As in Stable-Baselines3, ``name`` and ``name.zip`` stand in for each other.
    """
    name = os.fspath(source)
    for path in map(Path, (name, f"{name}.zip", name.removesuffix(".zip"))):
        if path.is_file():
            return path
    if name in shipped_models():
        return SHIPPED_FOLDER / f"{name}.safetensors"
    raise FileNotFoundError(
        f"There is no model file at {name}. Give the path of a saved model, or the name of a "
        f"shipped one: {', '.join(shipped_models())}."
    )
