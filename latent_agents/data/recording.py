"""Holding the steps of a batch of envs exactly as they came, and cutting them into episodes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv
from tqdm.auto import trange

from latent_agents.arrays import Array, Batch, Info
from latent_agents.interop.access import attribute
from latent_agents.interop.task import Task
from latent_agents.interop.wrapper_order import reset_info
from latent_agents.planning import substitute_goals

_VEC_ENV_INFOS = frozenset({"TimeLimit.truncated", "terminal_observation", "episode"})

_Columns = dict[tuple[str, ...], Array]
"""Arrays by their path in an episode, such as ``("observations", "achieved_goal")``."""


class Recording:
    """The steps of a batch of envs as ``(time, env, ...)`` arrays.

    Args:
        batch: The envs.
        task: Has the part of their observations to keep.
        steps: How many to take in all.
        keeps_infos: Also keep the numeric infos that every step has.
    """

    def __init__(self, batch: VecEnv, task: Task, steps: int, keeps_infos: bool) -> None:
        self._batch, self._task, self._wanted, self._keeps_infos = batch, task, steps, keeps_infos
        self._keys = list(_parts(task.observation_space))
        self._with_goal = attribute(batch, "with_goal")
        self._length, self._time = math.ceil(steps / batch.num_envs), 0
        self._columns: _Columns = {}  # What each step returned, before any reset.
        self._firsts: dict[tuple[int, int], _Columns] = {}  # What a reset at (time, env) returned.

    @property
    def steps(self) -> int:
        """How many are whole, however ``run`` ended."""
        return min(self._wanted, self._time * self._batch.num_envs)

    def run(self, agent: PolicyPredictor, progress_bar: bool) -> None:
        """Step the envs."""
        batch = self._batch
        observation: Any = batch.reset()
        state, dones = None, np.ones(batch.num_envs, dtype=bool)
        for time in trange(self._length, desc="collect", disable=not progress_bar):
            for row in np.flatnonzero(dones).tolist():
                seen = {key: part[row : row + 1] for key, part in _parts(observation).items()}
                first = self._seen(seen, [reset_info(batch, row)])
                self._firsts[time, row] = {key: part[0] for key, part in first.items()}
            actions, state = agent.predict(observation, state, dones, deterministic=False)
            taken = np.array(actions)  # An env may clip its action in place.
            observation, rewards, dones, infos = batch.step(actions)
            cut = np.array([info.get("TimeLimit.truncated", False) for info in infos])
            step = {
                ("actions",): taken,
                ("rewards",): np.asarray(rewards, float),
                ("terminations",): dones & ~cut,
                ("truncations",): cut,
            }
            self._store(time, step | self._seen(_parts(observation), infos))

    def episodes(self, end_at_new_goals: bool) -> Iterator[EpisodeBuffer]:
        """Yield the episodes of each env in turn, perhaps cut wherever a goal is replaced."""
        for row in range(math.ceil(self.steps / self._time)):
            length = min(self._time, self.steps - row * self._time)
            stream = {key: column[:length, row] for key, column in self._columns.items()}
            ended, cut = stream["terminations",], stream["truncations",]
            cut[-1] |= ~ended[-1]
            if end_at_new_goals:
                goals = stream["observations", "desired_goal"]
                cut[:-1] |= (goals[1:] != goals[:-1]).any(axis=1) & ~ended[:-1]
            start = reset = 0
            for end in (1 + np.flatnonzero(ended | cut)).tolist():
                if first := self._firsts.get((start, row)):
                    reset = start
                # A VecEnv hides a time limit that is met on a terminal step.
                cut[end - 1] |= end - reset == self._task.time_limit
                first = first or {key: column[start - 1] for key, column in stream.items()}
                yield self._episode(first, {key: part[start:end] for key, part in stream.items()})
                start = end

    def _store(self, time: int, step: _Columns) -> None:
        if time == 0:
            for key, values in step.items():
                self._columns[key] = np.zeros((self._length, *values.shape), values.dtype)
        for key, column in list(self._columns.items()):
            if key[0] == "infos" and (key not in step or step[key].shape != column.shape[1:]):
                del self._columns[key]
                continue
            if not np.can_cast(step[key].dtype, column.dtype):  # As when 0 is followed by 0.5.
                column = self._columns[key] = column.astype(np.result_type(column, step[key]))
            column[time] = step[key]
        self._time = time + 1

    def _seen(self, observation: Batch, infos: Sequence[Info]) -> _Columns:
        """Return copies of observations and infos, with ended episodes' last observations."""
        seen = {key: np.array(observation[key]) for key in self._keys}
        for row, info in enumerate(infos):
            if "terminal_observation" in info:
                for key, part in seen.items():
                    part[row] = _parts(info["terminal_observation"])[key]
        if "task_goal" in infos[0] and "desired_goal" in seen:
            goals = np.array([info["task_goal"] for info in infos])
            seen = substitute_goals(seen, goals, self._with_goal)
        columns: _Columns = {("observations", key): part for key, part in seen.items()}
        return columns | dict(_numbers(infos, ("infos",)) if self._keeps_infos else ())

    def _episode(self, first: _Columns, steps: _Columns) -> EpisodeBuffer:
        fields: dict[str, Any] = {}
        for path, values in steps.items():
            if len(path) > 1:
                row = first.get(path)
                if row is None or row.shape != values.shape[1:]:  # An info that a reset lacks.
                    row = np.zeros_like(values[0])
                values = np.concatenate([row[None], values])
            group = fields
            for name in path[:-1]:
                group = group.setdefault(name, {})
            group[path[-1]] = values
        space = self._task.observation_space
        if not isinstance(space, spaces.Dict):
            parts = tuple(fields["observations"][key] for key in self._keys)
            fields["observations"] = parts if isinstance(space, spaces.Tuple) else parts[0]
        if isinstance(self._task.action_space, spaces.Tuple):
            fields["actions"] = tuple(fields["actions"].T)
        return EpisodeBuffer(**fields)


def _parts(whole: object) -> dict[str, Any]:
    """Return an observation, or its space, as named parts."""
    if isinstance(whole, tuple | spaces.Tuple):
        return {str(index): part for index, part in enumerate(whole)}
    return dict(whole) if isinstance(whole, Mapping) else {"observation": whole}


def _numbers(
    infos: Sequence[Mapping[str, object]], path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Yield what all infos hold, at any depth, as numbers of one shape."""
    for key in infos[0]:
        if not isinstance(key, str) or key in (*_VEC_ENV_INFOS, "", "."):
            continue
        values: list[Any] = [info.get(key) for info in infos]
        if all(isinstance(value, Mapping) for value in values):
            yield from _numbers(values, (*path, *key.split("/")))
            continue
        try:
            column = np.array(values)
        except ValueError, TypeError, RuntimeError:  # They differ in shape, or are no arrays.
            continue
        if column.dtype.kind in "biufc":
            yield (*path, *filter(None, key.split("/"))), column
