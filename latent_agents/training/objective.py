"""A loss with the network that it trains, and its gradient and AdamW step, eager or compiled."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from latent_agents.training.products import Precision, has_bf16, has_slow_products, products

_SMALL_LAYER = 128 * 128  # Up to this many weights, neither bf16 nor oneDNN gains anything.


@dataclass(frozen=True)
class Objective[BatchT]:
    """A loss, the network that it trains, and how AdamW steps it.

    The loss must reach the trained weights through ``network`` or its submodules.
    """

    loss: Callable[[BatchT], Tensor]
    network: nn.Module
    learning_rate: float
    weight_decay: float = 0.0
    max_grad_norm: float | None = None


class Descent[BatchT](nn.Module):
    """An objective at work. As a module it is the loss, a function of the network's weights.

    Attributes:
        weights: Those that are trained, by their names in the network.
        state: AdamW's, by kind and in the order of the weights.
    """

    def __init__(self, objective: Objective[BatchT], precision: Precision) -> None:
        super().__init__()
        self.objective, self.network = objective, objective.network
        named = self.network.named_parameters()
        self.weights: dict[str, Tensor] = {name: w for name, w in named if w.requires_grad}
        weights = list(self.weights.values())
        self.state = {
            "exp_avg": [torch.zeros_like(weight) for weight in weights],
            "exp_avg_sq": [torch.zeros_like(weight) for weight in weights],
            "step": [weight.new_zeros((), dtype=torch.float32) for weight in weights],
        }
        is_large = any(weight.is_cpu and weight.numel() > _SMALL_LAYER for weight in weights)
        bf16 = precision == "bf16" or (precision == "auto" and is_large and has_bf16())
        self._products = weights[0].device.type, bf16, is_large and has_slow_products()

    def forward(self, batch: BatchT) -> Tensor:
        """Return the loss."""
        with products(*self._products):
            return self.objective.loss(batch).float()

    def at(self, weights: list[Tensor], batch: BatchT) -> Tensor:
        """Return the loss with other weights in place of the trained ones."""
        named = {f"network.{name}": w for name, w in zip(self.weights, weights, strict=True)}
        return torch.func.functional_call(self, named, (batch,))

    def step(self, batch: BatchT, factor: float | Tensor) -> Tensor:
        """Step at a factor on the learning rate, and return the loss. Call it without gradients."""
        weights, objective = list(self.weights.values()), self.objective
        if compiling := torch.compiler.is_compiling():  # Only this form is traced whole.
            gradients, loss = torch.func.grad_and_value(self.at)(weights, batch)
        else:
            with torch.enable_grad():
                loss = self.forward(batch)
            # Asking for these alone skips the gradients of networks that the loss only reads.
            found = torch.autograd.grad(loss, weights, materialize_grads=True)
            gradients = [gradient.contiguous() for gradient in found]
        if objective.max_grad_norm:
            norm = nn.utils.get_total_norm(gradients, foreach=not compiling)
            scale = (objective.max_grad_norm / (norm + 1e-6)).clamp(max=1)
            gradients = [gradient * scale for gradient in gradients]
        adamw(
            weights,
            gradients,
            self.state["exp_avg"],
            self.state["exp_avg_sq"],
            [],
            self.state["step"],
            fused=not compiling,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=factor * objective.learning_rate,
            weight_decay=objective.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        return loss.detach()
