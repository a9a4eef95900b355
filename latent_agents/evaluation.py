"""Seeded, batched evaluation of any agent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from latent_agents.arrays import Array, Batch, Info, Options
from latent_agents.envs.profiles import D4RLRules
from latent_agents.interop.access import EnvSource, attribute, has_wrapper
from latent_agents.interop.agents import AgentSource, Run, as_agent
from latent_agents.interop.arrival import SuccessJudge
from latent_agents.interop.batching import SteppedInTurn, borrowed
from latent_agents.interop.matching import check_matches, check_spaces
from latent_agents.interop.normalization import Normalized, frozen_statistics
from latent_agents.interop.outcomes import EpisodeRecord, Evaluation, summarize
from latent_agents.interop.rows import last_observations
from latent_agents.interop.task import Task
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.storage import PathLike
from latent_agents.wrappers.landmark_subgoal import VecLandmarkSubgoalWrapper

MAX_BATCH = 256
MAX_EPISODE_STEPS = 100_000


def evaluate(
    agent: AgentSource,
    env: EnvSource,
    episodes: int = 100,
    seed: int = 0,
    *,
    planner: LandmarkPlanner | PathLike | None = None,
    pairs: Literal["hard"] | None = None,
    options: Options | list[Options] | None = None,
    normalize: VecNormalize | None = None,
) -> Evaluation:
    """Run an agent's deterministic actions. Episode ``i`` uses ``seed + i``, batched or not.

    Args:
        agent: Anything with SB3's ``predict``, or a function or torch module from one observation
            to one action.
        env: An env with any wrappers, an SB3 ``VecEnv``, or an id, a spec or a function that
            makes one. An env runs one episode at a time, and the others run many at once.
        episodes: How many.
        seed: The first episode's.
        planner: A ``LandmarkPlanner``, or its file, to wrap each env in.
        pairs: ``"hard"`` draws each start and goal from the tenth of a maze's cell pairs that
            have the longest paths.
        options: For ``reset``: one dict for all episodes, or one for each.
        normalize: The ``VecNormalize`` that the agent was trained under. It is not updated.
    """
    if episodes < 1 or seed < 0:
        raise ValueError(f"Need episodes >= 1 and seed >= 0, got {episodes} and {seed}.")
    episodes, seed = int(episodes), int(seed)
    with borrowed(env, min(episodes, MAX_BATCH)) as batch, frozen_statistics(batch):
        if batch is not env and isinstance(batch, SteppedInTurn):
            # A spare reset would skip a level of an env that goes through its levels in turn.
            batch.restarts = batch.num_envs > 1
        if planner is not None:
            batch = VecLandmarkSubgoalWrapper(batch, planner)
        if attribute(batch, "legs_are_episodes"):
            raise ValueError('Under reward="subgoal" an episode is one hop. Evaluate without it.')
        task, actor = Task.of(batch), as_agent(agent, batch.action_space, normalize)
        if isinstance(own := getattr(agent, "task", None), Task):
            check = check_matches if own.env_id == task.name else check_spaces
            check(own, task, "This model")
        if isinstance(actor, Normalized):
            if unwrap_vec_normalize(batch) is not None:
                actor = actor.agent
            elif (landmarks := _landmarks_of(batch)) is not None:
                actor.warn_if_clipped(landmarks)
        resets = _reset_options(task, range(seed, seed + episodes), pairs, options)
        rules = None if any(resets) else _scoring_rules(batch, task)
        runner = _Runner(actor, batch, task, SuccessJudge(batch), rules)
        records: list[EpisodeRecord] = []
        for first in range(0, episodes, batch.num_envs):
            records += runner.run(seed + first, resets[first : first + batch.num_envs])
    if not runner.knows_success:
        if runner.judge.error:
            raise runner.judge.error
        records = [replace(record, success=None, at_end=None) for record in records]
    return summarize(records)


def _landmarks_of(batch: VecEnv) -> Array | None:
    return batch.landmarks if hasattr(batch, "landmarks") else attribute(batch, "landmarks")


def _reset_options(
    task: Task, seeds: range, pairs: str | None, options: Options | list[Options] | None
) -> list[Options]:
    resets = options if isinstance(options, list) else [options or {}] * len(seeds)
    if len(resets) != len(seeds):
        raise ValueError(f"Got {len(resets)} sets of options for {len(seeds)} episodes.")
    if pairs is None:
        return resets
    if pairs != "hard":
        raise ValueError(f'pairs must be "hard" or None, got {pairs!r}.')
    if task.maze is None:
        raise ValueError(f'pairs="hard" needs a maze, and {task.name} is none. Leave it out.')
    hard = task.maze.hard_pairs()
    drawn = (hard[np.random.default_rng(seed).integers(len(hard))] for seed in seeds)
    return [
        {**reset, "reset_cell": start, "goal_cell": goal}
        for reset, (start, goal) in zip(resets, drawn, strict=True)
    ]


def _scoring_rules(batch: VecEnv, task: Task) -> D4RLRules | None:
    """Return D4RL's rules for the task, unless its time limit or its reward has been changed."""
    rules = task.profile.d4rl
    if rules is None or has_wrapper(batch, gym.RewardWrapper, gym.wrappers.NormalizeReward):
        return None
    usual = rules.horizon, gym.spec(task.name).max_episode_steps
    return rules if task.time_limit in usual else None


