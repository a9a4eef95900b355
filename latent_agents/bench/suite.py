"""What a suite file declares, and where its results are kept."""

import inspect
import json
import re
import runpy
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from latent_agents.arrays import Json
from latent_agents.storage import PathLike

Result = Json
"""A job's figures, which may be nested. A list holds one number for each episode."""

Rows = dict[tuple[str, str], list[Result]]
"""The results of each task and method, by seed. An unfinished job's is empty."""


@dataclass(frozen=True)
class Job:
    """One method on one task with one seed.

    Attributes:
        task: A label for tables.
        method: Likewise.
        seed: Passed to ``work`` if it has a parameter of that name.
        work: Returns the figures. If it has a parameter ``folder``, it gets one of its own, which
            still holds what an interrupted attempt left there.
        config: Its other arguments, as values that JSON can hold.
    """

    task: str
    method: str
    seed: int
    work: Callable[..., Result]
    config: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Names the job's files, and picks it on the command line."""
        return "-".join(re.findall(r"[^\W_]+", f"{self.task} {self.method} {self.seed}".lower()))

    @property
    def description(self) -> Json:
        """What is stored beside a result, as it reads back from JSON."""
        labels = {"task": self.task, "method": self.method, "seed": int(self.seed)}
        return json.loads(json.dumps({**labels, "config": dict(self.config)}))

    @property
    def tag(self) -> str:
        """The name and a hash of the config, so that no other config's checkpoint is resumed."""
        return (
            f"{self.name}-{zlib.crc32(json.dumps(self.description, sort_keys=True).encode()):08x}"
        )

    def run(self, folder: Path) -> Result:
        """Do the work, in this process."""
        offered, wanted = {"seed": int(self.seed), "folder": folder}, inspect.signature(self.work)
        asked = {name: value for name, value in offered.items() if name in wanted.parameters}
        return self.work(**{**asked, **self.config})


@dataclass(frozen=True)
class Table:
    """A row for each task and method among some jobs, pooled over their seeds.

    Attributes:
        name: Marks the table's place in the page.
        jobs: Those to show.
        columns: Maps each heading to a figure, such as ``"test.planned.success"``, which may
            end in a format, as in ``"ratio:.1f"``. The first is also shown for each seed. By
            default, every figure.
        provenance: Name the commits and processors that measured the jobs, below the table.
        labels: The headings over the jobs' tasks and methods.
    """

    name: str
    jobs: Sequence[Job]
    columns: Mapping[str, str] | None = None
    provenance: bool = False
    labels: tuple[str, str] = ("Task", "Method")


@dataclass(frozen=True)
class Curves:
    """A picture ``{name}.png`` beside the page, with a panel of learning curves for each task.

    A job's ``curve`` lists points: dicts of ``steps`` and of figures, which get a line each.
    ``label`` goes on the vertical axis.
    """

    name: str
    jobs: Sequence[Job]
    label: str = ""


@dataclass(frozen=True)
class Suite:
    """A Python file that defines ``JOBS``, and perhaps ``REPORTS``, ``PAGE`` and ``WORKERS``."""

    path: Path
    jobs: dict[str, Job]
    reports: Sequence[Table | Curves]
    page: Path
    workers: int | None = None

    @classmethod
    def read(cls, source: PathLike) -> Self:
        """Run a suite file, or ``benchmarks/{source}.py``. It can import the files beside it."""
        files = (Path(source), Path("benchmarks", f"{source}.py"))
        path = next((file.resolve() for file in files if file.is_file()), None)
        if path is None:
            raise FileNotFoundError(f"There is no suite at {files[0]} or {files[1]}.")
        sys.path.insert(0, str(path.parent))
        defined = runpy.run_path(str(path))
        jobs = defined.get("JOBS")
        if not (isinstance(jobs, Sequence) and jobs and all(isinstance(j, Job) for j in jobs)):
            raise ValueError(f"{path} must define JOBS, a list of latent_agents.bench.Job.")
        name, count = Counter(job.name for job in jobs).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} jobs are named {name}. Vary their task, method or seed.")
        reports = defined.get("REPORTS", [Table("all", jobs), Curves("curves", jobs)])
        page = path.parent / defined.get("PAGE", f"results/{path.stem}/README.md")
        by_name = {job.name: job for job in jobs}
        return cls(path, by_name, reports, page.resolve(), defined.get("WORKERS"))

    def result_path(self, job: Job) -> Path:
        """Return where a job's result is kept."""
        return self.path.parent / "results" / self.path.stem / f"{job.name}.json"

    def result(self, job: Job) -> Result | None:
        """Return a job's figures, or ``None`` if it has not finished."""
        record = self.record(job)
        return record and record["result"]

    def record(self, job: Job) -> Result | None:
        """Return a finished job's file: its ``result``, and what measured it."""
        path = self.result_path(job)
        if not path.exists():
            return None
        try:
            kept = json.loads(path.read_bytes())
            if kept["job"] == job.description:
                return {**kept, "result": dict(kept["result"])}
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{path} is damaged. Delete it to measure again.") from error
        raise ValueError(
            f"{path} was measured with another config. Delete it, or give the job a new method."
        )
