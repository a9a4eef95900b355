"""L3P's four losses: the critic D, the actor, the goal distance V and the auto-encoder."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.agents.l3p.replay import HindsightReplay
from latent_agents.arrays import Array, state_of
from latent_agents.landmarks.places.tracks import VISITED_SAMPLE
from latent_agents.networks.autoencoder import AutoEncoder
from latent_agents.networks.distances import GoalDistance
from latent_agents.networks.features import measure_stride
from latent_agents.training.update import Objective, UpdateStep, move_towards

_LONGEST_LEGS = 4  # Q is flat beyond this, so larger values of D are noise.


class LandmarkNetworks(nn.Module):
    """What L3P learns beside the policy."""

    def __init__(self, policy: L3PPolicy) -> None:
        super().__init__()
        features = {**policy.features.settings, "state_size": 0, "body": None}
        hidden: Any = policy.critic_kwargs["net_arch"]
        self.distance = GoalDistance(features, hidden if policy.features.raw else hidden[:2])
        self.autoencoder = AutoEncoder(policy.features.settings["goal_size"])


class _PolicyBatch(NamedTuple):
    before: Tensor
    after: Tensor
    actions: Tensor
    reached: Tensor
    failed: Tensor


class _LandmarkBatch(NamedTuple):
    pairs: Tensor  # The position and the goal, shape (2, batch, goal_size).
    features: Tensor  # V's inputs: from the next position to the goal.
    steps: Tensor  # D for the stored action.
    pair_steps: Tensor  # V between the pair, averaged over both ways.


class Learner:
    """Updates all networks from replay."""

    def __init__(
        self,
        policy: L3PPolicy,
        networks: LandmarkNetworks,
        replay: HindsightReplay,
        config: L3PConfig,
    ) -> None:
        self._policy, self._networks, self._replay, self._config = policy, networks, replay, config
        self.batch_size = config.batch_size
        self.generator = torch.Generator(policy.device)
        online = [*policy.actor.parameters(), *policy.critic.parameters()]
        targets = [*policy.actor_target.parameters(), *policy.critic_target.parameters()]
        # bf16 cannot tell raw coordinates from those of the next step.
        precision = "fp32" if config.raw_inputs and config.precision == "auto" else config.precision
        # Learning rates are factors here: ``start_updates`` is told the rate.
        self.policy_step = UpdateStep(
            self._policy_batch,
            {
                "critic": Objective(self._critic_loss, policy.critic.q_networks[0], 1.0),
                "actor": Objective(self._actor_loss, policy.actor.mu, 1.0),
            },
            self.generator,
            after=lambda: move_towards(targets, online, config.tau),
            precision=precision,
            compile=config.compile,
        )
        self.landmark_step = UpdateStep(
            self._landmark_batch,
            {
                "distance": Objective(self._distance_loss, networks.distance, 1.0),
                "autoencoder": Objective(self._latent_loss, networks.autoencoder, 1.5),
            },
            self.generator,
            precision=precision,
        )

    def measure_units(self, rng: np.random.Generator) -> None:
        """Scale every network's inputs by what replay holds, unless weights were loaded."""
        seen, features = self._replay.visited(VISITED_SAMPLE, rng), self._policy.features
        before, after = self._replay.moves(VISITED_SAMPLE, features.leg_steps, rng)
        goals = seen["achieved_goal"]
        stride = measure_stride(after - before, np.concatenate([goals, seen["desired_goal"]]))
        if self._config.stride is not None:
            stride[:] = self._config.stride
        if (features.strides.std == 1).all() and not features.strides.mean.any():
            features.measure(stride, goals, state_of(seen))
        self._networks.distance.features.strides.load_state_dict(features.strides.state_dict())
        if not features.raw:
            self._networks.autoencoder.units.load_state_dict(features.strides.state_dict())

    def start_updates(self, done: int, updates: int, learning_rate: float) -> None:
        """Start ``updates`` more updates after ``done``."""
        every = self._config.updates_per_landmark_update
        due = (done + updates) // every - done // every
        self.policy_step.start(updates, learning_rate)
        if due:
            self.landmark_step.start(due, learning_rate)

    def finish_updates(self) -> dict[str, float]:
        """Wait for them, and return the mean losses."""
        return self.policy_step.finish() | self.landmark_step.finish()

    def state_arrays(self) -> dict[str, Array]:
        """Return the optimisers' state, for a checkpoint."""
        return self.policy_step.state_arrays() | self.landmark_step.state_arrays()

    def load_state_arrays(self, arrays: dict[str, Array]) -> None:
        """Restore ``state_arrays``."""
        self.policy_step.load_state_arrays(arrays)
        self.landmark_step.load_state_arrays(arrays)

    def _policy_batch(self) -> _PolicyBatch:
        features = self._policy.features
        drawn = self._replay.draw(self.batch_size, features.strides.std, self.generator)
        before, after = features(drawn.positions, drawn.goals.expand(2, -1, -1), drawn.states)
        actions = features.from_env(before, drawn.actions)
        return _PolicyBatch(before, after, actions, drawn.reached, drawn.failed)

    def _critic_loss(self, batch: _PolicyBatch) -> Tensor:
        policy, gamma = self._policy, self._policy.critic.gamma
        with torch.no_grad():
            actions = policy.actor_target.logits(batch.after).tanh()
            onward = policy.critic_target.value(batch.after, actions)
            worst = -1 / (1 - gamma)
            onward.masked_fill_(batch.failed, worst)
            target = (gamma * onward + batch.reached - 1).clamp_(worst, 0)
        return nn.functional.mse_loss(policy.critic.value(batch.before, batch.actions), target)

    def _actor_loss(self, batch: _PolicyBatch) -> Tensor:
        logits = self._policy.actor.logits(batch.before)
        actions = logits.tanh()
        loss = -self._policy.critic.value(batch.before, actions).mean()
        if weight := self._config.action_penalty:
            loss = loss + weight * actions.square().mean()
        if weight := self._config.saturation_penalty:
            loss = loss + weight * logits.square().mean()
        return loss

    def _landmark_batch(self) -> _LandmarkBatch:
        features, distance = self._policy.features, self._networks.distance
        drawn = self._replay.draw(self.batch_size, features.strides.std, self.generator)
        before = features(drawn.positions[0], drawn.goals, drawn.states[0])
        steps = self._policy.critic.steps(before, features.from_env(before, drawn.actions))
        if not self._config.raw_inputs:
            steps.clamp_(0, _LONGEST_LEGS * features.leg_steps)
        pairs = torch.stack([drawn.positions[0], drawn.goals])
        pair_steps = distance(pairs, pairs.flip(0)).mean(0)
        return _LandmarkBatch(
            pairs, distance.features(drawn.positions[1], drawn.goals), steps, pair_steps
        )

    def _distance_loss(self, batch: _LandmarkBatch) -> Tensor:
        estimate = self._networks.distance.from_features(batch.features)
        return nn.functional.mse_loss(estimate, batch.steps)

    def _latent_loss(self, batch: _LandmarkBatch) -> Tensor:
        return self._networks.autoencoder.loss(batch.pairs, batch.pair_steps)
