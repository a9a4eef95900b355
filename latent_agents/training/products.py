"""How the matrix products of a loss are computed: in bf16, by oneDNN, or as torch sees fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, relu, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

Precision = Literal["auto", "fp32", "bf16"]

# Below these, a call to oneDNN costs more than it saves.
_LEAST_SIDE = 32
_LEAST_MULTIPLICATIONS = 6_000_000


def has_bf16() -> bool:
    """Whether this CPU multiplies bf16 natively. Elsewhere it is far slower than fp32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_slow_products() -> bool:
    """Whether this is AMD's AVX-512, of which torch's float32 products use only half."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_f") and features.get("sse4a"))


@contextmanager
def products(device_type: str, bf16: bool, wide: bool) -> Iterator[None]:
    """Compute in bf16, or else with ``WideProducts`` if ``wide``."""
    if bf16:
        attention = _AttentionInBf16() if torch.compiler.is_compiling() else nullcontext()
        with torch.autocast(device_type, torch.bfloat16, cache_enabled=False), attention:
            yield
    else:
        with WideProducts() if wide else nullcontext():
            yield


class _AttentionInBf16(TorchFunctionMode):
    """Casts attention's inputs as autocast would. Under ``torch.func`` it mixes up their types."""

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[Tensor] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        is_attention = function is scaled_dot_product_attention
        if not is_attention:
            return function(*args, **kwargs or {})
        with torch.autocast(args[0].device.type, enabled=False):
            return function(*map(_bf16, args), **{k: _bf16(v) for k, v in (kwargs or {}).items()})


def _bf16(value: object) -> object:
    return value.bfloat16() if isinstance(value, Tensor) and value.is_floating_point() else value


class WideProducts(TorchFunctionMode):
    """Runs large linear layers as 1 x 1 convolutions, which torch hands to oneDNN.

    The two round differently, and the choice rests on shapes alone, so that runs repeat.
    """

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[Tensor] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        if function is linear and not kwargs and _pays(args[0], args[1]):
            return _as_convolution(*args)
        if function is relu:  # Never in place: autograd would copy around the views made here.
            return args[0].relu()
        return function(*args, **kwargs or {})


def _pays(values: Tensor, weight: Tensor) -> bool:
    rows = values.numel() // values.shape[-1]
    is_large = rows * weight.numel() >= _LEAST_MULTIPLICATIONS
    return is_large and min(rows, *weight.shape) >= _LEAST_SIDE and rows % 4 == 0


def _as_convolution(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # Two channels-last images. With an axis of length 1, torch would copy them to another layout.
    # Dilation means nothing at 1 x 1, but selects oneDNN.
    image = values.reshape(2, 2, -1, values.shape[-1]).permute(0, 3, 1, 2)
    output = conv2d(image, weight[:, :, None, None], bias, dilation=2)
    return output.permute(0, 2, 3, 1).reshape(*values.shape[:-1], -1)
