"""The one shape of a planner.

A ``Planner`` is immutable and shareable. For a batch of envs it starts a ``Guide``, which holds
their episode state and rewrites their observations. Wrappers only carry data to and from a guide.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from gymnasium import spaces

from latent_agents.arrays import Array, Batch
from latent_agents.interop.arrival import Reached
from latent_agents.interop.task import Task
from latent_agents.storage import ModelFile, PathLike, Section, refusing_damage

WithGoal = Callable[[Batch, Array], Batch]
"""Returns one observation as it would be under another goal. It may change its argument."""


def substitute_goals(observation: Batch, goals: Array, with_goal: WithGoal | None = None) -> Batch:
    """Return a batch of observations with other goals, leaving the given one unchanged."""
    goals = goals.astype(observation["desired_goal"].dtype, copy=False)
    if with_goal is None:
        return {**observation, "desired_goal": goals}
    rows = [
        with_goal({key: part[row].copy() for key, part in observation.items()}, goal)
        for row, goal in enumerate(goals)
    ]
    parts = {
        key: np.array([row[key] for row in rows], part.dtype) for key, part in observation.items()
    }
    return {**parts, "desired_goal": goals}


@dataclass(frozen=True)
class Plan:
    """What one planner intends, in the env's goal units. Parts that it lacks are ``None``.

    Attributes:
        goal: The goal that the planner was given, shape ``(goal_size,)``.
        subgoal: The point that it steers to now, shape ``(goal_size,)``.
        route: Points from the subgoal to the goal, shape ``(points, goal_size)``.
        landmarks: Nodes of the graph, shape ``(nodes, goal_size)``.
        edges: Directed pairs ``(from, to)`` of indices into ``landmarks``, shape ``(edges, 2)``.
            An edge whose reverse is missing is one-way.
        edge_steps: The estimated steps of each edge.
        edge_costs: What search pays for each edge, in steps, with penalties for risk.
        jumps: Whether each edge is a jump, which the env makes and the agent does not steer.
        contexts: The context of each landmark, as an index into ``context_names``.
        context_names: What each context stands for, such as ``"observation[4] = 1"``.
        context: The index of the context that the agent is in.
        steps_to_goal: From each landmark to ``goal``; infinite where there is no way.
        changes: The goal coordinates that the change to each point of ``route`` moves, as booleans
            of its shape. The first is under way. Only a graph of changes has them.
        position: The achieved goal from which ``route`` starts, shape ``(goal_size,)``.
        bridge: The latent bridge decoded to goals, shape ``(points, goal_size)``.
        latent_bridge: The bridge itself from the current latent on, shape ``(points, latent)``.
        anchors: Visited goals through which latents are decoded, shape ``(n, goal_size)``.
        latent_anchors: Their latents, shape ``(n, latent)``.
    """

    goal: Array | None = None
    subgoal: Array | None = None
    route: Array | None = None
    landmarks: Array | None = None
    edges: Array | None = None
    edge_steps: Array | None = None
    edge_costs: Array | None = None
    jumps: Array | None = None
    contexts: Array | None = None
    context_names: tuple[str, ...] | None = None
    context: int | None = None
    steps_to_goal: Array | None = None
    changes: Array | None = None
    position: Array | None = None
    bridge: Array | None = None
    latent_bridge: Array | None = None
    anchors: Array | None = None
    latent_anchors: Array | None = None


@dataclass(frozen=True)
class Step:
    """What some envs of a batch have just returned, one row each.

    Attributes:
        rows: Their indices in the batch, ascending.
        observation: As the layer below gave it. A Box observation is under ``"observation"``.
        reward: Zero after a reset.
        success: Whether the task's goal is reached; ``None`` if that cannot be known.
    """

    rows: Array
    observation: Batch
    reward: Array
    success: Array | None


class Guide(ABC):
    """The episode state of one planner for a batch of envs."""

    observation_space: spaces.Space
    """The space of what ``observe`` returns, for one env."""
    reached: Reached | None = None
    """A test of arrival that the user gave, for envs that report none."""

    @abstractmethod
    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``. Their next step is the first of a new one."""

    @abstractmethod
    def observe(self, step: Step) -> tuple[Batch, Batch]:
        """Advance by one step, and return the rows' new observations and added info columns.

        The step's arrays are left unchanged, and the results share no memory with the guide.
        """

    def plans(self, row: int) -> list[Plan]:
        """Return the current plan of one env, or nothing if there is none."""
        return []


class Planner(ABC):
    """Something learned from experience that fills one section of a model file."""

    section_name: ClassVar[str]
    task: Task

    @abstractmethod
    def overview(self) -> Plan:
        """Return what can be drawn of the planner outside any episode."""

    @abstractmethod
    def to_section(self) -> Section:
        """Return all that ``from_section`` needs."""

    @classmethod
    @abstractmethod
    def from_section(cls, section: Section, task: Task) -> Self:
        """Rebuild a planner from ``to_section``'s result."""

    def save(self, path: PathLike) -> None:
        """Write the planner to its own file."""
        sections = {self.section_name: self.to_section()}
        ModelFile(type(self).__name__, self.task.to_json(), sections).write(path)

    @classmethod
    def load(cls, source: PathLike) -> Self:
        """Read a planner from its own file, an agent's file or a shipped model."""
        file = ModelFile.read(source)
        with refusing_damage(source):
            return cls.from_section(file.section(cls.section_name), Task.from_json(file.task))

    @classmethod
    def resolve(cls, source: Planner | PathLike) -> Self:
        """Return a planner of this kind as it is, or load one."""
        if isinstance(source, cls):
            return source
        if not isinstance(source, str | os.PathLike):
            raise TypeError(
                f"Expected a {cls.__name__}, a path or a shipped name, not "
                f"{type(source).__name__}. An agent keeps its planner in .planner."
            )
        return cls.load(source)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        # Gymnasium deep-copies a wrapper's arguments whenever an outer spec is read.
        return self
