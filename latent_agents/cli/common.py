"""What commands share: checks before the work, and printing its results."""

import json
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import latent_agents as la
from latent_agents.storage import atomic_path, require_writable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def require_new_file(path: Path, overwrite: bool) -> None:
    """Fail now if ``path`` is taken or cannot be written."""
    if path.is_dir() or (path.exists() and not overwrite):
        raise FileExistsError(f"{path} exists. Choose another --out, or pass --overwrite.")
    require_writable(path.parent)


def require_budget(model: la.L3P, steps: int | None) -> int:
    """Return ``steps`` or else the task's budget, unless L3P would learn nothing from so few."""
    steps = model.budget if steps is None else steps
    if steps <= model.config.learning_starts:
        raise ValueError(f"Train for more than {model.config.learning_starts} steps, not {steps}.")
    return steps


def learn_with_progress(model: la.L3P, steps: int, **options: Any) -> None:
    """Train an SB3 model, and keep its progress bar out of the results on standard output."""
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "rich is experimental")
        model.learn(steps, progress_bar=True, **options)


def save_plot(ax: Axes, path: Path) -> None:
    """Write the figure that some axes are in, in the format of the path's suffix."""
    with atomic_path(path) as draft:
        ax.figure.figure.savefig(draft, dpi=150, format=path.suffix[1:] or "png")


def show(values: Mapping[str, object], as_json: bool) -> None:
    """Print results as JSON, or as a table without the values that do not apply."""
    if as_json:
        print(json.dumps(values, default=str))
        return
    rows = dict(_rows(values))
    for name, text in rows.items():
        print(f"{name:<{max(map(len, rows))}}  {text}")


def _rows(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        name = f"{prefix}{key}".replace("_", " ")
        if isinstance(value, Mapping):
            yield from _rows(value, f"{name}: ")
        elif value is not None:
            parts = value if isinstance(value, list | tuple) else [value]
            texts = (f"{part:.4g}" if isinstance(part, float) else str(part) for part in parts)
            yield name, ", ".join(texts)
