"""Faster float32 matrix products on CPUs with AVX-512."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)
# Below these, a call to oneDNN costs more than it saves.
_LEAST_SIDE = 16
_LEAST_MULTIPLICATIONS = 2_000_000


class WideProducts(TorchDispatchMode):
    """Sends large products to oneDNN. Torch's usual MKL runs at half speed on AMD's AVX-512.

    The two round differently, and the choice rests on shapes alone, so that runs repeat.
    """

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in _PRODUCTS and not kwargs:
            (left, right), bias = args[-2:], args[0] if len(args) == 3 else None
            if _pays(left, right) and (bias is None or bias.shape == right.shape[1:]):
                bias = None if bias is None else bias.contiguous()
                return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")
        return op(*args, **kwargs or {})


def _pays(left: Tensor, right: Tensor) -> bool:
    return (
        left.dtype == torch.float32
        and min(len(left), *right.shape) >= _LEAST_SIDE
        and len(left) * right.numel() >= _LEAST_MULTIPLICATIONS
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )
