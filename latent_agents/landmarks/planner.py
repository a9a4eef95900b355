"""``LandmarkPlanner``: a landmark graph, the task that it was learned on, and ways to get one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from latent_agents.arrays import Array
from latent_agents.data.minari_io import DatasetSource, read_episodes
from latent_agents.envs.task import Task
from latent_agents.landmarks.config import PLANNER_PRESETS, PlannerConfig
from latent_agents.landmarks.fitting import graph_from_episodes
from latent_agents.landmarks.graph import LandmarkGraph
from latent_agents.landmarks.guide import LandmarkGuide
from latent_agents.planning import Plan, Planner, WithGoal
from latent_agents.storage import Section
from latent_agents.training.presets import choose


@dataclass(frozen=True, eq=False, repr=False)
class LandmarkPlanner(Planner):
    """Plans routes over learned landmarks. It is immutable, so any number of envs can share it.

    Attributes:
        graph: The landmarks and the legs between them.
        task: What it was learned on.
    """

    section_name = "landmarks"

    graph: LandmarkGraph
    task: Task

    def __repr__(self) -> str:
        return f"LandmarkPlanner({len(self.landmarks)} landmarks for {self.task.name})"

    @property
    def landmarks(self) -> Array:
        """The graph's nodes in the env's goal units, shape ``(nodes, goal_size)``."""
        return self.graph.landmarks

    @classmethod
    def from_dataset(
        cls,
        dataset: DatasetSource,
        seed: int | None = None,
        *,
        preset: str | PlannerConfig = "default",
        **settings: Any,
    ) -> Self:
        """Learn landmarks and routes from where a Minari dataset's episodes went.

        Args:
            dataset: A Minari id or a ``MinariDataset``, of a goal env.
            seed: Decides the fit.
            preset: A config to start from.
            **settings: Any field of ``PlannerConfig``.
        """
        config, episodes = choose(PLANNER_PRESETS, preset, settings), read_episodes(dataset)
        return cls(
            graph_from_episodes(episodes, config, np.random.default_rng(seed)), episodes.task
        )

    def start(self, task: Task, n_envs: int, with_goal: WithGoal | None = None) -> LandmarkGuide:
        """Return fresh episode state for ``n_envs`` envs of ``task``, if the planner fits it."""
        task.require_goals("A landmark planner")
        self.task.check_matches(task, "This planner")
        assert isinstance(task.observation_space, spaces.Dict)
        return LandmarkGuide(self.graph, n_envs, task.observation_space, with_goal)

    def overview(self) -> Plan:
        """Return the graph."""
        return Plan(landmarks=self.landmarks, edges=self.graph.edges)

    def to_section(self) -> Section:
        """Return the planner as part of a model file."""
        return self.graph.to_section()

    @classmethod
    def from_section(cls, section: Section, task: Task) -> Self:
        """Invert ``to_section``."""
        return cls(LandmarkGraph.from_section(section), task)
