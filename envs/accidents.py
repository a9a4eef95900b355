"""Ending training episodes that nothing can be learned from any more."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from latent_agents.arrays import Array


def ending_when_lost(envs: VecEnv, is_lost: Callable[[Array], Array]) -> VecEnv:
    """Add ``VecEndWhenLost``, unless a ``VecEnv`` wrapper would be misled by a reset beneath it."""
    layer = envs
    while isinstance(layer, VecMonitor):
        layer = layer.venv
    return envs if isinstance(layer, VecEnvWrapper) else VecEndWhenLost(envs, is_lost)


class VecEndWhenLost(VecEnvWrapper):
    """Terminates an episode as soon as ``is_lost`` says so of its state, and starts the next."""

    def __init__(self, venv: VecEnv, is_lost: Callable[[Array], Array]) -> None:
        super().__init__(venv)
        self._is_lost = is_lost

    def reset(self) -> Any:
        """Start every episode."""
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        """Step every episode, and restart the lost ones too."""
        observation: Any
        observation, rewards, dones, infos = self.venv.step_wait()
        lost = self._is_lost(observation["observation"]) & ~dones
        for row in np.flatnonzero(lost).tolist():
            infos[row]["terminal_observation"] = {k: v[row].copy() for k, v in observation.items()}
            ((first, _),) = self.venv.env_method("reset", indices=row)
            for key, part in first.items():
                observation[key][row] = part
        return observation, rewards, dones | lost, infos
