"""Step one of the pipeline: networks that say how many steps one goal is from another."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from latent_agents.arrays import Array
from latent_agents.networks.features import PRIOR_LEGS_PER_STRIDE, Features
from latent_agents.networks.inference import Inference
from latent_agents.networks.layers import mlp


class GoalDistance(nn.Module):
    """L3P's V: the steps from one goal to another, whatever the rest of the state."""

    def __init__(self, features: dict[str, Any], hidden: Sequence[int] = (128, 128)) -> None:
        super().__init__()
        self.features = Features(**features)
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
        features: dict[str, Any],
        action_size: int,
        actor: Sequence[int],
        critic: Sequence[int],
        activation: str,
    ) -> None:
        super().__init__()
        self.features = Features(**features)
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
        self._infer_between_goals = Inference(between_goals)
        if from_state is not None:
            self._infer_from_state = Inference(from_state)

    @cached_property
    def stride(self) -> Array:
        """The unit of each goal coordinate."""
        return self.between_goals.features.strides.std.numpy().copy()

    @property
    def settings(self) -> dict[str, Any]:
        """What ``from_settings`` needs."""
        return {name: network.settings for name, network in self.named_children()}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """Build the networks, untrained."""
        from_state = StateDistance(**settings["from_state"]) if "from_state" in settings else None
        return cls(GoalDistance(**settings["between_goals"]), from_state)

    def steps(self, starts: Array, goals: Array, states: Array | None = None) -> Array:
        """Return the steps from each start to its goal. Leading axes are broadcast."""
        if self.from_state is None or states is None:
            infer, inputs = self._infer_between_goals, [starts, goals]
        else:
            infer, inputs = self._infer_from_state, [starts, goals, states]
        offsets = (goals - starts) / self.stride
        shape = offsets.shape[:-1]
        tables = [np.empty((*(shape or (1,)), array.shape[-1]), np.float32) for array in inputs]
        for table, array in zip(tables, inputs, strict=True):
            table[...] = array
        rows = max(1, self._CHUNK // max(1, math.prod(shape[1:])))
        steps = np.empty(shape or (1,))
        for first in range(0, len(steps), rows):
            steps[first : first + rows] = infer(*(table[first : first + rows] for table in tables))
        steps = np.maximum(steps, 0).reshape(shape)
        if not self.between_goals.features.raw:
            # Goals within the reward radius are 0 steps apart, and a chain of them would be free.
            steps += PRIOR_LEGS_PER_STRIDE * self.leg_steps * np.sqrt(np.square(offsets).sum(-1))
        return steps
