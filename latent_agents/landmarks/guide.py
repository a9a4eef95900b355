"""Writing a follower's subgoals into observations, for a batch of envs or for one control loop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.interface import Graph
from latent_agents.planning import Guide, Plan, Step, WithGoal, substitute_goals


class LandmarkGuide(Guide):
    """Overwrites ``desired_goal``, and adds ``on_subgoal``, ``goal_off_graph`` and ``no_route``.

    While an env's goal is not finite, it plans for the last one that was. While its position is
    not, the plan waits.
    """

    def __init__(self, graph: Graph, n_envs: int, with_goal: WithGoal | None = None) -> None:
        self.with_goal, self._follower = with_goal, graph.follower(n_envs)
        shape = (3, n_envs, graph.landmarks.shape[1])
        self._goals, self._positions, self._shown = np.full(shape, np.nan)

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``."""
        self._follower.reset(rows, seeds)
        self._goals[rows] = self._shown[rows] = np.nan

    def observe(self, step: Step) -> tuple[Batch, Batch]:
        """Return the observations with subgoals for goals."""
        rows, seen = step.rows, step.observation
        # The quickest test of all numbers at once. An overflow only takes the slower way.
        if math.isfinite(np.vdot(seen["achieved_goal"], seen["desired_goal"])):
            at = slice(None) if len(rows) == len(self._goals) else rows
            self._goals[at], self._positions[at] = seen["desired_goal"], seen["achieved_goal"]
            shown = self._shown[at] = self._follower.subgoals(rows, seen, step.success)
        else:
            shown = self._ride_out(step)
        return substitute_goals(seen, shown, self.with_goal), self._follower.info(rows)

    def plans(self, row: int) -> list[Plan]:
        """Return one env's route."""
        if np.isnan(self._shown[row]).any():
            return []
        plan = self._follower.plan(row)
        return [
            replace(plan, position=self._positions[row].copy()) if plan.position is None else plan
        ]

    def _ride_out(self, step: Step) -> Array:
        rows, seen = step.rows, step.observation
        given = np.isfinite(seen["desired_goal"]).all(axis=1)
        self._goals[rows[given]] = seen["desired_goal"][given]
        seen = seen | {"desired_goal": self._goals[rows]}
        known = (np.isfinite(seen["achieved_goal"]) & np.isfinite(seen["desired_goal"])).all(axis=1)
        if known.any():
            whole = {key: part[known] for key, part in seen.items()}
            self._positions[rows[known]] = whole["achieved_goal"]
            arrived = None if step.success is None else step.success[known]
            self._shown[rows[known]] = self._follower.subgoals(rows[known], whole, arrived)
        shown = self._shown[rows]
        return np.where(np.isnan(shown), step.observation["desired_goal"], shown)


class EpisodeFollower:
    """One episode under a planner, for a control loop of your own. ``planner.follow()`` makes it.

    Attributes:
        info: What the wrapper would add to ``info`` for the latest step: ``on_subgoal``,
            ``goal_off_graph`` and ``no_route``.
    """

    _ROWS = np.zeros(1, dtype=int)

    def __init__(self, graph: Graph, seed: int | None) -> None:
        self._guide, self._goal_size = LandmarkGuide(graph, 1), graph.landmarks.shape[1]
        self.info: dict[str, bool] = {}
        self._guide.reset(self._ROWS, [seed])

    @property
    def plan(self) -> Plan | None:
        """The current subgoal and the route beyond it, from the first step on."""
        return next(iter(self._guide.plans(0)), None)

    def subgoal(self, observation: Mapping[str, ArrayLike]) -> Array:
        """Advance by one step, and return the goal to show the agent. Call it once a step.

        Args:
            observation: As a goal env returns it, with the task's goal under ``desired_goal``.
        """
        batch = as_batch(observation, self._goal_size)
        shown, columns = self._guide.observe(Step(self._ROWS, batch, np.zeros(1), None))
        self.info = {key: column.item() for key, column in columns.items()}
        return shown["desired_goal"][0]


def as_batch(observation: Mapping[str, ArrayLike], goal_size: int) -> Batch:
    """Return one observation as a batch of one, if both its goals have the planner's size."""
    parts = observation.items() if isinstance(observation, Mapping) else ()
    batch = {key: np.asarray(part)[None] for key, part in parts}
    for key in ("achieved_goal", "desired_goal"):
        if key not in batch or batch[key].shape != (1, goal_size):
            found = f"shape {batch[key].shape[1:]}" if key in batch else "none"
            raise ValueError(
                f"This planner needs one observation as a dict, whose {key} has shape "
                f"({goal_size},), but got {found}."
            )
    return batch
