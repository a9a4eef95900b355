"""Step one of the pipeline: networks that say how many steps one goal is from another."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from latent_agents.arrays import Array, Batch, side_by_side
from latent_agents.envs.bodies import BODIES
from latent_agents.training.capture import Inference
from latent_agents.training.networks import Standardize, mlp

PRIOR_LEGS_PER_STRIDE = 1 / 3
"""An optimistic pace. It gives untrained networks a slope, and trained ones a lower bound."""

_FREQUENCIES = 32
_FRAME_UNIT = 64  # A power of two, so that a frame's number is exact among the features.
_FREQUENCY_SCALE = 1.5  # Radians per stride.
_FARTHEST_OFFSET = 4.0  # Strides. Farther goals look like this one, so nothing is extrapolated.


def measure_stride(displacements: Array, goals: Array) -> Array:
    """Return the natural unit of each goal coordinate: how far it moves in a brisk leg.

    Args:
        displacements: Changes of the achieved goal over one leg, shape ``(n, goal_size)``.
        goals: Goals of any kind. Their spread stands in for a coordinate that never moved.
    """
    sizes, spread = np.abs(displacements), goals.std(axis=0)
    moved = sizes > 1e-3 * spread + 1e-12
    fallback = np.where(spread > 1e-6 * np.abs(goals).max(axis=0), spread, 1.0)
    return np.array(
        [
            np.quantile(size[mask], 0.9) if mask.any() else default
            for size, mask, default in zip(sizes.T, moved.T, fallback, strict=True)
        ]
    )


def state_keys(keys: Iterable[str]) -> list[str]:
    """Return all of an observation's keys but the goals', in the order that networks read them."""
    return sorted(set(keys) - {"achieved_goal", "desired_goal"})


def state_of(observation: Batch) -> Array:
    """Return all of a batch of observations but its goals, shape ``(n, state_size)``."""
    return side_by_side(observation, state_keys(observation))


class Features(nn.Module):
    """The inputs of a step-counting network, free of the env's units. Nothing here is trained.

    They are the distance and offset to the goal in strides, Fourier features of the position,
    which let a small network learn walls, and the standardised state. For a known body, its own
    view replaces that state and is all that an actor reads, so one skill serves every place.

    Args:
        state_size: 0 for a network that sees goals alone.
        goal_size: Numbers in a goal.
        leg_steps: The task's time scale.
        raw: Pass state, position and goal on unchanged instead, as the L3P paper does.
        body: A name in ``BODIES``.
    """

    frequencies: Tensor

    def __init__(
        self,
        state_size: int,
        goal_size: int,
        leg_steps: int,
        raw: bool = False,
        body: str | None = None,
    ) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {
            "state_size": state_size,
            "goal_size": goal_size,
            "leg_steps": leg_steps,
            "raw": raw,
            "body": body,
        }
        self.leg_steps, self.raw = leg_steps, raw
        self.body = None if body is None else BODIES[body]()
        self._of_goals = 2 * goal_size if raw else 1 + goal_size + 2 * _FREQUENCIES
        self.size = self._of_goals + (1 + self.body.size if self.body else state_size)
        self.actor_size = self.body.size if self.body else self.size
        self.strides = Standardize(goal_size)
        self.state = Standardize(state_size)
        scale = _FREQUENCY_SCALE * (2 / goal_size) ** 0.5
        self.register_buffer("frequencies", scale * torch.randn(goal_size, _FREQUENCIES))

    def measure(self, stride: Array, goals: Array, states: Array | None = None) -> None:
        """Take the units from visited goals and states."""
        self.strides.mean.copy_(torch.as_tensor(goals.mean(axis=0)))
        self.strides.std.copy_(torch.as_tensor(stride))
        if states is not None:
            self.state.fit(torch.as_tensor(states))

    def forward(self, starts: Tensor, goals: Tensor, states: Tensor | None = None) -> Tensor:
        """Map ``(..., goal_size)`` positions and goals, and any states, to ``(..., size)``."""
        if self.raw:
            return torch.cat([starts, goals] if states is None else [starts, goals, states], -1)
        offsets = (goals - starts) / self.strides.std
        distances = torch.linalg.vector_norm(offsets, dim=-1, keepdim=True)
        shrink = (_FARTHEST_OFFSET / distances).clamp_(max=1)
        phases = self.strides(starts) @ self.frequencies
        parts = [distances * shrink, offsets * shrink, phases.sin(), phases.cos()]
        if states is not None and self.body:
            own = states.flatten(0, -2)[:, : self.body.state_size]
            view = self.body.view(own, (goals - starts).flatten(0, -2))
            inputs, frames, detours = (part.unflatten(0, states.shape[:-1]) for part in view)
            parts[0] = parts[0] + detours / self.strides.std.mean()
            parts += [frames / _FRAME_UNIT, inputs]
        elif states is not None:
            parts.append(self.state(states))
        return torch.cat(parts, -1)

    def for_actor(self, features: Tensor) -> Tensor:
        """Return the part of the features that an actor reads, shape ``(..., actor_size)``."""
        return features[..., -self.actor_size :]

    def to_env(self, features: Tensor, actions: Tensor) -> Tensor:
        """Map an actor's ``(n, action_size)`` actions on these features to the env's."""
        return self.body.to_env(actions, self._frames(features)) if self.body else actions

    def from_env(self, features: Tensor, actions: Tensor) -> Tensor:
        """Invert ``to_env``."""
        return self.body.from_env(actions, self._frames(features)) if self.body else actions

    def to_steps(self, features: Tensor, output: Tensor) -> Tensor:
        """Read a network's ``(..., 1)`` output on these features as steps, shape ``(...)``."""
        output = output.float().squeeze(-1)
        if self.raw:
            return output
        return self.leg_steps * output.add(features[..., 0], alpha=PRIOR_LEGS_PER_STRIDE)

    def _frames(self, features: Tensor) -> Tensor:
        return (features[:, self._of_goals, None] * _FRAME_UNIT).long()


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
        return self.between_goals.features.strides.std.numpy()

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
