"""Which numbers of a state are the robot's and which each thing's, found from when they move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_agents.arrays import Array
from latent_agents.data import motion
from latent_agents.data.lasting import unit_vectors
from latent_agents.landmarks.changes.things import FIXED, Things

_OWN_SHARE = 0.6  # Of a number's movement, that falls in the changes of what it belongs to.
_OWN_RATIO = 8  # How much faster it moves then.
_LARGEST_STEP = 0.03  # Of a number's spread, so that a few leaps do not outweigh all else.
_FOLLOWS = 0.8  # The correlation of a number that follows a thing while that is handled.
_POSED = 0.3  # A number's spread whenever the same switches jump, against its whole spread.
_FEWEST_JUMPS = 5


@dataclass(frozen=True)
class Layout:
    """Tables of indices into states that begin with the achieved goal. -1 pads them.

    ``places`` to ``turns`` have a row for each thing, and a last one that stands for none.

    Attributes:
        robot: Whether each number of a state belongs to no thing and no switch.
        places: Each thing's goal coordinates.
        details: Its other numbers, such as its orientation.
        hands: For each of ``places``, the robot's number that follows it while it moves.
        hand_lines: The slope and the intercept that map that number to the coordinate.
        turns: The cosine and sine of an angle of the robot's, and of one of the thing's.
        patterns: Whether each switch is in each set that jumps together.
        posed: The robot's numbers that are alike whenever one such set jumps.
        poses: Their values then, for each set.
        pose_spreads: How much they vary then.
    """

    robot: Array
    places: Array
    details: Array
    hands: Array
    hand_lines: Array
    turns: Array
    patterns: Array
    posed: Array
    poses: Array
    pose_spreads: Array

    @classmethod
    def find(cls, states: Array, ends: Array, things: Things) -> Self:
        """Find the layout of ``states``, whose episodes end at ``ends``."""
        size, sizes, spreads = (
            len(things.owner),
            motion.step_sizes(states, ends),
            states.std(axis=0),
        )
        moving = sizes[:, :size] > things.still
        handled = [
            np.any(moving[:, part], axis=1) for part in (*things.groups, *things.switches[:, None])
        ]
        owner = _owners(np.minimum(sizes, _LARGEST_STEP * spreads), handled, ends)
        sample = states[:: len(states) // 500 + 1]
        changing = sample[:, :size][:, things.owner != FIXED]
        in_goal = (sample[:, :, None] == changing[:, None]).all(axis=0).any(axis=1)
        robot = (owner < 0) & ~in_goal
        robot[0] |= not robot.any()  # A decoder needs some state.
        circles = [pair for pair in unit_vectors(states) if len(pair) == 2]
        own_circle = next((pair for pair in circles if robot[pair].all()), None)
        places = _padded(things.groups)
        hands, lines = np.full_like(places, -1), np.zeros((*places.shape, 2))
        details, turns = [], []
        for thing, group in enumerate(things.groups):
            for at, index in enumerate(group):
                brisk = sizes[:, index] > 4 * things.still[index]
                hands[thing, at], lines[thing, at] = _follower(states[brisk], index, robot)
            details.append(np.flatnonzero((owner == thing) & ~in_goal))
            circle = next((pair for pair in circles if (owner[pair] == thing).all()), None)
            turns.append(
                np.ravel([] if circle is None or own_circle is None else [own_circle, circle])
            )
        usual = np.ptp(np.quantile(sample, [0.16, 0.84], axis=0), axis=0) / 2
        poses = _poses(states, moving[:, things.switches], usual * robot)
        return cls(robot, places, _padded(details), hands, lines, _padded(turns), *poses)


def _owners(sizes: Array, handled: list[Array], ends: Array) -> Array:
    """Return the part during whose changes alone each number moves, or -1."""
    total, shares = sizes.sum(axis=0) + 1e-300, [np.full(sizes.shape[1], _OWN_SHARE)]
    for moving in handled:
        first, last = motion.bursts(moving, ends, motion.PAUSE)
        near = motion.during(first - motion.PAUSE, last + motion.PAUSE, len(sizes))
        share, time = sizes[near].sum(axis=0) / total, near.mean()
        shares.append(share * (share * (1 - time) > _OWN_RATIO * (1 - share) * time))
    return np.argmax(shares, axis=0) - 1


def _follower(states: Array, index: int, robot: Array) -> tuple[int, tuple[float, float]]:
    """Return the robot's number that best predicts number ``index``, and the line that does so."""
    if len(states) > 1:
        means, spreads = states.mean(axis=0), states.std(axis=0) + 1e-300
        scores = (states - means) / spreads
        correlations = scores[:, index] @ scores / len(scores) * robot
        best = int(np.abs(correlations).argmax())
        if abs(correlations[best]) > _FOLLOWS:
            slope = np.sign(correlations[best]) * spreads[index] / spreads[best]
            return best, (slope, means[index] - slope * means[best])
    return -1, (0.0, 0.0)


def _poses(states: Array, jumping: Array, spreads: Array) -> tuple[Array, Array, Array, Array]:
    """Return ``Layout``'s last four fields. ``spreads`` is 0 for all but the robot's numbers."""
    rows = np.flatnonzero(jumping.any(axis=1))
    patterns, counts = np.unique(jumping[rows], axis=0, return_counts=True)
    patterns = patterns[counts >= _FEWEST_JUMPS]
    if not len(patterns):
        return patterns, np.zeros(0, int), np.zeros((0, 0)), np.zeros(0)
    seen = [states[rows[(jumping[rows] == pattern).all(axis=1)]] for pattern in patterns]
    within = np.median([each.std(axis=0) for each in seen], axis=0)
    posed = np.flatnonzero(within < _POSED * spreads)
    poses = np.array([np.median(each[:, posed], axis=0) for each in seen])
    return patterns, posed, poses, np.maximum(within, spreads / 20)[posed]


def _padded(rows: list[Array]) -> Array:
    table = np.full((len(rows) + 1, max(map(len, rows), default=0)), -1)
    for line, row in zip(table, rows, strict=False):
        line[: len(row)] = row
    return table
