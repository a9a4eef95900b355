"""Claiming places for results, so that no run takes another's."""

import errno
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from latent_agents.storage.drafts import PathLike, drafting


def require_writable(folder: PathLike) -> Path:
    """Make a folder, and fail now, before any work, if files cannot be written there."""
    try:
        with drafting(Path(folder, "probe")) as probe:
            probe.write_bytes(b"\0")  # An empty file fits on a full disk.
    except OSError as error:
        reason = "a file of that name exists" if error.errno == errno.EEXIST else error.strerror
        raise type(error)(f"Cannot write in {folder}: {reason}. Choose another folder.") from error
    return Path(folder)


@contextmanager
def exclusive_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a writable folder that no other run has.

    Raises:
        filelock.Timeout: If another has it.
    """
    with FileLock(require_writable(folder) / ".lock", timeout=0):
        yield Path(folder)


def claim_file(path: Path) -> Path:
    """Create and return an empty ``path`` or, if that is taken, ``path-2`` and so on."""
    require_writable(path.parent)
    return _claim(
        lambda tag: path.with_stem(path.stem + tag), lambda free: free.touch(exist_ok=False)
    )


def claim_folder(path: Path) -> Path:
    """Like ``claim_file``, for a folder."""
    require_writable(path.parent)
    return _claim(lambda tag: path.with_name(path.name + tag), Path.mkdir)


def _claim(tagged: Callable[[str], Path], create: Callable[[Path], None]) -> Path:
    for number in itertools.count(1):
        with suppress(FileExistsError):  # Creating is the test, so two processes cannot both win.
            create(path := tagged(f"-{number}" if number > 1 else ""))
            break
    return path
