"""What experience says about the ways between nodes: which were taken, and which never were."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.places.pairs import PairTable, tally
from latent_agents.landmarks.places.regions import Regions
from latent_agents.landmarks.places.tracks import Tracks

WELL_KNOWN = 20
"""Passes by a way that was never taken, after which it counts as closed."""

_VICINITY = 6  # Places. Their visits together say how well a spot is known.
_TRIED = 2  # Passes by a key or a lever that would have shown it to work.
_SURE = 5.0  # Nats of surprise at which a way is taken to be closed in one context.
_BACK = 0.1  # Spacings against a flow that an edge may lead.
_CORE = 0.4  # Spacings.
_RISKY = 0.02  # The share of passes that end in a jump.
_PAST_THE_TAKE_OFF = 0.75  # Spacings. Agents brake, so they aim beyond where a jump begins.


def surprise(taken: Array, passes: Array) -> Array:
    """Return minus the log of the chance that a way was never taken in a group, where it was not.

    Args:
        taken: How often each way was taken in each group, shape ``(groups, ways)``.
        passes: How often the agent was at its start; likewise.
    """
    elsewhere = (passes.sum(axis=0) - passes + 1) / (passes.sum(axis=0) + 1)
    return np.where(taken == 0, -taken.sum(axis=0) * np.log(elsewhere), 0)


@dataclass(frozen=True, eq=False)
class Crossings:
    """Counts of the steps from one node's region into another's.

    A stretch of an episode, up to its next jump, counts once however often it goes to and fro.
    A change of context is a jump too, since the agent does not steer it.

    Attributes:
        passes: How often the agent was at each node.
        walks: Rows ``(from, to, count)`` of ordinary steps. Where there are contexts, a row from
            a node to itself counts the passes that came right up to its landmark.
        jumps: Likewise, of jumps.
        pushes: For each node, the sum over its jumps of the offset from its landmark to a point
            that, aimed at, brings the jump about.
    """

    passes: Array
    walks: Array
    jumps: Array
    pushes: Array

    @classmethod
    def none(cls, regions: Regions) -> Self:
        """Return the counts before any experience."""
        empty, landmarks = np.empty((0, 3), np.int64), regions.landmarks
        return cls(np.zeros(len(landmarks), np.int64), empty, empty, np.zeros(landmarks.shape))

    @classmethod
    def count(cls, tracks: Tracks, regions: Regions) -> Self:
        """Follow tracks through regions."""
        positions, total = tracks.positions, len(regions.landmarks)
        nodes = regions.node_of(tracks.states | {"achieved_goal": positions})
        jumped, moved = leaps(tracks, regions), np.diff(nodes, append=-1) != 0
        walked = tracks.linked & ~jumped
        stretches = np.cumsum(~np.roll(walked, 1))

        (rows,) = np.nonzero(moved | ~walked)
        passes = np.bincount(tally(nodes[rows], stretches[rows])[:, 0], minlength=total)
        (rows,) = np.nonzero(moved & walked)
        ways = tally(nodes[rows] * total + nodes[rows + 1], stretches[rows])[:, 0]

        (rows,) = np.nonzero(jumped & moved)
        before = positions[rows - tracks.linked[rows - 1]]
        speeds = np.maximum(regions.distances(before, positions[rows]), 1e-12)[:, None]
        beyond = (positions[rows] - before) / speeds * _PAST_THE_TAKE_OFF * regions.spacing
        pushes = np.zeros(regions.landmarks.shape)
        np.add.at(pushes, nodes[rows], positions[rows] + beyond - regions.landmarks[nodes[rows]])
        walks = tally(*np.divmod(ways, total))
        walks = walks[~_against_the_flow(walks, tracks, regions, nodes, passes)]
        if len(regions.contexts) > 1:
            close = (
                regions.distances(positions, regions.landmarks[nodes]) <= _CORE * regions.spacing
            )
            reached = tally(nodes[close], stretches[close])[:, 0]
            walks = np.vstack([walks, tally(reached, reached)])
        return cls(passes, walks, tally(nodes[rows], nodes[rows + 1]), pushes)

    def __add__(self, later: Self) -> Self:
        """Join two counts. The later one may know more nodes."""
        passes, pushes = later.passes.copy(), later.pushes.copy()
        passes[: len(self.passes)] += self.passes
        pushes[: len(self.pushes)] += self.pushes
        walks, jumps = np.vstack([self.walks, later.walks]), np.vstack([self.jumps, later.jumps])
        return type(self)(passes, tally(*walks.T), tally(*jumps.T), pushes)

    @cached_property
    def walked(self) -> PairTable:
        """How often the agent walked from one node to another."""
        return PairTable(self.walks[:, :2], self.walks[:, 2])

    @cached_property
    def take_offs(self) -> Array:
        """How often the agent jumped from each node."""
        return np.bincount(self.jumps[:, 0], self.jumps[:, 2], len(self.passes))

    @cached_property
    def risky(self) -> Array:
        """Whether the agent may well be made to jump from each node."""
        return (self.take_offs > 1) & (self.take_offs >= _RISKY * self.passes)

    @property
    def go_both_ways(self) -> bool:
        """Whether most walks were also made in reverse. If not, their direction may be habit."""
        sources, targets, counts = self.walks[self.walks[:, 0] != self.walks[:, 1]].T
        return bool(counts[self.walked(targets, sources) > 0].sum() > counts.sum() / 2)

    def both_ways(self) -> Self:
        """Return these counts as if every walk had also been made in reverse."""
        return replace(self, walks=tally(*np.vstack([self.walks, self.walks[:, [1, 0, 2]]]).T))

    def missed(self, regions: Regions, pairs: Array) -> Array:
        """Return how often the agent was close by a way that it never took, else 0.

        Contexts share what they know. A way is open in one if it was taken under each of its
        variables' values, unless it is missed in that very context beyond chance.

        Args:
            regions: Those that were counted in.
            pairs: Places, shape ``(n, 2)``.

        Returns:
            Shape ``(contexts, n)``.
        """
        sources, targets = regions.nodes_at(pairs[:, 0]), regions.nodes_at(pairs[:, 1])
        taken, groupings = self.walked(sources, targets), regions.contexts.groupings
        close_by = _around(self.passes, regions)[:, pairs[:, 0]]
        by_variable = ((groupings @ taken == 0) * (groupings @ close_by)).max(axis=0)
        by_context = close_by * (surprise(taken, self.passes[sources]) > _SURE)
        return np.where(taken.any(0), np.maximum(by_variable, by_context), close_by.sum(0))

    def kept_out(self, regions: Regions) -> Array:
        """Return ``missed`` for each node's own landmark, which may lie in a shut door.

        Its region can then be entered from both sides, although nothing gets through.
        """
        places = np.arange(len(regions.points)).repeat(2).reshape(-1, 2)
        nodes = regions.nodes_at(places[:, 0])
        is_entered = (self.passes[nodes] > 0) & self.walked(nodes, nodes).any(axis=0)
        return (self.missed(regions, places) * is_entered).T.ravel()

    def untried_jumps(self, regions: Regions) -> Array:
        """Return pairs of nodes that jump as others did, in contexts that hardly came by."""
        count, found = len(regions.contexts), [np.empty((0, 2), int)]
        untried = (_around(self.passes, regions) < _TRIED) & (_around(self.take_offs, regions) == 0)
        places, contexts = np.divmod(self.jumps[:, :2], count)
        changes: Array = contexts[np.not_equal(*contexts.T)]
        for change in np.unique(changes, axis=0):
            spots = places[(contexts == change).all(axis=1)]
            for other in regions.contexts.after_the_same_change(*change):
                found.append(spots[untried[other[0], spots[:, 0]]] * count + other)
        return np.unique(np.vstack(found), axis=0)


def _around(counts: Array, regions: Regions) -> Array:
    """Average some count over each node's vicinity, shape ``(contexts, places)``."""
    return counts[regions.nodes_at(regions.nearest(_VICINITY))].mean(axis=2)


