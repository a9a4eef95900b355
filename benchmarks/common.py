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
    return model, {"training_seconds": int(seconds.read_text()), "settings": asdict(model.config)}
