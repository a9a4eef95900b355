"""Using agents that were trained under ``VecNormalize``, with its statistics frozen."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from latent_agents.arrays import Array, Observation, State


@dataclass(frozen=True)
class Normalized:
    """An agent that takes raw observations, made of one that takes normalised ones."""

    agent: PolicyPredictor
    statistics: VecNormalize

    def __post_init__(self) -> None:
        if not isinstance(self.statistics, VecNormalize):
            raise TypeError(
                f"normalize= takes a VecNormalize, not {type(self.statistics).__name__}. Its file "
                "is a pickle, so open it yourself: VecNormalize.load(path, make_vec_env(env_id))."
            )

    def predict(
        self,
        observation: Observation,
        state: State = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, State]:
        """Normalise the observation and ask the agent."""
        observation = self.statistics.normalize_obs(observation)
        return self.agent.predict(observation, state, episode_start, deterministic)

    def warn_if_clipped(self, subgoals: Array) -> None:
        """Warn if the agent would be shown other subgoals than the planner chose."""
        statistics = self.statistics
        if not statistics.norm_obs or "desired_goal" not in (statistics.norm_obs_keys or ()):
            return
        moments = statistics.obs_rms["desired_goal"]
        limit = statistics.clip_obs * np.sqrt(moments.var + statistics.epsilon)
        if clipped := int((np.abs(subgoals - moments.mean) > limit).any(axis=1).sum()):
            warnings.warn(
                f"VecNormalize clips {clipped} of {len(subgoals)} landmarks, so the agent cannot "
                "be sent to them. Train it on goals that cover the space, or raise clip_obs.",
                stacklevel=3,
            )


@contextmanager
def frozen_statistics(env: VecEnv) -> Iterator[None]:
    """Stop any ``VecNormalize`` in ``env`` from learning, and from scaling rewards."""
    layer = unwrap_vec_normalize(env)
    if layer is None:
        yield
        return
    before = layer.training, layer.norm_reward
    layer.training = layer.norm_reward = False
    try:
        yield
    finally:
        layer.training, layer.norm_reward = before
