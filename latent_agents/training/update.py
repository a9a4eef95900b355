"""The one update step. Precision, compiling and optimiser state are handled here, once."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from latent_agents.arrays import Array
from latent_agents.networks.seeding import plain_torch
from latent_agents.training import compiling
from latent_agents.training.objective import Descent, Objective
from latent_agents.training.presets import Compile, require_compile
from latent_agents.training.products import Precision

__all__ = [
    "Compile",
    "Objective",
    "Precision",
    "UpdateStep",
    "move_towards",
    "require_trainable",
    "warmup_cosine",
]

_LOG = logging.getLogger(__name__)


class UpdateStep[BatchT]:
    """Draw a batch, step each objective in turn on it, then run ``after``.

    ``sample`` is always eager, so it may use NumPy or ask an env. All the rest is one function,
    which ``torch.compile`` may be given. That stays eager if torch cannot trace a loss, or if
    batches keep changing their shapes. Losses may run under bf16 autocast; nothing else does.

    Args:
        sample: Draws a batch on the generator's device.
        objectives: By name, in the order in which they are stepped.
        generator: The source of the batches' randomness.
        after: Runs without gradients, for example to move target networks.
        precision: ``"auto"`` picks bf16 for large networks, on CPUs that compute it natively.
        compile: ``"auto"`` compiles on a CPU, if the planned updates repay it and torch can.

    Attributes:
        is_compiled: Known from the first update on.
    """

    def __init__(
        self,
        sample: Callable[[], BatchT],
        objectives: Mapping[str, Objective[BatchT]],
        generator: torch.Generator,
        *,
        after: Callable[[], None] | None = None,
        precision: Precision = "auto",
        compile: Compile = "auto",
    ) -> None:
        require_compile(compile)
        self.objectives, self.generator = objectives, generator
        self._sample, self._after, self._compile = sample, after, compile
        self._descents = {name: Descent(each, precision) for name, each in objectives.items()}
        self._totals = torch.zeros(len(objectives), dtype=torch.float32, device=generator.device)
        self._factor = self._totals.new_ones(())
        self._update: Callable[[BatchT, float], None] | None = None
        self._planned = self._unread = 0
        self._has_chosen = self.is_compiled = False

    def plan(self, updates: int) -> None:
        """Say how many updates a run makes in all. A run that resumes says the same again."""
        if updates != self._planned and not self.is_compiled:
            self._has_chosen, self._update = False, None
        self._planned = updates

    def run(
        self, updates: int, schedule: Callable[[float], float] = lambda _: 1.0
    ) -> dict[str, float]:
        """Make ``updates`` updates, and return each objective's mean loss.

        ``schedule`` maps the share of them that is done to a factor on the learning rates.
        """
        self.plan(updates)
        for done in range(updates):
            self.start(1, schedule(done / updates))
        return self.finish()

    def start(self, updates: int, factor: float) -> None:
        """Make updates at a factor on the learning rates. A GPU may be at work on them after."""
        with plain_torch(self.generator.device), torch.no_grad():
            for _ in range(updates):
                batch = self._sample()
                self._update = self._update or self._chosen_update(batch)
                self._update(batch, factor)
        self._unread += updates

    def finish(self) -> dict[str, float]:
        """Wait for the updates started since the last call, and return their mean losses."""
        if not self._unread:
            return {}
        totals = zip(self.objectives, self._totals.tolist(), strict=True)
        losses = {name: total / self._unread for name, total in totals}
        self._totals.zero_()
        self._unread = 0
        for name, loss in losses.items():
            if not math.isfinite(loss):
                raise FloatingPointError(
                    f"Training stopped: the {name} loss is {loss}. Look for huge or non-finite "
                    "observations, or lower the learning rate. Saved files are untouched."
                )
        return losses

    def state_arrays(self) -> dict[str, Array]:
        """Return AdamW's state by each weight's name, and the choice about compiling."""
        arrays = {name: value.numpy(force=True).copy() for name, value in self._state().items()}
        choice = np.array([self._planned, self._has_chosen, self.is_compiled], np.int64)
        return arrays | {self._choice_key: choice}

    def load_state_arrays(self, arrays: Mapping[str, Array]) -> None:
        """Restore ``state_arrays`` before the first update. Other names are ignored."""
        for name, value in self._state().items():
            value.copy_(torch.tensor(arrays[name]).view_as(value))
        self._planned, has_chosen, is_compiled = arrays[self._choice_key].tolist()
        self._has_chosen, self.is_compiled = bool(has_chosen), bool(is_compiled)

    @property
    def _choice_key(self) -> str:
        return f"{next(iter(self.objectives))}.compiling"

    def _state(self) -> dict[str, Tensor]:
        return {
            f"{objective}.{weight}.{kind}": value
            for objective, descent in self._descents.items()
            for kind, values in descent.state.items()
            for weight, value in zip(descent.weights, values, strict=True)
        }

    def _whole_update(self, batch: BatchT, factor: float | Tensor) -> None:
        losses = [descent.step(batch, factor) for descent in self._descents.values()]
        self._totals.add_(torch.stack(losses))
        if self._after:
            self._after()

    def _chosen_update(self, batch: BatchT) -> Callable[[BatchT, float], None]:
        """Return the update in the form that ``compile`` asks for, or that this run began in."""
        device, descents = self.generator.device, list(self._descents.values())
        if self._compile != "auto" or device.type != "cpu":
            self.is_compiled = self._compile is True
        elif not self._has_chosen:
            self.is_compiled = compiling.repays(descents, batch, self._planned)
        if self.is_compiled and device.type == "cpu" and (fault := compiling.compiler_fault()):
            if self._compile is True:
                raise RuntimeError(
                    f"Torch cannot compile here ({fault}). Install a C++ compiler and Python's "
                    'headers, or pass compile="auto" or False.'
                )
            _LOG.info("Updates stay eager, since torch cannot compile here (%s).", fault)
            self.is_compiled = False
        self._has_chosen = True
        if not self.is_compiled:
            return self._whole_update
        for name, descent in self._descents.items():
            compiling.require_own_weights(name, descent, batch)
        return partial(self._compiled_update, compiling.compiled(self._whole_update, device))

    def _compiled_update(
        self, update: Callable[[BatchT, Tensor], None], batch: BatchT, factor: float
    ) -> None:
        try:
            update(batch, self._factor.fill_(factor))
        except RuntimeError as error:  # Tracing changes nothing, and a loss's own error recurs.
            self._whole_update(batch, factor)
            self._update, self.is_compiled = self._whole_update, False
            _LOG.warning(
                "Updates stay eager: torch cannot compile them (%s).", compiling.first_line(error)
            )


def require_trainable(device: torch.device) -> None:
    """Raise unless learners can run on this device."""
    if device.type == "mps":
        raise ValueError(
            "Apple's mps has no float64, which inputs keep until they are centred. "
            'Pass device="cpu".'
        )


def warmup_cosine(done: float) -> float:
    """A schedule that rises for the first 2% of a run, then falls to zero."""
    return min(1.0, 0.01 + done / 0.02) * (1 + math.cos(math.pi * done)) / 2


def move_towards(targets: Sequence[Tensor], sources: Sequence[Tensor], rate: float) -> None:
    """Move target-network parameters a share ``rate`` of the way to their sources."""
    for target, source in zip(targets, sources, strict=True):
        target.lerp_(source, rate)
