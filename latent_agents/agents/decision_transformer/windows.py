"""Windows of recorded steps for training, and the same windows built step by step for acting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.agents.decision_transformer.network import Window
from latent_agents.arrays import Array, Batch, side_by_side
from latent_agents.data.episodes import Episodes
from latent_agents.training.offline import EpisodeTable


def action_units(space: spaces.Space[Any]) -> tuple[Array, Array]:
    """Return the middle and half-width that map [-1, 1] onto a bounded Box."""
    if not isinstance(space, spaces.Box) or not space.is_bounded():
        raise ValueError(f"Actions must lie in a bounded Box, not {space}.")
    low, high = space.low.ravel(), space.high.ravel()
    return (low + high) / 2, np.maximum((high - low) / 2, 1e-9)


class RecordedSteps(EpisodeTable):
    """Episodes on the device, as a decoder sees them."""

    def __init__(
        self,
        episodes: Episodes,
        state_keys: Sequence[str],
        config: TransformerConfig,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(episodes.lengths, device, rng)
        middle, half_width = action_units(episodes.task.action_space)
        rows = np.arange(len(episodes.actions))
        led = np.minimum(rows + config.action_lead, episodes.per_row(episodes.ends - 1))
        actions = ((episodes.actions[led] - middle) / half_width).clip(-1, 1)
        states = side_by_side(episodes.observations, state_keys)
        self.states, self.actions, self.rewards, self.returns = (
            torch.as_tensor(array, dtype=torch.float32, device=device)
            for array in (states, actions, episodes.rewards, episodes.returns_to_go())
        )
        self.terminal = torch.as_tensor(
            np.isin(rows, episodes.ends[episodes.terminated]), device=device
        )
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
