"""Cutting episodes into changes, and telling whether they consist of changes at all."""

import numpy as np

from latent_agents.arrays import Array, state_keys
from latent_agents.data import motion
from latent_agents.data.episodes import Episodes
from latent_agents.data.lasting import travels
from latent_agents.landmarks.changes.parting import find_things
from latent_agents.landmarks.changes.things import Things

_CUT_OFF_SHARE = 0.3  # If more movements than this last to an episode's end, they are what ends it.
_RESTING_SHARE = 0.25
_EVENTFUL = 0.2  # The share of steps on a grid that may also work a switch.


def require_things(episodes: Episodes) -> Things:
    """Return the parts of the episodes' goals, of which some must be seen to change."""
    things, goals = find_things(episodes), episodes.observations["achieved_goal"]
    if not len(cut(goals.astype(float), episodes.ends, things)[0]):
        raise ValueError(
            "The achieved goal never changes from one rest to another in these episodes, so there "
            "are no changes to plan over. Check achieved=, or plan over places."
        )
    return things


def cut(goals: Array, ends: Array, things: Things) -> tuple[Array, Array]:
    """Return the rows before and after each change, in order. Movements that overlap are one."""
    moving = motion.step_sizes(goals, ends) > things.still
    jumps = np.flatnonzero(moving[:, things.switches].any(axis=1))
    spans = [np.stack([jumps, jumps + 1])]
    for group in things.groups:
        first, last = motion.bursts(np.any(moving[:, group], 1), ends, things.pause[group[0]])
        moved = things.differ(goals[first], goals[last])[:, group[0]]
        cut_off = moved & (ends[np.searchsorted(ends, last)] - last < 2)
        if cut_off.sum() < _CUT_OFF_SHARE * moved.sum():
            moved &= ~cut_off
        spans.append(np.stack([first, last])[:, moved])
    joined = np.concatenate(spans, axis=1)
    first, last = joined[:, np.argsort(joined[0])]
    last = np.maximum.accumulate(last)
    apart = first[1:] >= last[:-1]
    first, last = np.append(first[:1], first[1:][apart]), np.append(last[:-1][apart], last[-1:])
    changed = things.differ(goals[first], goals[last]).any(axis=1)
    return first[changed], last[changed]


def beginnings(last: Array, ends: Array) -> Array:
    """Return where work on each change began: after the one before, or with its episode."""
    starts = np.append(0, ends + 1)[np.searchsorted(ends, last)]
    return np.maximum(starts, np.append(0, last)[:-1])


def consists_of_changes(episodes: Episodes) -> bool:
    """Whether the goal is something that the agent changes, rather than where the agent is.

    That holds if there are several parts, or one that is handled again and again, and any things
    among them take turns, or rest for long spells while the rest of the state moves on. So must
    counters, if they could be a position on a grid.
    """
    if "achieved_goal" not in episodes.observations:
        return False
    ends = motion.first_episodes(episodes.ends)
    rows = ends[-1] + 1
    goals = episodes.observations["achieved_goal"][:rows].astype(float)
    things = find_things(episodes)
    first, _ = cut(goals, ends, things)
    parts = len(things.groups) + len(things.switches)
    if not len(first) or (parts < 2 and len(first) < 3 * len(ends)):
        return False
    stepping = motion.step_sizes(goals, ends) > things.still
    counters = [i for i in things.switches if travels(goals[:, i], stepping[:, i], things.still[i])]
    if not things.groups and not _may_be_a_cell(stepping, counters):
        return True
    each_moving = stepping @ things.members
    if (things.members.sum(axis=0) > 1).sum() > 1 and np.mean(each_moving.sum(axis=1) > 1) < 0.1:
        return True  # Several things in space take turns, so they are not one body's position.
    moving = np.any(each_moving, axis=1) | np.any(stepping[:, counters], axis=1)
    pause = max(things.pause.max(), motion.PAUSE if counters else 2)
    resting = ~motion.during(*motion.bursts(moving, ends, pause), rows)
    activity = np.zeros(rows)
    for key in state_keys(episodes.observations):
        for column in episodes.observations[key][:rows].T:
            if not _lies_in(column, goals):
                activity += np.minimum(motion.step_sizes(column, ends) / (column.std() or 1), 1)
    busy = activity > 0.25 * activity[moving].mean()
    return bool(np.mean(resting & busy) > _RESTING_SHARE)


def _may_be_a_cell(stepping: Array, counters: list[int]) -> bool:
    """Whether some switches that step by one could be a position on a grid, given all steps."""
    others = np.delete(stepping, counters, axis=1)
    if len(counters) == 1:  # A corridor, perhaps two cells wide.
        return bool(others.any(axis=0).sum() < 2)
    walking = np.any(stepping[:, counters], axis=1)
    return len(counters) in (2, 3) and bool(others[walking].any(axis=1).mean() < _EVENTFUL)


def _lies_in(column: Array, goals: Array) -> bool:
    return bool((goals[:1000] == column[:1000, None]).all(axis=0).any())
