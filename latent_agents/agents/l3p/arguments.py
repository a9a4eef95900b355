"""Turning the arguments that SB3's users know into L3P's settings, and back."""

import math
from collections.abc import Mapping

from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.arrays import Options
from latent_agents.envs.bodies import Body
from latent_agents.networks.layers import ACTIVATIONS

Frequency = int | tuple[int, str]


def as_settings(
    settings: Mapping[str, object],
    learning_rate: float | Schedule | None,
    policy_kwargs: Mapping[str, object],
) -> Options:
    """Return the fields of ``L3PConfig`` that the arguments state. Refuse what no file can hold."""
    unknown = policy_kwargs.keys() - {"net_arch", "activation_fn"}
    if unknown or policy_kwargs.get("activation_fn", nn.ReLU) not in ACTIVATIONS.values():
        raise ValueError(
            "L3P's policy_kwargs may hold net_arch, and an activation_fn among "
            f"{', '.join(ACTIVATIONS)}; got {policy_kwargs}."
        )
    fields = dict(settings)
    if callable(learning_rate):  # The user's schedule is the only one.
        fields = {"cooldown": 0.0, **fields, "learning_rate": learning_rate(1)}
    elif learning_rate is not None:
        fields["learning_rate"] = learning_rate
    if isinstance(layers := policy_kwargs.get("net_arch"), list):
        fields["net_arch"] = tuple(layers)
    if isinstance(body := fields.get("body"), type) and issubclass(body, Body):
        fields["body"] = body.name
    return fields


def cadence(
    config: L3PConfig, train_freq: Frequency | None = None, gradient_steps: int | None = None
) -> tuple[Frequency, int]:
    """Return SB3's ``train_freq`` and ``gradient_steps``: those given, else the config's pace."""
    if train_freq or gradient_steps:
        return train_freq or 1, gradient_steps or 1
    per_rollout = math.lcm(config.n_envs, config.steps_per_update)
    return per_rollout // config.n_envs, per_rollout // config.steps_per_update
