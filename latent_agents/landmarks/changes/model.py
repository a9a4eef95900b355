"""Which changes are possible from a state, and what each does.

A *kind* of change either shifts some switches by fixed numbers of levels, wrapping round, or takes
one thing to a target. Kinds are numbered in that order.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.rules import Rules
from latent_agents.landmarks.changes.states import StateSpace

_PRIOR_ODDS = 0.05  # That a given level of a given switch prevents a given change.
_DETOUR = 0.1  # The extra cost of a move that does not take a thing to its goal, in changes.
_CROWDING = 0.5  # And of one that ends where another thing is, or belongs.


class Options(NamedTuple):
    """The changes that a search may try, one row each. ``target`` is a whole state."""

    kind: Array
    target: Array


@dataclass(frozen=True, eq=False)
class ChangeModel:
    """A model of the world, a whole change at a time.

    Attributes:
        space: Its states.
        shifts: What each kind that works switches adds to them, shape ``(kinds, switches)``.
        places: States that each hold one place at which a thing is often put down.
        place_things: That thing, for each.
        obstacles: Where a kind of change is not seen to happen.
        triggers: Where a kind of change has a side effect.
        effects: For each trigger, the matrix that maps 1, the state before and the state aimed at
            to that side effect, shape ``(triggers, 1 + 2 * goal_size, goal_size)``.
        steps: The median steps that each kind takes.
        patience: The steps after which it has failed.
        bounds: The least and the greatest goal seen at rest, shape ``(2, goal_size)``.
    """

    space: StateSpace
    shifts: Array
    places: Array
    place_things: Array
    obstacles: Rules
    triggers: Rules
    effects: Array
    steps: Array
    patience: Array
    bounds: Array

    def is_unknown(self, goal: Array) -> bool:
        """Whether a goal lies beyond all that were seen, or between the levels of a switch."""
        nearest = self.space.decode(self.space.encode(goal.clip(*self.bounds)))
        return bool(self.space.things.differ(goal, nearest).any())

    def options(self, goal: Array) -> Options:
        """Return every shift, and each thing's moves to its goal and to its usual places."""
        things, count = self.space.things, len(self.shifts)
        at = np.arange(len(self.places)), self.place_things
        away = things.distances(self.places, goal)[at] > things.tolerance[things.leads[at[1]]]
        direct = count + len(things.groups)
        kind = np.append(np.arange(direct), count + self.place_things[away])
        return Options(kind, np.concatenate([np.tile(goal, (direct, 1)), self.places[away]]))

    def outcomes(
        self, states: Array, options: Options, goal: Array, strict: bool
    ) -> tuple[Array, Array]:
        """Try every option on every state.

        Returns:
            The states after, shape ``(states, options, goal_size)``, and the costs in changes,
            which grow with the evidence against. If ``strict``, a certain rule makes one infinite.
        """
        size, things = states.shape[1], np.maximum(options.kind - len(self.shifts), -1)
        after, costs = (
            np.empty((len(states), len(things), size)),
            np.ones((len(states), len(things))),
        )
        penalties = self._penalties[int(strict)]
        for thing in np.unique(things).tolist():
            chosen = things == thing
            kinds = options.kind[chosen]
            aimed = self._aimed(states, thing, kinds, options.target[chosen])
            before = np.broadcast_to(states[:, None], aimed.shape)
            starts = states if thing < 0 else before.reshape(-1, size)
            features = self.space.features(starts, thing, aimed.reshape(-1, size))
            features = features.reshape(len(states), -1, features.shape[1])
            costs[:, chosen] += _charged(self.obstacles, penalties, features, kinds)
            if thing >= 0:
                costs[:, chosen] += self._parking(before, aimed, thing, goal)
            after[:, chosen] = self._with_side_effects(before, aimed, features, kinds, goal)
        return after, costs

    @cached_property
    def _penalties(self) -> Array:
        """What breaking each rule costs as a last resort, and else: the odds that it is real."""
        evidence, certain = self.obstacles.evidence, self.obstacles.certain
        odds = np.where(certain, np.inf, _PRIOR_ODDS * np.exp(evidence * ~certain))
        return np.stack([np.log1p(evidence), odds])

    @cached_property
    def side_effects(self) -> Array:
        """Whether each coordinate is ever changed as a side effect."""
        return np.any(self.effects, axis=(0, 1))

    def _aimed(self, states: Array, thing: int, kinds: Array, targets: Array) -> Array:
        """Return the states that options of one thing, or shifts, lead to without side effects."""
        if thing >= 0:
            return np.where(self.space.things.members[:, thing], targets, states[:, None])
        return self.space.shifted(states[:, None], self.shifts[kinds])

    def _parking(self, before: Array, aimed: Array, thing: int, goal: Array) -> Array:
        """Return the cost of putting a thing elsewhere than at its goal, least out of the way."""
        things = self.space.things
        group = things.groups[thing]
        target, crowding = aimed[..., group], np.zeros(aimed.shape[:-1])
        for other in things.peers(thing):
            if other[0] != group[0]:
                for place in (before[..., other], goal[other]):
                    apart = np.linalg.norm(target - place, axis=-1) / things.tolerance[group[0]]
                    crowding = np.maximum(crowding, np.exp(-apart / 3))
        return (target != goal[group]).any(axis=-1) * (_DETOUR + _CROWDING * crowding)

    def _with_side_effects(
        self, before: Array, aimed: Array, features: Array, kinds: Array, goal: Array
    ) -> Array:
        which, met = _met(self.triggers, features, kinds)
        if not met.any():
            return aimed
        things, after, inputs = self.space.things, aimed.copy(), effect_inputs(before, aimed)
        # Rules come best first, and the best one that holds has the last word.
        for effect, holds in zip(self.effects[which][::-1], met.T[::-1], strict=True):
            after = np.where(
                holds.T[..., None] & effect.any(axis=0), aimed + inputs @ effect, after
            )
        levels = after[..., things.switches].round()
        after[..., things.switches] = levels.clip(0, self.space.counts - 1)
        # A side effect is predicted roughly and cannot be steered, so nearly is as good as there.
        nearly = things.distances(after, goal) <= 2 * things.tolerance[things.leads]
        return np.where((after != aimed) & (nearly @ things.members.T), goal, after)


def effect_inputs(before: Array, aimed: Array) -> Array:
    """Return what a side effect is a linear function of."""
    return np.concatenate([np.ones((*aimed.shape[:-1], 1)), before, aimed], axis=-1)


def _charged(rules: Rules, penalties: Array, features: Array, kinds: Array) -> Array:
    """Return the sum of the penalties of the rules that each state and kind meet."""
    which = np.flatnonzero(np.isin(rules.kind, kinds))
    state, row, met = np.nonzero(rules.hold(features, which))
    # Shifts share a row of features and differ in kind. One thing's moves do the opposite.
    column = np.searchsorted(kinds, rules.kind[which[met]]) + row
    shape = len(features), len(kinds)
    flat = np.ravel_multi_index((state, column), shape)
    return np.bincount(flat, penalties[which[met]], shape[0] * shape[1]).reshape(shape)


def _met(rules: Rules, features: Array, kinds: Array) -> tuple[Array, Array]:
    """Return the rules about some kinds, and where they hold: ``(states, kinds, those rules)``.

    ``features`` has a row for each state and kind, or one that all kinds share.
    """
    about = rules.kind == kinds[:, None]
    which = np.flatnonzero(about.any(axis=0))
    return which, rules.hold(features, which) & about[:, which]
