"""Bootstrap intervals over seeds and their episodes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000
_DRAWS_AT_ONCE = 2**20

Measured = float | Sequence[float]
"""One seed's figure: a number, or one for each episode."""


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


def bootstrap(seeds: Sequence[Measured]) -> Estimate:
    """Return the mean over seeds and its percentile interval.

    Seeds are drawn with replacement, and then each one's episodes, if it is a list of them.
    """
    rng, samples = np.random.default_rng(0), [np.array(seed, float, ndmin=1) for seed in seeds]
    mean = float(np.mean([sample.mean() for sample in samples]))
    if not math.isfinite(mean):
        return Estimate(mean, mean, mean)
    drawn = rng.integers(len(samples), size=_RESAMPLES * len(samples))
    means = np.empty(len(drawn))
    for seed, sample in enumerate(samples):
        places = np.flatnonzero(drawn == seed)
        for part in np.array_split(places, 1 + len(places) * len(sample) // _DRAWS_AT_ONCE):
            means[part] = rng.choice(sample, (len(part), len(sample))).mean(axis=1)
    low, high = np.quantile(means.reshape(_RESAMPLES, -1).mean(axis=1), [0.025, 0.975])
    return Estimate(mean, float(low), float(high))
