"""``ChangeGraph``: a graph whose nodes are states of the goal, and whose edges are changes."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, Self, get_type_hints

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.changes.cutting import (
    beginnings,
    consists_of_changes,
    cut,
    require_things,
)
from latent_agents.landmarks.changes.fitting import fit_model
from latent_agents.landmarks.changes.follower import ChangeFollower, plan_of
from latent_agents.landmarks.changes.model import ChangeModel
from latent_agents.landmarks.changes.parting import find_things
from latent_agents.landmarks.changes.search import Failures, Found, search
from latent_agents.landmarks.changes.things import Things
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.interface import Graph, Route
from latent_agents.planning import Plan
from latent_agents.storage import Section

_MOST_CHANGES = 20_000


@dataclass(frozen=True, eq=False)
class Experience:
    """The changes that were seen: the goals before and after each, and the steps that it took."""

    before: Array
    after: Array
    steps: Array

    @classmethod
    def of(cls, episodes: Episodes, things: Things) -> Self:
        """Cut episodes into changes."""
        goals = episodes.observations["achieved_goal"]
        first, last = cut(goals.astype(float), episodes.ends, things)
        return cls(goals[first], goals[last], last - beginnings(last, episodes.ends))


@dataclass(frozen=True, eq=False)
class ChangeGraph(Graph):
    """Plans over switches and things, through states that no episode need have visited.

    Attributes:
        model: Which changes are possible, and what they do.
        experience: What it was fitted to, which ``updated`` adds to.
        budget: The most states that one search makes.
    """

    kind: ClassVar[str] = "changes"

    model: ChangeModel
    experience: Experience
    budget: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "landmarks", np.empty((0, self.experience.before.shape[1])))

    def __str__(self) -> str:
        things = self.model.space.things
        counts = {"thing": len(things.groups), "switch": len(things.switches)}
        plurals = {"thing": "things", "switch": "switches"}
        parts = [f"{n} {name if n == 1 else plurals[name]}" for name, n in counts.items() if n]
        return f"changes of {' and '.join(parts)}"

    @staticmethod
    def suits(episodes: Episodes) -> bool:
        """Whether the episodes' goals are better planned over as changes than as places."""
        return consists_of_changes(episodes)

    @classmethod
    def from_episodes(
        cls, episodes: Episodes, config: PlannerConfig, rng: np.random.Generator
    ) -> Self:
        """Learn the graph from the achieved goals of some episodes."""
        things = require_things(episodes)
        return cls._fitted(things, [Experience.of(episodes, things)], config.search_budget, rng)

    def updated(self, episodes: Episodes, rng: np.random.Generator) -> Self:
        """Return a graph that also knows the changes in these episodes."""
        things = self.model.space.things.joined(find_things(episodes))
        seen = [self.experience, Experience.of(episodes, things)]
        return self._fitted(things, seen, self.budget, rng)

    def follower(self, n_envs: int) -> ChangeFollower:
        """Return fresh episode state for a batch of envs."""
        return ChangeFollower(self.model, self.find)

    def find(self, start: Array, goal: Array, failures: Failures) -> Found:
        """Search from one state to another, within the budget."""
        return search(self.model, start, goal, self.budget, failures)

    def route(self, observation: Batch) -> Route | None:
        """Return the goal after each change, or ``None`` if no way is found within the budget."""
        model, goal = self.model, observation["desired_goal"][0]
        start, aim = model.space.encode(np.stack([observation["achieved_goal"][0], goal]))
        found = self.find(start, aim, Failures())
        if found.no_route or found.over_budget:
            return None
        steps = model.steps[model.options(aim).kind[found.options]].sum()
        return Route(np.vstack([model.space.decode(found.states[:-1]), goal]), float(steps))

    def overview(self, goal: Array | None = None) -> Plan:
        """Return a plan from the first state in the data to ``goal``, or to the last state."""
        start = self.experience.before[0].astype(float)
        goal = np.array(self.experience.after[-1] if goal is None else goal, float)
        route = self.route({"achieved_goal": start[None], "desired_goal": goal[None]})
        return plan_of(self.model, start, route.subgoals if route else goal[None], goal)

    def to_section(self) -> Section:
        """Return the graph as part of a model file."""
        arrays = to_arrays(self.model, "model.") | to_arrays(self.experience, "experience.")
        return Section({"budget": self.budget}, arrays)

    @classmethod
    def from_section(cls, section: Section) -> Self:
        """Invert ``to_section``."""
        return cls(
            from_arrays(ChangeModel, section.arrays, "model."),
            from_arrays(Experience, section.arrays, "experience."),
            int(section.settings["budget"]),
        )

    @classmethod
    def _fitted(
        cls, things: Things, seen: list[Experience], budget: int, rng: np.random.Generator
    ) -> Self:
        columns = zip(*((each.before, each.after, each.steps) for each in seen), strict=True)
        before, after, steps = map(np.concatenate, columns)
        kept = np.sort(rng.permutation(len(steps))[:_MOST_CHANGES])
        before, after, steps = before[kept], after[kept], steps[kept]
        model = fit_model(things, before.astype(float), after.astype(float), steps, rng)
        return cls(model, Experience(before, after, steps), budget)


def to_arrays(record: Any, prefix: str) -> dict[str, Array]:
    """Flatten a dataclass whose fields are arrays, or such dataclasses."""
    arrays: dict[str, Array] = {}
    for each in fields(record):
        name, value = prefix + each.name, getattr(record, each.name)
        arrays |= to_arrays(value, f"{name}.") if is_dataclass(value) else {name: value}
    return arrays


def from_arrays[RecordT](kind: type[RecordT], arrays: dict[str, Array], prefix: str) -> RecordT:
    """Invert ``to_arrays``."""
    parts = {
        name: from_arrays(hint, arrays, f"{prefix}{name}.")
        if isinstance(hint, type) and is_dataclass(hint)
        else arrays[prefix + name]
        for name, hint in get_type_hints(kind).items()
    }
    return kind(**parts)
