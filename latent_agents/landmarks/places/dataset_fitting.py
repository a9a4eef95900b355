"""A graph of places from recorded episodes, with no env and no agent to ask."""

from dataclasses import replace

import numpy as np

from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.from_networks import graph_from_networks
from latent_agents.landmarks.places.fitting import FAILED_HORIZONS, fit_distance, new_distance
from latent_agents.landmarks.places.footprint import Footprint
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.places.tracks import VISITED_SAMPLE, Tracks
from latent_agents.networks.features import measure_stride

_PAIRS = 300_000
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
    goals, leg_steps = tracks.positions, config.leg_steps or episodes.task.leg_steps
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
    footprint = Footprint.of(goals, graph.regions) if config.line_of_sight else None
    return replace(graph, footprint=footprint)
