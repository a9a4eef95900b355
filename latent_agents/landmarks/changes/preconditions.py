"""Learning where a change is not possible, by contrast with changes that are made up."""

from collections.abc import Iterator

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.examples import Examples, blurred
from latent_agents.landmarks.changes.rules import SIGNIFICANCE, Rule, find_rules
from latent_agents.landmarks.changes.states import StateSpace

_IMAGINED, _FEWEST_IMAGINED = 12_000, 500


def obstacles(
    space: StateSpace,
    examples: list[Examples],
    clean: list[Array],
    states: Array,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Rule]]:
    """Yield where each kind is not seen to work cleanly, first for all things of a family."""
    families: dict[int, list[tuple[Examples, Array, Array]]] = {}
    for seen, worked in zip(examples, clean, strict=True):
        real = blurred(space, seen.thing, seen.before[worked], seen.aimed[worked], rng)
        imagined = blurred(space, seen.thing, *_imagined(space, seen, states, rng), rng)
        name = space.things.peers(seen.thing)[0, 0] if seen.thing >= 0 else -1 - seen.kind
        families.setdefault(name, []).append((seen, real, imagined))
    for family in families.values():
        real, imagined = (np.concatenate([each[index] for each in family]) for index in (1, 2))
        shared = find_rules(imagined, real, len(real) / len(imagined)) if len(family) > 1 else []
        for seen, real, imagined in family:
            weight = len(real) / len(imagined)
            for rule in shared:
                imagined = imagined[~rule.holds(imagined)]
            own = find_rules(imagined, real, weight)
            rules = shared + own + _hunches(space, seen.before, states)
            if not len(real):  # It was only ever moved as a side effect.
                rules = [Rule.of([], len(states))]
            margins = space.margins(real.shape[1], seen.thing)
            for rule in rules:  # A state that is only a little off is not to meet a rule.
                bound = rule.bound + margins[rule.feature] * np.abs(rule.sign)
                yield seen.kind, rule._replace(bound=bound)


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


def _hunches(space: StateSpace, before: Array, states: Array) -> list[Rule]:
    """Return a rule for each flag under which a kind was never made, certain or not."""
    expected, size = len(before) * space.flags(states).mean(axis=0), states.shape[1]
    return [
        Rule.of([(size + flag, 1, 0.5)], expected[flag])._replace(
            certain=expected[flag] > SIGNIFICANCE + np.log(len(expected))
        )
        for flag in np.flatnonzero(~space.flags(before).any(axis=0)).tolist()
    ]
