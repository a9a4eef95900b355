"""The Brownian bridge: a random walk of unit variance per step, pinned at both ends."""

import torch
from torch import Tensor


def bridge_moments(
    start: Tensor, goal: Tensor, step: Tensor, length: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance of each coordinate after ``step`` of ``length`` steps.

    Args:
        start: Latents at step 0, shape ``(..., latent_size)``.
        goal: Latents at the last step, likewise.
        step: Shape ``(..., 1)``.
        length: Likewise.
    """
    return torch.lerp(start, goal, step / length), step * (length - step) / length


def bridge_step(
    latent: Tensor, goal: Tensor, remaining: Tensor, noise: Tensor | None = None
) -> Tensor:
    """Return the next latent of a bridge with ``remaining`` steps left: its mean, or a draw.

    Chained, the draws have ``bridge_moments`` at every step. A bridge that is over holds its goal.

    Args:
        latent: Shape ``(..., latent_size)``.
        goal: Likewise.
        remaining: Shape ``(..., 1)``.
        noise: Standard normal, shaped like ``latent``.
    """
    mean, variance = bridge_moments(
        latent, goal, torch.ones_like(remaining), remaining.clamp(min=1)
    )
    return mean if noise is None else mean + variance.sqrt() * noise


def contrastive_loss(triplets: Tensor, step: Tensor, length: Tensor) -> Tensor:
    """Return the cross-entropy of each bridge picking its own middle out of the whole batch.

    Args:
        triplets: First, middle and last latents, shape ``(3, batch, latent_size)``.
        step: From first to middle, at least 1; shape ``(batch, 1)``.
        length: From first to last, more than ``step``; likewise.
    """
    with torch.autocast(triplets.device.type, enabled=False):  # Large squares cancel below.
        first, middles, last = triplets.float() - triplets.float().mean((0, 1)).detach()
        mean, variance = bridge_moments(first, last, step, length)
        # The mean's own square is the same along a row, so the softmax does not need it.
        scores = torch.addmm(middles.square().sum(1) / -2, mean, middles.T) / variance
        return -scores.log_softmax(1).diagonal().mean()
