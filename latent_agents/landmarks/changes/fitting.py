"""Learning a ``ChangeModel`` from a table of changes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.model import ChangeModel, effect_inputs
from latent_agents.landmarks.changes.rules import SIGNIFICANCE, Rule, Rules, find_rules
from latent_agents.landmarks.changes.states import StateSpace
from latent_agents.landmarks.changes.things import Things

_RARE = 0.1  # Of the count of a typical kind.
_MOST_KINDS = 500
_IMAGINED = 12_000  # Changes that are made up to contrast with the real ones.
_PLACES = 12
_PLACE_SAMPLE = 1_000
_FEWEST_SIDE_EFFECTS = 5


@dataclass(frozen=True)
class _Examples:
    """The changes of one kind, as states: before, as aimed at, and with their side effects."""

    kind: int
    thing: int
    before: Array
    aimed: Array
    after: Array


def fit_model(
    things: Things, before: Array, after: Array, steps: Array, rng: np.random.Generator
) -> ChangeModel:
    """Fit the model to changes from goals ``before`` to ``after``, which took ``steps`` each."""
    resting = np.concatenate([before, after])
    space = StateSpace.of(things, resting)
    handled, before, after = (
        things.handled(before, after),
        space.encode(before),
        space.encode(after),
    )
    shifted = (after - before)[:, things.switches].astype(int) % space.counts
    shifts, numbers = _shift_kinds(shifted[handled < 0], space.counts)
    kinds = len(shifts) + handled
    kinds[handled < 0] = numbers
    examples, clean, triggers, effects = [], [], [], []
    for kind in range(len(shifts) + len(things.groups)):
        thing, rows = max(kind - len(shifts), -1), kinds == kind
        own = things.members[:, thing] if thing >= 0 else things.owner < 0
        aimed = np.where(own, after[rows], before[rows])
        examples.append(each := _Examples(kind, thing, before[rows], aimed, after[rows]))
        unexplained = _changed(space, each.aimed, each.after)
        for rule, effect, explained in _side_effects(space, each, rng):
            triggers.append((kind, rule))
            effects.append(effect)
            unexplained &= ~explained
        clean.append(~unexplained.any(axis=1))
    obstacles = list(_obstacles(space, examples, clean, before, rng))
    places = list(_places(space, examples, triggers, rng))
    durations = [steps[kinds == each.kind] if len(each.before) else steps for each in examples]
    size = before.shape[1]
    return ChangeModel(
        space,
        shifts,
        np.reshape([place for _, place in places], (-1, size)),
        np.array([thing for thing, _ in places], int),
        Rules.stack(obstacles),
        Rules.stack(triggers),
        np.reshape(effects, (-1, 1 + 2 * size, size)),
        np.array([np.median(each) for each in durations]),
        np.array([1.5 * np.quantile(each, 0.9) for each in durations]) + things.pause.max() + 2,
        np.stack([resting.min(axis=0), resting.max(axis=0)]),
    )


def _shift_kinds(shifted: Array, counts: Array) -> tuple[Array, Array]:
    """Return the distinct shifts, and each change's number among them or -1.

    A rare shift that is the sum of two common ones is left out: those two just fell on one step.
    """
    shifts, numbers, seen = np.unique(shifted, axis=0, return_inverse=True, return_counts=True)
    kept = shifts.any(axis=1)
    if kept.any():
        kept[np.argsort(-seen)[_MOST_KINDS:]] = False
        rare = seen < _RARE * np.median(seen[numbers])
        common = shifts[kept & ~rare]
        known = {shift.tobytes() for shift in common}
        for index in np.flatnonzero(kept & rare):
            kept[index] = known.isdisjoint(
                rest.tobytes() for rest in (shifts[index] - common) % counts
            )
    return shifts[kept], np.where(kept, np.cumsum(kept) - 1, -1)[numbers]


def _changed(space: StateSpace, first: Array, second: Array) -> Array:
    changed = space.things.differ(first, second)
    changed[:, space.things.switches] = np.abs(first - second)[:, space.things.switches] > 0.5
    return changed


def _side_effects(
    space: StateSpace, seen: _Examples, rng: np.random.Generator
) -> Iterator[tuple[Rule, Array, Array]]:
    """Yield where a kind changes another part predictably, how, and the numbers this explains."""
    changed = _changed(space, seen.aimed, seen.after)
    features = _blurred(space, seen.thing, seen.before, seen.aimed, rng)
    inputs, size = effect_inputs(seen.before, seen.aimed), seen.before.shape[1]
    own = space.things.groups[seen.thing] if seen.thing >= 0 else np.zeros(0, int)
    for part in [*space.things.groups, *space.things.switches[:, None]]:
        happened = changed[:, part[0]]
        if happened.sum() < _FEWEST_SIDE_EFFECTS:
            continue
        read = np.concatenate([part, own, size + own])
        units = np.tile(space.tolerance, 2)[read]
        for rule in find_rules(features[happened], features[~happened]):
            rows, effect = happened & rule.holds(features), np.zeros((1 + 2 * size, size))
            if rows.sum() < _FEWEST_SIDE_EFFECTS:
                continue
            moves = (seen.after - seen.aimed)[rows][:, part]
            fitted = _robust_line(inputs[rows][:, 1 + read], moves, units, space.tolerance[part[0]])
            effect[np.ix_(np.append(0, 1 + read), part)] = fitted
            missed = _changed(space, seen.aimed + inputs @ effect, seen.after)[rows, part[0]]
            if missed.mean() < 0.4:
                yield rule, effect, rows[:, None] & np.isin(np.arange(size), part)


def _robust_line(inputs: Array, outputs: Array, units: Array, tolerance: float) -> Array:
    """Return the intercept and slopes of a ridge regression that discounts its outliers."""
    middle, weights = inputs.mean(axis=0), np.ones(len(inputs))
    design = np.column_stack([weights, (inputs - middle) / units])
    ridge = np.diag([0.0, *[1.0] * len(units)])
    for _ in range(5):
        weighted = design.T * weights
        line = np.linalg.solve(weighted @ design + ridge, weighted @ outputs)
        weights = 1 / np.maximum(np.linalg.norm(design @ line - outputs, axis=1) / tolerance, 1)
    slopes = line[1:] / units[:, None]
    return np.vstack([line[0] - middle @ slopes, slopes])


def _obstacles(
    space: StateSpace,
    examples: list[_Examples],
    clean: list[Array],
    states: Array,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Rule]]:
    """Yield where each kind is not seen to work cleanly, first for all things of a family."""
    families: dict[int, list[tuple[_Examples, Array, Array]]] = {}
    for seen, worked in zip(examples, clean, strict=True):
        real = _blurred(space, seen.thing, seen.before[worked], seen.aimed[worked], rng)
        imagined = _blurred(space, seen.thing, *_imagined(space, seen, states, rng), rng)
        name = space.things.peers(seen.thing)[0, 0] if seen.thing >= 0 else -1 - seen.kind
        families.setdefault(name, []).append((seen, real, imagined))
    for family in families.values():
        real, imagined = (np.concatenate([each[index] for each in family]) for index in (1, 2))
        shared = find_rules(imagined, real, len(real) / len(imagined)) if len(family) > 1 else []
        for seen, real, imagined in family:
            weight = len(real) / len(imagined)
            for rule in shared:
                imagined = imagined[~rule.holds(imagined)]
            rules = (
                shared + find_rules(imagined, real, weight) + _hunches(space, seen.before, states)
            )
            if not len(real):  # It was only ever moved as a side effect.
                rules = [Rule.of([], len(states))]
            margins = space.margins(real.shape[1], seen.thing)
            for rule in rules:  # A state that is only a little off is not to meet a rule.
                yield (
                    seen.kind,
                    rule._replace(bound=rule.bound + margins[rule.feature] * rule.sign**2),
                )


def _imagined(
    space: StateSpace, seen: _Examples, states: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the starts and targets of a kind's changes, were they made regardless of the state.

    Targets come from real moves, from wherever the thing has rested, and from where its peers are.
    """
    count = max(
        _IMAGINED // 4 if seen.thing < 0 else _IMAGINED * len(seen.before) // len(states), 500
    )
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


