"""Finding the things and switches of a goal, from how its coordinates move in play."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from latent_agents.arrays import Array
from latent_agents.data import motion
from latent_agents.data.episodes import Episodes
from latent_agents.data.lasting import in_runs, level_indices, stillness, travels
from latent_agents.landmarks.changes.things import FIXED, SWITCH, Things, groups_of

_TOLERANCE_SHARE = 0.12  # Of a thing's typical displacement.
_SIZE_SHARE = 0.55  # Of how close two things come, so that neither is taken for the other.
_PAUSE_SHARE = 0.15  # Of a typical movement's duration.
_SELDOM_ALONE = 0.2
_SELDOM_STOPS = 0.1  # The share of rests among the rows at a level that is only passed through.
_PASSING_SHARE = 0.25  # Of a thing's steps, that leave such levels.
_LEAP = 0.6  # Of a coordinate's spread.
_FEWEST_RIDES = 5
_FLOAT32_ROUNDING = 2e-7


def find_things(episodes: Episodes) -> Things:
    """Return the parts of the episodes' achieved goals."""
    ends = motion.first_episodes(episodes.ends)
    goals = episodes.observations["achieved_goal"][: ends[-1] + 1].astype(float)
    still = np.array([stillness(column, ends) for column in goals.T])
    moving = motion.step_sizes(goals, ends) > still
    halt = 0 if _leap(goals, moving, still) else motion.PAUSE
    owner = _owners(goals, moving, still, ends, halt)
    tolerance = 2 * still + _FLOAT32_ROUNDING * np.abs(goals).max(axis=0) * (owner == FIXED)
    path, driven, pause = np.ones(len(owner)), np.zeros(len(owner), bool), np.zeros(len(owner), int)
    family, trips = _families(goals, owner), []
    for group in groups_of(owner):
        first, last = motion.bursts(np.any(moving[:, group], axis=1), ends, halt)
        trips.append((goals[first], goals[last]))
        places = goals[:, group]
        covered = np.append(0, np.linalg.norm(motion.step_sizes(places, ends), axis=1).cumsum())
        moved = np.linalg.norm(places[last] - places[first], axis=1)
        path[group] = motion.weighted_median(covered[last] - covered[first], moved)
        pause[group] = halt and max(2, _PAUSE_SHARE * motion.weighted_median(last - first, moved))
        alone = ~(np.abs(goals[last] - goals[first]) > still)[:, owner == SWITCH].any(axis=1)
        driven[group] = moved @ alone < _SELDOM_ALONE * moved.sum()
        peers = [each for each in groups_of(owner) if family[each[0]] == family[group[0]]]
        resting = goals[~moving[:, family == family[group[0]]].any(axis=1)]
        size = _clearance([resting[:, each] for each in peers])
        near = _TOLERANCE_SHARE * motion.weighted_median(moved, moved)
        near = min(np.clip(_SIZE_SHARE * size, near / 2, near), _half_cell(places, still[group]))
        tolerance[group] = max(near, still[group].max())
    things = Things(owner, family, still, tolerance, path, driven, pause)
    return replace(things, path=_with_riders_behind(things, trips))


def _owners(goals: Array, moving: Array, still: Array, ends: Array, halt: int) -> Array:
    """Return ``Things.owner``, where a movement may halt for ``halt`` steps and go on."""
    owner = np.where(moving.any(axis=0), SWITCH, FIXED)
    columns = zip(goals.T, moving.T, still, strict=True)
    travelling = np.flatnonzero([travels(*column) for column in columns])
    owner[travelling] = travelling[_first_companions(moving[:, travelling], ends, halt)]
    for group in groups_of(owner):
        if _goes_cell_by_cell(goals[:, group], moving[:, group], still[group]):
            owner[group] = SWITCH
        elif not halt:
            joined = np.union1d(group, _taken_along(goals, moving, group, owner == SWITCH))
            owner[joined] = joined[0]
    return owner


