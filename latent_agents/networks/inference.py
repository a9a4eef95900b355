"""Calling a network on NumPy arrays."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from latent_agents.arrays import Array


class Inference:
    """Calls a network on arrays, without gradients."""

    def __init__(self, network: Callable[..., Tensor], device: torch.device | str = "cpu") -> None:
        self._network, self._device = network, torch.device(device)

    def __call__(self, *arrays: Array) -> Array:
        """Return the network's output for these inputs, which it gets as float32 tensors."""
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            tensors = (torch.from_numpy(np.array(array, np.float32)) for array in arrays)
            return self._network(*(part.to(self._device) for part in tensors)).numpy(force=True)
