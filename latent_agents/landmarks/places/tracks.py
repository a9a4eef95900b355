"""Episodes as a graph of places reads them: where the agent was, and where it jumped."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch

from latent_agents.arrays import Array, Batch, state_keys
from latent_agents.data.episodes import Episodes
from latent_agents.data.motion import step_sizes
from latent_agents.data.trajectories import Trajectories

VISITED_SAMPLE = 20_000  # How many stored steps the landmarks are chosen among.

_JUMP = 4  # A jump is this many times as long as a brisk step, and as the steps on either side.


@dataclass(frozen=True, eq=False)
class Tracks:
    """Achieved goals in the order of time.

    Attributes:
        positions: Shape ``(rows, goal_size)``, in float64.
        states: The rest of each row's observation.
        linked: Whether the next row is one step later in the same episode.
    """

    positions: Array
    states: Batch
    linked: Array

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        """Read episodes of a goal env, less any rows in which the position is missing."""
        seen = episodes.observations
        known = np.asarray(np.isfinite(seen["achieved_goal"]).all(axis=1))
        linked = np.append(known[1:], False)
        linked[episodes.ends] = False
        rows = slice(None) if known.all() else known
        states = {key: seen[key][rows] for key in state_keys(seen)}
        return cls(seen["achieved_goal"][rows].astype(float), states, linked[rows])

    @cached_property
    def brisk_step(self) -> Array:
        """How far each coordinate moves in one step, when it moves fast."""
        sizes = self._step_sizes().T
        return np.array([np.quantile(size[size > 0], 0.9) if size.any() else 1 for size in sizes])

    def _step_sizes(self) -> Array:
        return step_sizes(self.positions, np.flatnonzero(~self.linked))

    @cached_property
    def jumped(self) -> Array:
        """Whether the step from each row is a jump: a lone step far longer than any usual one."""
        lengths = np.linalg.norm(self._step_sizes() / self.brisk_step, axis=1)
        if not lengths.any():
            return lengths > 0
        beside = np.maximum(np.roll(lengths, 1), np.roll(lengths, -1))
        return lengths > _JUMP * np.maximum(beside, np.quantile(lengths[lengths > 0], 0.9))

    def sample(self, rng: np.random.Generator) -> Array:
        """Return some different rows, in random order."""
        count = len(self.positions)
        return rng.choice(count, min(count, VISITED_SAMPLE), replace=False)

    def pairs(self, count: int, fewest: int, most: int, rng: np.random.Generator) -> Array:
        """Return random rows, and rows ``fewest`` to ``most`` steps later: shape ``(2, count)``.

        No pair spans a jump. Where one comes first, or the episode's end, the pair ends there.
        """
        ends = np.flatnonzero(~self.linked | self.jumped)
        stretches = Trajectories(np.diff(ends, prepend=-1) - 1, torch.device("cpu"), rng)
        rows = stretches.draw(count)
        return torch.stack([rows, stretches.later(rows, most, fewest)]).numpy()

    def speed(self, steps: int, rng: np.random.Generator) -> float:
        """Return the ``brisk_step``s that each step gains over a fast run of so many."""
        before, after = self.positions[self.pairs(VISITED_SAMPLE, steps, steps, rng)]
        gains = np.linalg.norm((after - before) / self.brisk_step, axis=1)
        return float(np.quantile(gains[gains > 0], 0.9)) / steps if gains.any() else 0.0
