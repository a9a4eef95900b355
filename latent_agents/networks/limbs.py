"""Features for a robot with many joints, whose own motion is the goal's."""

import torch
from torch import Tensor

from latent_agents.arrays import Json
from latent_agents.networks.features import LARGEST_STATE, Features, Rows, Seen
from latent_agents.networks.heading import Heading, turn_from, turn_to

_NEAR = 0.4  # Strides. Beyond this, the near view of a goal shows only its direction.


class LimbFeatures(Features):
    """An actor reads the state and the way to the goal but not the place, so one gait serves all.

    If the state holds a ``Heading``, the actor sees both from there.

    Args:
        power: The share of the action range that is used.

    Attributes:
        radii: How far from a goal arrival holds, along each coordinate.
    """

    radii: Tensor

    def __init__(
        self, state_size: int, goal_size: int, leg_steps: int, raw: bool, power: float
    ) -> None:
        super().__init__(state_size, goal_size, leg_steps, raw)
        self.size += 2 + 2 * goal_size
        self.actor_size, self.power = state_size + 2 * goal_size, power
        self.heading = Heading(state_size)
        self.register_buffer("radii", torch.ones(goal_size))

    @property
    def settings(self) -> Json:
        """What builds these features again."""
        return super().settings | {"power": self.power}

    def measure_rows(self, rows: Rows) -> None:
        """Look for a heading, and measure the state as it is seen from there."""
        self.heading.measure(rows)
        if self.heading.is_found:
            self.state.fit(self.heading(torch.tensor(rows.states))[0])
            self.strides.std[:2] = self.strides.std[:2].mean()  # Else turns would change lengths.

    def see(self, starts: Tensor, goals: Tensor, states: Tensor | None = None) -> Seen:
        """Return the features: the heading, near and far views of the goal, and the state."""
        assert states is not None
        distances, offsets, *place = self._of_goals(starts, goals)
        states, headings = self.heading(states)
        far = turn_from(headings, offsets)
        near = far / distances.clamp(min=_NEAR) * self.goal_size**0.5
        state = self.state(states).clamp(-LARGEST_STATE, LARGEST_STATE)
        return Seen(torch.cat([distances, offsets, *place, headings, near, far, state], -1))

    def to_world(self, features: Tensor, vectors: Tensor) -> Tensor:
        """Turn ``(..., goal_size)`` vectors from the robot's axes into the goal's."""
        return turn_to(features[..., -self.actor_size - 2 : -self.actor_size], vectors)

    def to_env(self, actions: Tensor, frames: Tensor | None) -> Tensor:
        """Map an actor's ``(n, action_size)`` actions to the env's."""
        return actions * self.power

    def from_env(self, actions: Tensor, frames: Tensor | None) -> Tensor:
        """Invert ``to_env``."""
        return actions / self.power
