"""Learning a ``ChangeModel`` from a table of changes."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.examples import Examples
from latent_agents.landmarks.changes.model import ChangeModel
from latent_agents.landmarks.changes.preconditions import obstacles
from latent_agents.landmarks.changes.rules import Rule, Rules
from latent_agents.landmarks.changes.side_effects import side_effects
from latent_agents.landmarks.changes.states import StateSpace
from latent_agents.landmarks.changes.things import Things

_RARE = 0.1  # Of what is typical.
_MOST_KINDS = 500
_PLACES = 12
_PLACE_SAMPLE = 1_000
_NEEDED = 0.7  # The share of another kind's changes that find a thing at one place.


def fit_model(
    things: Things, before: Array, after: Array, steps: Array, rng: np.random.Generator
) -> ChangeModel:
    """Fit the model to changes from goals ``before`` to ``after``, which took ``steps`` each."""
    resting = np.concatenate([before, after])
    space = StateSpace.of(things, resting)
    handled = things.handled(before, after)
    before, after = space.encode(before), space.encode(after)
    shifted = (after - before)[:, things.switches].astype(int) % space.counts
    shifts, numbers = _shift_kinds(shifted[handled < 0], space.counts)
    kinds = len(shifts) + handled
    kinds[handled < 0] = numbers
    examples, clean, triggers, effects = [], [], [], []
    for kind in range(len(shifts) + len(things.groups)):
        thing, rows = max(kind - len(shifts), -1), kinds == kind
        own = things.members[:, thing] if thing >= 0 else things.owner < 0
        aimed = np.where(own, after[rows], before[rows])
        examples.append(each := Examples(kind, thing, before[rows], aimed, after[rows]))
        unexplained = space.differ(each.aimed, each.after)
        for rule, effect, explained in side_effects(space, each, rng):
            triggers.append((kind, rule))
            effects.append(effect)
            unexplained &= ~explained
        clean.append(~np.any(unexplained, axis=1))
    rules = list(obstacles(space, examples, shifts, clean, before, rng))
    places = list(_places(space, examples, triggers, rng))
    durations = [steps[kinds == each.kind] if len(each.before) else steps for each in examples]
    size = before.shape[1]
    return ChangeModel(
        space,
        shifts,
        np.reshape([place for _, place in places], (-1, size)),
        np.array([thing for thing, _ in places], int),
        Rules.stack(rules),
        Rules.stack(triggers),
        np.reshape(effects, (-1, 1 + 2 * size, size)),
        np.array([np.median(each) for each in durations]),
        np.array([1.5 * np.quantile(each, 0.9) for each in durations]) + things.pause.max() + 2,
        np.stack([resting.min(axis=0), resting.max(axis=0)]),
    )


def _shift_kinds(shifted: Array, counts: Array) -> tuple[Array, Array]:
    """Return the distinct shifts, and each change's number among them or -1.

    A rare shift that is the sum of two far more common ones is left out: they fell on one step.
    """
    shifts, numbers, seen = np.unique(shifted, axis=0, return_inverse=True, return_counts=True)
    kept = np.any(shifts, axis=1)
    if kept.any():
        kept[np.argsort(-seen)[_MOST_KINDS:]] = False
        for index in np.flatnonzero(kept & (seen < _RARE * np.median(seen[numbers]))):
            common = shifts[kept & (_RARE * seen > seen[index])]
            rests = (rest.tobytes() for rest in (shifts[index] - common) % counts)
            kept[index] = {shift.tobytes() for shift in common}.isdisjoint(rests)
    return shifts[kept], np.where(kept, np.cumsum(kept) - 1, -1)[numbers]


def _places(
    space: StateSpace,
    examples: list[Examples],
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
            *((pool, 1, _NEEDED) for pool in needed),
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
