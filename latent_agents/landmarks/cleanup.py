"""SGM's clean-up: deleting the edges that the agent fails to follow."""

from dataclasses import replace
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.landmarks.graph import LandmarkGraph
from latent_agents.landmarks.published_followers import WaypointFollower
from latent_agents.networks.seeding import draw_seed
from latent_agents.planning import substitute_goals

_JOURNEY_STEPS = 400


def cleaned(
    graph: LandmarkGraph, agent: PolicyPredictor, envs: VecEnv, rng: np.random.Generator
) -> LandmarkGraph:
    """Send the agent to random nodes for ``cleanup_steps``, and drop each edge that it gave up."""
    rows = np.arange(envs.num_envs)
    for _ in range(graph.config.cleanup_steps // (_JOURNEY_STEPS * len(rows))):
        follower = WaypointFollower(graph, len(rows))
        goals = rng.choice(graph.landmarks, len(rows))
        envs.seed(draw_seed(rng))
        observation: Any = envs.reset()
        failed: set[int] = set()
        for _ in range(_JOURNEY_STEPS):
            subgoals = follower.subgoals(rows, substitute_goals(observation, goals))
            actions = agent.predict(substitute_goals(observation, subgoals), deterministic=True)[0]
            observation, _, dones, _ = envs.step(actions)
            failed.update(*follower.deleted.values())
            follower.reset(rows[dones], [None] * dones.sum())
        kept = np.delete(np.arange(len(graph.edges)), list(failed))
        graph = replace(graph, edges=graph.edges[kept], edge_steps=graph.edge_steps[kept])
    return graph
