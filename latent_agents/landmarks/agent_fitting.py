"""A landmark graph for a frozen agent, and a report on how far it can be trusted."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from latent_agents.arrays import Array
from latent_agents.interop.arrival import Reached, infer_arrival, probe_rewards
from latent_agents.interop.task import Task
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.critic import CriticSteps
from latent_agents.landmarks.exploration import Explorer
from latent_agents.landmarks.fitting import FAILED_LEGS, fit_distance, goal_graph, new_distance
from latent_agents.landmarks.graph import VISITED_SAMPLE, LandmarkGraph, move_steps
from latent_agents.landmarks.guide import start_follower
from latent_agents.landmarks.trials import Trials
from latent_agents.networks.features import measure_stride
from latent_agents.planning import substitute_goals

MIN_STEPS = 2_000

_WARM_UP_SHARE = 0.05
_REHEARSAL = 26 / 276  # Of the default steps, this leaves each env a whole maze episode.
_ROUNDS = 10
_ROUND_UPDATES = 60
_FINAL_UPDATES = 1_000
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
        connected: The share whose landmark is in the graph's main component.
        planned_success: The share that the agent then reached under the planner, in the last
            tenth or so of the steps; ``None`` if that was too short for whole episodes.
    """

    env_steps: int
    trip_success: float
    covered: float
    connected: float
    planned_success: float | None

    def __str__(self) -> str:
        summary = (
            f"In {self.env_steps:,} steps the agent finished {self.trip_success:.0%} of its short "
            f"trips. The graph covers {self.covered:.0%} of the task's goals and connects "
            f"{self.connected:.0%}."
        )
        if self.planned_success is not None:
            summary += f" Under the planner it reached {self.planned_success:.0%}."
        return f"{summary} {self.problem}" if self.problem else summary

    @property
    def problem(self) -> str | None:
        """Why plans may fail, and what to do about it."""
        if self.trip_success < _WEAK_ARRIVALS:
            return "The agent is too weak to plan for: train it until it reaches nearby goals."
        if self.connected < _ENOUGH_COVERAGE:
            return "Plans to the other goals may fail: fit for more steps, or spread the starts."
        if self.planned_success is not None and self.planned_success < _ENOUGH_SUCCESS:
            return (
                "Too many plans fail: fit for more steps, or allow longer episodes. If the agent "
                "stops short of its subgoals, it is too weak to plan for: train it more."
            )
        return None


def arrival_test(envs: Any, task: Task) -> Reached:
    """Return the env's test of arrival, or say why there is none."""
    if (reached := infer_arrival(envs, task)) is not None:
        return reached
    if len(np.unique(probe_rewards(envs, task))) == 1:
        raise ValueError(
            f"Substituting a goal does not change the rewards of {task.name}: its compute_reward "
            "ignores the goals that it is given. Make it use them, or pass reached=, a function "
            "of (achieved, desired) batches."
        )
    raise ValueError(
        f"The reward of {task.name} does not tell when a goal is reached. Pass reached=, such as "
        "lambda achieved, desired: np.linalg.norm(achieved - desired, axis=-1) < radius."
    )


def graph_from_trials(
    trials: Trials, config: PlannerConfig, steps: int, critic: CriticSteps | None
) -> tuple[LandmarkGraph, FitReport]:
    """Explore for at most ``steps`` env steps, in rounds that each end with a better graph."""
    count, leg_steps, rng = trials.envs.num_envs, trials.leg_steps, trials.rng
    total = round(steps * (1 - _REHEARSAL)) // count
    trials.reset()
    trials.warm_up(
        warm_up := max(math.ceil(_WARM_UP_SHARE * total), min(4 * leg_steps, total // 2))
    )
    before, after = trials.moves(leg_steps)
    stride = measure_stride(after - before, np.concatenate([after, trials.column("task_goal")]))
    _require_listening(trials, stride)
    distance = new_distance(stride, after, leg_steps, rng)
    explorer, graph = Explorer(count, stride, leg_steps, rng), None

    bounds = np.linspace(warm_up, total, _ROUNDS + 1).astype(int)
    visited = after
    for index, round_steps in enumerate(np.diff(bounds), 1):
        explorer.update(visited, graph)
        trials.explore(explorer, round_steps)
        visited = rng.permutation(trials.column("after"))[:VISITED_SAMPLE]
        pairs, measured, arrivals = trials.outcomes()
        if critic:
            pairs, measured = _critic_labels(trials, critic, stride, index == _ROUNDS)
        if len(measured):
            fit_distance(
                distance,
                pairs,
                measured,
                _FINAL_UPDATES if index == _ROUNDS else _ROUND_UPDATES,
                rng,
            )
        graph = goal_graph(config, distance, visited, trials.moves(move_steps(leg_steps)))

    assert graph is not None
    goals = np.unique(trials.column("task_goal")[:: max(1, leg_steps // 4)], axis=0)
    covered = graph.covers(goals)
    connected = covered & graph.main_component()[graph.around(goals)[:, 0]]
    success = trials.rehearse(start_follower(graph, count), steps // count - total)
    shares = float(covered.mean()), float(connected.mean())
    report = FitReport(trials.env_steps, arrivals, *shares, success)
    if report.problem:
        warnings.warn(str(report), stacklevel=3)
    return graph, report


def _require_listening(trials: Trials, stride: Array) -> None:
    """Raise if the agent acts the same whichever goal it is shown."""
    seen = {key: part[-256:] for key, part in trials.observations().items()}
    offsets = stride * trials.rng.normal(size=seen["achieved_goal"].shape)
    one, other = (
        trials.agent.predict(substitute_goals(seen, goals, trials.with_goal), deterministic=True)[0]
        for goals in (seen["achieved_goal"] + offsets, seen["achieved_goal"] - offsets)
    )
    if np.allclose(one, other, rtol=0, atol=1e-6):
        raise ValueError(
            "Substituting a goal does not change the agent's actions, so no plan could guide it. "
            "If it reads the goal from another part of the observation, pass "
            "with_goal=, a function of (observation, goal) that writes the goal there."
        )


def _critic_labels(
    trials: Trials, critic: CriticSteps, stride: Array, final: bool
) -> tuple[Array, Array]:
    """Return random nearby pairs, and the critic's steps for them."""
    seen, rng = trials.observations(), trials.rng
    rows = rng.integers(len(seen["achieved_goal"]), size=100_000 if final else 10_000)
    seen = {key: part[rows] for key, part in seen.items()}
    starts = seen["achieved_goal"]
    goals = starts + stride * rng.normal(0, 1.5 / len(stride) ** 0.5, starts.shape)
    return np.stack([starts, goals]), critic(seen, goals).clip(0, FAILED_LEGS * trials.leg_steps)
