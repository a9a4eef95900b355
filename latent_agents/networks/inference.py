"""Calling a network on NumPy arrays."""

import os
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from latent_agents.arrays import Array
from latent_agents.networks.seeding import plain_torch

_IMPORTED_IN = os.getpid()


class Inference:
    """Calls a network on arrays, without gradients and whatever modes the caller has set."""

    def __init__(self, network: Callable[..., Tensor], device: torch.device | str = "cpu") -> None:
        self._network, self._device = network, torch.device(device)

    def __call__(self, *arrays: Array) -> Array:
        """Return the network's output.

        Float64 inputs stay so, for ``Standardize`` to centre them. All others become float32.
        """
        if os.getpid() != _IMPORTED_IN and torch.get_num_threads() > 1:
            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, and it would hang.
        with plain_torch(self._device), torch.inference_mode():
            return self._network(*map(self._tensor, arrays)).numpy(force=True)

    def _tensor(self, array: Array) -> Tensor:
        copy = np.array(array, None if array.dtype == np.float64 else np.float32, order="C")
        return torch.from_numpy(copy).to(self._device)
