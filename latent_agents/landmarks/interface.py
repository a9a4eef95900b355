"""What a kind of graph offers to ``LandmarkPlanner``, the wrappers and the file format.

Nothing here knows geometry. The kinds are in ``places/``, ``changes/`` and ``published/``.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.data.episodes import Episodes
from latent_agents.planning import Plan
from latent_agents.storage import Section


@dataclass(frozen=True)
class Route:
    """A way to a goal.

    Attributes:
        subgoals: The goals to reach in turn, shape ``(n, goal_size)``. The last is the goal itself.
        steps: The env steps that it is expected to take.
    """

    subgoals: Array
    steps: float


class Follower(ABC):
    """Chooses subgoals for a batch of envs, and holds the state of their episodes."""

    @abstractmethod
    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``."""

    @abstractmethod
    def subgoals(self, rows: Array, observation: Batch, arrived: Array | None = None) -> Array:
        """Advance ``rows`` by one step, and return a new array of what their agents should aim at.

        Args:
            rows: Indices into the batch.
            observation: Theirs, with the goal to plan for under ``desired_goal``. Both goals are
                finite, and the desired one may change at any step.
            arrived: Whether each is at that goal by the task's own rule, if that is known.
        """

    @abstractmethod
    def info(self, rows: Array) -> Batch:
        """Return new columns for ``info``: ``on_subgoal``, ``goal_off_graph`` and ``no_route``."""

    @abstractmethod
    def plan(self, row: int) -> Plan:
        """Return one env's subgoal and the route beyond it."""


class Graph(ABC):
    """Immutable knowledge of which goals lead to which, and at what cost.

    Attributes:
        kind: Its name in files and messages.
        landmarks: Its fixed nodes, shape ``(nodes, goal_size)``. A graph that makes its nodes
            while it searches has none.
    """

    kind: ClassVar[str]
    landmarks: Array

    @abstractmethod
    def __str__(self) -> str:
        """Say what it holds in a few words, such as "200 landmarks"."""

    @abstractmethod
    def follower(self, n_envs: int) -> Follower:
        """Return fresh episode state for a batch of envs."""

    @abstractmethod
    def route(self, observation: Batch) -> Route | None:
        """Return the cheapest way from ``achieved_goal`` to ``desired_goal``, if there is one.

        ``observation`` is a batch of one. It may hold nothing but the two goals.
        """

    @abstractmethod
    def updated(self, episodes: Episodes, rng: np.random.Generator) -> Self:
        """Return a graph that also knows these episodes. It must work on a loaded graph too."""

    @abstractmethod
    def overview(self, goal: Array | None = None) -> Plan:
        """Return what can be drawn outside any episode, with the steps to ``goal`` if given."""

    @abstractmethod
    def to_section(self) -> Section:
        """Return the graph as part of a model file. The planner adds the kind."""

    @classmethod
    @abstractmethod
    def from_section(cls, section: Section) -> Self:
        """Invert ``to_section``."""
