"""The task that arrays come from: an env's if they fit it, or else one read off the arrays."""

import math
from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from latent_agents.arrays import Array, Batch
from latent_agents.interop.task import Task

_MOST_CHOICES = 10_000  # Of a discrete action.


def require_fit(task: Task, seen: Batch, actions: Array) -> None:
    """Raise unless these tables can come from a task."""
    sizes, space = row_sizes(task), task.action_space
    found = {key: part[0].size for key, part in (seen | {"actions": actions}).items()}
    optional = {"rewards", "desired_goal"} if task.has_goals else {"rewards"}
    needed = {key: size for key, size in sizes.items() if key in found or key not in optional}
    if found != needed:
        raise ValueError(f"A row of the data has {found}, but {task.name} has {needed}.")
    if isinstance(space, spaces.Discrete):
        for row in np.flatnonzero(~np.isin(actions, space.start + np.arange(space.n))):
            raise ValueError(f"actions has {actions[row, 0]} in row {row}, outside {space}.")


def own_task(seen: Batch, actions: Array, is_dict: bool) -> Task:
    """Describe data that comes without an env."""
    parts = {key: _observed_space(part) for key, part in seen.items()}
    if "achieved_goal" not in seen or "desired_goal" in seen:
        space = spaces.Dict(dict(parts)) if is_dict else parts["observation"]
        return Task(space, _acted_space(actions))
    task = Task(with_goal_spaces(parts, seen["achieved_goal"]), _acted_space(actions))
    if not task.has_goals:
        shapes = {key: part.shape for key, part in seen.items()}
        raise ValueError(
            "Goal data needs a vector in each row of achieved_goal, and a part named observation, "
            f"but observations has {shapes}."
        )
    return task


def with_goal_spaces(parts: Mapping[str, spaces.Space], goals: Array) -> spaces.Dict:
    """Return an observation space with these parts, and with goals like these."""
    added = dict.fromkeys(("achieved_goal", "desired_goal"), _observed_space(goals))
    return spaces.Dict({**added, **parts})


def row_sizes(task: Task) -> dict[str, int]:
    """Return the numbers in a row of each table, unless the spaces cannot be learned on."""
    if not isinstance(task.action_space, spaces.Box | spaces.Discrete):
        raise TypeError(f"Actions must lie in a Box or be Discrete, not {task.action_space}.")
    if None in task.shapes.values():
        raise TypeError(
            f"Observations must be an array or a dict of them, not {task.observation_space}."
        )
    shapes = task.shapes | {"actions": task.action_space.shape, "rewards": ()}
    return {key: math.prod(shape or ()) for key, shape in shapes.items()}


def _observed_space(part: Array) -> spaces.Box:
    """Return the unbounded space of an array's rows."""
    dtype = np.float32 if part.dtype == np.float32 else np.float64
    return spaces.Box(-np.inf, np.inf, part.shape[1:] or (1,), dtype)


def _acted_space(actions: Array) -> spaces.Box | spaces.Discrete:
    """Return the smallest space that holds the actions. Integers are choices."""
    if actions.dtype.kind == "f":
        actions = actions.reshape(len(actions), *(actions.shape[1:] or (1,)))
        low, high = (bound(axis=0).astype(np.float32) for bound in (actions.min, actions.max))
        return spaces.Box(low, high)
    first, last = min(0, int(actions.min())), int(actions.max())
    if actions.size != len(actions) or last - first >= _MOST_CHOICES:
        raise ValueError(
            f"Integer actions are read as one choice a step, among at most {_MOST_CHOICES:,}, but "
            f"these have shape {actions.shape} and reach {last}. If they are amounts, pass "
            "actions.astype(float)."
        )
    return spaces.Discrete(last - first + 1, start=first)
