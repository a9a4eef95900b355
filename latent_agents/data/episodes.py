"""Episodes in memory, checked once so that nothing later can misalign them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import gymnasium as gym
import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from latent_agents.arrays import Array, Batch
from latent_agents.data import rows
from latent_agents.data.array_files import read_arrays
from latent_agents.data.lasting import lasting_coordinates
from latent_agents.data.minari_io import episodes_of, open_dataset
from latent_agents.data.minari_task import task_of
from latent_agents.data.spaces import own_task, require_fit, row_sizes, with_goal_spaces
from latent_agents.interop.task import Task

Achieved = Sequence[int] | Array | Literal["auto"] | None
NamedEnv = gym.Env | EnvSpec | str | None

_FILE_SUFFIXES = (".npz", ".npy", ".hdf5", ".h5", ".pkl")
_MAZE_RADIUS = 0.5  # No public maze counts a goal as reached from farther away.


@dataclass(frozen=True, repr=False, eq=False)
class Episodes:
    """Recorded episodes, which every offline learner takes. Use ``from_arrays`` or ``load``.

    They are laid end to end, in their own dtypes. An episode of T steps takes T + 1 rows: the last
    holds its final observation, and no action.

    Attributes:
        task: The spaces, and the env if it is known.
        observations: Shape ``(rows, size)`` for each key. A flat one is under ``"observation"``.
        actions: Shape ``(rows, action_size)``, or ``(rows, 1)`` for discrete ones.
        rewards: Shape ``(rows,)``; zero in an episode's last row, and where there are none.
        lengths: The steps of each episode.
        terminated: Whether each ended for good, rather than being cut off.
        achieved: The coordinates of a flat observation that were made its achieved goal.
    """

    task: Task
    observations: Batch
    actions: Array
    rewards: Array
    lengths: Array
    terminated: Array
    achieved: tuple[int, ...] | None = None

    def __repr__(self) -> str:
        return f"Episodes({len(self.lengths)} episodes, {self.lengths.sum()} steps)"

    @classmethod
    def from_arrays(
        cls,
        observations: rows.Observations,
        actions: ArrayLike,
        ends: ArrayLike,
        rewards: ArrayLike | None = None,
        achieved: Achieved = None,
        *,
        terminations: ArrayLike | None = None,
        next_observations: rows.Observations | None = None,
        env: NamedEnv = None,
    ) -> Self:
        """Take arrays that have one row for each step, episode after episode. They are copied.

        Args:
            observations: The observation before each action, as an array or a dict of arrays.
            actions: Floats are continuous actions, and integers are discrete ones.
            ends: True on each episode's last row.
            rewards: What each action earned.
            achieved: The coordinates of an observation that a goal names, or ``"auto"`` for those
                that last. It makes goal data of flat data.
            terminations: True where an episode ended for good. By default all were cut off.
            next_observations: The observation after each action. Only each episode's last is read;
                without them, the one before it stands in.
            env: An env or its id, which supplies the spaces. By default the actions' bounds are
                the data's.
        """
        given = {
            "observations": observations,
            "actions": actions,
            "ends": ends,
            "rewards": rewards,
            "terminations": terminations,
            "next_observations": next_observations,
        }
        return cls._from_rows(given)._described(achieved, env)

    @classmethod
    def load(
        cls,
        source: DatasetSource,
        achieved: Achieved = None,
        *,
        env: NamedEnv = None,
    ) -> Episodes:
        """Read an npz file as OGBench's, an HDF5 file as D4RL's, or a Minari dataset.

        Args:
            source: The path of a file or of a Minari dataset's folder, a Minari id, which is
                downloaded if it is not local, or a ``MinariDataset``, filtered or not.
            achieved: As in ``from_arrays``.
            env: Likewise. It replaces the env that a Minari dataset names.
        """
        if isinstance(source, Episodes):
            return source._described(achieved, env)
        if isinstance(source, str | os.PathLike):
            if (path := Path(source).expanduser()).is_file():
                return cls._from_rows(read_arrays(path))._described(achieved, env)
            is_path = not isinstance(source, str) or path.suffix in _FILE_SUFFIXES
            if is_path and not (path / "data").is_dir():
                raise FileNotFoundError(f"There is no data file at {path}.")
            source = open_dataset(os.fspath(source))
        if not isinstance(source, minari.MinariDataset):
            raise TypeError(
                "Expected Episodes, a path, a Minari id or a MinariDataset, not "
                f"{type(source).__name__}. Episodes.from_arrays takes arrays."
            )
        episodes = cls.join(episodes_of(source), task_of(source))
        return episodes._without_stale_goals()._described(achieved, env)

    @classmethod
    def join(cls, episodes: Iterable[minari.EpisodeData], task: Task) -> Self:
        """Check and join records that are shaped like Minari's ``EpisodeData``."""
        sizes = row_sizes(task)
        tables, terminated = [], []
        for episode in episodes:
            tables.append(rows.episode_tables(episode, sizes))
            terminated.append(np.any(episode.terminations))
        if not tables:
            raise ValueError("The dataset has no episodes. If it was filtered, keep at least one.")
        lengths = np.array([len(table["actions"]) - 1 for table in tables])
        joined = {key: np.concatenate([table.pop(key) for table in tables]) for key in sizes}
        actions, rewards = joined.pop("actions"), joined.pop("rewards")[:, 0]
        return cls(task, joined, actions, rewards, lengths, np.array(terminated))

    @cached_property
    def starts(self) -> Array:
        """The first row of each episode."""
        return np.cumsum(self.lengths + 1) - self.lengths - 1

    @cached_property
    def ends(self) -> Array:
        """The last row of each episode."""
        return self.starts + self.lengths

    def part(self, key: str) -> Array:
        """Return one key's observations. Data that names no goals aimed at where it ended."""
        if key == "desired_goal" and key not in self.observations:
            return self.per_row(self.observations["achieved_goal"][self.ends])
        return self.observations[key]

    def per_row(self, values: Array) -> Array:
        """Repeat one value for each episode along its rows."""
        return np.repeat(values, self.lengths + 1, axis=0)

    def returns_to_go(self) -> Array:
        """Return the undiscounted reward from each row to its episode's end."""
        to_the_very_end = np.cumsum(self.rewards[::-1], dtype=np.float64)[::-1]
        return to_the_very_end - self.per_row(to_the_very_end[self.ends])

    @classmethod
    def _from_rows(cls, given: dict[str, Any]) -> Self:
        """Take ``from_arrays``' arrays out of ``given``, to free each once it is copied."""
        actions = rows.numbers("actions", given.pop("actions"))
        if not actions.size:
            raise ValueError("actions is empty, so there is nothing to learn from.")
        count, is_dict = len(actions), isinstance(given["observations"], Mapping)
        seen = rows.parts("observations", given.pop("observations"), count)
        ends, final = rows.flags("ends", given["ends"], count), np.zeros(count, bool)
        if given["terminations"] is not None:
            final = rows.flags("terminations", given["terminations"], count)
        last = np.append(np.flatnonzero((ends | final)[:-1]), count - 1)
        finals = rows.final_observations(seen, given.pop("next_observations", None), last)
        task = own_task(seen, actions, is_dict)
        actions = rows.with_last_rows(actions, last, 0)
        tables = {key: rows.with_last_rows(seen.pop(key), last, finals[key]) for key in finals}
        rewards = np.zeros(len(actions), np.float32)
        if given.get("rewards") is not None:
            earned = rows.scalars("rewards", given["rewards"], count)
            rewards = rows.with_last_rows(earned, last, 0)[:, 0]
        return cls(task, tables, actions, rewards, np.diff(last, prepend=-1), final[last])

    def _described(self, achieved: Achieved, env: NamedEnv) -> Self:
        """Name the goal's coordinates and the env, which may be a flat one or a goal env."""
        if env is None:
            return self._with_goals(achieved)
        task = Task.of(env)
        data = self._with_goals(achieved) if task.has_goals else self
        require_fit(task, data.observations, np.delete(data.actions, data.ends, axis=0))
        return replace(data, task=task)._with_goals(None if task.has_goals else achieved)

    def _with_goals(self, achieved: Achieved) -> Self:
        if achieved is None:
            return self
        if self.task.has_goals or "observation" not in self.observations:
            raise ValueError(
                "achieved= picks coordinates of a flat observation, but these data have "
                f"{', '.join(self.observations)}. Leave it out."
            )
        flat = self.observations["observation"]
        if isinstance(achieved, str) and achieved == "auto":
            achieved = lasting_coordinates(flat, self.ends)
        size, chosen = flat.shape[1], np.asarray(achieved)
        if not (
            chosen.dtype.kind in "iu"
            and chosen.ndim == 1
            and chosen.size
            and -size <= chosen.min() <= chosen.max() < size
            and len(np.unique(chosen % size)) == len(chosen)
        ):
            raise ValueError(
                f'achieved must be "auto" or list different indices below {size}, got {achieved}.'
            )
        goals = flat[:, chosen]
        space = self.task.observation_space
        parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
        indices = tuple((chosen % size).tolist())
        task = replace(
            self.task, observation_space=with_goal_spaces(parts, goals), achieved=indices
        )
        observations = self.observations | {"achieved_goal": goals}
        return replace(self, task=task, observations=observations, achieved=indices)

    def _without_stale_goals(self) -> Self:
        """In the public maze data, an episode's first row still shows the goal just reached."""
        if self.task.maze is not None and self.task.has_goals:
            goals, first = self.observations["desired_goal"], self.starts
            away = np.linalg.norm(goals[first] - self.observations["achieved_goal"][first], axis=1)
            stale = first[away <= _MAZE_RADIUS]
            goals[stale] = goals[stale + 1]
        return self


type DatasetSource = str | os.PathLike[str] | minari.MinariDataset | Episodes
