"""``LandmarkPlanner``: a landmark graph, the task that it was learned on, and ways to get one."""

from dataclasses import asdict, dataclass
from typing import Self

from gymnasium import spaces

from latent_agents.arrays import Array
from latent_agents.envs.task import Task
from latent_agents.landmarks.graph import LandmarkGraph
from latent_agents.landmarks.guide import LandmarkGuide
from latent_agents.planning import Plan, Planner, WithGoal
from latent_agents.storage import Section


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
