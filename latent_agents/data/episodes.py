"""Episodes in memory, checked once so that nothing later can misalign them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import minari
import numpy as np
from gymnasium import spaces

from latent_agents.arrays import Array, Batch
from latent_agents.data.minari_io import open_dataset
from latent_agents.data.minari_task import task_of
from latent_agents.interop.task import Task


@dataclass(frozen=True, repr=False)
class Episodes:
    """Episodes laid end to end. One of T steps takes T + 1 rows; its last has no action.

    Attributes:
        task: Where they come from.
        observations: float32, shape ``(rows, size)`` each. A Box is under ``"observation"``.
        actions: Shape ``(rows, action_size)``; zero in an episode's last row.
        rewards: Shape ``(rows,)``; likewise.
        lengths: The steps of each episode.
        terminated: Whether each ended for good, rather than being cut off.
    """

    task: Task
    observations: Batch
    actions: Array
    rewards: Array
    lengths: Array
    terminated: Array

    def __repr__(self) -> str:
        return f"Episodes({len(self.lengths)} episodes, {self.lengths.sum()} steps)"

    @classmethod
    def load(cls, source: "DatasetSource") -> "Episodes":
        """Load a dataset, or the episodes left in a filtered one. A remote id is downloaded."""
        if isinstance(source, Episodes):
            return source
        if not isinstance(source, str | minari.MinariDataset):
            raise TypeError(
                f"Expected a Minari id or a MinariDataset, not {type(source).__name__}."
            )
        dataset = open_dataset(source) if isinstance(source, str) else source
        return cls.join(dataset.iterate_episodes(), task_of(dataset))

    @classmethod
    def join(cls, episodes: Iterable[Any], task: Task) -> Self:
        """Check and join records that are shaped like Minari's ``EpisodeData``."""
        space = task.observation_space
        parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
        if not isinstance(task.action_space, spaces.Box):
            raise TypeError(
                f"Only continuous (Box) actions can be learned, not {task.action_space}."
            )
        if not all(isinstance(part, spaces.Box) for part in parts.values()):
            raise TypeError(f"Observations must be a Box or a dict of them, not {space}.")
        sizes = {key: spaces.flatdim(part) for key, part in parts.items()}
        sizes |= {"actions": spaces.flatdim(task.action_space), "rewards": 1}
        tables, terminated = [], []
        for episode in episodes:
            tables.append(_checked(episode, sizes))
            terminated.append(np.any(episode.terminations))
        if not tables:
            raise ValueError("The dataset has no episodes. If it was filtered, keep at least one.")
        lengths = np.array([len(table["actions"]) - 1 for table in tables])
        joined = {key: np.concatenate([table.pop(key) for table in tables]) for key in sizes}
        actions, rewards = joined.pop("actions"), joined.pop("rewards")[:, 0]
        result = cls(task, joined, actions, rewards, lengths, np.array(terminated))
        if (
            task.has_goals
        ):  # In the public maze data, row 0 still shows the previous episode's goal.
            joined["desired_goal"][result.starts] = joined["desired_goal"][result.starts + 1]
        return result

    @cached_property
    def starts(self) -> Array:
        """The first row of each episode."""
        return np.cumsum(self.lengths + 1) - self.lengths - 1

    @cached_property
    def ends(self) -> Array:
        """The last row of each episode."""
        return self.starts + self.lengths

    def per_row(self, values: Array) -> Array:
        """Repeat one value for each episode along its rows."""
        return np.repeat(values, self.lengths + 1)

    def returns_to_go(self) -> Array:
        """Return the undiscounted reward from each row to its episode's end."""
        to_the_very_end = np.cumsum(self.rewards[::-1], dtype=np.float64)[::-1]
        return (to_the_very_end - self.per_row(to_the_very_end[self.ends])).astype(np.float32)

    def pairs(self, gaps: Array, rng: np.random.Generator) -> Array:
        """Return random rows and those ``gaps`` later, or their episodes' last: ``(2, n)``."""
        first = rng.integers(len(self.rewards), size=len(gaps))
        last = self.ends[np.searchsorted(self.ends, first)]
        return np.stack([first, np.minimum(first + gaps, last)])


def _checked(episode: Any, sizes: Mapping[str, int]) -> Batch:
    """Return an episode's arrays as tables with one row more than it has steps."""
    seen = episode.observations
    given = dict(seen if isinstance(seen, Mapping) else {"observation": seen})
    given |= {"actions": episode.actions, "rewards": episode.rewards}
    steps, tables = len(episode.actions), {}
    fix = "Repair it, or leave it out with filter_episodes."
    if steps == 0:
        raise ValueError(f"Episode {episode.id} is empty. {fix}")
    for key, size in sizes.items():
        values = np.asarray(given.get(key, ()), dtype=np.float32)
        rows = steps if key in ("actions", "rewards") else steps + 1
        if len(values) != rows or values.size != rows * size:
            raise ValueError(
                f"Episode {episode.id} is misaligned: with {steps} actions, {key} needs {rows} "
                f"rows of {size}, but has shape {values.shape}. {fix}"
            )
        if not np.isfinite(values).all():
            raise ValueError(f"Episode {episode.id} has non-finite values in {key}. {fix}")
        tables[key] = np.zeros((steps + 1, size), np.float32)
        tables[key][:rows] = values.reshape(rows, size)
    return tables


DatasetSource = str | minari.MinariDataset | Episodes
