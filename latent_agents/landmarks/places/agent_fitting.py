"""A graph of places for a frozen agent, from trips that it is sent on."""

import math

import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.from_networks import graph_from_networks
from latent_agents.landmarks.places.critic import CriticSteps
from latent_agents.landmarks.places.exploration import Explorer
from latent_agents.landmarks.places.fitting import FAILED_HORIZONS, fit_distance, new_distance
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.places.tracks import VISITED_SAMPLE, Tracks
from latent_agents.landmarks.places.trials import Trials
from latent_agents.landmarks.places.validation import FitReport, validate, validation_steps
from latent_agents.networks.features import measure_stride
from latent_agents.planning import substitute_goals

MIN_STEPS = 2_000

_WARM_UP_SHARE = 0.05
_VALIDATION_SHARE = 0.22  # At most. Of the default steps, this is 1,000 for each env and each way.
_ROUNDS = 10
_ROUND_UPDATES = 60
_FINAL_UPDATES = 1_000


def graph_from_trials(
    trials: Trials, config: PlannerConfig, steps: int, critic: CriticSteps | None
) -> tuple[PlaceGraph, FitReport]:
    """Explore for at most ``steps`` env steps, in rounds that each end with a better graph."""
    count, leg_steps, rng = trials.envs.num_envs, trials.leg_steps, trials.rng
    budget = _VALIDATION_SHARE * steps
    total = steps // count - 2 * math.prod(validation_steps(count, trials.task.time_limit, budget))
    trials.reset(rng)
    trials.warm_up(
        warm_up := max(math.ceil(_WARM_UP_SHARE * total), min(4 * leg_steps, total // 2))
    )
    tracks = Tracks.of(trials.episodes())
    before, visited = tracks.positions[tracks.pairs(VISITED_SAMPLE, leg_steps, leg_steps, rng)]
    stride = measure_stride(visited - before, np.concatenate([visited, trials.task_goals()]))
    _require_listening(trials, stride)
    distance = new_distance(stride, visited, leg_steps, rng)
    explorer, graph = Explorer(count, stride, leg_steps, rng), None

    bounds = np.linspace(warm_up, total, _ROUNDS + 1).astype(int)
    for index, round_steps in enumerate(np.diff(bounds), 1):
        explorer.update(visited, graph)
        trials.explore(explorer, round_steps)
        episodes, final = trials.episodes(), index == _ROUNDS
        tracks = Tracks.of(episodes)
        visited = tracks.positions[tracks.sample(rng)]
        pairs, measured, arrivals = trials.outcomes(episodes)
        if critic:
            pairs, measured = _critic_labels(trials, critic, stride, 100_000 if final else 10_000)
        if len(measured):
            fit_distance(
                distance, pairs, measured, _FINAL_UPDATES if final else _ROUND_UPDATES, rng
            )
        graph = graph_from_networks(config, episodes, distance, None, None, rng)

    assert graph is not None
    return validate(graph, trials, budget, arrivals)


def _joined(samples: list[Batch]) -> Batch:
    return {key: np.concatenate([seen[key] for seen in samples]) for key in samples[0]}


def _require_listening(trials: Trials, stride: Array) -> None:
    """Raise if the agent acts the same whichever goal it is shown."""
    seen = {key: part[-256:] for key, part in _joined(trials.samples).items()}
    offsets = stride * trials.rng.normal(size=seen["achieved_goal"].shape)
    one, other = (
        trials.agent.predict(substitute_goals(seen, goals, trials.with_goal), deterministic=True)[0]
        for goals in (seen["achieved_goal"] + offsets, seen["achieved_goal"] - offsets)
    )
    if np.abs(np.subtract(one, other, dtype=float)).max() <= 1e-6 * np.abs(one).max():
        raise ValueError(
            "Substituting a goal does not change the agent's actions, so no plan could guide it. "
            "If it reads the goal from another part of the observation, pass "
            "with_goal=, a function of (observation, goal) that writes the goal there."
        )


def _critic_labels(
    trials: Trials, critic: CriticSteps, stride: Array, count: int
) -> tuple[Array, Array]:
    """Return random nearby pairs, and the critic's steps for them."""
    seen, rng = _joined(trials.samples), trials.rng
    rows = rng.integers(len(seen["achieved_goal"]), size=count)
    seen = {key: part[rows] for key, part in seen.items()}
    starts = seen["achieved_goal"]
    goals = starts + stride * rng.normal(0, 1.5 / len(stride) ** 0.5, starts.shape)
    steps = critic(seen, goals).clip(0, FAILED_HORIZONS * trials.leg_steps)
    return np.stack([starts, goals]), steps
