"""Goals as states of the search, and the features through which rules see them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.rules import Rule
from latent_agents.landmarks.changes.things import Things

_MOST_PAIR_FLAGS = 400
_FAR = 20  # In tolerances: the distance at which no neighbour is seen.


@dataclass(frozen=True, eq=False)
class StateSpace:
    """A state is a goal in which each switch holds the index of its level.

    Attributes:
        things: The parts of a goal.
        levels: The values of each switch, ascending, padded with the last: ``(switches, most)``.
    """

    things: Things
    levels: Array

    @classmethod
    def of(cls, things: Things, goals: Array) -> Self:
        """Take the switches' levels from goals at rest."""
        found = []
        for switch in things.switches:
            values = np.unique(goals[:, switch])
            breaks = np.flatnonzero(np.diff(values) > things.still[switch] / 2) + 1
            found.append([np.median(group) for group in np.split(values, breaks)])
        most = max(map(len, found), default=1)
        padded = [each + each[-1:] * (most - len(each)) for each in found]
        return cls(things, np.reshape(padded, (len(found), most)))

    @cached_property
    def counts(self) -> Array:
        """The number of levels of each switch."""
        return 1 + (np.diff(self.levels, axis=1) > 0).sum(axis=1)

    def encode(self, goals: Array) -> Array:
        """Map goals ``(..., goal_size)`` to states."""
        states, switches = goals.astype(float), self.things.switches
        states[..., switches] = np.abs(states[..., switches, None] - self.levels).argmin(axis=-1)
        return states

    def decode(self, states: Array) -> Array:
        """Map states to goals."""
        goals, switches = states.copy(), self.things.switches
        at = states[..., switches].astype(int)
        goals[..., switches] = self.levels[np.arange(len(switches)), at]
        return goals

    @cached_property
    def tolerance(self) -> Array:
        """How far each number of a state may be off."""
        tolerance = self.things.tolerance.copy()
        tolerance[self.things.switches] = 0.5
        return tolerance

    def differ(self, first: Array, second: Array) -> Array:
        """Return which numbers of states differ, as ``Things.differ`` does of goals."""
        differ, switches = self.things.differ(first, second), self.things.switches
        differ[..., switches] = np.abs(first - second)[..., switches] > 0.5
        return differ

    def features(self, before: Array, thing: int = -1, aimed: Array | None = None) -> Array:
        """Describe changes from the states ``before``, shape ``(n, features)``.

        Any change shows the state. The move of a ``thing`` to its place in ``aimed`` also shows
        both of its ends, and how they lie to each other and to its peers. Those
        features are laid out alike for all such things, so that one rule can serve them all.
        """
        parts = [before, self.flags(before)]
        if aimed is not None and thing >= 0:
            group = self.things.groups[thing]
            origin, target = before[:, group], aimed[:, group]
            parts += [origin, target, target - origin, _lengths(target - origin)[:, None]]
            if len(peers := self.things.peers(thing)) > 1:
                far = _FAR * self.things.tolerance[peers[:, 0]].max()
                for end in (origin, target):
                    parts += _surroundings(
                        before[:, peers] - end[:, None], peers[:, 0] != group[0], far
                    )
        return np.concatenate(parts, axis=1)

    def margins(self, features: int, thing: int) -> Array:
        """Return by how much each feature may be off in a state that is as planned."""
        exact = np.where(self.things.owner >= 0, self.things.tolerance, 0)
        of_state = np.append(exact, np.zeros(self._flags.shape[1]))
        of_thing = self.things.tolerance[self.things.leads[thing]] if thing >= 0 else 0
        return np.append(of_state, np.full(features - len(of_state), of_thing)) / 3

    def flags(self, states: Array) -> Array:
        """Return whether each switch is at each level, and so far ahead of each with as many.

        The latter are left out where no two have the same three levels or more, or where they
        would be too many. These follow the state among the features.
        """
        switch, other, counts, level = self._flags
        switches = np.column_stack([states[:, self.things.switches], np.zeros(len(states))])
        return (switches[:, switch] - switches[:, other]) % counts == level

    def rule_of(self, flags: Array, evidence: float, certain: bool = True) -> Rule:
        """Return the rule that holds where all of up to three flags do."""
        conditions = [(len(self.things.owner) + flag, 1, 0.5) for flag in flags.tolist()]
        return Rule.of(conditions, evidence)._replace(certain=certain)

    def level_flags(self, chosen: Array) -> Array:
        """Return the flags that tell the levels of the ``chosen`` switches, switch by switch."""
        switch, other, _, _ = self._flags
        return np.flatnonzero(chosen[switch] & (other < 0))

    def flags_before(self, flags: Array, shift: Array) -> Array:
        """Return the flags that a shift turns into these."""
        (switch, other, counts, level), shift = self._flags[:, flags], np.append(shift, 0)
        return flags - level + (level - shift[switch] + shift[other]) % counts

    def shifted(self, states: Array, shifts: Array) -> Array:
        """Return states with shifts added to their switches. The leading axes broadcast."""
        levels = (states[..., self.things.switches].astype(int) + shifts) % self.counts
        after = np.broadcast_to(states, (*levels.shape[:-1], states.shape[-1])).copy()
        after[..., self.things.switches] = levels
        return after

    @cached_property
    def _flags(self) -> Array:
        """For each flag: a switch, the one that it is measured from or -1, its levels, and one."""
        counts = self.counts.tolist()
        alike = [(a, b) for a, b in combinations(range(len(counts)), 2) if counts[a] == counts[b]]
        dials = [(a, b) for a, b in alike if counts[a] > 2]
        choices: tuple[list[tuple[int, int]], ...] = (alike if dials else [], dials, [])
        pairs = next(c for c in choices if sum(counts[a] for a, _ in c) <= _MOST_PAIR_FLAGS)
        pairs = pairs + [(switch, -1) for switch in range(len(counts))]
        flags = [(a, b, counts[a], level) for a, b in pairs for level in range(counts[a])]
        return np.array(flags, int).reshape(-1, 4).T


def _lengths(offsets: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i", offsets, offsets))


def _surroundings(offsets: Array, others: Array, far: float) -> list[Array]:
    """Return the distances to each peer, to the nearest other, and to the nearest on each side.

    Args:
        offsets: Where the peers are, shape ``(n, peers, size)``.
        others: Which of them are not the moving thing itself.
        far: No distance exceeds it.
    """
    distances = np.minimum(_lengths(offsets), far)
    offsets, apart = offsets[:, others], distances[:, others, None]
    sides = np.concatenate([offsets, -offsets], axis=-1)
    on_side = sides == sides.max(axis=-1, keepdims=True)
    return [distances, apart.min(axis=1), np.where(on_side, apart, far).min(axis=1)]
