"""The CPU's like of a CUDA graph: a list of kernels with their tensors."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


class Tape(TorchDispatchMode):
    """Records kernels, backward ones included, so that each writes to its first result again.

    Small networks spend most of an update in modules, autograd and the allocator. A replay needs
    none of them, and needs no views either, since those go on pointing at the same memory.

    Args:
        private: Inputs that no one else holds. NumPy may view these and the tape's own results,
            but no others: sending a tensor to another process moves its memory.
    """

    def __init__(self, private: Iterable[Tensor] = ()) -> None:
        super().__init__()
        self._private = _addresses(private)
        self._kernels: list[Callable[[], Any]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        if op.namespace == "profiler" or op.is_view or op in _ALIASING or op in _UNFILLED:
            return result
        if op in _READS_VALUES:
            raise RuntimeError(f"{op} depends on values, so this update cannot be captured.")
        # Aliases freeze today's shapes, and hold memory that autograd would otherwise reuse.
        args, results = _aliases(args), _aliases(result if isinstance(result, tuple) else (result,))
        is_private = _addresses(args) <= self._private
        if not op._schema.is_mutable:
            self._private |= _addresses(results)
        args = _without_numbers(op, args, results)
        if op in _UFUNCS and is_private and not kwargs and _suit_numpy(args, results):
            kernel = partial(_UFUNCS[op], *map(_as_array, (*args, *results)))
        elif op._schema.is_mutable:
            kernel = partial(op._op, *args, **kwargs)
        elif op in _CONSTANTS:
            kernel = partial(results[0].fill_, _CONSTANTS[op])
        elif op in _DRAWS:
            kernel = partial(_DRAWS[op], results[0], generator=kwargs["generator"])
        elif op in _COPIES:
            kernel = partial(results[0].copy_, args[0])
        elif (variant := _out_variant(op)) and all(_can_be_output(op, each) for each in results):
            names = [argument.name for argument in variant._schema.arguments if argument.is_out]
            kernel = partial(variant._op, *args, **kwargs, **dict(zip(names, results, strict=True)))
        else:
            kernel = partial(_copy_results, partial(op._op, *args, **kwargs), results)
        self._kernels.append(kernel)
        return result

    def replay(self) -> None:
        """Run the recorded kernels."""
        with torch.inference_mode(), np.errstate(all="ignore"):
            for kernel in self._kernels:
                kernel()


_aten = torch.ops.aten
_ALIASING = {
    _aten._unsafe_view.default,
    _aten.squeeze_.dim,
    _aten.unsqueeze_.default,
    _aten.transpose_.default,
    _aten.t_.default,
}
_UNFILLED = {_aten.empty.memory_format, _aten.empty_like.default, _aten.new_empty_strided.default}
_CONSTANTS = {
    _aten.ones_like.default: 1,
    _aten.new_ones.default: 1,
    _aten.zeros_like.default: 0,
    _aten.new_zeros.default: 0,
}
_DRAWS = {_aten.rand.generator: Tensor.uniform_, _aten.randn.generator: Tensor.normal_}
_COPIES = {_aten._to_copy.default, _aten.clone.default}
# On short vectors NumPy has a fifth of torch's overhead. These give the very same bits in both.
_UFUNCS = {
    _aten.add.Tensor: np.add,
    _aten.add.Scalar: np.add,
    _aten.sub.Tensor: np.subtract,
    _aten.mul.Tensor: np.multiply,
    _aten.mul.Scalar: np.multiply,
    _aten.div.Tensor: np.divide,
    _aten.div.Scalar: np.divide,
    _aten.neg.default: np.negative,
    _aten.reciprocal.default: np.reciprocal,
    _aten.remainder.Scalar: np.remainder,
}
_SHORT = 2048
_READS_VALUES = {_aten._local_scalar_dense.default, _aten.nonzero.default}


def _aliases(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return [_aliases(value) for value in values]
    return values.detach() if isinstance(values, Tensor) else values


def _without_numbers(op: Any, args: list[Any], results: list[Any]) -> list[Any]:
    """Turn numbers that stand for float32 tensors into those once, instead of at every call."""
    tensors = [value for value in (*args, *results) if isinstance(value, Tensor)]
    if any(tensor.dtype != torch.float32 for tensor in tensors):
        return args
    return [
        torch.tensor(value, dtype=torch.float32)
        if isinstance(value, int | float) and isinstance(argument.type, torch.TensorType)
        else value
        for value, argument in zip(args, op._schema.arguments, strict=False)
    ]


def _addresses(values: Iterable[Any]) -> set[int]:
    return {value.untyped_storage().data_ptr() for value in values if isinstance(value, Tensor)}


def _suit_numpy(args: list[Any], results: list[Any]) -> bool:
    """Whether the operands are at most two, short, and of one type that NumPy has too."""
    tensors = [value for value in (*args, *results) if isinstance(value, Tensor)]
    types = {tensor.dtype for tensor in tensors}
    plain = len(types) == 1 and types <= {torch.float32, torch.float64, torch.int64}
    return plain and len(args) <= 2 and max(tensor.numel() for tensor in tensors) <= _SHORT


def _as_array(value: Any) -> Any:
    return value.numpy() if isinstance(value, Tensor) else value


def _can_be_output(op: Any, result: Any) -> bool:
    # Many kernels, losses above all, use a scalar output as scratch space, and would resize it.
    is_safe = torch.Tag.pointwise in op.tags or op is _aten.mean.default
    return isinstance(result, Tensor) and (result.ndim > 0 or is_safe)


@cache
def _out_variant(op: Any) -> Any:
    """Return the overload of ``op`` that takes the same inputs and writes into given tensors."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    for name in op.overloadpacket.overloads():
        other = getattr(op.overloadpacket, name)
        if any(a.is_out for a in other._schema.arguments) and inputs(other) == inputs(op):
            return other
    return None


def _copy_results(kernel: Callable[[], Any], results: Any) -> None:
    fresh = kernel()
    for old, new in zip(results, fresh if isinstance(fresh, tuple) else (fresh,), strict=True):
        if isinstance(old, list):
            torch._foreach_copy_(old, new)
        elif old is not None:
            old.copy_(new)
