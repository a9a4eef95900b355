"""Telling the decoder of one change: which switches to work, or which thing to take where."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from latent_agents.agents.clap.briefing import Briefing
from latent_agents.agents.clap.change_layout import Layout
from latent_agents.arrays import Array, side_by_side
from latent_agents.data import motion
from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.changes.cutting import require_things
from latent_agents.networks.layers import Standardize, load_arrays

_SCALES = (0.5, 2.0, 8.0)  # In tolerances. Offsets are shown at each, for reach and for precision.
_HARMONICS = 4  # Of an angle, so that a symmetric thing looks the same from its sides.
_LEVELS = 0.1  # The weight of the switches' levels, which seldom matter to how a change is made.


class ChangeBriefing(Briefing):
    """Shows the robot, the switches to work, and the thing to move as seen from the robot's hand.

    Whichever thing it is, it fills the same inputs, so that all things teach one skill.

    Args:
        tables: ``Layout``'s fields, and what ``fit`` adds to them.
    """

    reads_bridge = False
    robot: Tensor
    places: Tensor
    details: Tensor
    hands: Tensor
    hand_lines: Tensor
    turns: Tensor
    patterns: Tensor
    posed: Tensor
    poses: Tensor
    pose_spreads: Tensor
    tolerance: Tensor
    path: Tensor
    switches: Tensor
    dials: Tensor

    def __init__(self, tables: Mapping[str, Array]) -> None:
        super().__init__(int(tables["robot"].sum()), 0)
        self.units = Standardize(len(tables["robot"]))
        for name in ChangeBriefing.__annotations__:
            self.register_buffer(name, torch.tensor(tables[name]))
        blank = torch.zeros(1, len(self.robot))
        self.plan_size = self(blank, blank[:, : len(self.tolerance)], blank)[1].shape[1]

    @classmethod
    def fit(cls, episodes: Episodes, keys: Sequence[str]) -> Self:
        """Find the tables for states that join ``keys``, of which the achieved goal is first."""
        ends = motion.first_episodes(episodes.ends)
        head = {key: episodes.observations[key][: ends[-1] + 1] for key in keys}
        states, things = side_by_side(head, keys).astype(float), require_things(episodes)
        own = {"tolerance": things.tolerance, "path": things.path, "switches": things.switches}
        levels = (motion.levels(states[:, at], things.still[at]) for at in things.switches)
        own["dials"] = things.switches[[each is not None and len(each) > 2 for each in levels]]
        briefing = cls(asdict(Layout.find(states, ends, things)) | own)
        briefing.units.fit(torch.as_tensor(states))
        return briefing

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> Self:
        """Rebuild a briefing from its saved buffers, whose sizes depend on its data."""
        arrays = {f"{prefix}dials": np.zeros(0, int), **arrays}  # Not every file lists them.
        tables = {name: arrays[prefix + name] for name in ChangeBriefing.__annotations__}
        return load_arrays(cls(tables), arrays, prefix)

    def states_of(self, states: Tensor) -> Tensor:
        """Return the robot's part of the states."""
        return _tamed(self.units(states)[..., self.robot])

    def forward(self, states: Tensor, goals: Tensor, bridge: Tensor) -> tuple[Tensor, Tensor]:
        """Return the robot's part of the states, and the change from them to ``goals``."""
        size, scores = len(self.tolerance), self.units(states)
        lack = goals - states[..., :size]
        aims = scores[..., :size] + (lack / self.units.std[:size]).float()
        switching = (lack.abs() > self.tolerance)[..., self.switches]
        parts = [2 * switching, _LEVELS * scores[..., self.switches]]
        parts.append(_LEVELS * switching * aims[..., self.switches])
        if len(self.dials):  # With more than two levels, it matters from where and to where.
            turned = (lack.abs() > self.tolerance)[..., self.dials]
            parts += [2 * turned * each[..., self.dials] for each in (scores, aims, lack.sign())]
        if len(self.posed):
            mismatch = (switching[..., None, :] != self.patterns).sum(-1)
            away = (states[..., self.posed] - self.poses[mismatch.argmin(-1)]) / self.pose_spreads
            parts += _at_scales(away * switching.any(-1, keepdim=True) / 2)
        if self.places.numel():
            # Index -1 of every table reads the zero that is added here.
            padded = (pad(each, (0, 1)) for each in (states, scores, lack, aims))
            parts += self._of_thing(switching.any(-1), *padded)
        return _tamed(scores[..., self.robot]), torch.cat([part.float() for part in parts], -1)

    def _of_thing(
        self, switching: Tensor, raw: Tensor, scores: Tensor, lack: Tensor, aims: Tensor
    ) -> list[Tensor]:
        """Describe the thing with farthest to go; else none while switching; else the nearest."""
        lead, (slope, intercept) = self.places[:, :1], self.hand_lines.unbind(-1)
        hands = slope * raw[..., self.hands] + intercept
        reach = (raw[..., self.places] - hands) * (self.hands >= 0)
        offsets = (torch.cat([reach, lack[..., self.places]], -1) / self.tolerance[lead]).float()
        to_hand, to_goal = offsets.unflatten(-1, (2, -1)).norm(dim=-1).unbind(-1)
        claims = to_goal * (to_goal > 1) * (self.tolerance / self.path)[lead[:, 0]]
        claims = claims + 1e-6 / (1 + to_hand) * ~switching[..., None]
        claims[..., -1] = 1e-12
        thing = claims.argmax(-1)
        chosen = one_hot(thing, len(self.places))
        reach, carry = offsets.nan_to_num(0, 0, 0).mul(chosen[..., None]).sum(-2).chunk(2, -1)
        parts = [chosen, *_at_scales(torch.cat([reach, carry, reach + carry], -1))]
        parts += [_read(each, self.places[thing]) for each in (scores, aims)]
        parts.append(_tamed(_read(scores, self.details[thing])))
        if self.turns.numel():
            cosines, sines = _read(raw, self.turns[thing]).float().unflatten(-1, (2, 2)).unbind(-1)
            angles = sines.atan2(cosines).diff() * torch.arange(1, _HARMONICS + 1).to(sines)
            parts += [angles.sin(), angles.cos()]
        return parts


def _tamed(scores: Tensor) -> Tensor:
    """Keep a number that is nearly always the same from drowning the rest when it is not."""
    return 2 * (scores / 2).asinh()


def _at_scales(offsets: Tensor) -> list[Tensor]:
    return [2 * (offsets.float() / scale).tanh() for scale in _SCALES]


def _read(values: Tensor, indices: Tensor) -> Tensor:
    return values.gather(-1, indices % values.shape[-1])
