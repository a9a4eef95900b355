"""Episodes that are still being recorded, in bounded memory."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from latent_agents.arrays import Array, Batch
from latent_agents.data.episodes import Episodes
from latent_agents.data.trajectories import Hindsight
from latent_agents.interop.task import Task

_LANE = 2**40  # A lane's rows are numbered on from this multiple of its index, and never again.
_RUNNING = 2**62  # The last row of an episode that has not ended.


class EpisodeRing(Hindsight):
    """The rows of ``Episodes``, written by a batch of envs. Each env has a ring of its own.

    Values keep their dtypes, on the CPU. Running episodes are drawn from too. The columns are
    indexed by ``slots(rows)``.

    Args:
        task: Has a dict of Boxes for its observations.
        lanes: How many envs write.
        size: How many steps are kept in all, less one for each episode.

    Attributes:
        terminated: Marks the last row of each episode that ended for good.
    """

    def __init__(self, task: Task, lanes: int, size: int) -> None:
        super().__init__(torch.Generator())
        assert isinstance(task.observation_space, spaces.Dict)
        self._task, self._capacity = task, size // lanes + 2
        rows = lanes * self._capacity
        self.observations = {
            key: np.zeros((rows, spaces.flatdim(part)), part.dtype)
            for key, part in task.observation_space.items()
        }
        self.actions = np.zeros((rows, spaces.flatdim(task.action_space)), np.float32)
        self.rewards, self.terminated = np.zeros(rows, np.float32), np.zeros(rows, bool)
        self._last = np.zeros(rows, np.int64)
        self._origin = _LANE * np.arange(lanes)
        # The rows of each lane's newest observation, and of its running episode's first.
        self._now, self._first = self._origin.copy(), self._origin.copy()

    def slots(self, rows: Array) -> Array:
        """Return where rows are kept."""
        lanes, counts = np.divmod(rows, _LANE)
        return lanes * self._capacity + counts % self._capacity

    def add(self, before: Batch, actions: Array, rewards: Array, after: Batch) -> None:
        """Write one step of every env."""
        here, there = self.slots(self._now), self.slots(self._now + 1)
        for key, column in self.observations.items():
            column[here] = before[key].reshape(len(here), -1)
            column[there] = after[key].reshape(len(here), -1)
        self.actions[here], self.rewards[here] = actions.reshape(len(here), -1), rewards
        self.terminated[here] = self.terminated[there] = False
        self._last[here] = self._last[there] = _RUNNING
        self._now += 1

    def end(self, ended: Array, terminated: Array) -> None:
        """End the running episodes of some envs, given as a mask."""
        for lane in np.flatnonzero(ended & (self._now > self._first)):
            last = self._now[lane]
            slots = self.slots(
                np.arange(max(self._first[lane], last - self._capacity + 1), last + 1)
            )
            self._last[slots], self.terminated[slots[-1]] = last, terminated[lane]
            self._first[lane] = self._now[lane] = last + 1

    def draw(self, count: int) -> Tensor:
        """Return random rows that have an action."""
        oldest = self._oldest()
        bounds = np.cumsum(self._now - oldest)
        rows, missing = np.empty(count, np.int64), np.arange(count)
        while len(missing):
            drawn = torch.randint(int(bounds[-1]), missing.shape, generator=self.generator).numpy()
            lanes = np.searchsorted(bounds, drawn, "right")
            rows[missing] = found = self._now[lanes] - bounds[lanes] + drawn
            missing = missing[self._last[self.slots(found)] == found]
        return torch.from_numpy(rows)

    def last_of(self, rows: Tensor) -> Tensor:
        """Return the last row of each row's episode, or its newest."""
        numbers = rows.numpy()
        newest = self._now[numbers // _LANE]
        return torch.from_numpy(np.minimum(self._last[self.slots(numbers)], newest))

    def episodes(self) -> tuple[Episodes, Array]:
        """Return a copy of all that is held, and the lane of each episode."""
        ends = self._now + (self._now > self._first)
        rows = np.concatenate([*map(np.arange, self._oldest(), ends, strict=True)])
        slots, is_last = self.slots(rows), self.last_of(torch.from_numpy(rows)).numpy() == rows
        observations = {key: column[slots] for key, column in self.observations.items()}
        actions, rewards = self.actions[slots], self.rewards[slots]
        actions[is_last] = rewards[is_last] = 0
        lengths = np.diff(np.flatnonzero(is_last), prepend=-1) - 1
        terminated = self.terminated[slots[is_last]]
        episodes = Episodes(self._task, observations, actions, rewards, lengths, terminated)
        return episodes, rows[is_last] // _LANE

    def extend(self, episodes: Episodes, lanes: Array) -> None:
        """Invert ``episodes``. If another number of envs wrote them, they are dealt out in turn."""
        if lanes.max(initial=0) + 1 != len(self._now):
            lanes = np.arange(len(lanes)) % len(self._now)
        for lane, first, last, terminated in zip(
            lanes, episodes.starts, episodes.ends, episodes.terminated, strict=True
        ):
            source = slice(max(first, last - self._capacity + 1), last + 1)
            self._now[lane] += source.stop - source.start - 1
            slots = self.slots(np.arange(self._first[lane], self._now[lane] + 1))
            for key, column in self.observations.items():
                column[slots] = episodes.observations[key][source]
            self.actions[slots] = episodes.actions[source]
            self.rewards[slots], self.terminated[slots] = episodes.rewards[source], False
            self.end(np.arange(len(self._now)) == lane, np.full(len(self._now), terminated))

    def _oldest(self) -> Array:
        """Return each lane's oldest row that is still held and has an action."""
        oldest = np.maximum(self._origin, self._now - self._capacity + 1)
        return oldest + ((self._last[self.slots(oldest)] == oldest) & (oldest > self._origin))
