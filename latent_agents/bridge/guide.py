"""Episode state for sequence models: return-to-go, time step, and the next point of a bridge."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from gymnasium import spaces

from latent_agents.arrays import Array, Batch, as_floats, side_by_side
from latent_agents.bridge.maths import bridge_step
from latent_agents.bridge.planner import BridgePlanner
from latent_agents.interop.matching import check_matches
from latent_agents.interop.task import Task
from latent_agents.planning import Guide, Plan, Step, WithGoal, substitute_goals


class ReturnToGoGuide(Guide):
    """Adds ``return_to_go``, which falls by each reward, and ``timestep``."""

    def __init__(self, space: spaces.Space, n_envs: int, target_return: float) -> None:
        self.observation_space = _with_vectors(space, return_to_go=1, timestep=1)
        if not np.isfinite(target_return):
            raise ValueError(f"target_return must be a finite number, got {target_return}.")
        self._target = target_return
        self._to_go, self._time = np.zeros((2, n_envs, 1))

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Start the counts of ``rows`` again."""
        self._to_go[rows], self._time[rows] = self._target, -1

    def observe(self, step: Step) -> tuple[Batch, Batch]:
        """Return the observations with both counts."""
        self._to_go[step.rows] -= step.reward[:, None]
        self._time[step.rows] += 1
        counts = {"return_to_go": self._to_go[step.rows], "timestep": self._time[step.rows]}
        return step.observation | {key: v.astype(np.float32) for key, v in counts.items()}, {}


