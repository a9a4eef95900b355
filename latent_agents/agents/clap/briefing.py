"""What the decoder is told of its state and its goal, alike in training, imagining and acting."""

import torch
from torch import Tensor, nn

from latent_agents.agents.decision_transformer.windows import RecordedSteps
from latent_agents.bridge.encoder import BridgeEncoder
from latent_agents.bridge.maths import bridge_step
from latent_agents.networks.layers import Standardize

_SOFT_DIRECTION = 0.1  # A move this short, against the data's, has half a direction.
_FARTHEST = 1.5  # Goals beyond this many typical offsets differ only in direction.


def direction_and_length(moves: Tensor, longest: float = torch.inf) -> Tensor:
    """Map ``(..., size)`` moves, in units of typical ones, to ``(..., size + 1)`` inputs."""
    length = torch.linalg.vector_norm(moves, dim=-1, keepdim=True)
    return torch.cat([4 * moves / (length + _SOFT_DIRECTION), 4 * length.clamp(max=longest)], -1)


def drift_features(encoder: BridgeEncoder, latents: Tensor, targets: Tensor) -> Tensor:
    """Return the direction and the length of a bridge's next step, which is tiny in itself."""
    return direction_and_length((targets - latents) / encoder.speed)


def repinned_plans(encoder: BridgeEncoder, latents: Tensor, goals: Tensor) -> Tensor:
    """Return ``drift_features`` of the mean bridges from ``latents`` to ``goals``."""
    targets = bridge_step(latents, goals, encoder.estimate_length(latents, goals))
    return drift_features(encoder, latents, targets)


class Briefing(nn.Module):
    """Tells the decoder its whole state, and the bridge's next step.

    Attributes:
        state_size: The numbers in the states that ``forward`` returns.
        plan_size: Those in its plans.
        reads_bridge: Whether ``forward`` looks at the bridge, which is costly to work out.
    """

    reads_bridge = True

    def __init__(self, state_size: int, plan_size: int) -> None:
        super().__init__()
        self.state_size, self.plan_size = state_size, plan_size

    def measure(self, steps: RecordedSteps) -> None:
        """Take any units from the data."""

    def states_of(self, states: Tensor) -> Tensor:
        """Return what the decoder reads of raw states when it has no goal."""
        return states

    def aims(self, steps: RecordedSteps, points: Tensor, rows: Tensor, most: int) -> Tensor:
        """Return a hindsight goal for each row: one of ``points``, at most ``most`` steps later."""
        return points[steps.later(rows, most)]

    def forward(self, states: Tensor, goals: Tensor, bridge: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decoder's states and plans. All have the shape ``(..., size)``.

        Args:
            states: Raw. On data with goals they begin with the achieved goal.
            goals: Raw: where the bridges end.
            bridge: Their next steps.
        """
        return self.states_of(states), bridge


class OffsetBriefing(Briefing):
    """Tells the decoder the offset to its goal, and hides where it is.

    A body moves alike in every place, so all of the data then teaches one gait.
    """

    reads_bridge = False
    shown: Tensor

    def __init__(self, state_size: int, goal_size: int, hindsight: int) -> None:
        super().__init__(state_size, goal_size + 1)
        self._goal_size, self._hindsight = goal_size, hindsight
        self.offsets = Standardize(goal_size)
        self.register_buffer("shown", torch.ones(state_size, dtype=torch.float32))

    def measure(self, steps: RecordedSteps) -> None:
        """Measure the offsets to hindsight goals, and find the state's copies of its position."""
        rows, size = steps.draw(20_000), self._goal_size
        states = steps.states[rows]
        offsets = steps.states[steps.later(rows, self._hindsight), :size] - states[:, :size]
        self.offsets.fit(torch.cat([offsets, -offsets]))
        self.shown.copy_(~(states[:1000, :, None] == states[:1000, None, :size]).all(0).any(1))

    def states_of(self, states: Tensor) -> Tensor:
        """Return the states without their positions."""
        return states * self.shown

    def forward(self, states: Tensor, goals: Tensor, bridge: Tensor) -> tuple[Tensor, Tensor]:
        """Return the states without their positions, and the offsets."""
        offsets = self.offsets(goals - states[..., : self._goal_size])
        return self.states_of(states), direction_and_length(offsets, _FARTHEST)
