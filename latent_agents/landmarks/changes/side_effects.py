"""Learning what else a change moves, and when."""

from collections.abc import Iterator

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.examples import Examples, blurred
from latent_agents.landmarks.changes.model import effect_inputs
from latent_agents.landmarks.changes.rules import Rule, find_rules
from latent_agents.landmarks.changes.states import StateSpace

_FEWEST_SIDE_EFFECTS = 5
_MOST_MISSED = 0.4  # The share of a side effect's cases that its prediction may miss.


def side_effects(
    space: StateSpace, seen: Examples, rng: np.random.Generator
) -> Iterator[tuple[Rule, Array, Array]]:
    """Yield where a kind changes another part predictably, how, and the numbers this explains."""
    changed = space.differ(seen.aimed, seen.after)
    features = blurred(space, seen.thing, seen.before, seen.aimed, rng)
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
            missed = space.differ(seen.aimed + inputs @ effect, seen.after)[rows, part[0]]
            if missed.mean() < _MOST_MISSED:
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