class BridgeGuide(Guide):
    """Pins a bridge between each env's latent and its goal's, and hands on the next point.

    Args:
        planner: Supplies the latent space.
        task: The env below.
        n_envs: The size of the batch.
        inject: ``"latent"`` adds ``latent``, ``latent_target`` and ``ReturnToGoGuide``'s counts.
            ``"goal"`` writes a point along the bridge into ``desired_goal`` instead.
        target_return: Replaces the planner's.
        with_goal: For ``"goal"``, where the observation holds the goal in a second form.
        state_at_goal: Writes a goal into a flat observation, so that a planner learned without
            goals can still aim at the env's.
    """

    def __init__(
        self,
        planner: BridgePlanner,
        task: Task,
        n_envs: int,
        inject: Literal["latent", "goal"] = "latent",
        target_return: float | None = None,
        with_goal: WithGoal | None = None,
        state_at_goal: Callable[[Array, Array], Array] | None = None,
    ) -> None:
        if inject not in ("latent", "goal"):
            raise ValueError(f'inject must be "latent" or "goal", got {inject!r}.')
        if inject == "goal" or (task.has_goals and state_at_goal is None):
            planner.task.require_goals("A bridge to the env's goal, in its training data too,")
        check_matches(planner.task, task, "This planner")
        self._planner, self._with_goal, size = planner, with_goal, planner.config.latent_size
        self._state_at_goal = state_at_goal
        self._counts, self.observation_space = None, task.observation_space
        if inject == "latent":
            space = _with_vectors(task.observation_space, latent=size, latent_target=size)
            target = planner.target_return if target_return is None else target_return
            self._counts = ReturnToGoGuide(space, n_envs, target)
            self.observation_space = self._counts.observation_space
        self._goal, self._point = np.full((2, n_envs, len(planner.final_point)), np.nan)
        self._end, self._target = np.full((2, n_envs, size), np.nan, np.float32)
        self._remaining = np.zeros((n_envs, 1), np.float32)
        self._generators = [np.random.default_rng(row) for row in range(n_envs)]

    def reset(self, rows: Array, seeds: Sequence[int | None]) -> None:
        """Forget the episodes of ``rows``, and seed their bridges."""
        self._goal[rows] = self._point[rows] = self._end[rows] = np.nan
        if self._counts:
            self._counts.reset(rows, seeds)
        for row, seed in zip(rows, seeds, strict=True):
            if seed is not None:
                self._generators[row] = np.random.default_rng([seed, 2])

    def observe(self, step: Step) -> tuple[Batch, Batch]:
        """Return the observations with each bridge's next point."""
        planner, rows, observation = self._planner, step.rows, step.observation
        # What is missing for a while stays as it was. A bridge with no end yet stays where it is.
        points = bridge_points(observation, planner.task)
        points = self._point[rows] = _filled(points, self._point[rows], planner.final_point)
        goals = _filled(self._goal_points(observation), self._goal[rows], points)
        latents = planner.encode(points)
        targets = self._advance(rows, latents, goals)
        if self._counts is None:
            waypoints = planner.waypoints(targets, self._end[rows], goals)
            return substitute_goals(observation, waypoints, self._with_goal), {}
        observation = observation | {"latent": latents, "latent_target": targets}
        return self._counts.observe(replace(step, observation=observation))

    def plans(self, row: int) -> list[Plan]:
        """Return the mean of what is left of one env's bridge."""
        if np.isnan(self._goal[row]).any():
            return []
        plan = self._planner.plan(self._target[row], self._end[row])
        return [
            replace(plan, goal=self._goal[row].copy()) if self._planner.task.has_goals else plan
        ]

    def _goal_points(self, observation: Batch) -> Array:
        """Return where each bridge ends, as something that the encoder reads."""
        final = self._planner.final_point
        if self._planner.task.has_goals:
            return observation["desired_goal"]
        if self._state_at_goal is None or "desired_goal" not in observation:
            return np.tile(final, (len(next(iter(observation.values()))), 1))
        return np.array([self._state_at_goal(final, goal) for goal in observation["desired_goal"]])

    @torch.inference_mode()
    def _advance(self, rows: Array, latents: Array, goals: Array) -> Array:
        planner, config = self._planner, self._planner.config
        before = self._end[rows]
        if (moved := (goals != self._goal[rows]).any(axis=1)).any():
            self._goal[rows[moved]], self._end[rows[moved]] = (
                goals[moved],
                planner.encode(goals[moved]),
            )
        ends = self._end[rows]
        # A goal that drifts bends the bridge. One that jumps, or a new episode, starts another.
        drift = np.linalg.norm(ends - before, axis=1, keepdims=True)
        fresh = ~(drift <= 2 * float(planner.encoder.speed))
        starts = torch.from_numpy(np.where(fresh | config.repin, latents, self._target[rows]))
        if config.length == "distance":
            length = planner.encoder.estimate_length(starts, torch.from_numpy(ends)).numpy()
            fresh |= config.repin
        else:
            length = np.array(planner.mean_length if config.length == "episode" else config.length)
        self._remaining[rows] = np.where(fresh, length, self._remaining[rows] - 1)
        noise = None
        if config.sample:
            draws = [
                self._generators[row].standard_normal(ends.shape[1], np.float32) for row in rows
            ]
            noise = torch.from_numpy(np.array(draws))
        remaining = torch.from_numpy(self._remaining[rows])
        targets = bridge_step(starts, torch.from_numpy(ends), remaining, noise).numpy()
        self._target[rows] = targets
        return targets


def bridge_points(observation: Batch, task: Task) -> Array:
    """Return what is encoded: the achieved goals or, without goals, all of each observation."""
    keys = ["achieved_goal"] if task.has_goals else sorted(task.shapes)
    return as_floats(side_by_side(observation, keys))


def _filled(values: Array, earlier: Array, default: Array) -> Array:
    """Replace the rows that are not finite by the earlier ones, or else by the default."""
    for other in (earlier, default):
        if (known := np.isfinite(values).all(axis=1, keepdims=True)).all():
            break
        values = np.where(known, values, other)
    return values


def _with_vectors(space: spaces.Space, **sizes: int) -> spaces.Dict:
    parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
    if taken := sorted(parts.keys() & sizes.keys()):
        raise ValueError(f"The observation already has {taken}: remove the wrapper that adds them.")
    added = {key: spaces.Box(-np.inf, np.inf, (size,), np.float32) for key, size in sizes.items()}
    return spaces.Dict({**parts, **added})
