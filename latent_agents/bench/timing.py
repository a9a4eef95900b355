"""Timing pieces of work side by side."""

import statistics
import time
from collections.abc import Callable, Mapping


def seconds_in_turns(
    works: Mapping[str, Callable[[], object]],
    turns: int = 5,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Return each work's median seconds. They take turns, so a busy spell slows them alike.

    Args:
        works: What to time, by name.
        turns: How often to run each.
        clock: By default this process's CPU time. ``time.perf_counter`` also counts waiting, as
            for a GPU or another process.
    """
    seconds: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(turns):
        for name, work in works.items():
            start = clock()
            work()
            seconds[name].append(clock() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}
