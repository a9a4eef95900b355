"""Small networks, and their way into and out of a model file."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from latent_agents.arrays import Array
from latent_agents.networks.seeding import plain_torch


class NormedReLU(nn.Module):
    """Layer normalisation without parameters, then ReLU. It steadies bootstrapped targets."""

    def forward(self, values: Tensor) -> Tensor:
        """Normalise and rectify the last axis."""
        size = values.shape[-1:]  # Torch's CPU kernel is twice as fast with a weight and a bias.
        unit = values.new_ones(size), values.new_zeros(size)
        return nn.functional.layer_norm(values, size, *unit).relu_()


ACTIVATIONS: dict[str, type[nn.Module]] = {
    activation.__name__: activation
    for activation in (
        nn.ReLU,
        nn.Tanh,
        nn.ELU,
        nn.GELU,
        nn.SiLU,
        nn.LeakyReLU,
        nn.Mish,
        NormedReLU,
    )
}
"""The activations that a file may name."""


class _Perceptron(nn.Sequential):
    def forward(self, values: Tensor) -> Tensor:
        # With more axes a layer returns a view, and autograd copies those around an in-place ReLU.
        if values.ndim != 2:
            outputs = self.forward(values.reshape(-1, values.shape[-1]))
            return outputs.view(*values.shape[:-1], outputs.shape[-1])
        return super().forward(values)


def mlp(
    inputs: int, hidden: Sequence[int], outputs: int, activation: str = "ReLU"
) -> nn.Sequential:
    """Return a perceptron with a linear head, numbered like SB3's ``create_mlp``."""
    sizes, layers = (inputs, *hidden), _Perceptron()
    for before, after in pairwise(sizes):
        layers.append(nn.Linear(before, after))
        layers.append(nn.ReLU(inplace=True) if activation == "ReLU" else ACTIVATIONS[activation]())
    return layers.append(nn.Linear(sizes[-1], outputs))


def dropout(values: Tensor, rate: float) -> Tensor:
    """Zero a share ``rate`` of the values at random, and scale up the rest to keep their mean."""
    if rate == 0 or not values.is_cpu:
        return nn.functional.dropout(values, rate)
    # Torch's CPU kernel spends 64 random bits on each value, and most of its time drawing them.
    words = torch.randint(-(2**63), 2**63 - 1, (math.ceil(values.numel() / 4),))
    draws = words.view(torch.int16)[: values.numel()].view(values.shape).float()
    return values * draws.ge_((rate - 0.5) * 2**16).div_(1 - rate).to(values.dtype)


class Standardize(nn.Module):
    """Shifts and scales each value by statistics that are measured, not learned.

    It centres in float64 and only then rounds to float32, so the origin may be far away.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("std", torch.ones(size, dtype=torch.float32))

    def fit(self, values: Tensor) -> Self:
        """Measure rows of ``values``. A column that never changes keeps its scale."""
        std, mean = torch.std_mean(values.double(), dim=0, correction=0)
        self.mean.copy_(mean)
        self.std.copy_(torch.where(std > rounding(values) * mean.abs(), std, 1.0))
        return self

    def forward(self, values: Tensor) -> Tensor:
        """Map raw values to standard ones."""
        return (values - self.mean).float() / self.std

    def invert(self, values: Tensor) -> Tensor:
        """Map standard values back to raw ones, in float64."""
        return values * self.std + self.mean


def rounding(values: Tensor) -> float:
    """Return the relative spread that rounding alone can give to a column of constants."""
    return 1e-13 if values.dtype == torch.float64 and (values.float() != values).any() else 2e-7


@torch.no_grad()
def in_chunks(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Apply a function to any number of rows in bounded memory."""
    return torch.cat([function(chunk) for chunk in rows.split(4096)])


def to_arrays(module: nn.Module, prefix: str = "") -> dict[str, Array]:
    """Return a module's parameters and buffers, with ``prefix`` before each name."""
    return {key: value.numpy(force=True) for key, value in module.state_dict(prefix=prefix).items()}


def from_arrays[ModuleT: nn.Module](
    build: Callable[[], ModuleT], arrays: Mapping[str, Array], prefix: str = ""
) -> ModuleT:
    """Build a module on the CPU and fill it from ``to_arrays``' result.

    It is built without memory first, so absurd sizes in a file's settings allocate nothing.
    """
    with plain_torch(), torch.device("meta"):
        module = build()
    return load_arrays(module, arrays, prefix, assign=True)


def load_arrays[ModuleT: nn.Module](
    module: ModuleT, arrays: Mapping[str, Array], prefix: str = "", *, assign: bool = False
) -> ModuleT:
    """Fill a module from ``to_arrays``' result, checking every shape."""
    expected = module.state_dict().items()
    state = {key: torch.tensor(arrays[prefix + key], dtype=old.dtype) for key, old in expected}
    module.load_state_dict(state, assign=assign)
    return module
