"""Following a plan of changes: it is kept while it works, and made anew when it does not."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.changes.model import ChangeModel
from latent_agents.landmarks.changes.search import Failures, Found, keys
from latent_agents.landmarks.interface import Follower
from latent_agents.planning import Plan

Find = Callable[[Array, Array, Failures], Found]
"""Searches from one state to another, given what has failed."""


def plan_of(model: ChangeModel, position: Array, route: Array, goal: Array) -> Plan:
    """Return the plan that leads from ``position`` through the goals ``route``, or straight on."""
    route = route if len(route) else goal[None]
    changes = model.space.things.differ(np.vstack([position, route[:-1]]), route)
    return Plan(
        goal.copy(), route[0].copy(), route.copy(), changes=changes, position=position.copy()
    )


class _Pursuit:
    """One env's way to one goal.

    Attributes:
        found: What the last search gave.
        done: How many of its changes are made.
        subgoal: The goal as the change under way will leave it, or the final goal.
    """

    found: Found
    done: int
    subgoal: Array
    _waited: int

    def __init__(self, model: ChangeModel, find: Find, position: Array, goal: Array) -> None:
        self._model, self._find, self._things = model, find, model.space.things
        self.goal, self._aim = goal, model.space.encode(goal)
        self._options, self._failures = model.options(self._aim), Failures()
        self.off_graph = model.is_unknown(goal)
        self._position, self._quiet = position, self._things.pause.max()
        self._search()

    @property
    def on_subgoal(self) -> bool:
        """Whether more is to come after the change under way."""
        more = len(self.found.options) - self.done
        return more > 1 or (more == 1 and self.found.over_budget)

    def advance(self, position: Array) -> None:
        """Take note of one step."""
        things = self._things
        moving = (np.abs(position - self._position) > things.still)[things.owner >= 0].any()
        self._quiet = 0 if moving else self._quiet + 1
        self._position, self._waited = position, self._waited + 1
        at_rest = self._quiet >= things.pause.max()
        if self.done == len(self.found.options):
            if at_rest and things.differ(position, self._origin).any():
                self._search()
            return
        option = self.found.options[self.done]
        kind = self._options.kind[option]
        thing = kind - len(self._model.shifts)
        handled = things.members[:, thing] if thing >= 0 else np.zeros(len(position), bool)
        patience = self._model.patience[kind] * 1.5 ** self._failures.in_a_row[option]
        if at_rest and self._is_at(self.subgoal, handled):
            self._failures.in_a_row[option], self.done = 0, self.done + 1
            if self.done < len(self.found.options):
                self._begin()
            else:
                self._search()
        elif self._waited > patience * (2 - at_rest) or (at_rest and self._disturbed(handled)):
            self._fail(option)

    def plan(self) -> Plan:
        """Return the change under way and those after it."""
        route = self._model.space.decode(self.found.states[self.done :])
        route[:1] = self.subgoal
        if len(route) and not self.found.over_budget:
            route[-1] = self.goal
        plan = plan_of(self._model, self._origin, route, self.goal)
        return replace(plan, subgoal=self.subgoal.copy(), position=self._position.copy())

    def _is_at(self, goal: Array, handled: Array) -> bool:
        """Whether the handled thing is there, and all else at least nearly so."""
        offset = (self._position - goal) * np.where(handled | (self._things.owner < 0), 1, 0.5)
        return not self._things.differ(offset, np.zeros(len(offset))).any()

    def _disturbed(self, handled: Array) -> bool:
        """Whether something changed that the change under way was not to touch."""
        things = self._things
        touched = handled | (things.differ(self._origin, self.subgoal) & (things.owner >= 0))
        return not self._is_at(np.where(touched, self._position, self._origin), handled)

    def _fail(self, option: int) -> None:
        state = self._model.space.encode(self._origin)
        self._failures.note(keys(self._model, state[None])[0], option)
        self._search()

    def _search(self) -> None:
        state = self._model.space.encode(self._position)
        self.found = self._find(state, self._aim, self._failures)
        self.done, self._expected = 0, state
        self._begin()

    def _begin(self) -> None:
        """Set the subgoal. What the next change leaves alone stays exactly where it is now."""
        self._origin, self._waited, self.subgoal = self._position, 0, self.goal
        if self.done < len(self.found.options):
            state = self.found.states[self.done]
            changing, self._expected = state != self._expected, state
            changing |= (changing @ self._things.members) @ self._things.members.T
            self.subgoal = np.where(changing, self._model.space.decode(state), self._position)


class ChangeFollower(Follower):
    """Shows each env the goal as its next change will leave it."""

    def __init__(self, model: ChangeModel, find: Find) -> None:
        self._model, self._find = model, find
        self._pursuits: dict[int, _Pursuit] = {}

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``."""
        for row in rows.tolist():
            self._pursuits.pop(row, None)

    def subgoals(self, rows: Array, observation: Batch, arrived: Array | None = None) -> Array:
        """Advance ``rows`` by one step, and return what their agents should aim at."""
        positions, goals = (
            observation[key].astype(float) for key in ("achieved_goal", "desired_goal")
        )
        for row, position, goal in zip(rows.tolist(), positions, goals, strict=True):
            pursuit = self._pursuits.get(row)
            if pursuit is None or self._model.space.things.differ(goal, pursuit.goal).any():
                self._pursuits[row] = _Pursuit(self._model, self._find, position, goal)
            else:
                pursuit.advance(position)
        pursuits = (self._pursuits[row] for row in rows.tolist())
        return np.array(
            [
                goal if each.subgoal is each.goal else each.subgoal
                for each, goal in zip(pursuits, goals, strict=True)
            ]
        )

    def info(self, rows: Array) -> Batch:
        """Return the columns of every follower, and ``over_budget``."""
        flags = np.zeros((4, len(rows)), bool)
        for index, row in enumerate(rows.tolist()):
            if each := self._pursuits.get(row):
                found = each.found
                flags[:, index] = each.on_subgoal, each.off_graph, found.no_route, found.over_budget
        return dict(
            zip(("on_subgoal", "goal_off_graph", "no_route", "over_budget"), flags, strict=True)
        )

    def plan(self, row: int) -> Plan:
        """Return one env's change under way, and those after it."""
        return self._pursuits[row].plan() if row in self._pursuits else Plan()
