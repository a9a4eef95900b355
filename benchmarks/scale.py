"""CPU time and peak memory of the offline path: python benchmarks/scale.py STEPS [UPDATES]."""

import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import minari
import torch

import latent_agents as la


def measured(name: str, work: Callable[[], Any]) -> Any:
    """Print what some work took, and the process's peak memory so far (as Linux counts it)."""
    start = time.process_time()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name:<8} {time.process_time() - start:6.1f} s   {peak:.2f} GiB", flush=True)
    return result


if __name__ == "__main__":
    torch.set_num_threads(1)
    steps, updates = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None
    name = f"benchmarks/scale-{steps}-v0"
    measured("collect", lambda: la.collect(name, "LatentAgents/Maze2D-Large-v0", steps=steps))
    try:
        model = measured("read", lambda: la.CLaP(name, seed=0))
        measured("learn", lambda: model.learn(updates))
    finally:
        minari.delete_dataset(name)
