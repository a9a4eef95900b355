"""Comparing an agent with and without its planner, and saying what that showed."""

import math
from dataclasses import dataclass, replace

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.places.progress import patience
from latent_agents.landmarks.places.trials import Trials
from latent_agents.networks.seeding import draw_seed

_EPISODES = 64
_LONGEST_EPISODE = 1000  # Where the env states no limit.
_SAME_STEPS = 0.05
_WEAK_ARRIVALS = 0.3
_ENOUGH_COVERAGE = 0.9
_ENOUGH_SUCCESS = 0.8


@dataclass(frozen=True)
class FitReport:
    """What fitting found out. Shares are of the goals that the env gave while it ran.

    Attributes:
        env_steps: How many it took.
        trip_success: The share of short trips to random points, walls and all, that arrived.
        covered: The share of the task's goals that have a landmark beside them.
        connected: The share whose landmark the graph's main part leads to.
        planned_success: The share of validation episodes in which the agent reached its goal by
            following routes; ``None`` if there were too few steps for whole episodes.
        bare_success: Likewise without the planner, from the same starts to the same goals.
        planned_steps: The mean steps of the episodes that succeeded both ways, with routes.
        bare_steps: Likewise without.
        landmarks_help: If not, the planner shows the task's goal, and keeps routes for stalls.
        out_of_time: The share of planned failures whose route was too long for an episode.
        no_route: The share of them for which the graph had none.
    """

    env_steps: int
    trip_success: float | None
    covered: float
    connected: float
    planned_success: float | None
    bare_success: float | None = None
    planned_steps: float | None = None
    bare_steps: float | None = None
    landmarks_help: bool = True
    out_of_time: float = 0.0
    no_route: float = 0.0

    def __str__(self) -> str:
        parts = [
            f"The graph covers {self.covered:.0%} of the task's goals and connects "
            f"{self.connected:.0%}."
        ]
        if self.trip_success is not None:
            trips = f"the agent finished {self.trip_success:.0%} of its short trips"
            parts.insert(0, f"In {self.env_steps:,} steps {trips}.")
        if self.planned_success is not None:
            bare = "" if self.bare_success is None else f", and {self.bare_success:.0%} without"
            parts.append(f"The agent reached {self.planned_success:.0%} with routes{bare}.")
        if self.planned_steps is not None:
            parts.append(
                f"Where both arrived, that took {self.planned_steps:.0f} steps with routes and "
                f"{self.bare_steps:.0f} without."
            )
        if not self.landmarks_help:
            parts.append("So it is shown the task's goal, and landmarks only once it stalls.")
        return " ".join([*parts, self.problem] if self.problem else parts)

    @property
    def problem(self) -> str | None:
        """Why plans may fail, and what to do about it."""
        success = self.planned_success if self.landmarks_help else self.bare_success
        failing = success is not None and success < _ENOUGH_SUCCESS
        if success is not None and not failing and not self.landmarks_help:
            return None
        trips = self.trip_success
        if trips is not None and trips < _WEAK_ARRIVALS and (failing or success is None):
            return "The agent is too weak to plan for: train it until it reaches nearby goals."
        if self.covered < _ENOUGH_COVERAGE:
            return (
                "The agent never came near the other goals: allow more steps, or spread the starts."
            )
        if self.connected < _ENOUGH_COVERAGE:
            return (
                "The agent was never seen to get to the other goals from the rest. If it can, "
                "allow more steps."
            )
        if failing and self.no_route >= 0.5:
            return (
                "Most episodes that failed began where the agent was never seen to get to their "
                "goals. If it can, allow more steps."
            )
        if failing and self.out_of_time >= 0.5:
            return "Most routes that failed are too long for an episode: raise its time limit."
        if failing:
            return (
                "Routes exist and fit in an episode, but the agent does not keep to them. Train it "
                "more, or check whether something that it does not observe blocks the way."
            )
        return None


def validation_steps(n_envs: int, time_limit: int | None, budget: float) -> tuple[int, int]:
    """Return how many rounds of episodes to play each way, and their most steps, in a budget."""
    each, limit = budget / 2 / n_envs, time_limit or _LONGEST_EPISODE
    return max(1, int(min(each / limit, math.ceil(_EPISODES / n_envs)))), int(min(each, limit))


def validate(
    graph: PlaceGraph, trials: Trials, budget: float, trip_success: float | None = None
) -> tuple[PlaceGraph, FitReport]:
    """Play the same episodes with and without routes, in at most ``budget`` env steps.

    Returns:
        The graph, set to stand back if its landmarks do not help, and the report.
    """
    graph, count = replace(graph, direct_steps=None), trials.envs.num_envs
    rounds, limit = validation_steps(count, trials.task.time_limit, budget)
    seeds = [draw_seed(trials.rng) for _ in range(rounds)]
    runs = [trials.play(seed, limit, graph.follower(count)) for seed in seeds]
    planned = np.concatenate([arrivals for _, arrivals in runs])
    bare = np.concatenate([trials.play(seed, limit, None)[1] for seed in seeds])

    failed: list[float] = []  # The steps that each of their routes should take.
    for first, arrivals in runs:
        for row in np.flatnonzero(np.isinf(arrivals)):
            seen = {key: part[row : row + 1] for key, part in first.items()}
            whole = np.isfinite(np.append(seen["achieved_goal"], seen["desired_goal"])).all()
            route = graph.route(seen) if whole else None
            failed.append(route.steps if route else np.nan)

    goals = trials.task_goals()
    covered = graph.regions.covers(goals)
    connected = covered & graph.main_component()[graph.regions.place_of(goals)]
    both, helps = (
        np.isfinite(planned + bare),
        _helps(planned, bare) or not graph.config.may_stand_back,
    )
    whole_episodes = limit == (trials.task.time_limit or _LONGEST_EPISODE)
    planned_success, bare_success = (
        float(np.isfinite(steps).mean()) if whole_episodes or not np.isnan(steps).any() else None
        for steps in (planned, bare)
    )
    report = FitReport(
        trials.env_steps,
        trip_success,
        float(covered.mean()),
        float(connected.mean()),
        planned_success,
        bare_success,
        float(planned[both].mean()) if both.any() else None,
        float(bare[both].mean()) if both.any() else None,
        helps,
        float(np.mean(np.array(failed or 0) > _ENOUGH_SUCCESS * limit)),
        float(np.isnan(failed or 0).mean()),
    )
    if not helps:
        graph = replace(graph, direct_steps=patience(bare[np.isfinite(bare)]))
    return graph, report


def _helps(planned: Array, bare: Array) -> bool:
    """Whether routes arrive more often beyond chance, or as often and sooner."""
    with_routes, without = np.isfinite(planned), np.isfinite(bare)
    won, lost = int(np.sum(with_routes & ~without)), int(np.sum(without & ~with_routes))
    if not without.any() or won - lost > math.sqrt(won + lost):
        return True
    both, margin = with_routes & without, _SAME_STEPS if won > lost else -_SAME_STEPS
    return bool(won >= lost and planned[both].sum() <= (1 + margin) * bare[both].sum())
