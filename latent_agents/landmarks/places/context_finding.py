"""Finding from experience which state outside the goal belongs to a node."""

import math
from collections.abc import Iterator

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.places.contexts import Contexts, Variable
from latent_agents.landmarks.places.crossings import surprise
from latent_agents.landmarks.places.regions import Regions
from latent_agents.landmarks.places.tracks import Tracks

_MOST_CONTEXTS = 64
_ON_SUSPICION = 16  # The most contexts with variables that are not yet known to matter.
_SPOT = 0.1  # The share of all places in which a key or a lever may lie.
_MOST_NODES = 20_000
_MOST_COMBINATIONS = 4096
_MOST_VALUES = 16
_RARELY = 0.05  # The largest share of steps in which a variable may change.
_BEYOND_CHANCE = 2.5  # Nats of surprise beyond what the luckiest of all the ways would give.


def find_contexts(tracks: Tracks, regions: Regions, rng: np.random.Generator) -> Contexts:
    """Return the contexts that the variables which open or close a way make up.

    Missing one is far worse than taking one too many. So while there is room, those that change at
    a certain spot, as when a key is picked up, are taken even if no way is known to need them.

    Args:
        tracks: The experience.
        regions: The places, as yet without contexts.
        rng: Draws the rows in which to look for variables with few values.
    """
    levels = {each: each.level(tracks.states) for each in _slow(tracks, tracks.sample(rng))}
    if not levels:
        return Contexts()
    places = regions.place_of(tracks.positions)
    levels = {key: level for key, level in levels.items() if not _told_by(places, level)}
    chosen: list[Variable] = []
    codes, count = np.zeros(len(places), int), int(places.max()) + 1
    room = min(_MOST_CONTEXTS, _MOST_NODES // count)
    while levels:
        # Once a variable is chosen, changing it is a way too, which another may open.
        nodes = codes * count + places
        scores = {key: _closes_a_way(tracks, places, nodes, at) for key, at in levels.items()}
        wanted = [key for key in levels if scores[key] >= _BEYOND_CHANCE]
        if not wanted and codes.max() < _ON_SUSPICION // 2:
            wanted = [
                key for key, at in levels.items() if _is_switched_on_the_spot(tracks, places, at)
            ]
        if not wanted:
            break
        variable = max(wanted, key=scores.__getitem__)
        joint = np.unique(codes * _MOST_VALUES + levels.pop(variable), return_inverse=True)[1]
        combinations = math.prod(len(each.values) for each in (*chosen, variable))
        if codes.max() < joint.max() < room and combinations <= _MOST_COMBINATIONS:
            chosen, codes = [*chosen, variable], joint
    if not chosen:
        return Contexts()
    starting = np.bincount(codes, ~np.roll(tracks.linked, 1))
    rows = np.unique(codes, return_index=True)[1][np.argsort(-starting, kind="stable")]
    variables = tuple(sorted(chosen))
    shown = {key: part[rows] for key, part in tracks.states.items()}
    table = np.column_stack([variable.level(shown) for variable in variables])
    return Contexts(variables, tuple(map(tuple, table.tolist())))


def _slow(tracks: Tracks, sample: Array) -> Iterator[Variable]:
    """Yield the numbers of the state that rest at a few well separated values."""
    sample = sample[tracks.linked[sample]]
    for key, part in tracks.states.items():
        now, then = (part[rows].reshape(len(rows), -1) for rows in (sample, sample + 1))
        for column in range(now.shape[1]):
            ordered = np.sort(now[:, column].astype(float))
            gaps = np.diff(ordered)
            cuts = np.flatnonzero(gaps > np.ptp(ordered) / (2 * _MOST_VALUES))
            groups = np.split(ordered, cuts + 1)
            if 2 <= len(groups) <= _MOST_VALUES and max(map(np.ptp, groups)) < gaps[cuts].min():
                variable = Variable(key, column, tuple(float(np.median(g)) for g in groups))
                if np.mean(variable.level({key: now}) != variable.level({key: then})) <= _RARELY:
                    yield variable


def _table(rows: Array, levels: Array) -> Array:
    """Count how often each index in ``rows`` comes with each level."""
    size = (rows.max(initial=0) + 1) * _MOST_VALUES
    return np.bincount(rows * _MOST_VALUES + levels, minlength=size).reshape(-1, _MOST_VALUES)


def _told_by(places: Array, levels: Array) -> bool:
    """Whether the place already tells the level, as it does the number of a room."""
    counts = _table(places, levels)
    return bool(len(levels) - counts.max(axis=1).sum() < 0.1 * (len(levels) - counts.sum(0).max()))


def _is_switched_on_the_spot(tracks: Tracks, places: Array, levels: Array) -> bool:
    """Whether the level changes within episodes, and nearly always in the same few places."""
    spots = places[tracks.linked & (np.diff(levels, append=0) != 0)]
    busiest = np.sort(np.bincount(spots))[::-1][: math.ceil(_SPOT * places.max())]
    return bool(len(spots) and busiest.sum() >= 0.9 * len(spots))


def _closes_a_way(tracks: Tracks, places: Array, nodes: Array, levels: Array) -> float:
    """Return how far beyond chance it is that some way was never taken at one of the levels."""
    episodes = np.cumsum(~np.roll(tracks.linked, 1))
    entered = np.roll(~tracks.linked | (np.diff(places * _MOST_VALUES + levels, append=0) != 0), 1)
    visits = np.unique(np.column_stack([places, levels, episodes])[entered], axis=0)
    (rows,) = np.nonzero(tracks.linked & (np.diff(nodes, append=0) != 0))
    if not len(rows):
        return 0.0
    count = places.max() + 1
    switched = nodes[rows] // count != nodes[rows + 1] // count
    targets = np.where(switched, count, places[rows + 1])
    # An episode counts once, however often it goes to and fro.
    taken = np.column_stack([places[rows] * (count + 1) + targets, levels[rows], episodes[rows]])
    taken = np.unique(taken, axis=0)
    ways, which = np.unique(taken[:, 0], return_inverse=True)
    passes = _table(visits[:, 0], visits[:, 1])[ways // (count + 1)]
    by_way = surprise(_table(which, taken[:, 1]).T, passes.T)
    # A door closes several ways at once, which may all lead into one place.
    ends = ways % (count + 1)
    by_end = np.array([np.bincount(ends, level) for level in by_way])
    by_end *= _table(ends[which], taken[:, 1]).T == 0
    return float(max(by_way.max(), by_end[:, :count].max()) - math.log(len(ways)))
