"""A graph of places from recorded episodes, with no env and no agent to ask."""

from dataclasses import replace

import numpy as np

from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.config import LOOKAHEAD, PlannerConfig
from latent_agents.landmarks.from_networks import graph_from_networks
from latent_agents.landmarks.places.fitting import FAILED_HORIZONS, fit_distance, new_distance
from latent_agents.landmarks.places.footprint import Footprint
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.places.progress import patience
from latent_agents.landmarks.places.tracks import VISITED_SAMPLE, Tracks
from latent_agents.networks.features import measure_stride

# Subgoal horizons, and the share of its speed that the agent must keep up over each.
_HORIZONS = {240: 0.9, 120: 0.9, 60: 0.9, 30: 0.7, 15: 0.7, 8: 0}
_PAIRS = 300_000
_TASKS = 60
_DETOURS = 0.05  # The share of routes that may lead away from their goals.
_UPDATES = 1_500
_RANDOM_PAIR_WEIGHT = 0.03


def graph_from_episodes(
    episodes: Episodes, config: PlannerConfig, rng: np.random.Generator
) -> PlaceGraph:
    """Learn a graph from the achieved goals of recorded episodes.

    The steps between two goals of an episode bound their distance from above, so the fit leans
    towards the quickest. Random nearby pairs count as failures, with so little weight that they
    prevail only where the data has no such trip.
    """
    tracks = Tracks.of(episodes)
    goals, task = tracks.positions, episodes.task
    is_stated = task.time_limit or task.profile.leg_steps
    leg_steps = config.leg_steps or (task.leg_steps if is_stated else _horizon(tracks, rng))
    visited, later = goals[tracks.pairs(VISITED_SAMPLE, leg_steps, leg_steps, rng)]
    stride = measure_stride(later - visited, visited)

    rows = tracks.pairs(_PAIRS, 1, 3 * leg_steps, rng)
    starts = goals[rows[0, ::2]]
    guesses = starts + stride * rng.normal(0, 2 / len(stride) ** 0.5, starts.shape)
    pairs = np.concatenate([goals[rows], np.stack([starts, guesses])], axis=1)
    steps = np.append(rows[1] - rows[0], np.full(len(starts), FAILED_HORIZONS * leg_steps))
    weights = np.repeat([[1, 0.2], [_RANDOM_PAIR_WEIGHT] * 2], [_PAIRS, len(starts)], axis=0)
    distance = new_distance(stride, visited, leg_steps, rng)
    fit_distance(distance, pairs, steps, _UPDATES, rng, weights)
    graph = graph_from_networks(config, episodes, distance, None, None, rng)
    footprint = Footprint.of(tracks, graph.regions) if config.line_of_sight else None
    return replace(graph, footprint=footprint, direct_steps=_one_skill(graph, episodes, rng))


def _horizon(tracks: Tracks, rng: np.random.Generator) -> int:
    """Return the longest subgoal horizon over which the agent keeps going one way."""
    full = tracks.speed(4, rng)
    return next(
        steps for steps, share in _HORIZONS.items() if tracks.speed(steps, rng) >= share * full
    )


def _one_skill(graph: PlaceGraph, episodes: Episodes, rng: np.random.Generator) -> int | None:
    """Return the steps that a task takes, if the data show a skill that subgoals would disturb.

    Routes from its starts to its goals then never need a detour, and either they are shorter than
    the usual look-ahead, or the data only ever go one way.
    """
    regions, achieved = graph.regions, episodes.observations["achieved_goal"].astype(float)
    if not graph.config.may_stand_back or len(regions.contexts) > 1 or graph.crossings.risky.any():
        return None
    desired, detours, steps = episodes.part("desired_goal").astype(float), [], []
    for first, second in rng.choice(episodes.starts, (_TASKS, 2)):
        start, goal = achieved[first, None], desired[second, None]
        if route := graph.route({"achieved_goal": start, "desired_goal": goal}):
            left = regions.distances(np.vstack([start, route.subgoals]), goal)
            detours.append((left - np.minimum.accumulate(left)).max() > regions.spacing)
            steps.append(route.steps)
    if not steps or np.mean(detours) > _DETOURS:
        return None
    if (
        graph.crossings.go_both_ways
        and np.quantile(steps, 0.9) > LOOKAHEAD * graph.reachability.leg_steps
    ):
        return None
    each = np.split(regions.distances(achieved, desired), episodes.starts[1:])
    return patience([np.argmax(gaps <= gaps.min() + regions.spacing) for gaps in each])