def _blurred(
    space: StateSpace, thing: int, before: Array, aimed: Array, rng: np.random.Generator
) -> Array:
    """Return features with noise, so that no rule hangs on how exactly a thing has settled."""
    features = space.features(before, thing, aimed)
    return features + rng.uniform(-1, 1, features.shape) * space.margins(features.shape[1], thing)


def _hunches(space: StateSpace, before: Array, states: Array) -> list[Rule]:
    """Return a rule for each flag under which a kind was never made, certain or not."""
    expected, size = len(before) * space.flags(states).mean(axis=0), states.shape[1]
    return [
        Rule.of([(size + flag, 1, 0.5)], expected[flag])._replace(
            certain=expected[flag] > SIGNIFICANCE + np.log(len(expected))
        )
        for flag in np.flatnonzero(~space.flags(before).any(axis=0)).tolist()
    ]


def _places(
    space: StateSpace,
    examples: list[_Examples],
    triggers: list[tuple[int, Rule]],
    rng: np.random.Generator,
) -> Iterator[tuple[int, Array]]:
    """Yield each thing's places: where it has effects, where others need it, where it often is."""
    for seen in (each for each in examples if each.thing >= 0):
        group = space.things.groups[seen.thing]
        features = space.features(seen.before, seen.thing, seen.aimed)
        effective = [seen.aimed[r.holds(features)] for kind, r in triggers if kind == seen.kind]
        needed = [other.before for other in examples if other is not seen]
        chosen: list[Array] = []
        for pool, count, share in (
            *((pool, 1, 0.0) for pool in effective),
            *((pool, 1, 0.7) for pool in needed),
            (seen.aimed, _PLACES, 0.0),
        ):
            pool = rng.permutation(pool)[:_PLACE_SAMPLE]
            apart = cdist(pool[:, group], pool[:, group]) / space.tolerance[group[0]]
            free = np.ones(len(pool), bool)
            for place in chosen:
                free &= np.linalg.norm((pool - place)[:, group], axis=1) > space.tolerance[group[0]]
            closeness = np.exp(-np.square(apart)).sum(axis=1)
            free &= closeness > _RARE * np.median(closeness) if len(pool) else False
            for _ in range(count):
                if free.any() and (apart[best := (closeness * free).argmax()] < 1).mean() > share:
                    chosen.append(pool[best])
                    free &= apart[best] > 1.9
        yield from ((seen.thing, place) for place in chosen)
