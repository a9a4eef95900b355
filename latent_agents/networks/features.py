"""What a step-counting network reads, and the units that this is measured in."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from latent_agents.arrays import Array
from latent_agents.envs.bodies import BODIES
from latent_agents.networks.layers import Standardize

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
            return torch.cat(
                [starts, goals] if states is None else [starts, goals, states], -1
            ).float()
        offsets = (goals - starts).float() / self.strides.std
        distances = torch.linalg.vector_norm(offsets, dim=-1, keepdim=True)
        shrink = (_FARTHEST_OFFSET / distances).clamp_(max=1)
        phases = self.strides(starts) @ self.frequencies
        parts = [distances * shrink, offsets * shrink, phases.sin(), phases.cos()]
        if states is not None and self.body:
            own = states.flatten(0, -2)[:, : self.body.state_size]
            view = self.body.view(own.float(), (goals - starts).float().flatten(0, -2))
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
