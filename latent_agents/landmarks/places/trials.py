"""Watching a frozen agent: where it can go, and how long its trips take."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from gymnasium.wrappers import FrameStackObservation
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from latent_agents.arrays import Array, Batch, Options
from latent_agents.data.episodes import Episodes
from latent_agents.interop.access import EnvSource, attribute, has_wrapper
from latent_agents.interop.agents import AgentSource, as_agent
from latent_agents.interop.arrival import Arrival, Reached, infer_arrival, probe_rewards
from latent_agents.interop.arrival_check import VecArrivalCheck
from latent_agents.interop.batching import borrowed
from latent_agents.interop.rows import last_observations
from latent_agents.interop.task import Task
from latent_agents.interop.wrapper_order import PLANNING_WRAPPERS, refuse_inner
from latent_agents.landmarks.interface import Follower
from latent_agents.landmarks.places.exploration import TRIP_HORIZONS, Explorer
from latent_agents.landmarks.places.fitting import FAILED_HORIZONS
from latent_agents.networks.seeding import draw_seed
from latent_agents.planning import WithGoal, substitute_goals

ResetOptions = Callable[[np.random.Generator], Options]
"""Draws the ``options`` of one ``reset``."""

_LARGEST_PART = 256  # Numbers. Larger parts of an observation, such as images, hold no context.
_SAMPLE_EVERY = 8


@dataclass
class Trials:
    """Runs an agent on goals of our choosing, and keeps what it did.

    Attributes:
        agent: Takes batches of raw observations.
        envs: Where it acts.
        task: Describes them.
        reached: The test of arrival.
        with_goal: Where the observation holds the goal in a second form.
        leg_steps: The subgoal horizon.
        rng: Seeds the envs and the warm-up.
        reset_options: Spreads the starts.
        env_steps: How many have been taken.
        samples: Whole observations from every few recorded steps.
    """

    agent: PolicyPredictor
    envs: VecEnv
    task: Task
    reached: Reached
    with_goal: WithGoal | None
    leg_steps: int
    rng: np.random.Generator
    reset_options: ResetOptions | None = None
    env_steps: int = field(default=0, init=False)
    samples: list[Batch] = field(default_factory=list, init=False)
    # Each block has rows for some envs: those after a step, or the first of an episode.
    _observations: list[Batch] = field(default_factory=list, init=False)
    _notes: defaultdict[str, list[Array]] = field(
        default_factory=lambda: defaultdict(list), init=False
    )
    _task_goals: list[Array] = field(default_factory=list, init=False)

    def reset(self, rng: np.random.Generator) -> None:
        """Start new episodes in all envs."""
        count = self.envs.num_envs
        self.envs.seed(draw_seed(rng))
        if self.reset_options:
            self.envs.set_options([self.reset_options(rng) for _ in range(count)])
        self._observation = _copied(self.envs.reset())
        self._state: tuple[Array, ...] | None = None
        self._rows = np.arange(count)
        self._reset_by_itself, self._arrived = np.zeros((2, count), dtype=bool)
        self._starting = np.ones(count, dtype=bool)
        self._known = {key: self._observation[key] for key in ("achieved_goal", "desired_goal")}

    def warm_up(self, steps: int) -> None:
        """Alternate stretches of held random actions with ones towards the task's own goals."""
        self.envs.action_space.seed(draw_seed(self.rng))
        for step in range(steps):
            if step % max(1, self.leg_steps // 4) == 0:
                held = np.array([self.envs.action_space.sample() for _ in self._rows])
            goals = self._seen()["desired_goal"]
            actions = self._act(goals)
            random = (self._rows + step // (2 * self.leg_steps)) % 2 == 0
            actions[random] = held[random]
            self._record_step(actions, goals, np.full(len(goals), -1))

    def explore(self, explorer: Explorer, steps: int) -> None:
        """Follow an explorer's goals."""
        for _ in range(steps):
            # A VecEnv's own resets take no options, so all start anew once half have had one.
            self._reset_by_itself |= self._starting
            if self.reset_options and self._reset_by_itself.mean() >= 0.5:
                self.reset(self.rng)
            explorer.restart(np.flatnonzero(self._starting))
            goals = explorer.goals(self._seen(), self._arrived & ~self._starting)
            self._record_step(self._act(goals), explorer.targets, explorer.trip)

    def play(self, seed: int, limit: int, follower: Follower | None) -> tuple[Batch, Array]:
        """Play one episode of the task in each env, for at most ``limit`` steps.

        Returns:
            The first observations, and the steps to each goal: infinite if the episode ended
            without it, and NaN if the limit came first.
        """
        self.reset(np.random.default_rng(seed))
        first, arrivals = self._observation, np.full(len(self._rows), np.nan)
        if follower:
            follower.reset(self._rows, (seed + self._rows).tolist())
        for step in range(1, limit + 1):
            seen, (playing,) = self._seen(), np.nonzero(np.isnan(arrivals))
            if not len(playing):
                break
            goals = seen["desired_goal"].copy()
            if follower:
                going = {key: part[playing] for key, part in seen.items()}
                goals[playing] = follower.subgoals(playing, going, np.zeros(len(playing), bool))
            self._step(self._act(goals), seen["desired_goal"])
            arrivals[playing[self._starting[playing]]] = np.inf
            arrivals[playing[self._arrived[playing]]] = step
        return first, arrivals

    def task_goals(self) -> Array:
        """Return the different goals that the env has given."""
        goals = np.concatenate(self._task_goals)
        return np.unique(goals[np.isfinite(goals).all(axis=1)], axis=0)

    def episodes(self) -> Episodes:
        """Return what was recorded, without actions and rewards."""
        order, keys = self._order(), self._observations[0]
        seen = {key: np.concatenate([at[key] for at in self._observations])[order] for key in keys}
        starts = np.flatnonzero(self._noted("first")[order])
        lengths, nothing = np.diff(starts, append=len(order)) - 1, np.zeros(len(order))
        return Episodes(self.task, seen, nothing[:, None], nothing, lengths, lengths < 0)

    def outcomes(self, episodes: Episodes) -> tuple[Array, Array, float]:
        """Return position and goal pairs, the steps that each took, and the share of arrivals.

        A trip that was cut short says nothing, and one that ran out of time speaks only for its
        first half: from later positions, the agent did not get a fair chance.
        """
        order = self._order()
        trips, arrived, targets = (self._noted(key)[order] for key in ("trip", "arrived", "target"))
        ends = np.append(np.flatnonzero(trips[1:] != trips[:-1]), len(trips) - 1)
        rows = np.arange(len(trips))
        ends = ends[np.searchsorted(ends, rows)]
        starts = np.searchsorted(ends, ends)
        limit, left = TRIP_HORIZONS * self.leg_steps, ends - rows + 1
        succeeded = (trips >= 0) & arrived[ends]
        failed = (trips >= 0) & ~succeeded & (ends - starts + 1 >= limit) & (left > limit / 2)
        steps = np.where(succeeded, left, FAILED_HORIZONS * self.leg_steps)
        before = episodes.observations["achieved_goal"][rows - 1]
        known = (succeeded | failed) & np.isfinite(before).all(axis=1)
        # Trips that were over at once would flatter an agent that cannot move.
        real = (rows == starts) & known & (ends > starts)
        share = float(succeeded[real].mean()) if real.any() else 0.0
        return np.stack([before[known], targets[known]]), steps[known], share

    def _seen(self) -> Batch:
        """Return the observation, with the last known goals in place of missing ones."""
        for key, known in self._known.items():
            given = np.isfinite(self._observation[key]).all(axis=1, keepdims=True)
            self._known[key] = np.where(given, self._observation[key], np.nan_to_num(known))
        return self._observation | self._known

    def _act(self, goals: Array) -> Array:
        shown = substitute_goals(self._observation | self._known, goals, self.with_goal)
        actions, self._state = self.agent.predict(
            shown, self._state, self._starting, deterministic=True
        )
        return np.array(actions)

    def _step(self, actions: Array, targets: Array) -> Batch:
        """Step the envs, and return what they saw before any reset."""
        if self._starting.any() or self.env_steps % (self.leg_steps * len(self._rows)) == 0:
            self._task_goals.append(self._observation["desired_goal"])
        observation, _, self._starting, infos = self.envs.step(actions)
        self._observation = _copied(observation)
        after = last_observations(self._observation, infos)
        self._arrived = np.asarray(self.reached(after["achieved_goal"], targets), dtype=bool)
        self.env_steps += len(self._rows)
        return after

    def _record_step(self, actions: Array, targets: Array, trips: Array) -> None:
        if self.env_steps // len(self._rows) % _SAMPLE_EVERY == 0:
            self.samples.append(self._observation | self._known)
        if self._starting.any():
            none = np.full(len(trips), -1)
            self._record(np.flatnonzero(self._starting), self._observation, targets, none, True)
        self._record(self._rows, self._step(actions, targets), targets, trips, False)

    def _record(self, rows: Array, seen: Batch, targets: Array, trips: Array, first: bool) -> None:
        small = (key for key, part in seen.items() if part[0].size <= _LARGEST_PART)
        self._observations.append({key: seen[key][rows] for key in small if key != "desired_goal"})
        notes = {"env": self._rows, "target": targets, "trip": trips, "arrived": self._arrived}
        for key, column in (notes | {"first": np.full(len(trips), first)}).items():
            self._notes[key].append(column[rows])

    def _noted(self, key: str) -> Array:
        return np.concatenate(self._notes[key])

    def _order(self) -> Array:
        """Return the recorded rows env by env, each in the order of time."""
        return np.argsort(self._noted("env"), kind="stable")


@contextmanager
def trials_in(
    agent: AgentSource,
    env: EnvSource,
    n_envs: int,
    rng: np.random.Generator,
    reached: Reached | None,
    with_goal: WithGoal | None,
    normalize: VecNormalize | None = None,
) -> Iterator[Trials]:
    """Yield trials of a user's agent in a user's env, or say why there can be none."""
    if isinstance(env, VecNormalize):
        normalize, env = normalize or env, env.venv
    with borrowed(env, n_envs) as envs:
        task = Task.of(envs)
        if has_wrapper(envs, FrameStackObservation, VecFrameStack):
            raise ValueError(
                "Fitting cannot substitute goals in stacked frames. Fit on the plain env, "
                "with an agent whose predict() stacks them in its state."
            )
        task.require_goals("LandmarkPlanner.from_agent")
        refuse_inner(envs, "Fitting", PLANNING_WRAPPERS | {VecNormalize})
        hook = with_goal or attribute(envs, "with_goal")
        if reached is None:
            reached = _arrival_test(envs, task)
            envs = VecArrivalCheck(envs, reached)
        actor = as_agent(agent, task.action_space, normalize)
        yield Trials(actor, envs, task, reached, hook, task.leg_steps, rng)


def _arrival_test(envs: VecEnv, task: Task) -> Arrival:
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


def _copied(observation: object) -> Batch:
    """Envs may write their next observation into the same arrays."""
    return {key: part.copy() for key, part in cast(Batch, observation).items()}
