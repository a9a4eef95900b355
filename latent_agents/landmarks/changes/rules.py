"""Rules: boxes of feature space that hold many rows of one sort and hardly any of another.

Play shows only what is possible. A precondition is therefore a box in which a change would often
have been seen, had it been made regardless of the state, and yet was not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import xlogy

from latent_agents.arrays import Array

SIGNIFICANCE = 4.0
"""The evidence that a rule needs, beyond what the number of possible rules gives by chance."""

_DEPTH = 3  # Conditions in a rule.
_BEAM = 32
_MOST_RULES = 24
_EXCEPTION = 4.6  # The evidence that one exception takes away: the log of odds of 100 to 1.
_MOST_EXCEPTIONS = 0.1
_AS_GOOD = 0.5  # A difference in evidence that is none. It is less than one row.
_QUANTILES = (1 - np.cos(np.linspace(0, np.pi, 33))) / 2  # They lie closest in the tails.

Box = tuple[tuple[int, int, int], ...]  # Each condition's feature, sign and cut.


class Rule(NamedTuple):
    """Holds where ``sign * row[feature] > bound`` for all three of each.

    ``evidence`` is the log likelihood ratio in its favour; a rule that is not ``certain`` could
    be chance.
    """

    feature: Array
    sign: Array
    bound: Array
    evidence: float
    certain: bool = True

    @classmethod
    def of(cls, conditions: Sequence[tuple[int, int, float]], evidence: float) -> Self:
        """Return the rule of up to three conditions. One of sign 0 fills each free place."""
        padded = [*conditions, *[(0, 0, -1.0)] * (_DEPTH - len(conditions))]
        feature, sign, bound = map(np.array, zip(*padded, strict=True))
        return cls(feature, sign, bound, evidence)

    def holds(self, rows: Array) -> Array:
        """Return whether it holds in each row."""
        return np.all(self.sign * rows[:, self.feature] > self.bound, axis=-1)


@dataclass(frozen=True, eq=False)
class Rules:
    """A table of ``Rule``'s fields, and the kind of change that each rule is about."""

    kind: Array
    feature: Array
    sign: Array
    bound: Array
    evidence: Array
    certain: Array

    @classmethod
    def stack(cls, found: Sequence[tuple[int, Rule]]) -> Self:
        """Make the table of pairs of a kind and a rule."""
        rows = [(kind, *rule) for kind, rule in [(0, Rule.of([], 0.0)), *found]]
        return cls(*(np.array(column)[1:] for column in zip(*rows, strict=True)))

    def hold(self, rows: Array, which: Array) -> Array:
        """Return whether the rules ``which`` hold in each row, shape ``(..., len(which))``."""
        return np.all(
            self.sign[which] * rows[..., self.feature[which]] > self.bound[which], axis=-1
        )


def find_rules(wanted: Array, exceptions: Array, weight: float | None = 1.0) -> list[Rule]:
    """Cover rows of ``wanted`` with rules that nearly no row of ``exceptions`` meets, best first.

    Args:
        wanted: Features, shape ``(n, features)``.
        exceptions: Likewise.
        weight: What one wanted row counts, in exceptions that would be expected by chance.
            ``None`` spreads the exceptions over the rows that no rule has yet covered.
    """
    if not len(wanted):
        return []
    cuts = [_cuts(*columns) for columns in zip(wanted.T, exceptions.T, strict=True)]
    bins, spoilers = (
        np.stack([np.searchsorted(*pair) for pair in zip(cuts, rows.T, strict=True)], axis=1)
        for rows in (wanted, exceptions)
    )
    if not len(exceptions):
        evidence = (weight or 0) * len(wanted)
        return [Rule.of([], evidence)] * (evidence > SIGNIFICANCE)
    rules: list[Rule] = []
    for depth in range(1, _DEPTH + 1):  # Short rules go first, since they generalise best.
        while len(rules) < _MOST_RULES and len(bins):
            miner = _Miner(bins, spoilers, weight or len(spoilers) / len(bins), cuts)
            if not (box := miner.best_box(depth)):
                break
            rules.append(miner.rule(box))
            bins = bins[~_inside(bins, box)]
    return rules


def evidence_of(expected: Array, seen: Array) -> Array:
    """Return the evidence for a rule with ``seen`` exceptions, where chance gives ``expected``."""
    return np.where(seen <= _MOST_EXCEPTIONS * expected, expected - _EXCEPTION * seen, 0)


