"""The one update step. Precision and optimiser state are handled here, once."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import torch
from torch import Tensor, nn

from latent_agents.arrays import Array

BatchT = TypeVar("BatchT")
Precision = Literal["auto", "fp32", "bf16"]

_SMALL_LAYER = 128 * 128  # Up to this many weights, converting to bf16 costs what it saves.


@dataclass(frozen=True)
class Objective(Generic[BatchT]):
    """A loss, the network that it trains, and how AdamW steps them."""

    loss: Callable[[BatchT], Tensor]
    network: nn.Module
    learning_rate: float
    weight_decay: float = 0.0
    max_grad_norm: float | None = None


class UpdateStep(Generic[BatchT]):
    """Draw a batch, step each objective in turn on it, then run ``after``.

    Losses may run under bf16 autocast; ``sample`` and ``after`` never do.

    Args:
        sample: Draws a batch on the generator's device.
        objectives: By name, in the order in which they are stepped.
        generator: The source of all randomness in an update.
        after: Runs without gradients, for example to move target networks.
        precision: ``"auto"`` picks bf16 for large networks, on CPUs that compute it natively.
    """

    def __init__(
        self,
        sample: Callable[[], BatchT],
        objectives: Mapping[str, Objective[BatchT]],
        generator: torch.Generator,
        *,
        after: Callable[[], None] | None = None,
        precision: Precision = "auto",
    ) -> None:
        self._sample, self._objectives, self._after = sample, objectives, after
        self.generator, self._device = generator, generator.device
        self._precision = precision
        self._unread = 0
        self._totals = torch.zeros(len(objectives), device=self._device)
        self.optimizers = {
            name: torch.optim.AdamW(
                objective.network.parameters(),
                lr=torch.tensor(objective.learning_rate, device=self._device),
                weight_decay=objective.weight_decay,
                fused=True,
            )
            for name, objective in objectives.items()
        }

    @property
    def parameters(self) -> list[Tensor]:
        """All that the optimisers step."""
        groups = (optimizer.param_groups[0] for optimizer in self.optimizers.values())
        return [parameter for group in groups for parameter in group["params"]]

    def run(
        self, updates: int, schedule: Callable[[float], float] = lambda _: 1.0
    ) -> dict[str, float]:
        """Make ``updates`` updates, and return each objective's mean loss.

        ``schedule`` maps the share of them that is done to a factor on the learning rates.
        """
        for done in range(updates):
            self.start(1, schedule(done / updates))
        return self.finish()

    def start(self, updates: int, factor: float) -> None:
        """Make updates at a factor on the learning rates. A GPU may be at work on them after."""
        for name, objective in self._objectives.items():
            self.optimizers[name].param_groups[0]["lr"].fill_(factor * objective.learning_rate)
        for _ in range(updates):
            self._update()
        self._unread += updates

    def finish(self) -> dict[str, float]:
        """Wait for the updates started since the last call, and return their mean losses."""
        if not self._unread:
            return {}
        totals = zip(self._objectives, self._totals.tolist(), strict=True)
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
        """Return the optimisers' state, for a checkpoint."""
        return {
            f"{name}.{index}.{key}": value.numpy(force=True)
            for name, optimizer in self.optimizers.items()
            for index, state in optimizer.state_dict()["state"].items()
            for key, value in state.items()
        }

    def load_state_arrays(self, arrays: Mapping[str, Array]) -> None:
        """Restore ``state_arrays`` before the first update. Other names are ignored."""
        for name, optimizer in self.optimizers.items():
            restored = optimizer.state_dict()
            for full_key, array in arrays.items():
                if full_key.startswith(f"{name}."):
                    _, index, key = full_key.split(".")
                    restored["state"].setdefault(int(index), {})[key] = torch.tensor(array)
            optimizer.load_state_dict(restored)

    def _update(self) -> None:
        with torch.no_grad():
            batch = self._sample()
        losses = []
        for name, objective in self._objectives.items():
            optimizer = self.optimizers[name]
            parameters = optimizer.param_groups[0]["params"]
            bf16 = self._precision == "bf16" or (
                self._precision == "auto" and _bf16_pays(parameters)
            )
            with torch.autocast(self._device.type, torch.bfloat16, bf16, cache_enabled=False):
                loss = objective.loss(batch)
            # Asking for these gradients alone skips those of networks that the loss only reads.
            gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = None if gradient is None else gradient.contiguous()
            if objective.max_grad_norm:
                nn.utils.clip_grad_norm_(parameters, objective.max_grad_norm, foreach=True)
            optimizer.step()
            losses.append(loss.detach().float())
        with torch.no_grad():
            self._totals += torch.stack(losses)
            if self._after:
                self._after()


def has_bf16() -> bool:
    """Whether this CPU multiplies bf16 natively. Elsewhere it is far slower than fp32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def _bf16_pays(parameters: Sequence[Tensor]) -> bool:
    return has_bf16() and any(p.is_cpu and p.numel() > _SMALL_LAYER for p in parameters)


def warmup_cosine(done: float) -> float:
    """A schedule that rises for the first 2% of a run, then falls to zero."""
    return min(1.0, 0.01 + done / 0.02) * (1 + math.cos(math.pi * done)) / 2


@torch.no_grad()
def move_towards(targets: Sequence[Tensor], sources: Sequence[Tensor], rate: float) -> None:
    """Move target-network parameters a share ``rate`` of the way to their sources."""
    torch._foreach_lerp_(list(targets), list(sources), rate)
