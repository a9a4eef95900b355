"""Running the jobs of a suite that have no result yet."""

import fnmatch
import json
import os
import subprocess
import threading
import zlib
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Protocol

from filelock import Timeout

from latent_agents.bench.suite import Job, Suite
from latent_agents.bench.worker import LOG, RECORD, Attempt
from latent_agents.storage import atomic_path, exclusive_folder, require_writable

FAILED = "failed"
_POLL_SECONDS = 0.5
_MOST_ON_RAY = 256  # Jobs handed to a cluster at once. It queues those that it has no CPU for.


class _Running(Protocol):
    def poll(self, seconds: float) -> int | None: ...
    def stop(self) -> None: ...


_Start = Callable[[Path, str, Path], _Running]


def run_jobs(
    suite: Suite,
    runs: Path,
    patterns: Sequence[str] = (),
    workers: int | None = None,
    ray: str | None = None,
) -> Generator[tuple[str, str]]:
    """Yield each chosen job's name and outcome, as soon as that is known.

    Args:
        suite: What to run.
        runs: Holds a folder for each job's log, checkpoint and model.
        patterns: Shell-style patterns of job names. By default, all jobs.
        workers: Jobs at once. By default the suite's ``WORKERS``, else one for each core, or what
            the cluster takes.
        ray: The address of a Ray cluster, in place of local processes.
    """
    for pattern in patterns:
        if not fnmatch.filter(suite.jobs, pattern):
            raise ValueError(f"No job matches {pattern!r}. There are: {', '.join(suite.jobs)}.")
    workers = suite.workers if workers is None else workers
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, got {workers}.")
    chosen = dict.fromkeys(n for p in patterns or ["*"] for n in fnmatch.filter(suite.jobs, p))
    waiting = [suite.jobs[name] for name in chosen if suite.result(suite.jobs[name]) is None]
    yield from ((name, "kept") for name in chosen if suite.jobs[name] not in waiting)
    if not waiting:
        return
    require_writable(suite.result_path(waiting[0]).parent)
    require_writable(runs)
    with ExitStack() as stack:
        start: _Start = Attempt
        if ray is not None:
            from latent_agents.bench.cluster import RayAttempt, connected

            stack.enter_context(connected(ray))
            start, workers = RayAttempt, workers or _MOST_ON_RAY
        pool, stopping = ThreadPoolExecutor(workers or os.cpu_count()), threading.Event()
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stopping.set)
        names = {pool.submit(_run, suite, job, runs, start, stopping): job.name for job in waiting}
        for future in as_completed(names):
            error = future.exception()
            yield names[future], future.result() if error is None else f"{FAILED}: {error}"


def _run(suite: Suite, job: Job, runs: Path, start: _Start, stopping: threading.Event) -> str:
    # Suites of one name, in a copied folder say, must not take each other's models.
    place = zlib.crc32(os.fsencode(os.path.relpath(suite.path, runs)))
    folder = runs / f"{suite.path.stem}-{place:08x}" / job.tag
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive_folder(folder))
        except Timeout:
            return "running elsewhere"
        if suite.result(job) is not None:
            return "kept"
        (folder / RECORD).unlink(missing_ok=True)
        commit = _commit(suite.path.parent)
        attempt = start(suite.path, job.tag, folder)
        stack.callback(attempt.stop)
        while (status := attempt.poll(_POLL_SECONDS)) is None:
            if stopping.is_set():
                return "interrupted"
        if not (folder / RECORD).exists():
            last = (folder / LOG).read_text(errors="replace").strip().rpartition("\n")[2]
            raise RuntimeError(f"exit status {status}. {folder / LOG} ends with: {last}")
        record = {"commit": commit, **json.loads((folder / RECORD).read_bytes())}
        with atomic_path(suite.result_path(job)) as draft:
            draft.write_text(json.dumps(record, separators=(",", ":")) + "\n")
    return "done"


def _commit(folder: Path) -> str | None:
    """Return the commit that a folder is at, marked if the repository's Python files differ."""
    git = partial(subprocess.check_output, cwd=folder, text=True, stderr=subprocess.DEVNULL)
    try:
        commit = git(["git", "rev-parse", "--short=10", "HEAD"]).strip()
        changes = git(["git", "--no-optional-locks", "status", "--porcelain", "-uno", ":/*.py"])
    except OSError, subprocess.CalledProcessError:
        return None
    return f"{commit}-dirty" if changes else commit
