"""Episodes on the training device, and the sampling of their rows and of hindsight goals."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from latent_agents.arrays import Array
from latent_agents.networks.seeding import torch_generator

_HELD_OUT_SHARE = 0.05
_FEWEST_TO_SPLIT = 10


class Hindsight(ABC):
    """Draws rows of episodes, and later rows as their goals, online and offline alike.

    An episode of T steps takes T + 1 rows in a run, of which the last has no action.
    """

    def __init__(self, generator: torch.Generator) -> None:
        self.generator, self._device = generator, generator.device

    @abstractmethod
    def draw(self, count: int) -> Tensor:
        """Return random rows that have an action."""

    @abstractmethod
    def last_of(self, rows: Tensor) -> Tensor:
        """Return the last row of each row's episode."""

    def below(self, limits: Tensor) -> Tensor:
        """Return a uniform integer from 0 up to, but without, each limit."""
        shares = torch.rand(
            limits.shape, generator=self.generator, dtype=torch.float32, device=self._device
        )
        return (shares.double() * limits).long()

    def later(self, rows: Tensor, most: int, at_least: int = 1) -> Tensor:
        """Return a uniform later row of each row's episode, ``at_least`` to ``most`` steps on."""
        last = self.last_of(rows)
        choices = ((last - rows).clamp(max=most) - at_least + 1).clamp(min=1)
        return torch.minimum(rows + at_least + self.below(choices), last)


class Trajectories(Hindsight):
    """Where each row's episode begins and ends, and which episodes are held out.

    Args:
        lengths: The steps of episodes laid end to end, each with one row more than that.
        device: Where rows are drawn.
        rng: Chooses the held-out episodes and seeds all draws.
    """

    def __init__(self, lengths: Array, device: torch.device, rng: np.random.Generator) -> None:
        super().__init__(torch_generator(rng, device))
        ends, rows = np.cumsum(lengths + 1) - 1, lengths + 1
        self.first, self.last = (
            torch.as_tensor(np.repeat(bounds, rows), device=device)
            for bounds in (ends - lengths, ends)
        )
        self._lengths, self._shuffled = lengths, rng.permutation(len(lengths))
        self.hold_out([])

    def hold_out(self, episodes: list[int] | None) -> list[int]:
        """Keep some episodes out of training, by default a random twentieth, and return them."""
        total = len(self._lengths)
        if episodes is None or max(episodes, default=0) >= total:
            count = max(int(_HELD_OUT_SHARE * total), total >= _FEWEST_TO_SPLIT)
            episodes = self._shuffled[:count].tolist()
        held_out = np.repeat(np.isin(np.arange(total), episodes), self._lengths + 1)
        has_action = np.ones_like(held_out)
        has_action[np.cumsum(self._lengths + 1) - 1] = False
        self._training, self._held_out = (
            torch.as_tensor(np.flatnonzero(has_action & part), device=self._device)
            for part in (~held_out, held_out)
        )
        return episodes

    @property
    def has_held_out(self) -> bool:
        """Whether any episode is kept out of training."""
        return bool(len(self._held_out))

    def draw(self, count: int, held_out: bool = False) -> Tensor:
        """Return random rows that have an action."""
        rows = self._held_out if held_out else self._training
        return rows[
            torch.randint(len(rows), (count,), generator=self.generator, device=self._device)
        ]

    def last_of(self, rows: Tensor) -> Tensor:
        """Return the last row of each row's episode."""
        return self.last[rows]
