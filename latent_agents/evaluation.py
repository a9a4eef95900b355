"""Seeded, batched evaluation of any agent that has SB3's ``predict``."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from scipy import stats
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from latent_agents.arrays import Array
from latent_agents.envs.profiles import D4RLRules
from latent_agents.interop.access import EnvSource, attribute, wrapper_names
from latent_agents.interop.arrival import infer_arrival, success_flags
from latent_agents.interop.batching import borrowed
from latent_agents.interop.normalization import Normalized, frozen_statistics, with_statistics
from latent_agents.interop.task import Task

MAX_BATCH = 256
MAX_EPISODE_STEPS = 100_000


@dataclass(frozen=True)
class EpisodeRecord:
    """One evaluated episode. ``steps_to_goal`` is ``None`` if the goal was never reached.

    ``success`` and ``score`` follow the same rules as those of the whole ``Evaluation``.
    """

    seed: int
    options: dict[str, Any]
    episode_return: float
    length: int
    steps_to_goal: int | None
    steps_at_goal: int
    at_end: bool
    subgoal_steps: int
    success: bool
    score: float | None = None


@dataclass(frozen=True)
class Evaluation:
    """The outcome of ``evaluate``. Intervals are 95%: Wilson's for rates, Student's for means.

    Attributes:
        success_rate: By the task's rule: ``ever_reached`` in mazes and unknown tasks, ``at_end``
            on Fetch, and D4RL's count of successful steps on Adroit.
        ever_reached: The share of episodes in which some step was a success.
        at_end: The share whose last step was.
        score: D4RL's normalised score, or ``None`` unless its rules were followed.
        mean_steps_to_goal: Over the episodes that reached it, if any did.
        subgoal_share: The share of all steps at which the agent was given a landmark.
    """

    success_rate: float
    success_interval: tuple[float, float]
    ever_reached: float
    at_end: float
    mean_return: float
    return_interval: tuple[float, float] | None
    score: float | None
    score_interval: tuple[float, float] | None
    mean_steps_to_goal: float | None
    subgoal_share: float
    episodes: list[EpisodeRecord] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """Return the result as plain values."""
        return asdict(self)


def evaluate(
    agent: PolicyPredictor,
    env: EnvSource,
    episodes: int = 100,
    seed: int = 0,
    *,
    pairs: Literal["hard"] | None = None,
    options: dict[str, Any] | list[dict[str, Any]] | None = None,
    normalize: VecNormalize | None = None,
) -> Evaluation:
    """Run an agent's deterministic actions. Episode ``i`` uses ``seed + i``, batched or not.

    Args:
        agent: Anything with SB3's ``predict``.
        env: An env with any wrappers, a function that makes one, an id or an SB3 ``VecEnv``.
        episodes: How many.
        seed: The first episode's.
        pairs: ``"hard"`` draws each start and goal from the tenth of a maze's cell pairs that
            have the longest paths.
        options: For ``reset``: one dict for all episodes, or one for each.
        normalize: The ``VecNormalize`` that the agent was trained under. It is not updated.
    """
    if episodes < 1 or seed < 0:
        raise ValueError(f"Need episodes >= 1 and seed >= 0, got {episodes} and {seed}.")
    episodes, seed = int(episodes), int(seed)
    with borrowed(env, min(episodes, MAX_BATCH)) as batch, frozen_statistics(batch):
        task, wrappers = Task.of(batch), wrapper_names(batch)
        if attribute(batch, "legs_are_episodes"):
            raise ValueError('Under reward="subgoal" an episode is one leg. Evaluate without it.')
        if unwrap_vec_normalize(batch) is None:
            agent = with_statistics(agent, normalize)
        if isinstance(agent, Normalized) and (landmarks := _landmarks_of(batch)) is not None:
            agent.warn_if_clipped(landmarks)
        resets = _reset_options(task, range(seed, seed + episodes), pairs, options)
        records: list[EpisodeRecord] = []
        for first in range(0, episodes, batch.num_envs):
            chosen = resets[first : first + batch.num_envs]
            records += _run_together(agent, batch, task, seed + first, chosen)
    d4rl = task.profile.d4rl
    by_d4rl_rules = d4rl is not None and task.time_limit == d4rl.horizon and not any(resets)
    by_d4rl_rules &= not any("Reward" in name for name in wrappers)
    return _summarize(records, d4rl if by_d4rl_rules else None)


def _landmarks_of(batch: VecEnv) -> Array | None:
    return batch.landmarks if hasattr(batch, "landmarks") else attribute(batch, "landmarks")


def _reset_options(
    task: Task, seeds: range, pairs: str | None, options: Any
) -> list[dict[str, Any]]:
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


def _run_together(
    agent: PolicyPredictor, batch: VecEnv, task: Task, seed: int, resets: list[dict[str, Any]]
) -> list[EpisodeRecord]:
    """Run one episode in each of the first ``len(resets)`` envs."""
    size = batch.num_envs
    batch.seed(seed)
    batch.set_options(resets + resets[-1:] * (size - len(resets)))
    running = np.arange(size) < len(resets)
    returns, at_end = np.zeros(size), np.zeros(size, dtype=bool)
    lengths, arrivals, successes, subgoal_steps = np.zeros((4, size), dtype=int)
    for rewards, dones, success, on_subgoal in _steps(agent, batch, task):
        returns += rewards * running
        lengths += running
        successes += success & running
        subgoal_steps += on_subgoal & running
        arrivals = np.where(running & success & (arrivals == 0), lengths, arrivals)
        at_end = np.where(running, success, at_end)
        running &= ~dones
        if not running.any():
            break
    succeeded = (
        at_end if task.profile.judged_at_end else successes >= task.profile.steps_for_success
    )
    return [
        EpisodeRecord(
            seed + row,
            options,
            float(returns[row]),
            int(lengths[row]),
            int(arrivals[row]) or None,
            int(successes[row]),
            bool(at_end[row]),
            int(subgoal_steps[row]),
            bool(succeeded[row]),
        )
        for row, options in enumerate(resets)
    ]


def _steps(agent: PolicyPredictor, batch: VecEnv, task: Task) -> Iterator[tuple[Array, ...]]:
    """Yield the rewards, ends, successes and subgoal flags of each step."""
    reached = cache(lambda: infer_arrival(batch, task))
    observation: Any = batch.reset()
    state, dones = None, np.ones(batch.num_envs, dtype=bool)
    for _ in range(task.time_limit or MAX_EPISODE_STEPS):
        actions, state = agent.predict(observation, state, dones, deterministic=True)
        observation, rewards, dones, infos = batch.step(actions)
        success = success_flags(
            infos, reached, partial(_goals_after_step, batch, observation, infos)
        )
        if any(success[row] is None for row in np.flatnonzero(dones)):
            raise ValueError(
                f"Success is undefined for {task.name}: it has neither a sparse goal reward "
                'nor info["is_success"] or info["success"]. Add one of these to the env.'
            )
        on_subgoal = [info.get("on_subgoal", False) for info in infos]
        yield rewards, dones, np.array(success, dtype=bool), np.array(on_subgoal)
    raise ValueError(f"An episode of {task.name} does not end. Give the env a TimeLimit.")


def _goals_after_step(batch: VecEnv, observation: Any, infos: list[dict[str, Any]]) -> list[Array]:
    """Return the raw achieved and desired goals, taking an ended episode's last ones."""
    goals = {
        key: np.array(
            [
                info["terminal_observation"][key] if "terminal_observation" in info else current
                for info, current in zip(infos, observation[key], strict=True)
            ]
        )
        for key in observation
    }
    statistics = unwrap_vec_normalize(batch)
    raw: Any = statistics.unnormalize_obs(goals) if statistics else goals
    return [raw["achieved_goal"], raw["desired_goal"]]