@dataclass
class _Runner:
    """Runs episodes side by side. ``knows_success`` turns true once a step's success is known."""

    agent: PolicyPredictor
    batch: VecEnv
    task: Task
    judge: SuccessJudge
    rules: D4RLRules | None
    knows_success: bool = False

    def run(self, seed: int, resets: list[Options]) -> list[EpisodeRecord]:
        """Run one episode in each of the first ``len(resets)`` envs."""
        batch, size = self.batch, self.batch.num_envs
        batch.seed(seed)
        batch.set_options(resets + resets[-1:] * (size - len(resets)))
        observation: Any = batch.reset()
        state, dones, running = None, np.ones(size, bool), np.arange(size) < len(resets)
        steps: list[tuple[object, ...]] = []
        while running.any():
            if len(steps) == max(self.task.time_limit or 0, MAX_EPISODE_STEPS):
                raise ValueError(f"An episode of {self.task.name} does not end. Add a TimeLimit.")
            actions, state = self.agent.predict(observation, state, dones, deterministic=True)
            if isinstance(state, Run) and state.is_doubtful:  # It now acts one row at a time.
                return self.run(seed, resets)
            observation, rewards, dones, infos = batch.step(actions)
            flags = self.judge(infos, rewards, partial(self._raw, observation, infos))
            self.knows_success |= flags.count(None) < size
            success = np.array(flags, dtype=bool)
            on_subgoal = [info.get("on_subgoal", False) for info in infos]
            steps.append((running, rewards, success, on_subgoal, self._scored(infos, success)))
            running = running & ~dones
        table = np.array(steps, float)
        return [
            self._record(seed + row, options, *table[table[:, 0, row] > 0, 1:, row].T)
            for row, options in enumerate(resets)
        ]

    def _raw(self, observation: object, infos: Sequence[Info]) -> Batch:
        last, statistics = last_observations(observation, infos), unwrap_vec_normalize(self.batch)
        return statistics.unnormalize_obs(last) if statistics else last  # type: ignore[return-value]

    def _scored(self, infos: Sequence[Info], success: Array) -> Array:
        """Return the task's own rewards under D4RL's rules, which no wrapper has changed."""
        if self.rules and self.task.profile.dense_reward:
            return np.array([info.get("d4rl_reward", np.nan) for info in infos])
        return success

    def _record(
        self,
        seed: int,
        options: Options,
        rewards: Array,
        success: Array,
        on_subgoal: Array,
        scored: Array,
    ) -> EpisodeRecord:
        profile, arrivals, at_end = self.task.profile, np.flatnonzero(success), bool(success[-1])
        score = self.rules.score(scored[: self.rules.horizon].sum()) if self.rules else np.nan
        return EpisodeRecord(
            seed,
            options,
            episode_return=sum(rewards.tolist()),
            length=len(rewards),
            steps_to_goal=int(arrivals[0]) + 1 if len(arrivals) else None,
            steps_at_goal=len(arrivals),
            at_end=at_end,
            subgoal_steps=int(on_subgoal.sum()),
            success=at_end if profile.judged_at_end else len(arrivals) >= profile.steps_for_success,
            score=None if np.isnan(score) else float(score),
        )
