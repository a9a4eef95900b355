"""Running a fixed computation again without its Python: CUDA graphs, and their like on a CPU."""

import os
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from latent_agents.arrays import Array
from latent_agents.training.products import WideProducts
from latent_agents.training.tape import Tape

if hasattr(os, "register_at_fork"):
    # OpenMP's threads do not survive a fork, as of an AsyncVectorEnv, and torch would hang.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class Weights(TorchDispatchMode):
    """Notes where the parameters lie that some work uses. A capture is void once they move."""

    def __init__(self) -> None:
        super().__init__()
        self._addresses: dict[Tensor, int] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for argument in args:
            for value in argument if isinstance(argument, list) else (argument,):
                if isinstance(value, nn.Parameter):
                    self._addresses[value] = value.data_ptr()
        return op(*args, **kwargs or {})

    def have_moved(self) -> bool:
        """Whether any has other memory by now, as after ``vector_to_parameters``."""
        return list(map(Tensor.data_ptr, self._addresses)) != list(self._addresses.values())


def warm_up(work: Callable[[], None], device: torch.device) -> None:
    """Run ``work`` as it must be run before ``capture``: on a GPU, off the default stream."""
    if device.type != "cuda":
        with WideProducts():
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
        with Tape() as tape, WideProducts():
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
    ``usual_rows`` are captured, once for each shape and thread.
    """

    def __init__(
        self,
        network: Callable[..., Tensor],
        device: torch.device | str = "cpu",
        usual_rows: int = 1,
    ) -> None:
        self._network, self._device, self._usual_rows = network, torch.device(device), usual_rows
        self._captured: dict[Any, tuple[Weights, list[Array], Tape, Array]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._network, self._device, self._usual_rows)

    def __call__(self, *arrays: Array) -> Array:
        """Return the network's output for these inputs, which it gets as float32 tensors."""
        if len(arrays[0]) != self._usual_rows or self._device.type != "cpu":
            with torch.inference_mode():
                return self._network(*self._tensors(arrays)).numpy(force=True)
        shapes = tuple(array.shape for array in arrays)
        if shapes not in self._captured or self._captured[shapes][0].have_moved():
            self._captured[shapes] = self._capture(arrays)
        _, inputs, tape, output = self._captured[shapes]
        for target, array in zip(inputs, arrays, strict=True):
            target[...] = array
        tape.replay()
        return output.copy()

    def _capture(self, arrays: tuple[Array, ...]) -> tuple[Weights, list[Array], Tape, Array]:
        # The caller's modes must not outlast this call.
        with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
            tensors = self._tensors(arrays)
            with Tape(tensors) as tape, WideProducts(), Weights() as weights:
                result = self._network(*tensors)
        return weights, [tensor.numpy() for tensor in tensors], tape, result.numpy()

    def _tensors(self, arrays: tuple[Array, ...]) -> list[Tensor]:
        return [torch.from_numpy(a.astype("float32", order="C")).to(self._device) for a in arrays]
