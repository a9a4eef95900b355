"""A stage of training on recorded episodes, and its loss on held-out ones."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from latent_agents.data.trajectories import Trajectories
from latent_agents.training.update import Compile, Objective, Precision, UpdateStep

_HELD_OUT_BATCHES = 16


@dataclass(frozen=True)
class Stage[BatchT]:
    """One loss, and how its batch is made from randomly drawn rows."""

    sample: Callable[[Tensor], BatchT]
    objective: Objective[BatchT]
    batch_size: int

    def update_step(
        self, data: Trajectories, precision: Precision, compile: Compile = "auto"
    ) -> UpdateStep[BatchT]:
        """Return the stage's update, whose one loss is called ``"training"``."""
        return UpdateStep(
            lambda: self.sample(data.draw(self.batch_size)),
            {"training": self.objective},
            data.generator,
            precision=precision,
            compile=compile,
        )

    @torch.no_grad()
    def held_out_loss(self, data: Trajectories) -> float | None:
        """Return the loss on episodes that the stage never trains on, if there are any."""
        if not data.has_held_out:
            return None
        batches = (self.sample(data.draw(self.batch_size, True)) for _ in range(_HELD_OUT_BATCHES))
        return float(sum(map(self.objective.loss, batches))) / _HELD_OUT_BATCHES
