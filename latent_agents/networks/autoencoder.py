"""L3P's latent space: a reachability-constrained auto-encoder, and a mixture fitted inside it."""

import torch
from torch import Tensor, nn

from latent_agents.networks.layers import Standardize, mlp

_POINTS_AT_ONCE = 512  # Each is compared with up to 2,000 means.


class AutoEncoder(nn.Module):
    """Embeds goals so that squared distances count steps."""

    def __init__(self, goal_size: int, latent_size: int = 16) -> None:
        super().__init__()
        self.units = Standardize(goal_size)
        self.encoder = mlp(goal_size, (128, 128), latent_size)
        self.decoder = mlp(latent_size, (128, 128), goal_size)

    def encode(self, goals: Tensor) -> Tensor:
        """Map ``(..., goal_size)`` to ``(..., latent_size)``."""
        return self.encoder(self.units(goals)).float()

    def decode(self, latents: Tensor) -> Tensor:
        """Map latents back to goals."""
        return self.units.invert(self.decoder(latents).float())

    def loss(self, pairs: Tensor, steps: Tensor) -> Tensor:
        """Return the reconstruction error plus the error of squared distances against steps.

        Args:
            pairs: Goals, shape ``(2, batch, goal_size)``.
            steps: The mean of the steps each way, shape ``(batch,)``.
        """
        latents = self.encode(pairs)
        reconstruction = (self.decoder(latents) - self.units(pairs)).square().mean()
        squared_distances = (latents[0] - latents[1]).square().sum(-1)
        return reconstruction + (squared_distances - steps).square().mean()


def fit_mixture(points: Tensor, means: Tensor, rounds: int = 10) -> Tensor:
    """Move the means of a Gaussian mixture uphill in likelihood, by expectation-maximisation.

    As in L3P, the components are equally likely and share one diagonal covariance.

    Args:
        points: Shape ``(n, size)``.
        means: Where to start, shape ``(components, size)``.
        rounds: How many E and M steps.
    """
    centre = points.mean(0)
    points, means = (points - centre).double(), (means - centre).double()
    floor = 1e-4 * points.var(0).mean() / len(means) + 1e-30
    chunks = points.split(_POINTS_AT_ONCE)
    errors = (chunk - means[torch.cdist(chunk, means).argmin(1)] for chunk in chunks)
    variance = sum(error.square().sum(0) for error in errors) / len(points) + floor
    for _ in range(rounds):
        counts, sums = torch.zeros(len(means), 1).double(), torch.zeros_like(means)
        for chunk in chunks:
            log_odds = (chunk / variance) @ means.T - (means.square() / variance).sum(1) / 2
            posterior = log_odds.softmax(1)
            counts += posterior.sum(0)[:, None]
            sums += posterior.T @ chunk
        means = torch.where(counts > 1e-9, sums / counts, means)
        explained = (counts * means.square()).sum(0)
        variance = (points.square().sum(0) - explained).clamp(min=0) / len(points) + floor
    return means.float() + centre
