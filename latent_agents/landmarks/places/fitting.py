"""Regressing a goal distance on measured steps, whatever their source."""

import numpy as np
import torch
from torch import Tensor

from latent_agents.arrays import Array
from latent_agents.networks.distances import GoalDistance
from latent_agents.networks.seeding import seeded_torch, torch_generator
from latent_agents.training.update import Objective, UpdateStep, warmup_cosine

FAILED_HORIZONS = 4  # The subgoal horizons that a goal which was not reached counts as.

_BATCH_SIZE = 512


@torch.inference_mode(False)
def new_distance(
    stride: Array, visited: Array, leg_steps: int, rng: np.random.Generator
) -> GoalDistance:
    """Return an untrained goal distance in the units of these goals."""
    with seeded_torch(rng):
        distance = GoalDistance({"state_size": 0, "goal_size": len(stride), "leg_steps": leg_steps})
    distance.features.measure(stride, visited)
    return distance


@torch.inference_mode(False)  # People turn gradients off around a frozen agent.
def fit_distance(
    distance: GoalDistance,
    pairs: Array,
    steps: Array,
    updates: int,
    rng: np.random.Generator,
    weights: Array | None = None,
) -> None:
    """Regress ``distance`` on measured steps.

    Args:
        distance: Changed in place.
        pairs: Starts and goals, shape ``(2, n, goal_size)``.
        steps: The steps that each took.
        updates: How many.
        rng: Seeds the batches.
        weights: Of each squared error if the estimate is too high, and if too low: ``(n, 2)``.
    """
    weights = np.ones((len(steps), 2)) if weights is None else weights
    ends = torch.tensor(pairs, dtype=torch.float64)
    labels, scales = (torch.tensor(x, dtype=torch.float32) for x in (steps, weights))
    generator = torch_generator(rng, "cpu")

    def sample() -> tuple[Tensor, Tensor, Tensor]:
        rows = torch.randint(len(labels), (_BATCH_SIZE,), generator=generator)
        return distance.features(*ends[:, rows]), labels[rows], scales[rows]

    def loss(batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        features, label, scale = batch
        error = (distance.from_features(features) - label) / distance.features.leg_steps
        return (torch.where(error > 0, scale[:, 0], scale[:, 1]) * error.square()).mean()

    objective = Objective(loss, distance, 3e-3)
    UpdateStep(sample, {"distance": objective}, generator).run(updates, schedule=warmup_cosine)
