"""Networks that say how many steps one goal is from another."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from latent_agents.arrays import Array, Json
from latent_agents.networks.features import FARTHEST_OFFSET, PRIOR_LEGS_PER_STRIDE
from latent_agents.networks.inference import Inference
from latent_agents.networks.layers import mlp
from latent_agents.networks.views import features_from


class GoalDistance(nn.Module):
    """L3P's V: the steps from one goal to another, whatever the rest of the state."""

    def __init__(self, features: Json, hidden: Sequence[int] = (128, 128)) -> None:
        super().__init__()
        self.features = features_from(features)
        self.network = mlp(self.features.size, hidden, 1)
        self.settings = {"features": features, "hidden": list(hidden)}

    def forward(self, starts: Tensor, goals: Tensor) -> Tensor:
        """Map two ``(..., goal_size)`` tensors to steps, shape ``(...)``."""
        return self.from_features(self.features(starts, goals))

    def from_features(self, features: Tensor) -> Tensor:
        """Like ``forward``, for features that were computed in full precision beforehand."""
        return self.features.to_steps(features, self.network(features))


class StateDistance(nn.Module):
    """L3P's D with the actor's own action: the steps from a full state to a goal."""

    def __init__(
        self,
        features: Json,
        action_size: int,
        actor: Sequence[int],
        critic: Sequence[int],
        activation: str,
    ) -> None:
        super().__init__()
        self.features = features_from(features)
        self.actor = mlp(self.features.actor_size, actor, action_size, activation)
        self.critic = mlp(self.features.size + action_size, critic, 1, activation)
        self.settings = {
            "features": features,
            "action_size": action_size,
            "actor": list(actor),
            "critic": list(critic),
            "activation": activation,
        }

    def forward(self, starts: Tensor, goals: Tensor, states: Tensor) -> Tensor:
        """Map positions, goals and ``(..., state_size)`` states to steps, shape ``(...)``."""
        features = self.features(starts, goals, states)
        actions = self.actor(self.features.for_actor(features)).tanh()
        output = self.critic(torch.cat([features, actions], -1))
        return self.features.to_steps(features, output)


class Reachability(nn.Module):
    """A planner's frozen estimate of steps, on NumPy arrays.

    Args:
        between_goals: Answers whenever there is no state to start from.
        from_state: Answers when there is one, as in the published planners.
    """

    _CHUNK = 4096  # Pairs per pass. Larger ones fall out of the cache.

    def __init__(
        self, between_goals: GoalDistance, from_state: StateDistance | None = None
    ) -> None:
        super().__init__()
        self.between_goals, self.from_state = between_goals, from_state
        self.leg_steps: int = between_goals.features.leg_steps
        self._raw = between_goals.features.raw
        self._least_pace = 0.0 if self._raw else PRIOR_LEGS_PER_STRIDE * self.leg_steps

    @cached_property
    def stride(self) -> Array:
        """The unit of each goal coordinate."""
        return self.between_goals.features.strides.std.numpy().astype(float)

    @property
    def settings(self) -> Json:
        """What ``from_settings`` needs."""
        return {name: network.settings for name, network in self.named_children()}

    @classmethod
    def from_settings(cls, settings: Json) -> Self:
        """Build the networks, untrained."""
        from_state = StateDistance(**settings["from_state"]) if "from_state" in settings else None
        return cls(GoalDistance(**settings["between_goals"]), from_state)

    def steps(self, starts: Array, goals: Array, states: Array | None = None) -> Array:
        """Return the steps from each start to its goal. Leading axes are broadcast."""
        inputs = (
            [starts, goals]
            if self.from_state is None or states is None
            else [starts, goals, states]
        )
        shape = np.broadcast(starts, goals).shape[:-1]
        rows = max(1, self._CHUNK // max(1, math.prod(shape[1:])))
        if not shape or shape[0] <= rows:
            return self._steps(*inputs)
        inputs = [np.broadcast_to(part, (*shape, part.shape[-1])) for part in inputs]
        chunks = ([part[at : at + rows] for part in inputs] for at in range(0, shape[0], rows))
        return np.concatenate([self._steps(*chunk) for chunk in chunks])

    def _steps(self, starts: Array, goals: Array, states: Array | None = None) -> Array:
        offsets = (goals - starts) / self.stride
        lengths = np.sqrt(np.square(offsets).sum(axis=-1, keepdims=True))
        if states is None and not self._raw:
            steps = self._without_torch(starts, offsets, lengths)
        else:
            given = [starts, goals] if states is None else [starts, goals, states]
            inputs = (
                np.broadcast_to(part, (*offsets.shape[:-1], part.shape[-1])) for part in given
            )
            network = self.between_goals if states is None else self.from_state
            assert network is not None
            steps = Inference(network)(*inputs).astype(float)
        # Goals within the reward radius are 0 steps apart, and a chain of them would be free.
        return np.maximum(steps, 0) + self._least_pace * lengths[..., 0]

    @cached_property
    def _weights(self) -> tuple[Array, Array, list[tuple[Array, Array]]]:
        """The origin, the frequencies and each layer of the network between goals, as copies."""
        features = self.between_goals.features
        layers = [layer for layer in self.between_goals.network if isinstance(layer, nn.Linear)]
        arrays = [
            (layer.weight.numpy(force=True), layer.bias.numpy(force=True)) for layer in layers
        ]
        return (
            features.strides.mean.numpy().copy(),
            features.frequencies.numpy() / self.stride[:, None],
            [(weight.T.copy(), bias.copy()) for weight, bias in arrays],
        )

    def _without_torch(self, starts: Array, offsets: Array, lengths: Array) -> Array:
        """Return what ``between_goals`` does. On a follower's few pairs, torch takes far longer."""
        (origin, frequencies, layers), size = self._weights, offsets.shape[-1]
        shrink = FARTHEST_OFFSET / np.maximum(lengths, FARTHEST_OFFSET)
        phases, count = ((starts - origin) @ frequencies).astype(np.float32), frequencies.shape[1]
        seen = np.empty((*offsets.shape[:-1], 1 + size + 2 * count), np.float32)
        seen[..., :1], seen[..., 1 : 1 + size] = lengths * shrink, offsets * shrink
        seen[..., -2 * count : -count], seen[..., -count:] = np.sin(phases), np.cos(phases)
        values = seen.reshape(-1, seen.shape[-1])
        for weight, bias in layers[:-1]:
            values = values.dot(weight)
            values += bias
            np.maximum(values, 0, out=values)
        output = (values @ layers[-1][0] + layers[-1][1]).reshape(seen.shape[:-1])
        return self.leg_steps * output + self._least_pace * seen[..., 0]
