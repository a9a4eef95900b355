"""Windows of recorded steps for training, and the same windows built step by step for acting."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.agents.decision_transformer.network import Window
from latent_agents.agents.offline import StepTable
from latent_agents.arrays import Array, Batch
from latent_agents.data.episodes import Episodes


class RecordedSteps(StepTable):
    """Episodes on the device, as a decoder sees them."""

    def __init__(
        self,
        episodes: Episodes,
        state_keys: Sequence[str],
        config: TransformerConfig,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(episodes, state_keys, device, rng)
        led = torch.arange(len(self.actions), device=device) + config.action_lead
        self.actions = self.actions[torch.minimum(led, self.last - 1)]
        self.returns = torch.as_tensor(episodes.returns_to_go(), dtype=torch.float32, device=device)
        self._offsets = torch.arange(1 - config.context, 1, device=device)

    def window(self, rows: Tensor) -> tuple[Window, Tensor]:
        """Return the windows that end at ``rows``, and the row of each of their steps."""
        wanted, first = rows[:, None] + self._offsets, self.first[rows, None]
        steps = torch.maximum(wanted, first)
        actions = self.actions[steps] * (wanted == steps)[..., None]
        times = (steps - first).float()
        return Window(self.states[steps], self.returns[steps, None], times, actions), steps

    def with_actions(self, rows: Tensor) -> tuple[Window, Tensor]:
        """Return the windows that end at ``rows``, and the action taken at each of their steps."""
        window, steps = self.window(rows)
        return window, self.actions[steps]


def slide(history: Batch | None, step: Batch, starting: Array | None, context: int) -> Batch:
    """Return each env's last ``context`` steps, once ``step`` has joined them.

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
            part[going_on, :-1] = history[key][going_on, 1:]
    return window
