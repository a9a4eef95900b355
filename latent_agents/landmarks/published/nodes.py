"""How the published planners choose their nodes."""

import numpy as np
import torch

from latent_agents.arrays import Array
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.places.nodes import COVER_RADIUS, farthest_points, mixture_means
from latent_agents.networks.autoencoder import AutoEncoder
from latent_agents.networks.distances import Reachability

_POOL = 2000  # They choose among this many stored states.


@torch.no_grad()
def decoded_landmarks(visited: Array, count: int, autoencoder: AutoEncoder, extra: int) -> Array:
    """Return L3P's landmarks as published, followed by ``extra`` temporary nodes from GLS."""
    pool = visited[:_POOL]
    latents = autoencoder.encode(torch.tensor(pool))
    means = mixture_means(latents, count, max(256, 2 * count))
    temporary = pool[farthest_points(latents.numpy(), extra)[:extra]]
    return np.concatenate([autoencoder.decode(means).numpy(), temporary])


def stored_states(
    config: PlannerConfig, reachability: Reachability, goals: Array, states: Array
) -> Array:
    """Return the indices of the visited states, given in random order, that become nodes."""
    assert config.n_landmarks is not None
    kept = np.arange(min(config.n_landmarks, len(goals)))
    if config.nodes == "farthest":
        return farthest_points(goals[: max(_POOL, len(kept))], len(kept))
    if config.nodes == "merged":
        assert config.max_edge is not None
        return _merged_states(reachability, goals[kept], states[kept], config.max_edge)
    return kept


def _merged_states(
    reachability: Reachability, goals: Array, states: Array, max_edge: float
) -> Array:
    """Return the indices of the states that SGM keeps.

    A state is merged into a node that lies close by in goal space if their steps to and from
    each of that node's neighbours agree to within half of ``max_edge``.
    """
    steps = reachability.steps(goals[:, None], goals, states[:, None])
    points, kept = goals / reachability.stride, [0]
    for state in range(1, len(goals)):
        nodes = np.array(kept)
        close = nodes[np.linalg.norm(points[nodes] - points[state], axis=1) < COVER_RADIUS][:, None]
        outward = np.abs(steps[close, nodes] - steps[state, nodes]) * (
            steps[close, nodes] < max_edge
        )
        inward = np.abs(steps[nodes, close] - steps[nodes, state]) * (
            steps[nodes, close] < max_edge
        )
        if not (np.maximum(outward, inward).max(axis=1) < max_edge / 2).any():
            kept.append(state)
    return np.array(kept)
