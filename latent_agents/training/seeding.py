"""Randomness that depends on a seed alone, whatever else the process does."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def draw_seed(rng: np.random.Generator) -> int:
    """Draw a seed far above those that people evaluate on."""
    return int(rng.integers(2**30, 2**31))


def torch_generator(rng: np.random.Generator, device: torch.device | str) -> torch.Generator:
    """Return a generator on ``device``, seeded from ``rng``."""
    return torch.Generator(device).manual_seed(draw_seed(rng))


@contextmanager
def seeded_torch(rng: np.random.Generator) -> Iterator[None]:
    """Seed torch's global CPU generator, which initialisers use, and put it back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(draw_seed(rng))
        yield
