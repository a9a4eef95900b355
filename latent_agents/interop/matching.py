"""Checking that a model, a planner or a run meets the task that it was made for."""

import textwrap
import warnings

from latent_agents.interop.arguments import EPISODE_RULES, creator_of, default_arguments, spelled
from latent_agents.interop.stored_spaces import same_bounds
from latent_agents.interop.task import Task

_IF_MEANT = (
    "If the difference is meant, wrap the env in latent_agents.wrappers.AllowTransfer "
    "(--allow-transfer on the command line)."
)
_IF_FROM_ARRAYS = (
    "Its actions were read off its data, so give Episodes this env as env= and train again. If the "
    "data's actions only overshoot, wrap the env in gymnasium.wrappers.ClipAction instead."
)


def check_matches(own: Task, other: Task, what: str) -> None:
    """Raise unless ``what``, made for ``own``, can run on ``other``; warn of another id."""
    check_spaces(own, other, what)
    if other.transfer:
        return
    if own.achieved and other.achieved and own.achieved != other.achieved:
        raise ValueError(
            f"{what} was made for goals in the coordinates {own.achieved}, not "
            f"{other.achieved}. Name the same ones as achieved. {_IF_MEANT}"
        )
    if own.maze and other.maze and own.maze != other.maze:
        raise ValueError(
            f"{what} was made for another maze: the walls or cell size of {other.name} differ "
            f"from those it learned in {own.name}. Use that maze. {_IF_MEANT}"
        )
    if not (own.env_id and other.env_id):
        return
    creator = creator_of(own.env_id)
    if own.env_id == other.env_id or (creator and creator is creator_of(other.env_id)):
        ignored = EPISODE_RULES | {"maze_map"} if own.maze and other.maze else EPISODE_RULES
        _check_arguments(own, other, what, ignored)
    if own.env_id != other.env_id:
        warnings.warn(
            f"{what} was made for {own.env_id} and now runs on {other.env_id}. "
            "Its plans hold only if the two move alike.",
            stacklevel=2,
        )


def check_same(own: Task, other: Task, what: str) -> None:
    """Raise unless ``other`` is the very task ``own``, as a run that is resumed needs."""
    if not other.transfer:
        if (own.env_id, own.time_limit) != (other.env_id, other.time_limit):
            raise ValueError(
                f"{what} was made for {own.name} with time limit {own.time_limit}, not for "
                f"{other.name} with {other.time_limit}. Use that env. {_IF_MEANT}"
            )
        if missing := [name for name in own.wrappers if name not in other.wrappers]:
            raise ValueError(
                f"{what} was made for {own.name} under {', '.join(missing)}, which this env "
                f"lacks. Make it in Python with the same wrappers. {_IF_MEANT}"
            )
        _check_arguments(own, other, what, frozenset())
    check_matches(own, other, what)


def check_spaces(own: Task, other: Task, what: str) -> None:
    """Raise unless ``what`` can read the observations of ``other`` and give its actions."""
    fix = "Use that env, or train on this one."
    if own.has_goals and not other.has_goals:
        fix = "Act in agent.wrap(env), and make a goal env of a flat one with AsGoalEnv first."
    for key, shape in own.shapes.items():
        found = other.shapes.get(key)
        is_one_number = own.is_from_arrays and (shape, found) == ((1,), ())
        if key not in other.shapes or not (found == shape or is_one_number):
            raise ValueError(
                f"{what} was made for other spaces: {key} has shape {shape} in {own.name} "
                f"but {found} in {other.name}. {fix}"
            )
    may_be_narrower = own.is_from_arrays, other.is_from_arrays
    if not same_bounds(own.action_space, other.action_space, may_be_narrower):
        fix = _IF_FROM_ARRAYS if own.is_from_arrays else fix
        raise ValueError(
            f"{what} was made for other spaces: its actions lie in {own.action_space}, but "
            f"{other.name} takes {other.action_space}. {fix}"
        )


def _check_arguments(own: Task, other: Task, what: str, ignored: frozenset[str]) -> None:
    names = (own.arguments.keys() | other.arguments.keys()) - ignored
    for task in (own, other):
        names -= {*task.unsaved_arguments}
        names &= task.arguments.keys() if "*" in task.unsaved_arguments else names
    ours, theirs = ({**default_arguments(t.env_id), **t.arguments} for t in (own, other))
    for name in sorted(names):
        values = [spelled(of[name]) if name in of else "its default" for of in (ours, theirs)]
        if values[0] != values[1]:
            was, now = (textwrap.shorten(value, 60) for value in values)
            raise ValueError(
                f"{what} was made for {own.name} with {name}={was}, but this {other.name} has "
                f"{name}={now}. Make the env with the same arguments. {_IF_MEANT}"
            )
