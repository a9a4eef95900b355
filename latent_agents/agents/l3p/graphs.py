"""Building a landmark graph from what L3P has learned and stored."""

from copy import deepcopy

import numpy as np

from latent_agents.agents.l3p.learner import LandmarkNetworks
from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.agents.l3p.replay import HindsightReplay
from latent_agents.data.episodes import Episodes
from latent_agents.interop.task import Task
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.from_networks import graph_from_networks
from latent_agents.landmarks.places.graph import PlaceGraph


def build_graph(
    config: PlannerConfig,
    policy: L3PPolicy,
    networks: LandmarkNetworks,
    replay: HindsightReplay,
    rng: np.random.Generator,
    temporary_nodes: int = 0,
) -> PlaceGraph:
    """Return a graph on frozen CPU copies of the networks.

    Args:
        config: Which planner to build.
        policy: Supplies D, which the published planners ask from the agent's own state.
        networks: Supply V and the latent space.
        replay: Supplies the visited states.
        rng: Decides which of them are used.
        temporary_nodes: How many visited goals the paper's exploration adds to decoded landmarks.
    """
    frozen = deepcopy(networks).cpu().requires_grad_(False)
    rows = np.arange(replay._steps - replay.size(), replay._steps)
    last = replay._last_step.array[rows % replay.buffer_size] <= rows[:, None]
    last[-1] = True
    ends = np.flatnonzero(last.T)

    def in_order(part: np.ndarray) -> np.ndarray:
        return part[rows % replay.buffer_size].swapaxes(0, 1).reshape(last.size, -1)

    seen = {
        key: np.insert(in_order(part), ends + 1, in_order(replay.next_observations[key])[ends], 0)
        for key, part in replay.observations.items()
    }
    task, lengths = Task(policy.observation_space, policy.action_space), np.diff(ends, prepend=-1)
    episodes = Episodes(task, seen, np.empty(0), np.empty(0), lengths, lengths < 0)
    parts = frozen.distance, frozen.autoencoder, policy.state_distance
    return graph_from_networks(config, episodes, *parts, rng, temporary_nodes)
