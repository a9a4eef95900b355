"""What a step-counting network reads, and the units that this is measured in."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from latent_agents.arrays import Array, Json
from latent_agents.networks.layers import Standardize, rounding

PRIOR_LEGS_PER_STRIDE = 1 / 3
"""An optimistic pace. It gives untrained networks a slope, and trained ones a lower bound."""

_FREQUENCIES = 32
_FREQUENCY_SCALE = 1.5  # Radians per stride.
FARTHEST_OFFSET = 4.0  # Strides. Farther goals look like this one, so nothing is extrapolated.
LARGEST_STATE = 5.0  # Standard deviations. What was mostly at rest had tiny ones.


def measure_stride(displacements: Array, goals: Array) -> Array:
    """Return the natural unit of each goal coordinate: how far it moves in a brisk trip.

    Args:
        displacements: Changes of the achieved goal over one horizon, shape ``(n, goal_size)``.
        goals: Goals of any kind. Their spread stands in for a coordinate that never moved.
    """
    sizes, spread = np.abs(displacements), goals.std(axis=0, dtype=float)
    noise = rounding(torch.tensor(goals)) * np.abs(goals).max(axis=0)
    moved = sizes > 1e-3 * spread + noise
    fallback = np.where(spread > noise, spread, 1.0)
    return np.array(
        [
            np.quantile(size[mask], 0.9) if mask.any() else default
            for size, mask, default in zip(sizes.T, moved.T, fallback, strict=True)
        ]
    )


class Seen(NamedTuple):
    """Features, and for each row the frame in which the networks see and act, if there are any."""

    features: Tensor
    frames: Tensor | None = None


class Rows(NamedTuple):
    """Episodes laid end to end, as float64 arrays. ``ends`` are the last rows, without actions."""

    goals: Array
    desired: Array
    states: Array
    actions: Array
    ends: Array


class Features(nn.Module):
    """The inputs of a step-counting network, free of the env's units. Nothing here is trained.

    They are the distance and offset to the goal in strides, Fourier features of the position,
    which let a small network learn walls, and the standardised state. Inputs may be float64, and
    are rounded only once they are centred.

    Args:
        state_size: 0 for a network that sees goals alone.
        goal_size: Numbers in a goal.
        leg_steps: The task's time scale.
        raw: Pass state, position and goal on unchanged instead, as the L3P paper does.
    """

    frequencies: Tensor

    def __init__(self, state_size: int, goal_size: int, leg_steps: int, raw: bool = False) -> None:
        super().__init__()
        self.state_size, self.goal_size = state_size, goal_size
        self.leg_steps, self.raw = leg_steps, raw
        of_goals = 2 * goal_size if raw else 1 + goal_size + 2 * _FREQUENCIES
        self.size = self.actor_size = of_goals + state_size
        self.strides = Standardize(goal_size)
        self.state = Standardize(state_size)
        scale = _FREQUENCY_SCALE * (2 / goal_size) ** 0.5
        self.register_buffer("frequencies", scale * torch.randn(goal_size, _FREQUENCIES))

    @property
    def settings(self) -> Json:
        """What builds these features again."""
        names = ("state_size", "goal_size", "leg_steps", "raw")
        return {name: getattr(self, name) for name in names}

    def measure(self, stride: Array, goals: Array, states: Array | None = None) -> None:
        """Take the units from visited goals and states."""
        self.strides.mean.copy_(torch.as_tensor(goals.mean(axis=0, dtype=float)))
        self.strides.std.copy_(torch.as_tensor(stride))
        if states is not None:
            self.state.fit(torch.as_tensor(states))

    def measure_rows(self, rows: Rows) -> None:
        """After ``measure``, find in whole episodes whatever else these features need."""

    def forward(self, starts: Tensor, goals: Tensor, states: Tensor | None = None) -> Tensor:
        """Map ``(..., goal_size)`` positions and goals, and any states, to ``(..., size)``."""
        return self.see(starts, goals, states).features

    def see(self, starts: Tensor, goals: Tensor, states: Tensor | None = None) -> Seen:
        """Like ``forward``, for a caller that goes on to act."""
        if self.raw:
            parts = [starts, goals] if states is None else [starts, goals, states]
            return Seen(torch.cat(parts, -1).float())
        parts = self._of_goals(starts, goals)
        return Seen(torch.cat(parts if states is None else [*parts, self.state(states)], -1))

    def for_actor(self, features: Tensor) -> Tensor:
        """Return the part of the features that an actor reads, shape ``(..., actor_size)``."""
        return features[..., -self.actor_size :]

    def to_env(self, actions: Tensor, frames: Tensor | None) -> Tensor:
        """Map an actor's ``(n, action_size)`` actions to the env's."""
        return actions

    def from_env(self, actions: Tensor, frames: Tensor | None) -> Tensor:
        """Invert ``to_env``."""
        return actions

    def to_steps(self, features: Tensor, output: Tensor) -> Tensor:
        """Read a network's ``(..., 1)`` output on these features as steps, shape ``(...)``."""
        output = output.float().squeeze(-1)
        if self.raw:
            return output
        return self.leg_steps * output.add(features[..., 0], alpha=PRIOR_LEGS_PER_STRIDE)

    def _of_goals(self, starts: Tensor, goals: Tensor) -> list[Tensor]:
        strides = self.strides
        offsets = (goals - starts).float() / strides.std
        distances = torch.linalg.vector_norm(offsets, dim=-1, keepdim=True)
        shrink = (FARTHEST_OFFSET / distances).clamp_(max=1)
        phases = strides(starts) @ self.frequencies
        return [distances * shrink, offsets * shrink, phases.sin(), phases.cos()]
