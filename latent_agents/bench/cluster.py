"""Running jobs on a Ray cluster whose nodes share no disk with this machine."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from latent_agents.bench.worker import Attempt
from latent_agents.storage import atomic_path

try:
    import ray
except ImportError as error:
    raise RuntimeError('--ray needs Ray. In a clone, run: pip install ".[ray]"') from error

_MOST_LOSSES = 3  # Of workers, for one job.

Files = Mapping[str, bytes | None]  # None stands for one that has been removed.


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a running cluster."""
    with ray.init(address, log_to_driver=False):
        yield


class RayAttempt:
    """Like ``Attempt``, on some node. The job's folder is mirrored here while it runs.

    If the node or its worker dies, another takes over from that mirror.
    """

    _news: Any  # What the node is to say next.

    def __init__(self, suite: Path, tag: str, folder: Path) -> None:
        self._suite, self._tag, self._folder, self._losses = suite, tag, folder, 0
        self._start()

    def poll(self, seconds: float) -> int | None:
        """Wait this long at most, and return the exit status if the job has ended."""
        if not ray.wait([self._news], timeout=seconds)[0]:
            return None
        try:
            status, files = ray.get(self._news)
        except ray.exceptions.RayActorError, ray.exceptions.ObjectLostError:
            self._losses += 1
            if self._losses >= _MOST_LOSSES:
                raise
            self.stop()
            self._start()
            return None
        _write(files, self._folder)
        if status is None:
            self._news = self._node.news.remote()
        return status

    def stop(self) -> None:
        """End the job if it still runs."""
        ray.kill(self._node)

    def _start(self) -> None:
        sources = {file.name: file.read_bytes() for file in self._suite.parent.glob("*.py")}
        sources[self._suite.name] = self._suite.read_bytes()
        actor: Any = ray.remote(num_cpus=1)(_OnNode)
        self._node = actor.remote(sources, self._suite.name, self._tag, _changes(self._folder, {}))
        self._news = self._node.news.remote()


class _OnNode:
    """An ``Attempt`` in a temporary copy of the suite's sources and the job's folder."""

    def __init__(self, sources: Files, suite: str, tag: str, files: Files) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        root = Path(self._scratch.name)
        self._folder = root / "job"
        self._folder.mkdir()
        _write(sources, root / "suite")
        _write(files, self._folder)
        self._stamps: dict[Path, tuple[int, int]] = {}
        _changes(self._folder, self._stamps)
        self._attempt = Attempt(root / "suite" / suite, tag, self._folder)

    def news(self) -> tuple[int | None, Files]:
        """Return the exit status, if there is one yet, and the files changed since last time."""
        status = self._attempt.poll(1)
        files = _changes(self._folder, self._stamps)
        if status is not None:
            self._scratch.cleanup()
        return status, files


def _changes(folder: Path, stamps: dict[Path, tuple[int, int]]) -> Files:
    """Read the files whose time or size is not that in ``stamps``. Hidden ones are drafts."""
    files: dict[str, bytes | None] = {}
    for path in [path for path in stamps if not path.exists()]:
        files[path.relative_to(folder).as_posix()] = None
        del stamps[path]
    for path in filter(Path.is_file, folder.rglob("[!.]*")):
        with suppress(FileNotFoundError):  # The job has just removed it.
            stamp = path.stat().st_mtime_ns, path.stat().st_size
            if stamps.get(path) != stamp:
                files[path.relative_to(folder).as_posix()], stamps[path] = path.read_bytes(), stamp
    return files


def _write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        if content is not None:
            with atomic_path(folder / name) as draft:
                draft.write_bytes(content)
    for name in (name for name, content in files.items() if content is None):
        (folder / name).unlink(missing_ok=True)  # Last, since a new file may stand in for it.
