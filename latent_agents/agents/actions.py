"""The map between an env's actions and a network's outputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from gymnasium import spaces

from latent_agents.arrays import Array
from latent_agents.data.episodes import Episodes

_LOOSE = 50  # Bounds this many times as wide as the data's actions say nothing of their size.
_SLACK = 0.1  # The share of their range by which further data's actions may overshoot.


@dataclass(frozen=True, eq=False)
class ActionCode:
    """Scales continuous actions to [-1, 1], and numbers discrete ones from 0.

    Attributes:
        space: The env's.
        low: The action that -1 stands for, or the first choice; shape ``(size,)``.
        high: The action that 1 stands for, or the last choice.
    """

    space: spaces.Space
    low: Array
    high: Array

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        """Use the space's bounds, or the data's where those are missing or far too wide."""
        space = episodes.task.action_space
        if isinstance(space, spaces.Discrete):
            return cls(space, np.array([space.start]), np.array([space.start + space.n - 1]))
        assert isinstance(space, spaces.Box)
        taken = np.delete(episodes.actions, episodes.ends, axis=0)
        seen = np.array([taken.min(axis=0), taken.max(axis=0)], float)
        stated = np.array([space.low.ravel(), space.high.ravel()], float)
        loose = stated[1] / 2 - stated[0] / 2 > _LOOSE * (seen[1] / 2 - seen[0] / 2)
        return cls(space, *np.where(loose, seen, stated))

    @property
    def is_discrete(self) -> bool:
        """Whether an action is one choice among several."""
        return isinstance(self.space, spaces.Discrete)

    @property
    def size(self) -> int:
        """The outputs that a network needs: one for each number or choice."""
        return spaces.flatdim(self.space)

    def covers(self, other: ActionCode) -> bool:
        """Whether this code can give the other's actions, near enough."""
        slack = 0 if self.is_discrete else _SLACK * (self.high - self.low)
        return bool(((other.low >= self.low - slack) & (other.high <= self.high + slack)).all())

    def encode(self, actions: Array) -> Array:
        """Map ``(n, action_size)`` actions to scaled ones, or to ``n`` indices."""
        if self.is_discrete:
            return (actions[:, 0] - self.low).astype(np.int64).clip(0, self.size - 1)
        middle, half_width = (self.low + self.high) / 2, (self.high - self.low) / 2
        scaled = np.zeros(actions.shape, np.float32)
        return np.divide(actions - middle, half_width, scaled, where=half_width > 0).clip(-1, 1)

    def decode(self, outputs: Array) -> Array:
        """Map ``(n, size)`` scaled actions, or scores of choices, to the env's actions."""
        if self.is_discrete:
            return outputs.argmax(axis=1) + self.low
        actions = (self.low + self.high) / 2 + (self.high - self.low) / 2 * outputs
        if np.issubdtype(self.space.dtype, np.integer):
            actions = actions.round()
        return actions.astype(self.space.dtype).reshape(-1, *self.space.shape or ())
