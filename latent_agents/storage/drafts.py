"""Hidden drafts, which get their names only once they are whole.

A writer locks a file beside its draft for as long as it lives. The system frees that lock however
the writer ends, and so a later one can tell the drafts of killed writers from those of live ones.
"""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PATTERN = ".draft-" + "[0-9a-f]" * 8
_LOCK = ".writer"
_SECONDS_TO_LOCK = 60  # A younger lock file that has no draft may be one that is being taken.

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a draft path, which replaces ``path`` if the block succeeds."""
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file in it.")
    with drafting(Path(path)) as draft:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a free, hidden path beside ``path`` with its suffix, and remove what is left there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(path.parent)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        with _owned(draft):
            yield draft
    except OSError as error:
        if error.errno and not error.filename:  # A full disk names no file.
            error.filename = os.fspath(path)
        raise


def clear_abandoned(folder: Path) -> None:
    """Remove the drafts that killed writers have left in a folder."""
    for found in [*folder.glob(_PATTERN), *folder.glob(f"{_PATTERN}.*")]:
        with suppress(OSError):  # It is in use, another user's, or gone by now.
            if found.suffix != _LOCK or time.time() - found.stat().st_mtime > _SECONDS_TO_LOCK:
                with _owned(found.with_name(found.name.removesuffix(_LOCK)), wait=False):
                    pass


@contextmanager
def _owned(draft: Path, wait: bool = True) -> Iterator[None]:
    """Hold a draft's lock, and then remove both."""
    lock = FileLock(f"{draft}{_LOCK}", thread_local=False)
    lock.acquire(blocking=wait)
    try:
        yield
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
