"""Choosing a preset for an env that no profile knows, from a few random steps in it."""

import math

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.envs.profiles import profile_for
from latent_agents.interop.task import Task

_TRIES = 16
_AT_REST = 1e-3  # Of the goals' spread, in half a subgoal horizon.


def preset_for(task: Task, envs: VecEnv | None) -> str:
    """Return the name of the preset that the task's profile states, or that its envs call for."""
    if envs is None or task.profile != profile_for(None):
        return task.profile.online_recipe
    return "object" if _share_at_rest(task, envs) > 0.5 else "default"


def _share_at_rest(task: Task, envs: VecEnv) -> float:
    """Return the share of random tries that leave the achieved goal where it was.

    A robot that is its own goal moves in all of them, and an object only when it is touched.
    """
    space, rng, goals, moves = task.action_space, np.random.default_rng(0), [], []
    assert isinstance(space, spaces.Box)
    for _ in range(math.ceil(_TRIES / envs.num_envs)):
        envs.seed(int(rng.integers(2**30, 2**31)))
        seen, path = envs.reset(), []
        assert isinstance(seen, dict)
        goals += [seen["achieved_goal"].copy(), seen["desired_goal"].copy()]
        for _ in range(task.leg_steps):
            actions = rng.uniform(space.low, space.high, (envs.num_envs, *space.shape))
            seen = envs.step(actions.astype(space.dtype))[0]
            assert isinstance(seen, dict)
            path.append(seen["achieved_goal"].astype(float))
        # The first steps are left out, in which an object may still be settling.
        moves.append(np.ptp(path[len(path) // 2 :], axis=0))
    spread = np.linalg.norm(np.concatenate(goals).std(axis=0, dtype=float))
    return float(np.mean(np.linalg.norm(np.concatenate(moves), axis=1) <= _AT_REST * spread))
