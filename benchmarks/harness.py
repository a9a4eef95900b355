"""Runs a suite's jobs, keeps each result as JSON, and skips those that are finished.

    python benchmarks/SUITE.py [PATTERN ...]

runs the jobs whose names match a pattern, or all, on one thread, and prints the suite's results.
Several such commands can share the work. Delete a file in ``results/`` to measure it again;
trained models wait in ``runs/benchmarks``, or in ``$BENCHMARK_RUNS``.
"""

import fnmatch
import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

import latent_agents as la
from latent_agents.storage import atomic_path

RESULTS = Path(__file__).parent / "results"
RUNS = Path(os.environ.get("BENCHMARK_RUNS", "runs/benchmarks"))
LARGE = "PointMaze_Large-v3"

Result = dict[str, Any]


def figures(agent: Any, env: Any, episodes: int = 100, **options: Any) -> Result:
    """Evaluate from seed 0, and return the figures that the docs quote."""
    result = la.evaluate(agent, env, episodes, seed=0, **options)
    values = {
        "success": result.success_rate,
        "steps": result.mean_steps_to_goal,
        "score": result.score,
        "subgoal_share": result.subgoal_share or None,
    }
    return {name: round(value, 3) for name, value in values.items() if value is not None}


def trained(name: str, train: Callable[[], Any]) -> tuple[Any, float]:
    """Return a model, trained now unless it was before, and the CPU seconds that this took."""
    path, seconds = RUNS / f"{name}.safetensors", RUNS / f"{name}.seconds"
    with FileLock(RUNS / f"{name}.lock"):
        if not path.exists():
            start = time.process_time()
            model = train()
            seconds.write_text(f"{time.process_time() - start:.0f}")
            model.save(path)
    return la.load(path), float(seconds.read_text())


def run(suite: str, jobs: Mapping[str, Callable[[], Result]]) -> None:
    """Run the chosen jobs that are neither finished nor running elsewhere."""
    torch.set_num_threads(1)
    RUNS.mkdir(parents=True, exist_ok=True)
    failed = []
    for name, job in jobs.items():
        path = RESULTS / suite / f"{name}.json"
        if not any(fnmatch.fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
            continue
        try:
            with FileLock(RUNS / f"{suite}-{name}.job", timeout=0):
                if not path.exists():
                    _keep(job(), path)
            print(name, json.loads(path.read_text())["result"], flush=True)
        except Timeout:
            continue
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


def _keep(result: Result, path: Path) -> None:
    versions = {name: version(name) for name in ("torch", "mujoco", "stable-baselines3")}
    with atomic_path(path) as draft:
        draft.write_text(json.dumps({"result": result, "versions": versions}) + "\n")
