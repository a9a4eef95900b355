"""Features for a goal that is an object, which moves only when the robot touches it."""

import numpy as np
import torch
from torch import Tensor

from latent_agents.arrays import Json
from latent_agents.networks.features import FARTHEST_OFFSET, LARGEST_STATE, Features, Rows, Seen

_MOVING = 0.01  # Of the goals' spread, in one step.
_FEWEST_TOUCHES = 4
_CLOSER = 0.6  # At a touch, a hand is this much nearer to the object than usual, or more.


class TouchFeatures(Features):
    """Adds the way from the robot's hand to the object, if the state is found to hold a hand.

    That way counts towards the first estimate of steps, which draws the hand to the object before
    any reward is found. An actor reads no Fourier features, so one skill serves every place.

    Attributes:
        hand: For each goal coordinate, the index of the hand's among the state's.
        contact: How far apart the two are at a touch. Zero where no hand was found.
    """

    hand: Tensor
    contact: Tensor

    def __init__(self, state_size: int, goal_size: int, leg_steps: int, raw: bool = False) -> None:
        super().__init__(state_size, goal_size, leg_steps, raw)
        self.size += 4 * goal_size
        self.actor_size = state_size + 4 * goal_size
        self.register_buffer("hand", torch.zeros(goal_size, dtype=torch.long))
        self.register_buffer("contact", torch.zeros(goal_size))

    @property
    def settings(self) -> Json:
        """What builds these features again."""
        return super().settings | {"touch": True}

    def measure_rows(self, rows: Rows) -> None:
        """Find the hand, and widen the units to the scale on which it works.

        It is whatever comes close to the achieved goal just as that begins to move.
        """
        goals, desired, states, _, ends = rows
        # Chance nudges say little of how far an object must go.
        ways = np.quantile(np.abs(desired - goals), 0.75, axis=0)
        self.strides.std.clamp_(min=torch.tensor(ways).to(self.strides.std))
        moves = np.linalg.norm(np.diff(goals, axis=0, append=goals[-1:]), axis=1)
        moving = moves > _MOVING * np.linalg.norm(goals.std(axis=0))
        moving[ends] = False
        touches = np.flatnonzero(moving[1:] & ~moving[:-1]) + 2  # The row after each first move.
        if len(touches) < _FEWEST_TOUCHES:
            return
        self.state.fit(torch.tensor(np.vstack([states, np.resize(states[moving], states.shape)])))
        for axis, position in enumerate(goals.T):
            gaps = states - position[:, None]
            usual, close = (np.sqrt(np.square(each).mean(0)) for each in (gaps, gaps[touches]))
            # The object's own coordinates, perhaps rounded, are never far from it.
            is_apart = usual > 0.1 * position.std()
            ratios = np.divide(close, usual, out=np.ones_like(usual), where=is_apart)
            if ratios[found := ratios.argmin()] < _CLOSER:
                self.hand[axis] = found
                self.contact[axis] = max(close[found], 0.1 * usual[found])
                self.strides.std[axis].clamp_(min=usual[found])

    def see(self, starts: Tensor, goals: Tensor, states: Tensor | None = None) -> Seen:
        """Return the features: near and far views of the hand and the goal, and the state."""
        assert states is not None
        stride, has_hand = self.strides.std, self.contact > 0
        contact = torch.where(has_hand, self.contact, stride / 4)
        gaps, offsets = (
            (states[..., self.hand] - starts).float() * has_hand,
            (goals - starts).float(),
        )
        way, carry = (
            torch.linalg.vector_norm(each, dim=-1, keepdim=True)
            for each in (gaps / stride, offsets / contact)
        )
        distances, *parts = self._of_goals(starts, goals)
        far = torch.cat([gaps / stride, offsets / stride], -1).clamp(
            -FARTHEST_OFFSET, FARTHEST_OFFSET
        )
        near = 1.5 * torch.cat([2 * gaps / contact, offsets / contact], -1).tanh()
        state = self.state(states).clamp(-LARGEST_STATE, LARGEST_STATE)
        # An object at its goal needs no touch.
        return Seen(torch.cat([distances + way * carry.clamp(max=1), *parts, far, near, state], -1))
