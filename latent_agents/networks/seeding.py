"""Results that depend on a seed alone, not on the state of torch in the caller's program."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch

_BORROWING = threading.RLock()
_CPU = torch.device("cpu")


def draw_seed(rng: np.random.Generator) -> int:
    """Draw a seed far above those that people evaluate on."""
    return int(rng.integers(2**30, 2**31))


def torch_generator(rng: np.random.Generator, device: torch.device | str) -> torch.Generator:
    """Return a generator on ``device``, seeded from ``rng``."""
    return torch.Generator(device).manual_seed(draw_seed(rng))


def global_generators(device: torch.device) -> dict[str, torch.Generator]:
    """Return the generators that initialisers and dropout use, in work on ``device``."""
    if device.type != "cuda":
        return {"cpu": torch.default_generator}
    index = torch.cuda.current_device() if device.index is None else device.index
    return {"cpu": torch.default_generator, "cuda": torch.cuda.default_generators[index]}


def plain_torch(device: torch.device = _CPU) -> AbstractContextManager[None]:
    """Return a context in which the default dtype is float32 and autocast is off."""
    is_plain = torch.get_default_dtype() == torch.float32
    if is_plain and not torch.is_autocast_enabled(device.type):
        return nullcontext()
    return _made_plain(device)


@contextmanager
def _made_plain(device: torch.device) -> Iterator[None]:
    with _BORROWING, torch.autocast(device.type, enabled=False):
        callers = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(callers)


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators under ``plain_torch``, and put all back. Threads take turns."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with _BORROWING, torch.random.fork_rng(devices=gpus), plain_torch(device or _CPU):
        for gpu in gpus:
            torch.cuda.set_rng_state(torch_generator(rng, gpu).get_state(), gpu)
        torch.default_generator.manual_seed(draw_seed(rng))
        yield
