"""Recorded windows, each labelled with the change that is under way or about to begin."""

import numpy as np
import torch
from torch import Tensor

from latent_agents.agents.clap.plans import PlannedWindows
from latent_agents.agents.decision_transformer.network import Window
from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.changes.cutting import beginnings, cut
from latent_agents.landmarks.changes.parting import find_things

_USUAL_LEAD = 0.85  # The quantile of the steps before a change, beyond which play did other things.
_STRAY_PERCENT = 15  # Of such steps, that are learned from all the same.
_OPENING_STEPS = 8
_OPENING_PERCENT = 4  # Of a batch. Every episode passes through its first steps, but play seldom.
# From few changes a decoder would learn each by heart, telling them apart by how a thing was held.
_BLUR, _ENOUGH_STEPS = 0.5, 100_000


class ChangeWindows:
    """Draws windows on the way to the next change, mostly from steps that served it.

    Args:
        windows: Briefs them.
        episodes: What its steps were made from.
    """

    def __init__(self, windows: PlannedWindows, episodes: Episodes) -> None:
        goals, ends = episodes.observations["achieved_goal"].astype(float), episodes.ends
        things = find_things(episodes)
        first, last = cut(goals, ends, things)
        handled, begun = things.handled(goals[first], goals[last]), beginnings(last, ends)
        # A change lasts until its thing has been seen to rest, as it does for the follower.
        settled = last + np.append(things.pause[things.leads], 0)[handled]
        following = np.minimum(np.append(first[1:], len(goals)), ends[np.searchsorted(ends, last)])
        over, usual = np.minimum(settled, following), np.zeros(len(first), int)
        for thing in np.unique(handled):
            usual[handled == thing] = np.quantile((first - begun)[handled == thing], _USUAL_LEAD)
        rows = np.arange(len(goals))
        change = np.searchsorted(over, rows, side="right").clip(max=len(last) - 1)
        labelled = (rows >= begun[change]) & (rows < over[change])
        aim = np.where(labelled, last[change], rows)
        # A stray row gives way to one between ``low`` and ``high``.
        low = np.where(labelled, (first - usual)[change], episodes.per_row(episodes.starts))
        high = np.where(labelled, over[change], rows)
        self._windows, self._blur = windows, _BLUR * (1 - len(goals) / _ENOUGH_STEPS)
        self._aim, self._low, self._high, self._stray = (
            torch.as_tensor(each, device=windows.points.device)
            for each in (aim, low, high, ~labelled | (rows < low))
        )

    def __call__(self, rows: Tensor) -> tuple[Window, Tensor]:
        """Return windows that end at ``rows`` or elsewhere in their episodes, and their actions."""
        steps, low = self._windows.steps, self._low[rows]
        luck, first = steps.below(torch.full_like(rows, 100)), steps.first[rows]
        opening = first + steps.below((steps.last[rows] - first).clamp(max=_OPENING_STEPS))
        stray = self._stray[rows] & (luck >= _STRAY_PERCENT)
        rows = torch.where(stray, low + steps.below(self._high[rows] - low), rows)
        rows = torch.where(luck < _OPENING_PERCENT, opening, rows)
        window, actions = self._windows(rows, self._windows.points[self._aim[rows]])
        if self._blur > 0:
            assert window.plans is not None
            window.plans.add_(
                torch.randn_like(window.plans, generator=steps.generator), alpha=self._blur
            )
        return window, actions
