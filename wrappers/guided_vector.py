"""Running one guide on all envs of a Gymnasium ``VectorEnv`` or an SB3 ``VecEnv``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from latent_agents.arrays import Array, Batch, Info, Options, as_parts
from latent_agents.interop.rows import last_observations, with_rows
from latent_agents.interop.wrapper_order import PlanningWrapper, reset_info
from latent_agents.planning import Guide, Plan
from latent_agents.wrappers.guided import Relay

_READ_KEYS = ("task_goal", "is_success", "success")


class GuidedVecEnv(VecEnvWrapper, PlanningWrapper):
    """Runs a guide on an SB3 ``VecEnv``. Terminal observations are rewritten too."""

    def __init__(self, venv: VecEnv, guide: Guide) -> None:
        super().__init__(venv, guide.observation_space)
        self._relay = Relay(venv, guide)
        self._rows = np.arange(self.num_envs)

    def plans(self, index: int) -> list[Plan]:
        """Return one env's current plans, innermost first."""
        inner = self.venv.plans(index) if isinstance(self.venv, GuidedVecEnv) else []
        return [*inner, *self._relay.guide.plans(index)]

    def reset(self) -> Batch:
        """Reset every env and plan for its goal."""
        seeds = list(self.unwrapped._seeds)
        return self._begin(self._rows, as_parts(self.venv.reset()), seeds)

    def step_wait(self) -> VecEnvStepReturn:
        """Step every env and advance its plan."""
        returned, rewards, dones, infos = self.venv.step_wait()
        current, ended = as_parts(returned), np.flatnonzero(dones)
        last = last_observations(current, infos)
        observation, columns = self._relay(self._rows, last, rewards, infos)
        _spread(columns, infos)
        if len(ended):
            for row in ended.tolist():
                infos[row]["terminal_observation"] = _rows_of(observation, row)
            first = self._begin(ended, _rows_of(current, ended), [None] * len(ended))
            observation = with_rows(observation, _by_row(ended, first))
        return observation, rewards, dones, infos

    def _begin(self, rows: Array, observation: Batch, seeds: Sequence[int | None]) -> Batch:
        self._relay.guide.reset(rows, seeds)
        infos = [dict(reset_info(self.venv, row)) for row in rows]
        observation, columns = self._relay(rows, observation, np.zeros(len(rows)), infos, True)
        _spread(columns, infos)
        for row, info in zip(rows, infos, strict=True):
            self.reset_infos[row] = info
        return observation


class GuidedVectorEnv(VectorWrapper, PlanningWrapper):
    """Runs a guide on a Gymnasium ``VectorEnv``, in any autoreset mode."""

    def __init__(self, env: VectorEnv, guide: Guide) -> None:
        super().__init__(env)
        self.single_observation_space = guide.observation_space
        self.observation_space = batch_space(guide.observation_space, env.num_envs)
        self._relay = Relay(env, guide)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._rows = np.arange(env.num_envs)
        self._restarting = self._rows[:0]
        self._latest: Batch = {}

    def plans(self, index: int) -> list[Plan]:
        """Return one env's current plans, innermost first."""
        inner = self.env.plans(index) if isinstance(self.env, GuidedVectorEnv) else []
        return [*inner, *self._relay.guide.plans(index)]

    def reset(self, *, seed: Any = None, options: Options | None = None) -> tuple[Batch, Info]:
        """Reset every env, or those in ``options["reset_mask"]``, and plan for their goals."""
        rows = self._rows[(options or {}).get("reset_mask", slice(None))]
        returned, infos = self.env.reset(seed=seed, options=options)
        if isinstance(seed, int):
            seed = (seed + self._rows).tolist()
        self._relay.guide.reset(rows, [seed[row] if seed else None for row in rows])
        self._restarting = np.setdiff1d(self._restarting, rows)
        first = self._rewrite(rows, as_parts(returned), np.zeros(self.num_envs), infos, True)
        everyone = len(rows) == self.num_envs
        self._latest = first if everyone else with_rows(self._latest, _by_row(rows, first))
        return self._latest, infos

    def step(self, actions: object) -> tuple[Batch, Array, Array, Array, Info]:
        """Step every env and advance its plan."""
        returned, rewards, terminations, truncations, infos = self.env.step(actions)
        current, ended = as_parts(returned), np.flatnonzero(terminations | truncations)
        earned = rewards
        if self._mode == AutoresetMode.SAME_STEP and len(ended):
            last = with_rows(current, {row: infos["final_obs"][row] for row in ended.tolist()})
            last = self._rewrite(ended, last, rewards, infos["final_info"])
            for row, final in _by_row(ended, last).items():
                infos["final_obs"][row] = final
            self._restarting, earned = ended, np.where(terminations | truncations, 0.0, rewards)
        is_reset = np.zeros(self.num_envs, bool)
        if len(self._restarting):
            is_reset[self._restarting] = True
            self._relay.guide.reset(self._restarting, [None] * len(self._restarting))
        self._restarting = ended if self._mode == AutoresetMode.NEXT_STEP else ended[:0]
        self._latest = self._rewrite(self._rows, current, earned, infos, is_reset)
        return self._latest, rewards, terminations, truncations, infos

    def _rewrite(
        self,
        rows: Array,
        observation: Batch,
        rewards: Array,
        infos: Info,
        is_reset: Array | bool = False,
    ) -> Batch:
        """Return the rewritten observations of ``rows``, and add their columns to ``infos``."""
        read = [{key: infos[key][row] for key in _READ_KEYS if key in infos} for row in rows]
        observation, columns = self._relay(
            rows, _rows_of(observation, rows), rewards[rows], read, is_reset
        )
        for key, column in columns.items():
            infos[key] = np.zeros((self.num_envs, *column.shape[1:]), column.dtype)
            infos[f"_{key}"] = np.zeros(self.num_envs, dtype=bool)
            infos[key][rows], infos[f"_{key}"][rows] = column, True
        return observation


def _rows_of(batch: Batch, rows: Array | int) -> Batch:
    return {key: part[rows] for key, part in batch.items()}


def _by_row(rows: Array, batch: Batch) -> dict[int, Batch]:
    return {row: _rows_of(batch, index) for index, row in enumerate(rows)}


def _spread(columns: Batch, infos: Sequence[Info]) -> None:
    for key, column in columns.items():
        for info, value in zip(infos, column.tolist() if column.ndim == 1 else column, strict=True):
            info[key] = value
