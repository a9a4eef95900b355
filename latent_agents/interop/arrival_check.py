"""Holding an inferred test of arrival against what the env's real steps pay and report."""

from typing import NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from latent_agents.interop.arrival import Arrival, success_flags
from latent_agents.interop.rows import last_observations

_ENOUGH_DENIALS = 50
_ENOUGH_EPISODES = 3  # Within one, noisy goals may hover just outside the env's radius.
_ENOUGH_CLAIMS = 500


class _Claim(NamedTuple):
    """A step that the test called an arrival."""

    episode: int
    reward: float
    flag: bool | None


class VecArrivalCheck(VecEnvWrapper):
    """Raises once the env has denied most of the arrivals that a test claims.

    Rewards are the witness while they take at most two values, and success flags otherwise. After
    enough arrivals have been confirmed, steps pass through at no cost.
    """

    def __init__(self, venv: VecEnv, arrival: Arrival) -> None:
        super().__init__(venv)
        self._arrival, self._is_settled = arrival, arrival.is_stated
        self._paid, self._claims = set[float](), list[_Claim]()
        self._episodes = np.arange(self.num_envs)

    def reset(self) -> VecEnvObs:
        """Start every episode."""
        self._episodes += self.num_envs
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        """Step every episode, and weigh the evidence."""
        observation, rewards, dones, infos = result = self.venv.step_wait()
        if self._is_settled:
            return result
        if len(self._paid) <= 2:
            self._paid.update(rewards.tolist())
        last = last_observations(observation, infos)
        goals = [info["task_goal"] for info in infos if "task_goal" in info] or last["desired_goal"]
        rows = np.flatnonzero(self._arrival(last["achieved_goal"], np.asarray(goals)))
        if len(rows):
            flags = success_flags([infos[row] for row in rows])
            episodes = self._episodes[rows].tolist()
            self._claims += map(_Claim, episodes, rewards[rows], flags, strict=True)
            self._weigh()
        self._episodes[dones] += self.num_envs
        return result

    def _weigh(self) -> None:
        claims, paid, values = self._claims, self._paid, self._arrival.rewards
        if len(paid) == 2 or (values and paid == {values[0]}):
            denied = [claim for claim in claims if claim.reward == min(paid) and not claim.flag]
        else:
            denied = [claim for claim in claims if claim.flag is not None and not claim.flag]
        if len(denied) <= len(claims) / 2:
            self._is_settled = len(claims) >= _ENOUGH_CLAIMS
        elif len(denied) >= _ENOUGH_DENIALS and (
            len({claim.episode for claim in denied}) >= _ENOUGH_EPISODES
        ):
            raise ValueError(
                f"By compute_reward, {len(claims)} steps reached their goal, but the env's own "
                f"rewards or success flags deny {len(denied)} of them. If a wrapper changes the "
                "goals' units, give it a compute_reward in those units, or pass reached=, a "
                "function of (achieved, desired) batches."
            )
