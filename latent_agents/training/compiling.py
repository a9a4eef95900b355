"""Giving an update to ``torch.compile``, and telling when that repays its time."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from latent_agents.training.objective import Descent

# An update's size is what autograd saves for it. Seconds on one laptop core, for each of those:
_GAIN_PER_TENSOR, _GAIN_PER_NUMBER = 1.2e-5, 4e-10
_COST, _COST_PER_TENSOR = 15.0, 0.2
# Torch's own random kernels are the faster ones on a CPU, and draw what an eager update would.
_CPU_OPTIONS = {"cpp_wrapper": True, "fallback_random": True}


def compiled[FunctionT: Callable[..., object]](
    function: FunctionT, device: torch.device
) -> FunctionT:
    """Return the function compiled whole, for fixed shapes. A call raises if it cannot be."""
    options = {"triton.cudagraphs": True} if device.type == "cuda" else _CPU_OPTIONS
    return torch.compile(  # type: ignore[call-overload]
        function, fullgraph=True, dynamic=False, isolate_recompiles=True, options=dict(options)
    )


@cache
def compiler_fault() -> str | None:
    """Return why torch cannot compile for this CPU, or ``None`` if it can."""
    try:
        compiled(lambda values: values + 1, torch.device("cpu"))(torch.ones(1))
    except (RuntimeError, OSError, ImportError) as error:
        return first_line(error)
    return None


def first_line(error: Exception) -> str:
    """Return the gist of one of the compiler's long messages."""
    return str(error).strip().partition("\n")[0]


def repays[BatchT](descents: Sequence[Descent[BatchT]], batch: BatchT, updates: int) -> bool:
    """Whether so many updates save more time than compiling takes.

    The answer rests on sizes, not on a clock, so that seeded runs repeat.
    """
    sizes: list[int] = []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), torch.empty)
    with torch.random.fork_rng(devices=[]), torch.enable_grad(), hooks:
        for descent in descents:
            descent(batch)
    gain = _GAIN_PER_TENSOR * len(sizes) + _GAIN_PER_NUMBER * sum(sizes)
    return updates * gain > _COST + _COST_PER_TENSOR * len(sizes)


def require_own_weights[BatchT](name: str, descent: Descent[BatchT], batch: BatchT) -> None:
    """Raise if the loss reads a trained weight from elsewhere, which compiling would freeze."""
    weights: list[Tensor] = list(descent.weights.values())
    with torch.random.fork_rng(devices=[w.device for w in weights[:1] if w.is_cuda]):
        with torch.enable_grad():
            loss = descent.at([weight.detach().requires_grad_() for weight in weights], batch)
        strays = torch.autograd.grad(loss, weights, allow_unused=True)
    if any(stray is not None for stray in strays):
        raise ValueError(
            f"The {name} loss holds weights of its network directly, so it cannot be compiled. "
            "Read them through the objective's network."
        )
