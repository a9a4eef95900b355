"""L3P's four losses: the critic D, the actor, the goal distance V and the auto-encoder."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from stable_baselines3.common.torch_layers import get_actor_critic_arch
from torch import Tensor, nn

from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.agents.l3p.replay import HindsightReplay
from latent_agents.agents.l3p.steering import Steering, drift_network
from latent_agents.arrays import Batch, state_of
from latent_agents.networks.autoencoder import AutoEncoder
from latent_agents.networks.distances import GoalDistance
from latent_agents.networks.features import measure_stride
from latent_agents.networks.limbs import LimbFeatures
from latent_agents.training.update import Objective, UpdateStep, move_towards

_LONGEST_HORIZONS = 4  # Q is flat beyond this, so larger values of D are noise.
_MEASURED_STEPS = 20_000
_DRAWN_AT_ONCE = 4096  # Steps. Drawing costs little more for these than for one batch.


class LandmarkNetworks(nn.Module):
    """What L3P learns beside the policy."""

    def __init__(self, policy: L3PPolicy) -> None:
        super().__init__()
        own = policy.features.settings
        features = {name: own[name] for name in ("goal_size", "leg_steps", "raw")} | {
            "state_size": 0
        }
        hidden = get_actor_critic_arch(policy.net_arch)[1]
        self.distance = GoalDistance(features, hidden if policy.features.raw else hidden[:2])
        self.autoencoder = AutoEncoder(policy.features.goal_size)
        self.drift = drift_network(policy) if isinstance(policy.features, LimbFeatures) else None


class _Steps(NamedTuple):
    before: Tensor  # The features.
    after: Tensor
    actions: Tensor
    returns: Tensor
    discounts: Tensor
    failed: Tensor
    points: Tensor  # The position, the goal and the next position: (batch, 3, goal_size).


class _LandmarkBatch(NamedTuple):
    steps: _Steps
    pairs: Tensor  # The position and the goal, shape (2, batch, goal_size).
    features: Tensor  # V's inputs: between the pair each way, then from the next position.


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
        self._batches: list[_Steps] = []
        generator = torch.Generator(policy.device)
        online = [*policy.actor.parameters(), *policy.critic.parameters()]
        targets = [*policy.actor_target.parameters(), *policy.critic_target.parameters()]
        # bf16 cannot tell raw coordinates from those of the next step.
        precision = "fp32" if config.raw_inputs and config.precision == "auto" else config.precision
        update_step = partial(
            UpdateStep, generator=generator, precision=precision, compile=config.compile
        )
        follow = partial(move_towards, targets, online, config.tau)
        # Learning rates are factors here: ``start_updates`` is told the rate.
        critic = policy.critic.q_networks[0]
        actor = {"actor": Objective(self._actor_loss, policy.actor.mu, 1.0)}
        landmarks = {
            "distance": Objective(self._distance_loss, networks.distance, 1.0),
            "autoencoder": Objective(self._latent_loss, networks.autoencoder, 1.5),
        }
        if networks.drift is None:
            self._steering = None
            first = {"critic": Objective(self._critic_loss, critic, 1.0)}
            self.policy_step = update_step(self._next_batch, first | actor, after=follow)
            self.landmark_step = update_step(self._landmark_batch, landmarks)
        else:  # D serves only the planner, and so learns at its pace.
            horizon = config.foresight * policy.features.leg_steps
            self._steering = Steering(policy, networks.drift, horizon)
            first = {"drift": Objective(self._drift_loss, networks.drift, 1.0)}
            self.policy_step = update_step(self._next_batch, first | actor)
            loss = self._critic_loss
            slow = {"critic": Objective[_LandmarkBatch](lambda b: loss(b.steps), critic, 1.0)}
            self.landmark_step = update_step(self._landmark_batch, slow | landmarks, after=follow)

    def measure_units(self) -> None:
        """Scale every network's inputs by what replay holds, unless weights were loaded."""
        features = self._policy.features
        if (features.strides.std == 1).all() and not features.strides.mean.any():
            seen, later = self._replay.moves(_MEASURED_STEPS, features.leg_steps)
            goals, desired = seen["achieved_goal"], seen["desired_goal"]
            stride = measure_stride(later["achieved_goal"] - goals, np.vstack([goals, desired]))
            radii = self._replay.radii(goals[0], stride)
            if isinstance(features, LimbFeatures):
                features.radii.copy_(torch.as_tensor(radii))
            widest = np.ptp(np.vstack([goals, desired]), axis=0) / 2
            stride = stride.clip(np.minimum(self._config.least_stride * radii, widest))
            features.measure(stride, goals, state_of(seen))
            features.cpu().measure_rows(self._replay.rows())  # The rows are on the CPU.
            features.to(self._policy.device)
            if self._config.stride is not None:
                features.strides.std.fill_(self._config.stride)
        self._networks.distance.features.strides.load_state_dict(features.strides.state_dict())
        if not features.raw:
            self._networks.autoencoder.units.load_state_dict(features.strides.state_dict())

    def seed(self, seed: int) -> None:
        """Make all later batches depend on this seed and on replay alone."""
        self._replay.ring.generator.manual_seed(seed)
        self._batches = []

    def plan(self, updates: int) -> None:
        """Say how many updates the whole run makes, which decides whether they are compiled."""
        self.policy_step.plan(updates)
        self.landmark_step.plan(updates // self._config.updates_per_landmark_update)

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

    def state_arrays(self) -> Batch:
        """Return the optimisers' state, for a checkpoint."""
        return self.policy_step.state_arrays() | self.landmark_step.state_arrays()

    def load_state_arrays(self, arrays: Batch) -> None:
        """Restore ``state_arrays``."""
        self.policy_step.load_state_arrays(arrays)
        self.landmark_step.load_state_arrays(arrays)

    def _next_batch(self) -> _Steps:
        self._batches = self._batches or self._drawn()
        return self._batches.pop()

    def _drawn(self) -> list[_Steps]:
        features, size = self._policy.features, int(self._config.batch_size)
        stride = features.strides.std.numpy(force=True)
        drawn = self._replay.draw(max(1, _DRAWN_AT_ONCE // size), size, stride)
        start, end, *rest, moved_to = drawn
        points = np.stack([start["achieved_goal"], start["desired_goal"], moved_to], 1)
        at, ends, states, end_states, actions, *outcomes = (
            torch.as_tensor(array, device=self._policy.device)
            for array in (points, end["achieved_goal"], state_of(start), state_of(end), *rest)
        )
        before, frames = features.see(at[:, 0], at[:, 1], states)
        after = features(ends, at[:, 1], end_states)
        columns = before, after, features.from_env(actions, frames), *outcomes, at
        return [*map(_Steps, *(column.split(size) for column in columns), strict=True)]

    def _critic_loss(self, batch: _Steps) -> Tensor:
        policy, gamma = self._policy, self._policy.critic.gamma
        with torch.no_grad():
            actions = policy.actor_target.logits(batch.after).tanh()
            onward = policy.critic_target.value(batch.after, actions)
            worst = -1 / (1 - gamma)
            onward.masked_fill_(batch.failed, worst)
            target = (batch.returns + batch.discounts * onward).clamp_(worst, 0)
        return nn.functional.mse_loss(policy.critic.value(batch.before, batch.actions), target)

    def _drift_loss(self, batch: _Steps) -> Tensor:
        assert self._steering is not None
        before, after, actions = batch.before, batch.after, batch.actions
        return self._steering.drift_loss(before, actions, batch.points, after, batch.failed)

    def _actor_loss(self, batch: _Steps) -> Tensor:
        logits = self._policy.actor.logits(batch.before)
        actions = logits.tanh()
        if self._steering is not None:
            offsets = batch.points[:, 1] - batch.points[:, 0]
            loss = self._steering.misses(batch.before, actions, offsets).mean()
        else:
            loss = -self._policy.critic.value(batch.before, actions).mean()
        if weight := self._config.action_penalty:
            loss = loss + weight * actions.square().mean()
        if weight := self._config.saturation_penalty:
            loss = loss + weight * logits.square().mean()
        return loss

    def _landmark_batch(self) -> _LandmarkBatch:
        steps = self._next_batch()
        points = steps.points.transpose(0, 1).contiguous()
        features = self._networks.distance.features(points, points[[1, 0, 1]])
        return _LandmarkBatch(steps, points[:2], features)

    def _distance_loss(self, batch: _LandmarkBatch) -> Tensor:
        distance = self._networks.distance
        with torch.no_grad():
            target = self._policy.critic.steps(batch.steps.before, batch.steps.actions)
            if not self._config.raw_inputs:
                target = target.clamp(0, _LONGEST_HORIZONS * distance.features.leg_steps)
        return nn.functional.mse_loss(distance.from_features(batch.features[2]), target)

    def _latent_loss(self, batch: _LandmarkBatch) -> Tensor:
        with torch.no_grad():
            steps = self._networks.distance.from_features(batch.features[:2]).mean(0)
        return self._networks.autoencoder.loss(batch.pairs, steps)
