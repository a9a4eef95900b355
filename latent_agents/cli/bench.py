"""The command that runs a suite of experiments."""

import sys
from contextlib import closing
from pathlib import Path

from tyro.conf import Positional

from latent_agents.cli.common import show
from latent_agents.cli.runs import RUNS


def bench(
    suite: Positional[str],
    only: tuple[str, ...] = (),
    workers: int | None = None,
    ray: str | None = None,
    runs: Path = RUNS / "bench",
    json: bool = False,
) -> None:
    """Run a suite's unfinished jobs, and write its tables and curves.

    Args:
        suite: A Python file that defines JOBS, or the name of one in benchmarks/.
        only: Patterns of the jobs to run, such as 'ant-*'.
        workers: Jobs at once. By default the suite's WORKERS, or one for each core.
        ray: The address of a Ray cluster to run on. Its nodes need latent-agents installed.
        runs: The folder for each job's log, checkpoint and model.
        json: Print the results as JSON.
    """
    from latent_agents.bench.report import write_reports
    from latent_agents.bench.runner import FAILED, run_jobs
    from latent_agents.bench.suite import Suite

    chosen, outcomes = Suite.read(suite), {}
    with closing(run_jobs(chosen, runs, only, workers, ray)) as finishing:
        for name, outcome in finishing:
            outcomes[name] = outcome
            print(f"{name}: {outcome}", file=sys.stderr, flush=True)
    page = write_reports(chosen)
    show({"jobs": outcomes if json else len(outcomes), "report": page}, json)
    if failed := [name for name, outcome in outcomes.items() if outcome.startswith(FAILED)]:
        raise RuntimeError(f"These jobs failed, and the rest are kept: {', '.join(failed)}.")
