"""CQL's networks and losses."""

import math
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from latent_agents.agents.cql.config import CQLConfig
from latent_agents.agents.steps import StepTable
from latent_agents.networks.layers import Standardize, mlp
from latent_agents.training.update import Objective, UpdateStep, move_towards

_LOG_STD_RANGE = (-5.0, 2.0)
_LARGEST_LOG_WEIGHT = 14.0


class Networks(nn.Module):
    """A tanh-Gaussian actor, two critics with their targets, and two learned weights."""

    def __init__(self, config: CQLConfig, state_size: int, action_size: int) -> None:
        super().__init__()
        self.states = Standardize(state_size)
        self.actor = mlp(state_size, config.net_arch, 2 * action_size)
        critics = (mlp(state_size + action_size, config.net_arch, 1) for _ in range(2))
        self.critics = nn.ModuleList(critics)
        self.targets = deepcopy(self.critics).requires_grad_(False)
        self.log_entropy_factor, self.log_gap_factor = (nn.Parameter(torch.zeros(1)) for _ in "ab")

    def forward(self, states: Tensor, noise: Tensor) -> Tensor:
        """Return the actions for raw states, in which a missing value counts as a typical one."""
        return self.act(self.states(states).nan_to_num(0, 0, 0), noise.float())[0]

    def act(self, states: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return actions and their log densities, for standard states and standard normal noise.

        Leading axes of the noise, beyond those of the states, give several actions for each.
        """
        mean, log_std = self.actor(states).float().chunk(2, -1)
        log_std = log_std.clamp(*_LOG_STD_RANGE)
        raw = mean + log_std.exp() * noise
        normal = -(noise.square() + math.log(2 * math.pi)) / 2 - log_std
        log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))  # Of tanh.
        return raw.tanh(), (normal - log_slope).sum(-1)


def values(critics: nn.ModuleList, states: Tensor, actions: Tensor) -> Tensor:
    """Return both critics' values of ``(..., batch, action_size)`` actions: ``(2, ..., batch)``."""
    inputs = torch.cat([states.expand(*actions.shape[:-1], -1), actions], -1)
    return (
        torch.stack([critic(inputs.flatten(0, -2)) for critic in critics])
        .float()
        .view(2, *actions.shape[:-1])
    )


class _Batch(NamedTuple):
    states: Tensor
    actions: Tensor  # The recorded ones, then the penalty's: (1 + 3 * samples, batch, action_size).
    log_densities: Tensor  # Of the penalty's.
    targets: Tensor
    noise: Tensor


class Learner:
    """Updates the networks from a dataset."""

    def __init__(self, networks: Networks, steps: StepTable, config: CQLConfig) -> None:
        self._networks, self._steps, self._config = networks, steps, config
        critics, targets = [*networks.critics.parameters()], [*networks.targets.parameters()]
        self._factors = nn.ParameterList([networks.log_entropy_factor, networks.log_gap_factor])
        rate = config.actor_learning_rate
        self.step = UpdateStep(
            self._batch,
            {
                "critic": Objective(self._critic_loss, networks.critics, config.learning_rate),
                "actor": Objective(self._actor_loss, networks.actor, rate),
                "factors": Objective(self._factor_loss, self._factors, rate),
            },
            steps.generator,
            after=lambda: move_towards(targets, critics, config.tau),
            precision=config.precision,
            compile=config.compile,
        )

    def _batch(self) -> _Batch:
        networks, steps, config = self._networks, self._steps, self._config
        rows = steps.draw(config.batch_size)
        states, after = (networks.states(steps.states[at]) for at in (rows, rows + 1))
        recorded = steps.actions[rows]
        random = {"generator": steps.generator, "device": rows.device}
        shape = (config.samples, *recorded.shape)
        uniform = 2 * torch.rand(shape, **random) - 1  # type: ignore[call-overload]
        noise = torch.randn(3, *shape, **random)  # type: ignore[call-overload]
        now, now_density = networks.act(states, noise[0])
        later, later_density = networks.act(after, noise[1])
        uniform_density = torch.full_like(now_density, -recorded.shape[1] * math.log(2))
        onward = values(networks.targets, after, later[0]).amin(0) * ~steps.terminal[rows + 1]
        return _Batch(
            states,
            torch.cat([recorded[None], uniform, now, later]),
            torch.cat([uniform_density, now_density, later_density]),
            steps.rewards[rows] + config.gamma * onward,
            noise[2, 0],
        )

    def _critic_loss(self, batch: _Batch) -> Tensor:
        estimates = values(self._networks.critics, batch.states, batch.actions)
        recorded, drawn = estimates[:, 0], estimates[:, 1:]
        gaps = ((drawn - batch.log_densities).logsumexp(1) - recorded).mean(1)
        self._gap = gaps.detach().mean()
        factor = self._networks.log_gap_factor.detach().clamp(max=_LARGEST_LOG_WEIGHT).exp()
        errors = (recorded - batch.targets).square().mean(1)
        return (errors + self._config.penalty * factor * gaps).sum()

    def _actor_loss(self, batch: _Batch) -> Tensor:
        networks = self._networks
        actions, log_densities = networks.act(batch.states, batch.noise)
        self._entropy = -log_densities.detach().mean()
        value = values(networks.critics, batch.states, actions).amin(0)
        return (networks.log_entropy_factor.detach().exp() * log_densities - value).mean()

    def _factor_loss(self, batch: _Batch) -> Tensor:
        """Raise each factor while its constraint is broken, and lower it otherwise."""
        (log_entropy_factor, log_gap_factor), target_gap = self._factors, self._config.target_gap
        loss = log_entropy_factor * (self._entropy + batch.actions.shape[-1])
        if target_gap is not None:
            loss = loss + log_gap_factor * (target_gap - self._gap)
        return loss.sum()