def _with_riders_behind(things: Things, trips: list[tuple[Array, Array]]) -> Array:
    """Lengthen the path of a thing that another carries, so that the carrier counts as handled.

    Of two things that move together, the carrier is the one that moves just so alone too.
    """
    path, near = things.path.copy(), things.tolerance[things.leads]
    moves = [things.distances(*trip) for trip in trips]

    def strangeness(thing: int, other: int) -> float:
        ends = np.hstack([each[:, things.groups[thing]] for each in trips[thing]])
        moved = moves[thing] > near
        alone, together = (ends[moved[:, thing] & (moved[:, other] == each)] for each in (0, 1))
        if len(together) < _FEWEST_RIDES:
            return np.nan
        return float(np.median(KDTree(alone).query(together)[0])) / near[thing]

    for rider, carrier in permutations(range(len(trips)), 2):
        if strangeness(rider, carrier) > 2 * strangeness(carrier, rider) + 1:
            rides = moves[rider][(moves[rider] > near)[:, [rider, carrier]].all(axis=1)]
            needed = (
                2 * np.median(rides[:, rider] / rides[:, carrier]) * path[things.leads[carrier]]
            )
            path[things.groups[rider]] = max(path[things.leads[rider]], needed)
    return path


def _leap(goals: Array, moving: Array, still: Array) -> bool:
    """Whether there are coordinates with many values, and all get anywhere in a single step."""
    leaps = [
        np.median(np.abs(np.diff(column))[moves[:-1]]) > _LEAP * column.std()
        for column, moves, threshold in zip(goals.T, moving.T, still, strict=True)
        if moves.any() and motion.levels(column, threshold) is None
    ]
    return bool(leaps) and all(leaps)


def _taken_along(goals: Array, moving: Array, group: Array, switches: Array) -> Array:
    """Return the switches that are a leaping thing's height or shelf: they jump only with it."""
    alone = moving[~np.any(moving[:, group], axis=1)].sum(axis=0)
    spans = np.ptp(goals, axis=0)
    in_scale = spans > _TOLERANCE_SHARE / 2 * spans[group].max()
    return np.flatnonzero(switches & in_scale & (alone < 0.02 * moving.sum(axis=0)))


def _goes_cell_by_cell(places: Array, moving: Array, still: Array) -> bool:
    """Whether travelling coordinates are counters, or those of a piece on a board.

    They stop at whichever of their few levels they reach, so each step is a change with its own
    preconditions. That is not so of what is carried across a grid in one go.
    """
    for column, moves, threshold in zip(places.T, moving.T, still, strict=True):
        if (at := level_indices(column, threshold)) is None:
            return False
        only_passed = np.bincount(at, ~moves) < _SELDOM_STOPS * np.bincount(at)
        if only_passed[at[moves]].mean() > _PASSING_SHARE:
            return False
    return len(still) == 1 or not in_runs(np.any(moving, axis=1))


def _first_companions(moving: Array, ends: Array, halt: int) -> Array:
    """Return the first of each column's group: those that mostly move with it, or only with it."""
    touched = np.zeros((moving.shape[1],) * 2)
    slack = min(halt, 2)  # Steps before and after a burst that count as part of it.
    counts = np.cumsum(np.pad(moving, ((slack + 1, slack), (0, 0))), axis=0, dtype=np.int32)
    for index, column in enumerate(moving.T):
        first, last = motion.bursts(column, ends, halt)
        met = counts[last + 2 * slack] > counts[first]
        touched[index] = (last - first) @ met / (last - first).sum()
    labels = connected_components((np.minimum(touched, touched.T) > 0.5) | (touched > 0.9))[1]
    return np.unique(labels, return_index=True)[1][labels]


def _families(goals: Array, owner: Array) -> Array:
    """Group the things of one size that range over the same region."""
    family, means, spreads, groups = (
        owner.copy(),
        goals.mean(axis=0),
        goals.std(axis=0),
        groups_of(owner),
    )
    for group in groups:
        for first in (each for each in groups if len(each) == len(group)):
            if np.linalg.norm(means[group] - means[first]) <= 1.5 * np.linalg.norm(spreads[first]):
                family[group] = family[first[0]]
                break
    return family


def _clearance(places: list[Array]) -> float:
    """Return how close any two of some things come, or infinity if nothing tells."""
    apart = [np.linalg.norm(one - other, axis=1) for one, other in combinations(places, 2)]
    return float(np.quantile(apart, 0.01)) if np.size(apart) else np.inf


def _half_cell(places: Array, still: Array) -> float:
    """Return half the spacing of a thing that lives on a grid, and infinity for any other."""
    found = [motion.levels(*column) for column in zip(places.T, still, strict=True)]
    gaps = [np.diff(levels).min() for levels in found if levels is not None and len(levels) > 1]
    return min(gaps) / 2 if len(gaps) == len(found) else np.inf
