"""Preconditions of shifts that show only when the evidence for many small rules is pooled.

A puzzle with many levels has many kinds of shift, each seen too seldom to mine all its rules.
"""

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.rules import SIGNIFICANCE, Rule, evidence_of
from latent_agents.landmarks.changes.states import StateSpace

_IMAGINED = 12_000


def unseen_starts(space: StateSpace, before: Array, shift: Array, states: Array) -> list[Rule]:
    """Return rules against the levels, and pairs of them, from which a shift never took switches.

    They are believed together or not at all. A change that alone shows some pair counts as an
    exception, since the next one might as well show another.
    """
    own = space.level_flags(shift != 0)
    real, anywhere = (space.flags(each)[:, own].astype(float) for each in (before, states))
    seen = real.T @ real
    barred, alone = (
        ((rows @ pairs) * rows).any(axis=1)
        for rows, pairs in ((anywhere, seen == 0), (real, seen == 1))
    )
    if evidence_of(len(real) * barred.mean(), alone.sum()) <= 2 * SIGNIFICANCE:
        return []
    met = seen.diagonal() > 0
    unseen = np.diag(~met) | np.triu((seen == 0) & met & met[:, None])
    expected = anywhere.T @ anywhere * len(real) / (~barred).sum()
    return [
        space.rule_of(own[np.unique(pair)], expected[*pair], expected[*pair] > SIGNIFICANCE)
        for pair in np.argwhere(unseen & (expected > 0))
    ]


def unseen_results(
    space: StateSpace, shifts: Array, starts: list[Array], counts: list[int], states: Array
) -> list[list[Rule]]:
    """Return each shift's rules against making two flags true that never are so together.

    Two pieces never share a cell, say. All shifts lend evidence to that, whichever piece they move.

    Args:
        space: The states' space.
        shifts: What each kind adds to the switches.
        starts: For each kind, states in which it is imagined.
        counts: How often each was really made.
        states: All that were seen.
    """
    real, rules = space.flags(states).astype(np.float32), [list[Rule]() for _ in shifts]
    shares = np.array(counts) * min(_IMAGINED / max(sum(counts), 1), 4)
    drawn = [each[: int(share) + 1] for each, share in zip(starts, shares, strict=True)]
    if not any(map(len, drawn)):
        return rules
    shifted = list(map(space.shifted, drawn, shifts, strict=True))
    imagined = space.flags(np.vstack(shifted)).astype(np.float32)
    weights = np.concatenate(
        [np.full(len(d), n / max(len(d), 1)) for d, n in zip(drawn, counts, strict=True)]
    )
    weighted = imagined.T * weights.astype(np.float32)
    expected = weighted @ imagined * (real.T @ real == 0)
    while (evidence := float(expected.max())) > SIGNIFICANCE + np.log(expected.size):
        pair = np.unique(np.unravel_index(expected.argmax(), expected.shape))
        for found, shift in zip(rules, shifts, strict=True):
            if ((earlier := space.flags_before(pair, shift)) != pair).any():
                found.append(space.rule_of(earlier, evidence))
        covered = imagined[:, pair].all(axis=1)
        expected -= weighted[:, covered] @ imagined[covered]
        imagined[covered] = 0
    return rules
