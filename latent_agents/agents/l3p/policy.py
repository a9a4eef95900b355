"""SB3's DDPG policy, with a critic whose output counts steps."""

import math
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.td3.policies import Actor, MultiInputPolicy
from torch import Tensor

from latent_agents.arrays import Json, Options, state_keys
from latent_agents.networks.distances import StateDistance
from latent_agents.networks.features import Features, Seen
from latent_agents.networks.layers import from_arrays, to_arrays
from latent_agents.networks.views import features_from


def steps_to_value(steps: Tensor, gamma: float) -> Tensor:
    """Return the discounted sum of a reward of -1 for each of ``steps`` steps."""
    return torch.expm1(steps * math.log(gamma)) / (1 - gamma)


class GoalExtractor(BaseFeaturesExtractor):
    """``Features`` of a dict observation."""

    def __init__(self, observation_space: spaces.Dict, **settings: int | str | None) -> None:
        keys = state_keys(observation_space.keys())
        state_size = sum(spaces.flatdim(observation_space[key]) for key in keys)
        goal_size = spaces.flatdim(observation_space["desired_goal"])
        features = features_from({"state_size": state_size, "goal_size": goal_size, **settings})
        super().__init__(observation_space, features.size)
        self.features, self._keys = features, keys

    def forward(self, observation: PyTorchObs) -> Tensor:
        """Return the features, shape ``(batch, features_dim)``."""
        return self.see(observation).features

    def see(self, observation: PyTorchObs) -> Seen:
        """Read a batch as it is. SB3's own preprocessing would round it before it is centred."""
        assert isinstance(observation, dict)
        goals = observation["achieved_goal"].double(), observation["desired_goal"].double()
        states = [observation[key].reshape(len(goals[0]), -1) for key in self._keys]
        return self.features.see(*goals, torch.cat(states, 1))


class GoalActor(Actor):
    """SB3's actor, reading its part of the features and acting in their frame."""

    features_extractor: GoalExtractor

    def logits(self, features: Tensor) -> Tensor:
        """Return the actions before their tanh, shape ``(batch, action_size)``."""
        values = self.features_extractor.features.for_actor(features)
        for layer in list(self.mu)[:-1]:
            values = layer(values)
        return values.float()

    def forward(self, obs: PyTorchObs) -> Tensor:
        """Return the env's actions, scaled to [-1, 1]."""
        features, frames = self.features_extractor.see(obs)
        return self.features_extractor.features.to_env(self.logits(features).tanh(), frames)


class StepCritic(ContinuousCritic):
    """L3P's D: the steps still needed after an action. SB3 sees the Q that they amount to."""

    features_extractor: GoalExtractor

    def __init__(self, gamma: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gamma = gamma

    def steps(self, features: Tensor, actions: Tensor) -> Tensor:
        """Return D, shape ``(batch,)``."""
        output = self.q_networks[0](torch.cat([features, actions], 1))
        return self.features_extractor.features.to_steps(features, output)

    def value(self, features: Tensor, actions: Tensor) -> Tensor:
        """Return Q, shape ``(batch,)``."""
        return steps_to_value(self.steps(features, actions), self.gamma)

    def q1_forward(self, obs: PyTorchObs, actions: Tensor) -> Tensor:
        """Return Q for observations, shape ``(batch, 1)``."""
        features, frames = self.features_extractor.see(obs)
        actions = self.features_extractor.features.from_env(actions, frames)
        return self.value(features, actions)[:, None]

    def forward(self, obs: PyTorchObs, actions: Tensor) -> tuple[Tensor, ...]:
        """Return Q as SB3's tuple of critics."""
        return (self.q1_forward(obs, actions),)


class L3PPolicy(MultiInputPolicy):
    """An actor, a ``StepCritic`` and their targets, all on one set of fixed features."""

    actor: GoalActor
    actor_target: GoalActor
    critic: StepCritic
    critic_target: StepCritic

    def __init__(self, *args: Any, gamma: float, features: Json, **kwargs: Any) -> None:
        self._critic_gamma = gamma
        kwargs["features_extractor_class"] = GoalExtractor
        kwargs["features_extractor_kwargs"] = features
        super().__init__(*args, **kwargs)
        for network in self.modules():
            if isinstance(network, torch.nn.ReLU):
                network.inplace = True

    @property
    def features(self) -> Features:
        """What all four networks read."""
        return self.critic.features_extractor.features

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        """Return the one extractor, which has nothing to train."""
        if self.features_extractor is None:
            self.features_extractor = super().make_features_extractor()
        return self.features_extractor

    def set_training_mode(self, mode: bool) -> None:
        """Note the mode. No layer depends on it, and SB3 sets it before every action."""
        self.training = mode

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> GoalActor:
        """Build an actor on its part of the features."""
        kwargs = self._update_features_extractor(self.actor_kwargs, features_extractor)
        kwargs["features_dim"] = kwargs["features_extractor"].features.actor_size
        return GoalActor(**kwargs).to(self.device)

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> StepCritic:
        """Build a critic that counts steps."""
        kwargs = self._update_features_extractor(self.critic_kwargs, features_extractor)
        return StepCritic(self._critic_gamma, **kwargs).to(self.device)

    def _get_constructor_parameters(self) -> Options:
        ours = {"gamma": self._critic_gamma, "features": self.features_extractor_kwargs}
        return super()._get_constructor_parameters() | ours

    def state_distance(self) -> StateDistance:
        """Return a frozen copy of the actor and D for a planner."""
        arrays = (
            to_arrays(self.features, "features.")
            | to_arrays(self.actor.mu, "actor.")
            | to_arrays(self.critic.q_networks[0], "critic.")
        )
        layers = self.actor_kwargs["net_arch"], self.critic_kwargs["net_arch"]
        action_size = spaces.flatdim(self.action_space)
        settings = self.features.settings, action_size, *layers, self.activation_fn.__name__
        return from_arrays(lambda: StateDistance(*settings), arrays)  # type: ignore[arg-type]
