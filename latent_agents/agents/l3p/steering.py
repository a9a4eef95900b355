"""A jointed robot's actor learns from where its actions carry it, not from counted steps.

One action changes the steps to a goal by little, and arrivals are rare at first. How far the
achieved goal drifts, though, is seen at every step and in each coordinate.
"""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import get_actor_critic_arch
from torch import Tensor, nn

from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.networks.layers import mlp
from latent_agents.networks.limbs import LimbFeatures

_SETBACK = 2.0  # Strides. A failure counts as being thrown back so far from the goal.


def drift_network(policy: L3PPolicy) -> nn.Module:
    """Return a map from an actor's inputs and an action to a drift, which is small at first."""
    features, actions = policy.features, spaces.flatdim(policy.action_space)
    hidden, activation = get_actor_critic_arch(policy.net_arch)[1], policy.activation_fn.__name__
    network = mlp(features.actor_size + actions, hidden, features.goal_size, activation)
    for weight in network[-1].parameters():
        weight.data.mul_(0.1)
    return network


class Steering:
    """The losses of a network that predicts the drift, and of an actor that aims it at the goal.

    The drift is the discounted sum of the achieved goal's moves, in strides, after an action and
    then the actor's own.

    Args:
        policy: On ``LimbFeatures``.
        network: From ``drift_network``.
        steps: The horizon of the discount.
    """

    def __init__(self, policy: L3PPolicy, network: nn.Module, steps: float) -> None:
        assert isinstance(policy.features, LimbFeatures)
        self._features, self._actor, self._network = policy.features, policy.actor, network
        self._discount = 1 - 1 / max(steps, 1)

    def drift_loss(
        self, before: Tensor, actions: Tensor, points: Tensor, after: Tensor, failed: Tensor
    ) -> Tensor:
        """Return the error on steps between these features.

        ``points`` are the position, the goal and the next position: ``(batch, 3, goal_size)``.
        """
        with torch.no_grad():
            offsets, moves = ((points[:, 1:] - points[:, :1]).float() / self._stride).unbind(1)
            onward = self._discount * self._drift(after, self._actor.logits(after).tanh())
            setback = -_SETBACK * nn.functional.normalize(offsets, dim=1)
            target = moves + torch.where(failed[:, None], setback, onward)
        return nn.functional.mse_loss(self._drift(before, actions), target)

    def misses(self, features: Tensor, actions: Tensor, offsets: Tensor) -> Tensor:
        """Return how far from their goals the actions' drifts end, in steps at a stride's pace.

        Each coordinate counts in radii of arrival, so their units do not matter.
        """
        weights = self._stride / self._features.radii
        gaps = offsets.float() / self._stride - self._drift(features, actions)
        lengths = torch.linalg.vector_norm(gaps * (weights / weights.mean()), dim=1)
        return lengths * self._features.leg_steps

    @property
    def _stride(self) -> Tensor:
        return self._features.strides.std

    def _drift(self, features: Tensor, actions: Tensor) -> Tensor:
        own = self._network(torch.cat([self._features.for_actor(features), actions], 1)).float()
        return self._features.to_world(features, own)
