"""Recorded windows with a plan at each step."""

import torch
from torch import Tensor

from latent_agents.agents.clap.briefing import Briefing, repinned_plans
from latent_agents.agents.clap.config import CLaPConfig
from latent_agents.agents.decision_transformer.network import Window
from latent_agents.agents.decision_transformer.windows import RecordedSteps
from latent_agents.bridge.encoder import BridgeEncoder


class PlannedWindows:
    """Draws recorded windows with a plan at each step, and the actions that were taken.

    Args:
        steps: The data.
        briefing: Says what the decoder is told.
        encoder: Trained.
        points: What it encodes, for each row of the data.
        task_goals: The task's own goal for each row, in the same form.
        config: Says where bridges end.
    """

    def __init__(
        self,
        steps: RecordedSteps,
        briefing: Briefing,
        encoder: BridgeEncoder,
        points: Tensor,
        task_goals: Tensor,
        config: CLaPConfig,
    ) -> None:
        self.steps, self.encoder, self.points, self.task_goals = steps, encoder, points, task_goals
        self._briefing = briefing
        self._hindsight, self._task_goal_share = config.hindsight, config.task_goal_share

    def goals(self, rows: Tensor) -> Tensor:
        """Return a point that each row's episode reached later, or its goal."""
        ends = self._briefing.aims(self.steps, self.points, rows, self._hindsight)
        own = int(self._task_goal_share * len(rows))
        return torch.cat([self.task_goals[rows[:own]], ends[own:]])

    def briefed(self, window: Window, points: Tensor, goals: Tensor) -> Window:
        """Return a window of raw states as the decoder reads it, on the way to ``goals``."""
        bridge = goals = goals[:, None]
        if self._briefing.reads_bridge:
            bridge = repinned_plans(self.encoder, self.encoder(points), self.encoder(goals))
        states, plans = self._briefing(window.states, goals, bridge)
        return window._replace(states=states, plans=plans)

    def __call__(self, rows: Tensor, goals: Tensor | None = None) -> tuple[Window, Tensor]:
        """Return the windows that end at ``rows``, on bridges to ``goals`` or to hindsight ones."""
        window, at = self.steps.window(rows)
        if self._hindsight:
            goals = self.goals(rows) if goals is None else goals
            window = self.briefed(window, self.points[at], goals)
        else:
            following = self.points[torch.minimum(at + 1, self.steps.last[at])]
            window = window._replace(plans=self.encoder(following))
        return window, self.steps.answers(at)
