"""Recorded steps on the training device."""

from collections.abc import Sequence

import numpy as np
import torch

from latent_agents.agents.actions import ActionCode
from latent_agents.arrays import as_floats
from latent_agents.data.episodes import Episodes
from latent_agents.data.trajectories import Trajectories

_SAMPLED_ROWS, _SAMPLED_NUMBERS = 100_000, 2**26


class StepTable(Trajectories):
    """Episodes on the device, with coded actions. States stay float64 if the data's are."""

    def __init__(
        self,
        episodes: Episodes,
        state_keys: Sequence[str],
        code: ActionCode,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(episodes.lengths, device, rng)
        states = np.concatenate([as_floats(episodes.part(key)) for key in state_keys], axis=1)
        terminal = np.zeros(len(states), bool)
        terminal[episodes.ends] = episodes.terminated
        columns = (
            states,
            code.encode(episodes.actions),
            episodes.rewards.astype(np.float32),
            terminal,
        )
        self.states, self.actions, self.rewards, self.terminal = (
            torch.as_tensor(column, device=device) for column in columns
        )

    def typical_states(self) -> torch.Tensor:
        """Return random states, enough to measure their units in bounded memory."""
        return self.states[self.draw(min(_SAMPLED_ROWS, _SAMPLED_NUMBERS // self.states.shape[1]))]
