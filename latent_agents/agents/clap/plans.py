"""What the decoder is told of the bridge, in the same form when training, imagining and acting."""

import torch
from torch import Tensor

from latent_agents.agents.clap.config import CLaPConfig
from latent_agents.agents.decision_transformer.network import Window
from latent_agents.agents.decision_transformer.windows import RecordedSteps
from latent_agents.bridge.encoder import BridgeEncoder
from latent_agents.bridge.maths import bridge_step

_SOFT_DIRECTION = 0.1  # A drift this slow, against the data's speed, has half a direction.


def drift_features(encoder: BridgeEncoder, latents: Tensor, targets: Tensor) -> Tensor:
    """Return the direction and the length of a bridge's next step, which is tiny in itself."""
    drift = (targets - latents) / encoder.speed
    length = torch.linalg.vector_norm(drift, dim=-1, keepdim=True)
    return torch.cat([4 * drift / (length + _SOFT_DIRECTION), 4 * length], -1)


def repinned_plans(encoder: BridgeEncoder, latents: Tensor, goals: Tensor) -> Tensor:
    """Return ``drift_features`` of the mean bridges from ``latents`` to ``goals``."""
    targets = bridge_step(latents, goals, encoder.estimate_length(latents, goals))
    return drift_features(encoder, latents, targets)


class PlannedWindows:
    """Draws recorded windows with a plan at each step, and the actions that were taken.

    Args:
        steps: The data.
        encoder: Trained.
        points: What it encodes, for each row of the data.
        task_goals: The task's own goal for each row, in the same form.
        config: Says where bridges end.
    """

    def __init__(
        self,
        steps: RecordedSteps,
        encoder: BridgeEncoder,
        points: Tensor,
        task_goals: Tensor,
        config: CLaPConfig,
    ) -> None:
        self.steps, self.encoder, self.points, self.task_goals = steps, encoder, points, task_goals
        self._hindsight, self._task_goal_share = config.hindsight, config.task_goal_share

    def goals(self, rows: Tensor) -> Tensor:
        """Return the latent of a point that each row's episode reached later, or of its goal."""
        ends = self.points[self.steps.later(rows, self._hindsight)]
        own = int(self._task_goal_share * len(rows))
        ends[:own] = self.task_goals[rows[:own]]
        return self.encoder(ends)

    def __call__(self, rows: Tensor, goals: Tensor | None = None) -> tuple[Window, Tensor]:
        """Return the windows that end at ``rows``, on bridges to ``goals`` or to hindsight ones."""
        window, at = self.steps.window(rows)
        if self._hindsight:
            goals = self.goals(rows) if goals is None else goals
            plans = repinned_plans(self.encoder, self.encoder(self.points[at]), goals[:, None])
        else:
            plans = self.encoder(self.points[torch.minimum(at + 1, self.steps.last[at])])
        return window._replace(plans=plans), self.steps.actions[at]
