"""Holding an inferred test of arrival against what the env's real steps pay and report."""

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from latent_agents.interop.arrival import Arrival, success_flags
from latent_agents.interop.rows import last_observations

_ENOUGH_DENIALS = 50  # Fewer may come from one slow approach with noisy goals.
_ENOUGH_CONFIRMATIONS = 500


class VecArrivalCheck(VecEnvWrapper):
    """Raises once the env has denied most of the arrivals that a test claims.

    Rewards are the witness while they take at most two values, and success flags otherwise. After
    enough arrivals have been confirmed, steps pass through at no cost.
    """

    def __init__(self, venv: VecEnv, arrival: Arrival) -> None:
        super().__init__(venv)
        self._arrival, self._paid = arrival, set[float]()
        self._claims: list[tuple[float, bool | None]] = []  # Each one's reward and flag.
        self._is_settled = arrival.is_stated

    def reset(self) -> VecEnvObs:
        """Start every episode."""
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        """Step every episode, and weigh the evidence."""
        observation, rewards, _, infos = result = self.venv.step_wait()
        if self._is_settled:
            return result
        if len(self._paid) <= 2:
            self._paid.update(rewards.tolist())
        last = last_observations(observation, infos)
        goals = [info["task_goal"] for info in infos if "task_goal" in info] or last["desired_goal"]
        rows = np.flatnonzero(self._arrival(last["achieved_goal"], np.asarray(goals)))
        if len(rows):
            flags = success_flags([infos[row] for row in rows])
            self._claims += zip(rewards[rows].tolist(), flags, strict=True)
            self._weigh()
        return result

    def _weigh(self) -> None:
        rewards, flags = zip(*self._claims, strict=True)
        miss = self._arrival.rewards and self._arrival.rewards[0]
        if len(self._paid) == 2 or (self._paid == {miss} and not any(flags)):
            denied = rewards.count(min(self._paid))
            denied = min(denied, len(flags) - sum(map(bool, flags)))
        else:
            denied = flags.count(False)
        if denied >= _ENOUGH_DENIALS and denied > len(flags) / 2:
            raise ValueError(
                f"By compute_reward, {len(flags)} steps reached their goal, but the env's own "
                f"rewards or success flags deny {denied} of them. If a wrapper changes the goals' "
                "units, give it a compute_reward in those units, or pass reached=, a function of "
                "(achieved, desired) batches."
            )
        self._is_settled = len(flags) >= _ENOUGH_CONFIRMATIONS