def _cuts(first: Array, second: Array) -> Array:
    """Return thresholds of one feature. Each lies midway between two of its values."""
    both = np.concatenate([first, second])
    values = np.unique(both)
    at = np.arange(1, len(values))
    if len(values) > len(_QUANTILES):
        quantiles = np.quantile(both, _QUANTILES)
        marks = np.append(quantiles, np.linspace(quantiles[1], quantiles[-2], len(_QUANTILES)))
        at = np.unique(np.searchsorted(values, marks).clip(1, len(values) - 1))
    return (values[at - 1] + values[at]) / 2


def _inside(bins: Array, box: Box) -> Array:
    inside = np.ones(len(bins), bool)
    for feature, sign, cut in box:
        inside &= (bins[:, feature] > cut) == (sign > 0)
    return inside


def _contrast(expected: Array, seen: Array) -> Array:
    """Return how promising each side of each cut is: how unevenly it splits the two sorts of rows.

    A cut that splits them evenly may still tell with a second one, so it gets a little by size.
    """
    even = expected * seen.sum(axis=0) / (expected.sum(axis=0) + 1e-9)
    uneven = xlogy(seen, seen / (even + 1)).sum(axis=0).clip(min=0)
    promise = uneven * np.where(seen < even, 1, 0.5) + 1e-3 * expected.min(axis=0)
    return promise * (expected > SIGNIFICANCE) * (seen > 0)


class _Miner:
    """Searches for one rule among rows whose features are counted in cuts passed."""

    def __init__(self, wanted: Array, exceptions: Array, weight: float, cuts: list[Array]) -> None:
        self._wanted, self._exceptions, self._weight, self._cuts = wanted, exceptions, weight, cuts
        sizes = np.array([len(each) for each in cuts])
        self._is_cut = np.arange(sizes.max() + 1) < sizes[:, None]
        self._by_chance = np.log(2 * sizes.sum() + 1)  # For each condition.

    def best_box(self, depth: int) -> Box:
        """Return the best significant box of ``depth`` conditions at most, by beam search."""
        best: Box = ()
        beam, to_beat = [best], SIGNIFICANCE
        for conditions in range(1, depth + 1):
            promising: dict[Box, float] = {}
            for box in beam:
                expected, seen, evidence = self._narrowings(box)
                if (score := evidence.max() - conditions * self._by_chance) > to_beat:
                    side, feature, cut = map(int, np.unravel_index(evidence.argmax(), seen.shape))
                    best, to_beat = (*box, (feature, 2 * side - 1, cut)), score
                contrast = _contrast(expected, seen) * (conditions < depth)
                for side, feature in np.argwhere(contrast.max(axis=-1) > 0).tolist():
                    cut = int(contrast[side, feature].argmax())
                    narrower = tuple(sorted((*box, (feature, 2 * side - 1, cut))))
                    promising[narrower] = contrast[side, feature, cut]
            beam = sorted(promising, key=promising.__getitem__, reverse=True)[:_BEAM]
        return best

    def rule(self, box: Box) -> Rule:
        """Return a box as a rule, with each bound in the middle of where it does as well."""
        conditions, best = [], 0.0
        for index, (feature, sign, _) in enumerate(box):
            evidence = self._narrowings(box[:index] + box[index + 1 :])[2][(sign + 1) // 2, feature]
            best = evidence.max()
            as_good = self._cuts[feature][np.flatnonzero(evidence > best - _AS_GOOD)]
            conditions.append((feature, sign, sign * (as_good[0] + as_good[-1]) / 2))
        return Rule.of(conditions, best)

    def _narrowings(self, box: Box) -> tuple[Array, Array, Array]:
        """Return the expected and seen exceptions, and the evidence, under one more condition."""
        expected = self._weight * self._counts(self._wanted, box) * self._is_cut
        seen = self._counts(self._exceptions, box)
        return expected, seen, evidence_of(expected, seen)

    def _counts(self, bins: Array, box: Box) -> Array:
        """Count a box's rows below and above each cut of each feature: ``(2, features, cuts)``."""
        bins, (features, width) = bins[_inside(bins, box)], self._is_cut.shape
        flat = (bins + width * np.arange(features)).ravel()
        below = np.bincount(flat, minlength=features * width).reshape(-1, width).cumsum(axis=1)
        return np.stack([below, len(bins) - below])
