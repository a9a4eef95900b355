"""The fourth stage: improving the decoder through imagined steps in a learned model.

Imitation cannot be faster than the data, nor stay at a goal where the data never does.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from latent_agents.agents.clap.plans import PlannedWindows
from latent_agents.agents.decision_transformer.network import Decoder, Window
from latent_agents.agents.decision_transformer.windows import RecordedSteps
from latent_agents.networks.layers import Standardize, mlp
from latent_agents.training.offline import Stage
from latent_agents.training.update import Objective

TRUSTED_ERROR = 0.25
"""The largest ``imagining_error`` under which refinement runs. Beyond it, it ruins a gait."""

_DECISIONS = 6
_LEG_SHARE_HELD = 0.13  # Each imagined action is held this long, so six last most of a leg.
_NEAR_SHARE = 0.3  # Of goals, those beside the start, which teach stopping and staying.
_NEAR_STEPS = 6  # How far from it they lie, in steps of typical motion.
_BATCH_SIZE = 128
_LEARNING_RATE = 1e-3


class Dynamics(nn.Module):
    """Predicts the next state."""

    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__()
        self.states, self.changes = Standardize(state_size), Standardize(state_size)
        self.network = mlp(state_size + action_size, (64, 64), state_size)

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        """Map ``(batch, state_size)`` and actions in [-1, 1] to the states one step later."""
        return states + self.changes.invert(self._change(states, actions)).to(states.dtype)

    def stage(self, steps: RecordedSteps) -> Stage:
        """Measure the units, and return the training on recorded steps."""
        rows = steps.draw(100_000)
        self.states.fit(steps.states[rows])
        self.changes.fit(steps.states[rows + 1] - steps.states[rows])

        def sample(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            states = steps.states[rows]
            return states, steps.actions[rows], self.changes(steps.states[rows + 1] - states)

        def loss(batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
            # Huber's loss lets rare collisions go, which a squared one would smear everywhere.
            return nn.functional.smooth_l1_loss(self._change(*batch[:2]), batch[2], beta=0.1)

        return Stage(sample, Objective(loss, self, 3e-3), 512)

    @torch.no_grad()
    def imagining_error(self, steps: RecordedSteps, length: int) -> float:
        """Return the error after ``length`` recorded actions, against the real change.

        It is the lower quartile: a collision spoils some runs, but a chaotic gait spoils all.
        """
        first = rows = steps.draw(1024, steps.has_held_out)
        states = steps.states[rows]
        for _ in range(length):
            going = rows < steps.last[rows]
            states = torch.where(going[:, None], self(states, steps.actions[rows]), states)
            rows = rows + going
        real = steps.states[rows]
        error, change = (
            (real - other) / self.changes.std for other in (states, steps.states[first])
        )
        shares = (error.norm(dim=1) / change.norm(dim=1)).nan_to_num(torch.nan, 1)
        return float(shares.nanquantile(0.25).nan_to_num(1))

    def _change(self, states: Tensor, actions: Tensor) -> Tensor:
        return self.network(torch.cat([self.states(states), actions], -1)).float()


class _Starts(NamedTuple):
    window: Window  # Of raw states.
    goals: Tensor
    recorded: Window  # On hindsight bridges, for the imitation term.
    actions: Tensor


def refinement_stage(
    decoder: Decoder, dynamics: Dynamics, data: PlannedWindows, imitation_weight: float
) -> Stage:
    """Return the training that shrinks the imagined latent distance to the goal.

    States must begin with the achieved goal.
    """
    encoder, steps, goal_size = data.encoder, data.steps, data.points.shape[1]
    hold, near = max(1, round(_LEG_SHARE_HELD * encoder.leg_steps)), int(_NEAR_SHARE * _BATCH_SIZE)

    def sample(rows: Tensor) -> _Starts:
        goals = data.goals(rows)
        recorded, actions = data(rows, goals)
        offsets = torch.randn(
            near, goal_size, generator=steps.generator, dtype=torch.float32, device=rows.device
        )
        spread = _NEAR_STEPS * dynamics.changes.std[:goal_size]
        goals = torch.cat([data.points[rows[:near]] + spread * offsets, goals[near:]])
        return _Starts(steps.window(rows)[0], goals, recorded, actions)

    def loss(batch: _Starts) -> Tensor:
        window, ends, distances = batch.window, encoder(batch.goals), []
        context, action_size = window.actions.shape[1:]
        for _ in range(_DECISIONS):
            briefed = data.briefed(window, window.states[..., :goal_size], batch.goals)
            action = decoder(briefed, last_only=True)[..., :action_size]
            states = list(window.states.unbind(1))
            for _ in range(hold):
                states.append(dynamics(states[-1], action[:, 0]))
            latents = encoder(states[-1][:, :goal_size])
            distances.append(torch.linalg.vector_norm(ends - latents, dim=-1))
            window = window._replace(
                states=torch.stack(states[-context:], 1),
                times=window.times + hold,
                actions=action.expand(-1, context, -1),
            )
        legs_away = torch.stack(distances).mean() / (encoder.speed * encoder.leg_steps)
        imitation = (decoder(batch.recorded, last_only=True) - batch.actions[:, -1:]).square()
        return legs_away + imitation_weight * imitation.mean()

    objective = Objective(loss, decoder, _LEARNING_RATE, max_grad_norm=1.0)
    return Stage(sample, objective, _BATCH_SIZE)
