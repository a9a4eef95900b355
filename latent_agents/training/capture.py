"""Running a fixed computation again without its Python: CUDA graphs, and their like on a CPU."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from latent_agents.arrays import Array


def warm_up(work: Callable[[], None], device: torch.device) -> None:
    """Run ``work`` as it must be run before ``capture``: on a GPU, off the default stream."""
    if device.type != "cuda":
        work()
        return
    side, main = torch.cuda.Stream(device), torch.cuda.current_stream(device)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        work()
    main.wait_stream(side)


def capture(work: Callable[[], None], generator: torch.Generator) -> Callable[[], None]:
    """Run ``work`` once, and return a function that repeats it on the same tensors, but faster.

    ``work`` must have been warmed up, so that lazily made state exists. Its shapes and branches are
    fixed from here on, and what changes between runs must change in place.
    """
    if generator.device.type != "cuda":
        with _Tape() as tape:
            work()
        return tape.replay
    graph = torch.cuda.CUDAGraph()
    graph.register_generator_state(generator)
    with torch.cuda.device(generator.device), torch.cuda.graph(graph):
        work()
    graph.replay()  # Capturing ran nothing.
    return graph.replay


class Inference(threading.local):
    """Calls a network on arrays, without gradients.

    A small batch on a CPU is all overhead, and envs ask for one at every step. So batches of
    ``usual_rows`` are captured, once for each shape and thread. The network's weights may change,
    but only in place.
    """

    def __init__(
        self,
        network: Callable[..., Tensor],
        device: torch.device | str = "cpu",
        usual_rows: int = 1,
    ) -> None:
        self._network, self._device, self._usual_rows = network, torch.device(device), usual_rows
        self._captured: dict[Any, tuple[list[Array], Callable[[], None], Array]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._network, self._device, self._usual_rows)

    def __call__(self, *arrays: Array) -> Array:
        """Return the network's output for these inputs, which it gets as float32 tensors."""
        if len(arrays[0]) != self._usual_rows or self._device.type != "cpu":
            with torch.inference_mode():
                return self._network(*self._tensors(arrays)).numpy(force=True)
        shapes = tuple(array.shape for array in arrays)
        if shapes not in self._captured:
            with torch.inference_mode(False), torch.no_grad():
                tensors = self._tensors(arrays)
                with _Tape() as tape:
                    result = self._network(*tensors)
            self._captured[shapes] = [t.numpy() for t in tensors], tape.replay, result.numpy()
        inputs, replay, output = self._captured[shapes]
        for target, array in zip(inputs, arrays, strict=True):
            target[...] = array
        replay()
        return output.copy()

    def _tensors(self, arrays: tuple[Array, ...]) -> list[Tensor]:
        return [torch.from_numpy(a.astype("float32", order="C")).to(self._device) for a in arrays]


class _Tape(TorchDispatchMode):
    """Records kernels, backward ones included, so that each writes to its first result again.

    Small networks spend most of an update in modules, autograd and the allocator. A replay needs
    none of them, and needs no views either, since those go on pointing at the same memory.
    """

    def __init__(self) -> None:
        super().__init__()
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
        args = _without_numbers(op, args, results)
        if op in _UFUNCS and len(args) <= 2 and not kwargs and _suit_numpy(*args, *results):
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


def _suit_numpy(*values: Any) -> bool:
    """Whether the tensors among these are short, and of one type that NumPy has too."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    types = {tensor.dtype for tensor in tensors}
    plain = len(types) == 1 and types <= {torch.float32, torch.float64, torch.int64}
    return plain and max(tensor.numel() for tensor in tensors) <= _SHORT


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
