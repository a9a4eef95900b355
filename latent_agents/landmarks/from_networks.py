"""A graph of places from trained networks and the experience that they were trained on."""

from collections.abc import Callable

import numpy as np

from latent_agents.arrays import Array, state_of
from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.places.nodes import mixture_landmarks
from latent_agents.landmarks.places.tracks import Tracks
from latent_agents.landmarks.published.graph import PUBLISHED_GRAPHS
from latent_agents.landmarks.published.nodes import decoded_landmarks, stored_states
from latent_agents.networks.autoencoder import AutoEncoder
from latent_agents.networks.distances import GoalDistance, Reachability, StateDistance


def graph_from_networks(
    config: PlannerConfig,
    episodes: Episodes,
    distance: GoalDistance,
    autoencoder: AutoEncoder | None,
    state_distance: Callable[[], StateDistance] | None,
    rng: np.random.Generator,
    temporary_nodes: int = 0,
) -> PlaceGraph:
    """Return the graph that ``config`` asks for. The networks must not change afterwards.

    Args:
        config: Which planner to build.
        episodes: Supply the visited states, and the ways between them.
        distance: L3P's V, on the CPU.
        autoencoder: L3P's latent space, if there is one.
        state_distance: Returns L3P's D, which the published planners ask from the agent's state.
        rng: Decides which visited states are used.
        temporary_nodes: How many visited goals the paper's exploration adds to decoded landmarks.
    """
    tracks, published = Tracks.of(episodes), PUBLISHED_GRAPHS.get(config.follower)
    reads_states = published or config.nodes not in ("mixture", "decoded")
    reachability = Reachability(
        distance, state_distance() if state_distance and reads_states else None
    )
    rows, count = tracks.sample(rng), config.n_landmarks
    visited, states = tracks.positions[rows], None
    landmarks: Array
    if config.nodes == "mixture":
        landmarks = mixture_landmarks(visited, reachability.stride, count, autoencoder)
    elif config.nodes == "decoded":
        assert count and autoencoder
        landmarks = decoded_landmarks(visited, count, autoencoder, temporary_nodes)
    else:
        states = state_of({key: part[rows] for key, part in tracks.states.items()})
        kept = stored_states(config, reachability, visited, states)
        landmarks, states = visited[kept], states[kept]
    if published:
        return published.by_threshold(config, reachability, landmarks, states)
    return PlaceGraph.connect(config, reachability, landmarks, tracks, rng)
