"""Recording an agent, or the scripted maze controller, as a Minari dataset."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import minari
import numpy as np
import torch
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize
from tqdm.auto import trange

from latent_agents.arrays import Batch, as_parts
from latent_agents.data.minari_io import require_free_id, write_dataset
from latent_agents.envs.controllers import WaypointController
from latent_agents.interop.access import EnvSource, attribute, make_env
from latent_agents.interop.arrival import success_flags
from latent_agents.interop.batching import borrowed
from latent_agents.interop.normalization import with_statistics
from latent_agents.interop.task import Task
from latent_agents.planning import substitute_goals

_STEPS_PER_ENV = 10_000  # Each env leaves one cut-off episode, so short runs use few.
_MAX_ENVS = 64
_FIRST_ENV_SEED = 2**30  # Far above the seeds that people evaluate on.
_ADDED_KEYS = frozenset({"latent", "latent_target", "return_to_go", "timestep"})  # By our wrappers.
_VEC_ENV_INFOS = frozenset({"TimeLimit.truncated", "terminal_observation", "episode"})


def collect(
    dataset_id: str,
    env: EnvSource,
    agent: PolicyPredictor | Literal["shortest", "depth-first"] = "shortest",
    steps: int = 1_000_000,
    seed: int = 0,
    *,
    normalize: VecNormalize | None = None,
    infos: bool = False,
    progress_bar: bool = False,
) -> minari.MinariDataset:
    """Write a new local dataset of exactly ``steps`` steps. A failure leaves nothing behind.

    Args:
        dataset_id: Such as ``local/maze2d-large-v0``.
        env: Where to act. Under a planning wrapper the task's goal is recorded, not the subgoal.
        agent: Anything with SB3's ``predict``. Or the name of a path search for the scripted
            controller, which tours a point maze's random goals as in the public datasets; ``env``
            then gives the walls and becomes the dataset's evaluation env.
        steps: How many.
        seed: Decides the data, also where the agent samples its actions with torch.
        normalize: The ``VecNormalize`` that the agent was trained under.
        infos: Also store the numeric info values that every step has.
        progress_bar: Show one.
    """
    require_free_id(dataset_id)
    if steps < 1:
        raise ValueError(f"steps must be at least 1, got {steps}.")
    with borrowed(env, 1) as given:
        if unwrap_vec_normalize(given) is not None:
            raise ValueError(
                "A dataset holds raw observations and rewards. Pass the env without VecNormalize, "
                "and the statistics as normalize=."
            )
        task, base = Task.of(given), attribute(given, "unwrapped")
        spec = base.spec and replace(base.spec, max_episode_steps=task.time_limit)
    space = task.observation_space
    added = _ADDED_KEYS - getattr(base.observation_space, "spaces", {}).keys()
    if isinstance(space, spaces.Dict) and space.keys() & added:
        space = spaces.Dict({key: part for key, part in space.items() if key not in added})
        space = space if isinstance(base.observation_space, spaces.Dict) else space["observation"]
    task = replace(task, observation_space=space)
    # A spec that rebuilds an env with other spaces would mislead whoever recovers it.
    env_spec = eval_spec = spec if space == base.observation_space else None
    name, touring = type(agent).__name__, isinstance(agent, str)
    if isinstance(agent, str):
        if task.maze is None or task.shapes.get("observation") != (4,):
            raise ValueError(
                f"The scripted controller drives point mazes, not {task.name}. Give an agent."
            )
        name, agent = (
            f"{agent} waypoints",
            WaypointController(task.maze, agent, noise=0.5, seed=seed),
        )
        tour = {"maze_map": task.maze.to_map(), "reset_target": True, "max_episode_steps": -1}
        env = make_env(
            task.name if task.name.startswith("PointMaze") else "PointMaze_Large-v3", **tour
        )
        env_spec = env.spec
    with borrowed(env, min(_MAX_ENVS, math.ceil(steps / _STEPS_PER_ENV))) as batch:
        batch.seed(_FIRST_ENV_SEED + seed * _MAX_ENVS)
        recording = _Recording(batch, space, steps, infos)
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            recording.run(with_statistics(agent, normalize), touring, progress_bar)
    return write_dataset(dataset_id, recording.episodes(), task, env_spec, eval_spec, name)


class _Recording:
    """The steps of a batch of envs as ``(time, env, ...)`` arrays, to be cut into episodes."""

    def __init__(self, batch: VecEnv, space: spaces.Space[Any], steps: int, infos: bool) -> None:
        self._batch, self._space, self._steps, self._keeps_infos = batch, space, steps, infos
        self._with_goal = attribute(batch, "with_goal")
        self._length = math.ceil(steps / batch.num_envs)
        self._columns: Batch = {}  # What each step returned, before any reset.
        self._firsts: dict[tuple[int, int], Batch] = {}  # By (time, env): what a reset returned.

    def run(self, agent: PolicyPredictor, end_at_success: bool, progress_bar: bool) -> None:
        """Step the envs. ``end_at_success`` cuts episodes there without a reset."""
        batch = self._batch
        observation: Any = batch.reset()
        state, dones = None, np.ones(batch.num_envs, dtype=bool)
        for time in trange(self._length, desc="collect", disable=not progress_bar):
            for row in np.flatnonzero(dones).tolist():
                first = self._seen(observation, batch.reset_infos)
                self._firsts[time, row] = {key: part[row].copy() for key, part in first.items()}
            actions, state = agent.predict(observation, state, dones, deterministic=False)
            observation, rewards, dones, infos = batch.step(actions)
            cut = np.array([info.get("TimeLimit.truncated", False) for info in infos])
            terminations = dones & ~cut
            if end_at_success:
                cut |= np.array(success_flags(infos))
            step = self._seen(observation, infos)
            step |= {"actions": actions, "rewards": rewards, "ended": terminations, "cut": cut}
            for key, values in step.items():
                if time == 0:
                    self._columns[key] = np.zeros((self._length, *values.shape), values.dtype)
                if key in self._columns:
                    self._columns[key][time] = values
            for key in self._columns.keys() - step.keys():
                del self._columns[key]

    def episodes(self) -> Iterator[EpisodeBuffer]:
        """Yield the episodes of each env in turn, until they hold the wanted steps."""
        for row in range(math.ceil(self._steps / self._length)):
            length = min(self._length, self._steps - row * self._length)
            stream = {key: column[:length, row] for key, column in self._columns.items()}
            stream["cut"][-1] = not stream["ended"][-1]
            start = 0
            for end in (1 + np.flatnonzero(stream["ended"] | stream["cut"])).tolist():
                first = self._firsts.get((start, row)) or {
                    k: v[start - 1] for k, v in stream.items()
                }
                yield self._episode(first, {key: part[start:end] for key, part in stream.items()})
                start = end

    def _seen(self, observation: Any, infos: list[dict[str, Any]]) -> Batch:
        """Return observation and info columns, with ended episodes' last observations."""
        keys = self._space.keys() if isinstance(self._space, spaces.Dict) else ["observation"]
        seen = {f"observation/{key}": np.array(as_parts(observation)[key]) for key in keys}
        for row, info in enumerate(infos):
            for key in keys if "terminal_observation" in info else ():
                seen[f"observation/{key}"][row] = as_parts(info["terminal_observation"])[key]
        if "task_goal" in infos[0]:
            shown = {key: seen[f"observation/{key}"] for key in keys}
            goals = np.array([info["task_goal"] for info in infos])
            true = substitute_goals(shown, goals, self._with_goal)
            seen = {f"observation/{key}": part for key, part in true.items()}
        for key in infos[0].keys() - _VEC_ENV_INFOS if self._keeps_infos else ():
            if all(
                isinstance(info.get(key), int | float | np.generic | np.ndarray) for info in infos
            ):
                seen[f"info/{key}"] = np.array([info[key] for info in infos])
        return seen

    def _episode(self, first: Batch, steps: Batch) -> EpisodeBuffer:
        def group(prefix: str) -> Batch:  # An info that a reset lacks is zero in its row.
            return {
                key.removeprefix(prefix): np.insert(part, 0, first.get(key, 0), axis=0)
                for key, part in steps.items()
                if key.startswith(prefix)
            }

        observations: Any = group("observation/")
        return EpisodeBuffer(
            observations=observations
            if isinstance(self._space, spaces.Dict)
            else observations["observation"],
            actions=steps["actions"],
            rewards=steps["rewards"],
            terminations=steps["ended"],
            truncations=steps["cut"],
            infos=group("info/") or None,
        )
