"""Building a landmark graph from what L3P has learned and stored."""

from copy import deepcopy

import numpy as np

from latent_agents.agents.l3p.learner import LandmarkNetworks
from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.agents.l3p.replay import HindsightReplay
from latent_agents.arrays import state_of
from latent_agents.landmarks import nodes
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.graph import MOVES_SAMPLE, VISITED_SAMPLE, LandmarkGraph, move_steps
from latent_agents.networks.distances import Reachability


def build_graph(
    config: PlannerConfig,
    policy: L3PPolicy,
    networks: LandmarkNetworks,
    replay: HindsightReplay,
    rng: np.random.Generator,
    temporary_nodes: int = 0,
) -> LandmarkGraph:
    """Return a graph on frozen CPU copies of the networks.

    Args:
        config: Which planner to build.
        policy: Supplies D, which the published planners ask from the agent's own state.
        networks: Supply V and the latent space.
        replay: Supplies the visited states.
        rng: Decides which of them are used.
        temporary_nodes: How many visited goals the paper's exploration adds to decoded landmarks.
    """
    visited = replay.visited(VISITED_SAMPLE, rng)
    moves = replay.moves(MOVES_SAMPLE, move_steps(policy.features.leg_steps), rng)
    frozen = deepcopy(networks).cpu().requires_grad_(False)
    stored_states = config.nodes not in ("mixture", "decoded")
    reads_states = stored_states or config.follower != "route"
    reachability = Reachability(frozen.distance, policy.state_distance() if reads_states else None)
    goals, count = visited["achieved_goal"].astype(float), config.n_landmarks
    if config.nodes == "mixture":
        landmarks = nodes.mixture_landmarks(goals, reachability.stride, count, frozen.autoencoder)
        return LandmarkGraph.connect(config, reachability, landmarks, moves)
    assert count is not None
    if config.nodes == "decoded":
        landmarks = nodes.decoded_landmarks(goals, count, frozen.autoencoder, temporary_nodes)
        return LandmarkGraph.connect(config, reachability, landmarks, moves)

    states = state_of(visited)
    kept = np.arange(min(count, len(goals)))
    if config.nodes == "farthest":
        kept = nodes.farthest_points(goals[: max(nodes.PAPER_POOL, count)], count)
    elif config.nodes == "merged":
        assert config.max_edge is not None
        kept = nodes.merged_states(reachability, goals[kept], states[kept], config.max_edge)
    return LandmarkGraph.connect(config, reachability, goals[kept], moves, states[kept])
