"""Running a fixed computation again without its Python: CUDA graphs, and their like on a CPU."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from latent_agents.arrays import Array
from latent_agents.training.products import WideProducts
from latent_agents.training.tape import Tape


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
                with Tape(tensors) as tape, WideProducts():
                    result = self._network(*tensors)
            self._captured[shapes] = [t.numpy() for t in tensors], tape.replay, result.numpy()
        inputs, replay, output = self._captured[shapes]
        for target, array in zip(inputs, arrays, strict=True):
            target[...] = array
        replay()
        return output.copy()

    def _tensors(self, arrays: tuple[Array, ...]) -> list[Tensor]:
        return [torch.from_numpy(a.astype("float32", order="C")).to(self._device) for a in arrays]
