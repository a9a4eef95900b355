"""Watching training envs for robots that are lost and simulations that have blown up."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from latent_agents.arrays import Array

_UNSTABLE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BADQ{of}")) for of in ("POS", "VEL", "ACC")]


class VecAccidents(VecEnvWrapper):
    """Ends episodes that nothing can be learned from any more, and stops at a blow-up.

    MuJoCo answers a blow-up by moving the body back to its origin, so observations stay finite.
    Only its warning counters tell, and those can be read only for envs in this process.

    Args:
        venv: The envs. If they have a ``VecEnv`` wrapper, no episode is ended, since a reset
            beneath it would mislead it.
        is_lost: Says in which states an episode should terminate.
    """

    def __init__(self, venv: VecEnv, is_lost: Callable[[Array], Array] | None) -> None:
        super().__init__(venv)
        self._is_lost = None if isinstance(venv, VecEnvWrapper) else is_lost
        local = venv.unwrapped.envs if isinstance(venv.unwrapped, DummyVecEnv) else []
        states = (getattr(env.unwrapped, "data", None) for env in local)
        self._warnings = [data.warning.number for data in states if isinstance(data, mujoco.MjData)]

    def reset(self) -> Any:
        """Start every episode."""
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        """Step every episode, and restart the lost ones too."""
        observation: Any
        observation, rewards, dones, infos = self.venv.step_wait()
        if self._warnings and np.array(self._warnings)[:, _UNSTABLE].any():
            raise FloatingPointError(
                "Training stopped: the simulation has blown up, as MuJoCo's warning says. "
                "Shorten its time step or weaken its motors. Saved files are untouched."
            )
        if self._is_lost is None:
            return observation, rewards, dones, infos
        lost = self._is_lost(observation["observation"]) & ~dones
        for row in np.flatnonzero(lost).tolist():
            infos[row]["terminal_observation"] = {k: v[row].copy() for k, v in observation.items()}
            ((first, _),) = self.venv.env_method("reset", indices=row)
            for key, part in first.items():
                observation[key][row] = part
        return observation, rewards, dones | lost, infos
