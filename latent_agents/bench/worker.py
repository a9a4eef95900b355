"""One job in a process of its own, so that no crash takes another with it."""

import os
import platform
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from latent_agents.bench.suite import Suite
from latent_agents.storage import atomic_path, to_json

LOG, RECORD = "log.txt", "result.json"
_PACKAGES = (
    "latent-agents",
    "gymnasium",
    "gymnasium-robotics",
    "mujoco",
    "stable-baselines3",
    "torch",
)


class Attempt:
    """A job that runs on one thread, and leaves ``LOG`` and at last ``RECORD`` in its folder.

    It ends when this process does, however that happens.
    """

    def __init__(self, suite: Path, tag: str, folder: Path) -> None:
        with (folder / LOG).open("ab") as log:
            log.write(f"Started at {time.ctime()}\n".encode())
            log.flush()
            self._process = subprocess.Popen(
                [sys.executable, "-Pu", "-m", __name__, suite, tag, folder.resolve()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )

    def poll(self, seconds: float) -> int | None:
        """Wait this long at most, and return the exit status if the job has ended."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode

    def stop(self) -> None:
        """End the job if it still runs."""
        with self._process:
            self._process.kill()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns once nobody holds the pipe's other end.
    os._exit(1)


def _processor() -> str:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text() if about.exists() else "")
    return named[1] if named else platform.processor() or platform.machine()


def _main(suite: str, tag: str, folder: str) -> None:
    # On Windows, loading these hangs while another thread waits on standard input.
    for module in ("scipy.linalg", "scipy.sparse.linalg", "scipy.spatial", "scipy.special"):
        import_module(module)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    job = next((job for job in Suite.read(suite).jobs.values() if job.tag == tag), None)
    if job is None:
        sys.exit("The suite has changed since this command began. Run it again.")
    versions = {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}}
    record = {"job": job.description, "versions": versions, "processor": _processor()}
    record["result"] = dict(job.run(Path(folder)))
    with atomic_path(Path(folder, RECORD)) as draft:
        draft.write_text(to_json(record))


if __name__ == "__main__":
    _main(*sys.argv[1:])
