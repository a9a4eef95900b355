"""The ant expert behind OGBench's ant data: SAC, rewarded for moving along a given heading."""

from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
import ogbench.online_locomotion  # noqa: F401 (registers the ids)
from ogbench.online_locomotion.wrappers import GymXYWrapper
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from latent_agents.arrays import Array

_STEPS = 400_000
_ENVS, _UPDATES = 16, 4  # A quarter of the benchmark's updates, at thrice its learning rate.


def train_expert(path: Path) -> None:
    """Train the expert, and keep its actor's weights in an npz file."""
    np.random.seed(0)  # The headings come from NumPy's global generator.
    envs = VecMonitor(DummyVecEnv([lambda: GymXYWrapper(gym.make("online-ant-v0"))] * _ENVS))
    model = SAC(
        "MlpPolicy",
        envs,
        learning_rate=lambda left: 1e-3 * min(1, 0.1 + 3 * left),
        learning_starts=8_000,
        tau=0.02,
        gamma=0.97,
        gradient_steps=_UPDATES,
        ent_coef="auto_0.02",
        seed=0,
        verbose=1,
    ).learn(_STEPS, log_interval=32)
    layers = [*model.actor.latent_pi.parameters(), *model.actor.mu.parameters()]
    np.savez(draft := path.with_suffix(".draft.npz"), *(part.numpy(force=True) for part in layers))
    draft.replace(path)


def load_expert(path: Path) -> Callable[[Array, Array], Array]:
    """Return the map from the maze's observation and a heading to the expert's action."""
    first, first_bias, second, second_bias, last, last_bias = np.load(path).values()

    def act(observation: Array, heading: Array) -> Array:
        values = np.concatenate([observation[2:], heading], dtype=np.float32)
        values = np.maximum(second @ np.maximum(first @ values + first_bias, 0) + second_bias, 0)
        return np.tanh(last @ values + last_bias)

    return act
