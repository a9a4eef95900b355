"""Learning where a change is not possible, by contrast with changes that are made up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.examples import Examples, blurred
from latent_agents.landmarks.changes.exclusions import unseen_results, unseen_starts
from latent_agents.landmarks.changes.rules import SIGNIFICANCE, Rule, Rules, find_rules
from latent_agents.landmarks.changes.states import StateSpace

_IMAGINED, _FEWEST_IMAGINED = 12_000, 500


class _Contrast(NamedTuple):
    """A kind's changes, the features of those that worked cleanly, and of imagined ones."""

    seen: Examples
    real: Array
    imagined: Array


def obstacles(
    space: StateSpace,
    examples: list[Examples],
    shifts: Array,
    clean: list[Array],
    states: Array,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Rule]]:
    """Yield where each kind is not seen to work cleanly."""
    contrasts = [
        _Contrast(
            seen,
            blurred(space, seen.thing, seen.before[worked], seen.aimed[worked], rng),
            blurred(space, seen.thing, *_imagined(space, seen, states, rng), rng),
        )
        for seen, worked in zip(examples, clean, strict=True)
    ]
    found = _of_shifts(space, contrasts[: len(shifts)], shifts, states)
    found += _of_things(space, contrasts[len(shifts) :])
    for (seen, real, imagined), rules in zip(contrasts, found, strict=True):
        rules += _hunches(space, seen.before, _outside(rules, imagined))
        if not len(real):  # It was only ever moved as a side effect.
            rules = [Rule.of([], len(states))]
        margins = space.margins(real.shape[1], seen.thing)
        for rule in rules:  # A state that is only a little off is not to meet a rule.
            bound = rule.bound + margins[rule.feature] * np.abs(rule.sign)
            yield seen.kind, rule._replace(bound=bound)


def _of_shifts(
    space: StateSpace, contrasts: list[_Contrast], shifts: Array, states: Array
) -> list[list[Rule]]:
    """Return each shift's rules: where it never starts, what it never leads to, and the rest."""
    found, starts = [], []
    for (seen, _, imagined), shift in zip(contrasts, shifts, strict=True):
        found.append(unseen_starts(space, seen.before, shift, states))
        starts.append(_outside(found[-1], imagined)[:, : states.shape[1]])
    counts = [len(each.seen.before) for each in contrasts]
    visited = np.vstack([states, *(each.seen.after for each in contrasts)])
    results = unseen_results(space, shifts, starts, counts, visited)
    for (_, real, imagined), rules, more in zip(contrasts, found, results, strict=True):
        rules += more
        rules += find_rules(_outside(rules, imagined), real, None)
    return found


def _of_things(space: StateSpace, contrasts: list[_Contrast]) -> list[list[Rule]]:
    """Return each thing's rules: those of its whole family, and then its own."""
    families, shared = space.things.family[space.things.leads], {}
    for name in np.unique(families):
        family = [each for each in contrasts if families[each.seen.thing] == name]
        real = np.concatenate([each.real for each in family])
        imagined = np.concatenate([each.imagined for each in family])
        shared[name] = find_rules(imagined, real, len(real) / len(imagined)) if family[1:] else []
    return [
        shared[name] + find_rules(_outside(shared[name], imagined), real, len(real) / len(imagined))
        for name, (_, real, imagined) in zip(families, contrasts, strict=True)
    ]


def _outside(rules: list[Rule], rows: Array) -> Array:
    """Return the rows in which none of the rules holds."""
    table = Rules.stack([(0, rule) for rule in rules])
    return rows[~table.hold(rows, np.arange(len(rules))).any(axis=1)]


def _imagined(
    space: StateSpace, seen: Examples, states: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the starts and targets of a kind's changes, were they made regardless of the state.

    Targets come from real moves, from wherever the thing has rested, and from where its peers are.
    """
    share = len(seen.before) / len(states) if seen.thing >= 0 else 0.25
    count = max(int(share * _IMAGINED), _FEWEST_IMAGINED)
    pool = np.concatenate([seen.aimed, rng.choice(states, len(seen.aimed) + 1)])
    starts, targets = rng.choice(states, count), rng.choice(pool, count)
    if seen.thing >= 0:
        group = space.things.groups[seen.thing]
        peers = [each for each in space.things.peers(seen.thing) if each[0] != group[0]]
        if peers:
            rows = np.arange(count // 5)[:, None]
            copied = rng.random((len(rows), len(group))) < 0.8
            theirs = starts[rows, rng.choice(peers, len(rows))]
            targets[rows, group] = np.where(copied, theirs, targets[rows, group])
    return starts, targets


def _hunches(space: StateSpace, before: Array, imagined: Array) -> list[Rule]:
    """Return a rule for each flag under which a kind was never made, certain or not.

    Its evidence comes from the ``imagined`` changes that no other rule has explained.
    """
    seen, size = np.asarray(space.flags(before).any(axis=0)), before.shape[1]
    expected = (
        imagined[:, size : size + len(seen)].sum(axis=0) * len(before) / max(len(imagined), 1)
    )
    certain = expected > SIGNIFICANCE + np.log(len(seen) or 1)
    flags = np.flatnonzero(~seen & (expected > 0))
    return [space.rule_of(np.array([flag]), expected[flag], certain[flag]) for flag in flags]
