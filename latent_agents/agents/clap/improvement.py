"""The fourth stage where rewards are dense: learning from the data's luckier actions.

Recorded actions scatter around their mean, and some of that scatter paid. A value function scores
each step, a second model learns which direction of scatter scores well in each state, and the
decoder moves that way. Only slopes at the data's own actions are used, so nothing is extrapolated
but the size of the step.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from latent_agents.agents.decision_transformer.windows import RecordedSteps
from latent_agents.networks.layers import Standardize, in_chunks, mlp
from latent_agents.training.offline import Stage
from latent_agents.training.update import Objective

_DISCOUNT = 0.96
_LOOK_AHEAD = 8  # Recorded rewards in each target, before the value takes over.
_HIDDEN = (128, 128)
_LEARNING_RATE, _WEIGHT_DECAY, _BATCH_SIZE = 2e-3, 0.01, 256
_MOST_ROOM = 0.4
_OUTLIER = 3.0  # Standard deviations.


class Improvement:
    """Learns how to change the mean action in each recorded state.

    Run ``value_stage`` and then ``slope_stage``, and ask for ``better_actions``.

    Args:
        steps: The data.
        means: The imitating decoder's action for each of its rows.
    """

    def __init__(self, steps: RecordedSteps, means: Tensor) -> None:
        self._steps, self._means, device = steps, means, means.device
        rows, (_, state_size), (_, action_size) = (
            steps.draw(100_000),
            steps.states.shape,
            means.shape,
        )
        self._units = Standardize(state_size).to(device).fit(steps.states[rows])
        self._scatter = (steps.actions - means)[rows].std(0) + 1e-6
        self._rewards = steps.rewards * (1 - _DISCOUNT) / steps.rewards.std().clamp(min=1e-30)
        self._value = mlp(state_size, _HIDDEN, 1).to(device)
        self._slope = mlp(state_size, _HIDDEN, 1 + action_size).to(device)

    def value_stage(self) -> Stage:
        """Return the training of the data's own discounted return."""
        steps = self._steps
        offsets = torch.arange(_LOOK_AHEAD, device=self._means.device)

        def sample(rows: Tensor) -> tuple[Tensor, Tensor]:
            ends = torch.minimum(rows + _LOOK_AHEAD, steps.last[rows])
            ahead = rows[:, None] + offsets
            rewards = self._rewards[torch.minimum(ahead, ends[:, None])] * (ahead < ends[:, None])
            onward = _DISCOUNT ** (ends - rows) * self._values(ends)
            return self._inputs(rows), rewards @ _DISCOUNT**offsets + onward

        def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
            return (self._value(batch[0])[:, 0] - batch[1]).square().mean()

        return _stage(sample, loss, self._value)

    def slope_stage(self) -> Stage:
        """Return the regression of each step's advantage on its action's scatter."""
        steps = self._steps
        values = in_chunks(self._values, torch.arange(len(self._means), device=self._means.device))
        advantages = self._rewards + _DISCOUNT * values.roll(-1) - values
        advantages = (advantages / advantages[steps.draw(100_000)].std()).clamp(-_OUTLIER, _OUTLIER)

        def sample(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            scatter = (steps.actions[rows] - self._means[rows]) / self._scatter
            return self._inputs(rows), scatter, advantages[rows]

        def loss(batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
            inputs, scatter, advantage = batch
            baseline, slope = self._baseline_and_slope(inputs)
            return (baseline + (slope * scatter).sum(1) - advantage).square().mean()

        return _stage(sample, loss, self._slope)

    def better_actions(self, boldness: float) -> Tensor:
        """Return each row's mean action moved uphill, the farther the more there is to gain.

        Where nearly every episode is as good as the best, a long step could only lose.
        """
        returns = self._steps.returns[self._steps.first[self._steps.draw(10_000)]]
        typical, good = returns.quantile(0.5), returns.quantile(0.9)
        distance = boldness * ((good - typical) / good.abs().clamp(min=1e-30)).clamp(max=_MOST_ROOM)
        rows = torch.arange(len(self._means), device=self._means.device)
        slopes = in_chunks(lambda some: self._baseline_and_slope(self._inputs(some))[1], rows)
        sizes = torch.linalg.vector_norm(slopes, dim=1, keepdim=True)
        # Steep slopes are trusted for their direction, not for their size.
        moves = 2 * distance * slopes / (sizes + sizes.mean() + 1e-9)
        return (self._means + self._scatter * moves).clamp(-1, 1)

    def _inputs(self, rows: Tensor) -> Tensor:
        return self._units(self._steps.states[rows]).clamp(-10, 10)

    def _values(self, rows: Tensor) -> Tensor:
        return self._value(self._inputs(rows))[:, 0] * ~self._steps.terminal[rows]

    def _baseline_and_slope(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        output = self._slope(inputs).float()
        return output[:, 0], output[:, 1:] / self._means.shape[1] ** 0.5


def _stage(
    sample: Callable[[Tensor], Any], loss: Callable[[Any], Tensor], network: nn.Module
) -> Stage:
    objective = Objective(loss, network, _LEARNING_RATE, _WEIGHT_DECAY)
    return Stage(sample, objective, _BATCH_SIZE)