def _summarize(records: list[EpisodeRecord], d4rl: D4RLRules | None) -> Evaluation:
    count = len(records)
    arrivals = [record.steps_to_goal for record in records if record.steps_to_goal]
    at_end = sum(record.at_end for record in records)
    successes = sum(record.success for record in records)
    wilson = stats.binomtest(successes, count).proportion_ci(method="wilson")
    returns = [record.episode_return for record in records]
    mean = float(np.mean(returns))
    margin = float(stats.t.ppf(0.975, count - 1) * stats.sem(returns)) if count > 1 else None
    if d4rl:
        records = [replace(record, score=d4rl.score(record.episode_return)) for record in records]
    return Evaluation(
        success_rate=successes / count,
        success_interval=(float(wilson.low), float(wilson.high)),
        ever_reached=len(arrivals) / count,
        at_end=at_end / count,
        mean_return=mean,
        return_interval=None if margin is None else (mean - margin, mean + margin),
        score=d4rl.score(mean) if d4rl else None,
        score_interval=(d4rl.score(mean - margin), d4rl.score(mean + margin))
        if d4rl and margin is not None
        else None,
        mean_steps_to_goal=float(np.mean(arrivals)) if arrivals else None,
        subgoal_share=sum(r.subgoal_steps for r in records) / sum(r.length for r in records),
        episodes=records,
    )
