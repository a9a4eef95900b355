"""Writing a follower's subgoals into observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.follower import Follower
from latent_agents.landmarks.graph import LandmarkGraph
from latent_agents.landmarks.published_followers import GreedyFollower, WaypointFollower
from latent_agents.landmarks.route_follower import RouteFollower
from latent_agents.planning import Guide, Plan, Step, WithGoal, substitute_goals

_FOLLOWERS: dict[str, Any] = {
    "route": RouteFollower,
    "greedy": GreedyFollower,
    "waypoint": WaypointFollower,
}


def start_follower(graph: LandmarkGraph, n_envs: int) -> Follower:
    """Return the follower that the graph's config names."""
    return _FOLLOWERS[graph.config.follower](graph, n_envs)


class LandmarkGuide(Guide):
    """Overwrites ``desired_goal``, and adds ``on_subgoal``, ``goal_off_graph`` and ``no_route``."""

    def __init__(
        self, graph: LandmarkGraph, n_envs: int, space: spaces.Dict, with_goal: WithGoal | None
    ) -> None:
        self.observation_space, self.with_goal = space, with_goal
        self._follower = start_follower(graph, n_envs)
        self._started = np.zeros(n_envs, dtype=bool)

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``."""
        self._follower.reset(rows, seeds)
        self._started[rows] = True

    def observe(self, step: Step) -> tuple[Batch, Batch]:
        """Return the observations with subgoals for goals."""
        follower, rows = self._follower, step.rows
        subgoals = follower.subgoals(rows, step.observation, step.success)
        return substitute_goals(step.observation, subgoals, self.with_goal), {
            "on_subgoal": follower.node[rows] != follower.goal_node,
            "goal_off_graph": follower.off_graph[rows],
            "no_route": follower.no_route[rows],
        }

    def plans(self, row: int) -> list[Plan]:
        """Return one env's route."""
        return [self._follower.plan(row)] if self._started[row] else []
