"""Reading steps out of a stock SB3 critic that was trained on a sparse goal reward."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Array, Batch
from latent_agents.interop.arrival import probe_rewards
from latent_agents.interop.normalization import Normalized
from latent_agents.interop.task import Task
from latent_agents.planning import WithGoal, substitute_goals

_CHUNK = 8192


def value_to_steps(
    values: Array, at_goal: Array | float, miss_reward: float, gamma: float
) -> Array:
    """Invert ``value = never + gamma ** steps * (at_goal - never)``.

    Here ``never`` is the value of missing the goal for ever. Measuring against the critic's own
    value at the goal makes 0/1 and -1/0 rewards, ending or not, and any constant bias read alike.
    """
    never = miss_reward / (1 - gamma)
    share = (values - never) / np.maximum(at_goal - never, 1e-9)
    return np.log(share.clip(1e-6, 1)) / np.log(gamma)


class CriticSteps:
    """Asks an off-policy agent's critic how far goals are.

    Args:
        agent: SAC, TD3, DDPG or TQC, perhaps ``Normalized``.
        envs: Where it was trained.
        with_goal: Where the observation holds the goal in a second form.
    """

    def __init__(self, agent: Any, envs: VecEnv, with_goal: WithGoal | None) -> None:
        self._statistics = agent.statistics if isinstance(agent, Normalized) else None
        self._agent: Any = agent.agent if isinstance(agent, Normalized) else agent
        self._with_goal, rewards = with_goal, probe_rewards(envs, Task.of(envs))
        if not hasattr(getattr(self._agent, "policy", None), "critic"):
            raise TypeError(
                f'{type(self._agent).__name__} has no Q-critic. Use reachability="rollouts".'
            )
        if len(np.unique(rewards)) != 2:
            raise ValueError(
                'Only a sparse reward\'s critic counts steps. Use reachability="rollouts".'
            )
        self._miss_reward = float(
            (self._statistics.normalize_reward(rewards) if self._statistics else rewards)[-1]
        )

    def __call__(self, observation: Batch, goals: Array) -> Array:
        """Return the steps from each observation to its goal."""
        at_goal = np.median(self._values(observation, observation["achieved_goal"]))
        values = self._values(observation, goals)
        return value_to_steps(values, at_goal, self._miss_reward, self._agent.gamma)

    @torch.inference_mode()
    def _values(self, observation: Batch, goals: Array) -> Array:
        shown: Any = substitute_goals(observation, goals, self._with_goal)
        shown = self._statistics.normalize_obs(shown) if self._statistics else shown
        policy, values = self._agent.policy, []
        for first in range(0, len(goals), _CHUNK):
            tensors = policy.obs_to_tensor(
                {k: v[first : first + _CHUNK] for k, v in shown.items()}
            )[0]
            # Twin critics come as a tuple, TQC's quantiles as one tensor.
            estimates = policy.critic(tensors, policy._predict(tensors, deterministic=True))
            estimates = torch.cat(estimates, 1) if isinstance(estimates, tuple) else estimates
            values.append(estimates.flatten(1).mean(1).numpy(force=True))
        return np.concatenate(values)
