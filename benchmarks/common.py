"""What the suites share: their page, and models that several jobs measure."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

import latent_agents as la
from latent_agents.bench.suite import Result

RESULTS_PAGE = "../docs/results.md"
SHARED = Path(os.environ.get("BENCHMARK_RUNS", "runs/benchmarks"))
LARGE = "PointMaze_Large-v3"
PAPER_THRESHOLD = 60  # The best for the published L3P planner, by the sweep in rivals.py.


def adapted(max_edge: float) -> dict[str, float]:
    """Return a published planner's step counts for a threshold, in the L3P paper's proportion."""
    return {"max_edge": max_edge, "local_horizon": max_edge / 2}


def trained(name: str, train: Callable[[], Any]) -> tuple[Any, Result]:
    """Return a model, trained now unless it was before, with its settings and CPU seconds."""
    path, seconds = SHARED / f"{name}.safetensors", SHARED / f"{name}.seconds"
    with FileLock(SHARED / f"{name}.lock"):
        if not path.exists():
            start = time.process_time()
            model = train()
            seconds.write_text(f"{time.process_time() - start:.0f}")
            model.save(path)
    model = la.load(path)
    if model.config not in model.presets.values():
        raise ValueError(f"{path} was trained by an earlier recipe. Delete it.")
    return model, {"training_seconds": int(seconds.read_text()), "settings": asdict(model.config)}
