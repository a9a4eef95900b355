"""A training run's folder, and the record of how the run began."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from latent_agents.arrays import Json
from latent_agents.storage import atomic_path, claim_folder, exclusive_folder

RUNS = Path("runs")
MODEL, CHECKPOINT, RECORD = "model.safetensors", "checkpoint.safetensors", "run.json"

Record = Json
"""What a run was told, by the name of each flag. Flags that were left out are missing."""


@contextmanager
def run_folder(chosen: Path | None, name: str, resume: bool = False) -> Iterator[Path]:
    """Yield a folder that holds no one's results, unless resuming, and that no other run has.

    Folders that were made for it are removed if it stays empty.
    """
    wanted = chosen or RUNS / name
    new_parents = [parent for parent in wanted.parents if not parent.exists()]
    is_new, folder = not (chosen and chosen.exists()), chosen or claim_folder(wanted)
    try:
        with exclusive_folder(folder):
            found = {file.name for file in folder.iterdir() if not file.name.startswith(".")}
            if not resume and found - {RECORD}:
                also = ", or pass --resume" if CHECKPOINT in found else ""
                raise FileExistsError(f"{folder} is not empty. Choose another --out{also}.")
            yield folder
    except Timeout:
        is_new = False
        raise FileExistsError(f"Another run is using {folder}. Choose another --out.") from None
    finally:
        if is_new and not any(folder.glob("[!.]*")):
            with suppress(OSError):
                (folder / ".lock").unlink(missing_ok=True)
                for empty in (folder, *new_parents):
                    empty.rmdir()


@contextmanager
def setting_up(folder: Path, record: Record | None) -> Iterator[None]:
    """Record a new run before the slow work of setting it up, and forget it if that is refused."""
    if record is not None:
        write_record(folder, record)
    try:
        yield
    except Exception:
        if record is not None:
            (folder / RECORD).unlink()
        raise


def read_record(folder: Path | None) -> Record | None:
    """Return how the run in a folder began, if it says. Raise if it cannot be resumed."""
    if folder is None or not folder.is_dir():
        raise ValueError("--resume needs --out with the folder of the run to go on with.")
    has_checkpoint = (folder / CHECKPOINT).exists()
    if (folder / MODEL).exists() and not has_checkpoint:
        raise FileExistsError(f"{folder} holds a finished model and no checkpoint to resume.")
    if (folder / RECORD).exists():
        try:
            return {**json.loads((folder / RECORD).read_bytes())}
        except (ValueError, TypeError) as error:
            raise ValueError(f"{folder / RECORD} is damaged ({error}).") from error
    if not has_checkpoint and any(folder.iterdir()):
        raise ValueError(
            f"{folder} does not say how its run began, and holds no checkpoint. Start the run "
            "again, without --resume."
        )
    return None


def write_record(folder: Path, record: Record) -> None:
    """Keep all that ``--resume`` needs."""
    with atomic_path(folder / RECORD) as draft:
        draft.write_text(json.dumps(record) + "\n")


def merged(begun: Record | None, fixed: Mapping[str, object], **free: object) -> Record:
    """Return a run's record under the flags that were given now, which are not ``None``.

    Args:
        begun: The record, if the run is resumed.
        fixed: What decides the run, and so must be as at first.
        **free: What may change.
    """
    given = json.loads(json.dumps({k: v for k, v in fixed.items() if v is not None}))
    for name in given if begun is not None else ():
        if given[name] != (was := (begun or {}).get(name)):
            meant = " If another env is meant, pass --allow-transfer." * name.startswith("env")
            raise ValueError(
                f"This run began with {name.replace('_', ' ')} {was}, not {given[name]}. Leave "
                f"that out to resume it, or start a new run with another --out.{meant}"
            )
    return {**(begun or {}), **given, **{k: v for k, v in free.items() if v is not None}}
