"""Windows of recorded steps for training, and the same windows built step by step for acting."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from latent_agents.agents.actions import ActionCode
from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.agents.decision_transformer.network import Window
from latent_agents.agents.steps import StepTable
from latent_agents.arrays import Array, Batch
from latent_agents.data.episodes import Episodes


class RecordedSteps(StepTable):
    """Episodes on the device, as a decoder sees them."""

    def __init__(
        self,
        episodes: Episodes,
        state_keys: Sequence[str],
        code: ActionCode,
        config: TransformerConfig,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(episodes, state_keys, code, device, rng)
        led = torch.arange(len(self.actions), device=device) + config.action_lead
        self.actions = self.actions[torch.minimum(led, self.last - 1)]
        self.returns = torch.as_tensor(episodes.returns_to_go(), dtype=torch.float32, device=device)
        self._offsets = torch.arange(1 - config.context, 1, device=device)
        self._chunk = torch.arange(config.chunk, device=device)
        self._choices = torch.arange(code.size, device=device) if code.is_discrete else None

    @property
    def times(self) -> Tensor:
        """The time step of every row."""
        return torch.arange(len(self.first), device=self.first.device) - self.first

    def window(self, rows: Tensor) -> tuple[Window, Tensor]:
        """Return the windows that end at ``rows``, and the row of each of their steps."""
        wanted, first = rows[:, None] + self._offsets, self.first[rows, None]
        steps = torch.maximum(wanted, first)
        actions = self._coded(steps) * (wanted == steps)[..., None]
        times = (steps - first).float()
        return Window(self.states[steps], self.returns[steps, None], times, actions), steps

    def with_actions(self, rows: Tensor) -> tuple[Window, Tensor]:
        """Return the windows that end at ``rows``, and the action taken at each of their steps."""
        window, steps = self.window(rows)
        return window, self.answers(steps)

    def answers(self, rows: Tensor) -> Tensor:
        """Return the chunk of actions that begins at each row, as a decoder should give it."""
        ahead = torch.minimum(rows[..., None] + self._chunk, self.last[rows, None])
        return self._coded(ahead).flatten(-2)

    def _coded(self, rows: Tensor) -> Tensor:
        if self._choices is None:
            return self.actions[rows]
        return (self.actions[rows, None] == self._choices).float()


def slide(history: Batch | None, step: Batch, starting: Array | None, context: int) -> Batch:
    """Return each env's last ``context`` steps, once ``step`` has joined them.

    A value that is missing from ``step`` is taken from the step before.

    Args:
        history: The previous result, or ``None`` at the very start.
        step: The newest values, each ``(n_envs, ...)``.
        starting: Which envs begin an episode, and so forget their past.
        context: Steps in a window.
    """
    window = {key: np.repeat(part[:, None], context, axis=1) for key, part in step.items()}
    if history is not None:
        going_on = slice(None) if starting is None else ~np.asarray(starting, dtype=bool).ravel()
        for key, part in window.items():
            before, newest = history[key][going_on], part[going_on, -1]
            part[going_on, :-1] = before[:, 1:]
            part[going_on, -1] = np.where(np.isnan(newest), before[:, -1], newest)
    return window