def _against_the_flow(
    walks: Array, tracks: Tracks, regions: Regions, nodes: Array, passes: Array
) -> Array:
    """Mark the walks that lead in a direction in which nothing ever moved at one of their ends.

    In a one-way passage, steps sideways cross into regions whose landmarks lie farther back. A
    chain of such crossings would look like a way through.
    """
    (rows,) = np.nonzero(tracks.linked & ~tracks.jumped)
    moves, ends = tracks.positions[rows + 1] - tracks.positions[rows], nodes[[rows, rows + 1]]
    offsets = np.diff(regions.landmarks[walks[:, :2]], axis=1)[:, 0] / regions.stride
    against = np.zeros(len(walks), bool)
    for move, offset in zip(moves.T, offsets.T, strict=True):
        up, down = (
            np.bincount(ends[:, way].ravel(), None, len(passes)) for way in (move > 0, move < 0)
        )
        flow = np.where(
            (passes >= WELL_KNOWN) & (up + down >= WELL_KNOWN), np.sign(up) - np.sign(down), 0
        )
        against |= (flow[walks[:, :2]] * offset[:, None] < -_BACK * regions.spacing).any(axis=1)
    return against


def leaps(tracks: Tracks, regions: Regions) -> Array:
    """Say whether the step from each row jumps out of its place, or changes the context."""
    (rows,) = np.nonzero(tracks.jumped)
    contexts = np.broadcast_to(regions.contexts.of(tracks.states), tracks.linked.shape)
    leapt = tracks.linked & (np.diff(contexts, append=0) != 0)
    leapt[rows] |= regions.distances(*tracks.positions[[rows, rows + 1]]) > regions.spacing / 2
    return leapt
