"""Features for a robot with many joints, whose own motion is the goal's."""

import torch
from torch import Tensor

from latent_agents.arrays import Json
from latent_agents.networks.features import LARGEST_STATE, Features, Seen

_NEAR = 0.4  # Strides. Beyond this, the near view of a goal shows only its direction.


class LimbFeatures(Features):
    """An actor reads the state and the way to the goal but not the place, so one gait serves all.

    Args:
        power: The share of the action range that is used.
    """

    def __init__(
        self, state_size: int, goal_size: int, leg_steps: int, raw: bool, power: float
    ) -> None:
        super().__init__(state_size, goal_size, leg_steps, raw)
        self.size += 2 * goal_size
        self.actor_size, self.power = state_size + 2 * goal_size, power

    @property
    def settings(self) -> Json:
        """What builds these features again."""
        return super().settings | {"power": self.power}

    def see(self, starts: Tensor, goals: Tensor, states: Tensor | None = None) -> Seen:
        """Return the features: near and far views of the goal, and the state."""
        assert states is not None
        distances, offsets, *place = self._of_goals(starts, goals)
        near = offsets / distances.clamp(min=_NEAR) * self.goal_size**0.5
        state = self.state(states).clamp(-LARGEST_STATE, LARGEST_STATE)
        return Seen(torch.cat([distances, offsets, *place, near, offsets, state], -1))

    def to_env(self, actions: Tensor, frames: Tensor | None) -> Tensor:
        """Map an actor's ``(n, action_size)`` actions to the env's."""
        return actions * self.power

    def from_env(self, actions: Tensor, frames: Tensor | None) -> Tensor:
        """Invert ``to_env``."""
        return actions / self.power
