"""Watching a frozen agent: where it can go, and how long its trips take."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Array, Batch
from latent_agents.interop.arrival import Reached
from latent_agents.landmarks.exploration import TRIP_LEGS, Explorer
from latent_agents.landmarks.fitting import FAILED_LEGS
from latent_agents.landmarks.follower import Follower
from latent_agents.networks.seeding import draw_seed
from latent_agents.planning import WithGoal, substitute_goals

ResetOptions = Callable[[np.random.Generator], dict[str, Any]]
"""Draws the ``options`` of one ``reset``."""


@dataclass
class Trials:
    """Runs an agent on goals of our choosing, and keeps what it did.

    Attributes:
        agent: Takes raw observations.
        envs: Where it acts.
        reached: The test of arrival.
        with_goal: Where the observation holds the goal in a second form.
        leg_steps: The task's time scale.
        rng: Seeds the envs and the warm-up.
        reset_options: Spreads the starts.
    """

    agent: PolicyPredictor
    envs: VecEnv
    reached: Reached
    with_goal: WithGoal | None
    leg_steps: int
    rng: np.random.Generator
    reset_options: ResetOptions | None = None
    _steps: list[Batch] = field(default_factory=list, init=False)
    _observations: list[Batch] = field(default_factory=list, init=False)
    _episode: Array = field(default_factory=lambda: np.zeros(1, int), init=False)

    @property
    def env_steps(self) -> int:
        """How many have been taken."""
        return len(self._steps) * self.envs.num_envs

    def reset(self) -> None:
        """Start new episodes in all envs."""
        count = self.envs.num_envs
        self.envs.seed(draw_seed(self.rng))
        if self.reset_options:
            self.envs.set_options([self.reset_options(self.rng) for _ in range(count)])
        self._observation: Any = self.envs.reset()
        self._state: Any = None
        self._reset_by_itself = np.zeros(count, dtype=bool)
        self._starting = np.ones(count, dtype=bool)

    def warm_up(self, steps: int) -> None:
        """Alternate legs of held random actions with legs towards the task's own goals."""
        self.envs.action_space.seed(draw_seed(self.rng))
        rows, held = np.arange(self.envs.num_envs), None
        for step in range(steps):
            if step % max(1, self.leg_steps // 4) == 0:
                held = np.array([self.envs.action_space.sample() for _ in rows])
            actions = self._act(self._observation["desired_goal"])
            random = (rows + step // (2 * self.leg_steps)) % 2 == 0
            actions[random] = held[random]  # type: ignore[index]
            self._step(actions, self._observation["desired_goal"], np.full(len(rows), -1))

    def explore(self, explorer: Explorer, steps: int) -> None:
        """Follow an explorer's goals."""
        for _ in range(steps):
            # A VecEnv's own resets take no options, so all start anew once half have had one.
            self._reset_by_itself |= self._starting
            if self.reset_options and self._reset_by_itself.mean() >= 0.5:
                self.reset()
            explorer.restart(np.flatnonzero(self._starting))
            arrived = self._steps[-1]["arrived"] & ~self._starting
            goals = explorer.goals(self._observation, arrived)
            self._step(self._act(goals), explorer.targets, explorer.trip)

    def rehearse(self, follower: Follower, steps: int) -> float | None:
        """Plan for the task's own goals, and return the share reached, if episodes ended."""
        self.reset()
        rows = np.arange(self.envs.num_envs)
        arrived, outcomes = np.zeros(len(rows), dtype=bool), []
        for _ in range(steps):
            goals = self._observation["desired_goal"]
            follower.reset(rows[self._starting], [None] * self._starting.sum())
            self._step(
                self._act(follower.subgoals(rows, self._observation, arrived)),
                goals,
                np.full(len(rows), -1),
            )
            arrived |= self._steps[-1]["arrived"]
            outcomes += arrived[self._starting].tolist()
            arrived &= ~self._starting
        return float(np.mean(outcomes)) if len(outcomes) >= len(rows) else None

    def column(self, name: str) -> Array:
        """Return one recorded value for every step, env by env."""
        return np.stack([step[name] for step in self._steps], axis=1).reshape(
            self.env_steps, *self._steps[0][name].shape[1:]
        )

    def observations(self) -> Batch:
        """Return whole observations from every few steps."""
        first = self._observations[0]
        return {key: np.concatenate([seen[key] for seen in self._observations]) for key in first}

    def moves(self, steps: int) -> Array:
        """Return achieved goals ``steps`` apart in one episode, shape ``(2, n, goal_size)``."""
        episodes, before, after = map(self.column, ("episode", "before", "after"))
        rows = np.arange(len(episodes))
        return np.stack([before, after[np.minimum(rows + steps - 1, _run_ends(episodes))]])

    def outcomes(self) -> tuple[Array, Array, float]:
        """Return position and goal pairs, the steps that each took, and the share of arrivals.

        A trip that was cut short says nothing, and one that ran out of time speaks only for its
        first half: from later positions, the agent did not get a fair chance.
        """
        trips, arrived = self.column("trip"), self.column("arrived")
        rows, ends = np.arange(len(trips)), _run_ends(trips)
        starts = np.searchsorted(ends, ends)
        limit, left = TRIP_LEGS * self.leg_steps, ends - rows + 1
        succeeded = (trips >= 0) & arrived[ends]
        failed = (trips >= 0) & ~succeeded & (ends - starts + 1 >= limit) & (left > limit / 2)
        steps = np.where(succeeded, left, FAILED_LEGS * self.leg_steps)
        known = succeeded | failed
        pairs = np.stack([self.column("before")[known], self.column("target")[known]])
        # Trips that were over at once would flatter an agent that cannot move.
        real = (rows == starts) & known & (ends > starts)
        return pairs, steps[known], float(succeeded[real].mean()) if real.any() else 0.0

    def _act(self, goals: Array) -> Array:
        shown = substitute_goals(self._observation, goals, self.with_goal)
        actions, self._state = self.agent.predict(
            shown, self._state, self._starting, deterministic=True
        )
        return np.array(actions)

    def _step(self, actions: Array, targets: Array, trips: Array) -> None:
        """Step the envs, and record it."""
        before, count = self._observation, self.envs.num_envs
        if len(self._steps) % 8 == 0:
            self._observations.append(before)
        self._episode = np.where(
            self._starting, len(self._steps) * count + np.arange(count), self._episode
        )
        self._observation, _, self._starting, infos = self.envs.step(actions)
        after = self._observation["achieved_goal"].astype(float)
        for row in np.flatnonzero(self._starting):
            after[row] = infos[row]["terminal_observation"]["achieved_goal"]
        if not np.isfinite(after).all():
            raise FloatingPointError("The env returned a non-finite achieved goal while fitting.")
        arrived = np.asarray(self.reached(after, targets), dtype=bool)
        self._steps.append(
            {
                "before": before["achieved_goal"].astype(float),
                "after": after,
                "task_goal": before["desired_goal"],
                "target": targets.copy(),
                "trip": trips.copy(),
                "arrived": arrived,
                "episode": self._episode,
            }
        )


def _run_ends(labels: Array) -> Array:
    """Return, for each position, the last position of its run of equal labels."""
    ends = np.append(np.flatnonzero(labels[1:] != labels[:-1]), len(labels) - 1)
    return ends[np.searchsorted(ends, np.arange(len(labels)))]
