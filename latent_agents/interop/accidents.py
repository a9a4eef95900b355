"""Watching training envs for lost robots, blown-up simulations and resets from outside."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from latent_agents.arrays import Array
from latent_agents.interop import blow_ups
from latent_agents.interop.arrival_check import VecArrivalCheck


class VecAccidents(VecEnvWrapper):
    """Ends episodes that nothing can be learned from any more, and stops at a blow-up.

    Args:
        venv: The envs. If they have a ``VecEnv`` wrapper of the user's, no episode is ended,
            since a reset beneath it would mislead it.
        is_lost: Says in which states an episode should terminate.
    """

    def __init__(self, venv: VecEnv, is_lost: Callable[[Array], Array] | None) -> None:
        super().__init__(venv)
        below = venv.venv if isinstance(venv, VecArrivalCheck) else venv
        self._is_lost = None if isinstance(below, VecEnvWrapper) else is_lost
        self._resets: list[bool] = []
        self._is_remote = isinstance(venv.unwrapped, SubprocVecEnv)
        if self._is_remote:  # A worker runs a function only as a method of its env.
            venv.set_attr("listen_for_blow_ups", blow_ups.start_listening)
            venv.set_attr("take_blow_ups", blow_ups.take_blow_ups)
            venv.env_method("listen_for_blow_ups")

    @property
    def disturbed(self) -> bool:
        """Whether, while ``watching``, someone else has reset an env since the last step."""
        return bool(self._resets)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Notice resets from outside, such as those of an ``EvalCallback`` on the same env."""
        batch = self.venv.unwrapped
        with ExitStack() as undo:
            for env in batch.envs if isinstance(batch, DummyVecEnv) else ():
                own = vars(env.unwrapped)
                earlier = {"reset": own["reset"]} if "reset" in own else {}
                own["reset"] = partial(_noted, self._resets, env.unwrapped.reset)
                undo.callback(own.update, earlier)
                undo.callback(own.pop, "reset")
            yield

    def reset(self) -> VecEnvObs:
        """Start every episode."""
        observation = self.venv.reset()
        self._resets.clear()
        return observation

    def step_wait(self) -> VecEnvStepReturn:
        """Step every episode, and restart the lost ones too."""
        observation: Any
        with blow_ups.listening():
            observation, rewards, dones, infos = self.venv.step_wait()
        remote = self.venv.env_method("take_blow_ups") if self._is_remote else []
        if blow_ups.take_blow_ups() or any(remote):
            raise FloatingPointError(
                "Training stopped: the simulation has blown up, as MuJoCo's warning says. "
                "Shorten its time step or weaken its motors. Saved files are untouched."
            )
        if self._is_lost is not None:
            lost = self._is_lost(observation["observation"]) & ~dones
            for row in np.flatnonzero(lost).tolist():
                last = {key: part[row].copy() for key, part in observation.items()}
                infos[row]["terminal_observation"] = last
                ((first, _),) = self.venv.env_method("reset", indices=row)
                for key, part in first.items():
                    observation[key][row] = part
            dones = dones | lost
        self._resets.clear()
        return observation, rewards, dones, infos


def _noted(calls: list[bool], method: Callable[..., object], **kwargs: object) -> object:
    calls.append(True)
    return method(**kwargs)
