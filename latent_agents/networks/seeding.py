"""Randomness that depends on a seed alone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_BORROWING = threading.RLock()


def draw_seed(rng: np.random.Generator) -> int:
    """Draw a seed far above those that people evaluate on."""
    return int(rng.integers(2**30, 2**31))


def torch_generator(rng: np.random.Generator, device: torch.device | str) -> torch.Generator:
    """Return a generator on ``device``, seeded from ``rng``."""
    return torch.Generator(device).manual_seed(draw_seed(rng))


def global_generators(device: torch.device) -> list[torch.Generator]:
    """Return the generators that initialisers and dropout use, in work on ``device``."""
    if device.type != "cuda":
        return [torch.default_generator]
    index = torch.cuda.current_device() if device.index is None else device.index
    return [torch.default_generator, torch.cuda.default_generators[index]]


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators, and put them back after. Threads take turns at this."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with _BORROWING, torch.random.fork_rng(devices=gpus):
        for gpu in gpus:
            torch.cuda.set_rng_state(torch_generator(rng, gpu).get_state(), gpu)
        torch.default_generator.manual_seed(draw_seed(rng))
        yield
