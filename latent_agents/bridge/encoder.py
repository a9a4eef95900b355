"""The latent space in which recorded paths look like Brownian bridges."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from latent_agents.bridge.config import BridgeConfig
from latent_agents.bridge.maths import contrastive_loss
from latent_agents.data.trajectories import Trajectories
from latent_agents.networks.layers import Standardize, mlp
from latent_agents.training.offline import Stage
from latent_agents.training.update import Objective

_OUTPUT_SCALE = 10.0  # Latents must span many steps of unit variance.


class BridgeEncoder(nn.Module):
    """Maps achieved goals, or whole observations where there are no goals, to latents."""

    speed: Tensor

    def __init__(
        self, input_size: int, hidden: Sequence[int], latent_size: int, leg_steps: int
    ) -> None:
        super().__init__()
        self.inputs = Standardize(input_size)
        self.network = mlp(input_size, hidden, latent_size)
        self.leg_steps = leg_steps
        self.register_buffer("speed", torch.ones(()))  # Latent distance per step in the data.

    def forward(self, points: Tensor) -> Tensor:
        """Map ``(..., input_size)`` to ``(..., latent_size)``."""
        # Targets are a step apart, which bf16 could not resolve.
        with torch.autocast(points.device.type, enabled=False):
            return _OUTPUT_SCALE * self.network(self.inputs(points))

    def estimate_length(self, latents: Tensor, goals: Tensor) -> Tensor:
        """Return the steps to each goal, shape ``(..., 1)``: the trip, and ``leg_steps`` to stop.

        So a bridge's first step nears the data's speed far away, and fades close to the goal.
        """
        distances = torch.linalg.vector_norm(goals - latents, dim=-1, keepdim=True)
        return self.leg_steps + distances / self.speed

    def stage(self, table: Trajectories, points: Tensor, config: BridgeConfig) -> Stage:
        """Return the contrastive training on ``points``, one for each row of the table."""

        def sample(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            # Starting two steps before an episode's end at the latest leaves room for a middle.
            first = torch.maximum(torch.minimum(rows, table.last[rows] - 2), table.first[rows])
            last = table.later(first, config.span, at_least=2)
            middle = first + 1 + table.below((last - first - 1).clamp(min=1))
            step, length = (middle - first).float(), (last - first).clamp(min=2).float()
            return points[torch.stack([first, middle, last])], step[:, None], length[:, None]

        def loss(batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
            triplets, step, length = batch
            return contrastive_loss(self(triplets), step, length)

        objective = Objective(loss, self, config.learning_rate)
        return Stage(sample, objective, config.batch_size)

    @torch.no_grad()
    def measure_speed(self, table: Trajectories, points: Tensor) -> None:
        """Set ``speed`` from recorded stretches of up to ``leg_steps`` steps."""
        first = table.draw(4096)
        last = table.later(first, self.leg_steps)
        distances = torch.linalg.vector_norm(self(points[last]) - self(points[first]), dim=1)
        self.speed.copy_((distances.sum() / (last - first).sum()).clamp(min=1e-6))
