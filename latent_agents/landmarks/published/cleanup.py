"""SGM's clean-up: deleting the edges that the agent fails to follow."""

from dataclasses import replace
from typing import cast

import numpy as np
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Batch
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.published.followers import WaypointFollower
from latent_agents.networks.seeding import draw_seed
from latent_agents.planning import substitute_goals

_JOURNEY_STEPS = 400


def cleaned(
    graph: PlaceGraph, agent: PolicyPredictor, envs: VecEnv, rng: np.random.Generator
) -> PlaceGraph:
    """Send the agent to random nodes for ``cleanup_steps``, and drop each edge that it gave up."""
    rows = np.arange(envs.num_envs)
    for _ in range(graph.config.cleanup_steps // (_JOURNEY_STEPS * len(rows))):
        follower = WaypointFollower(graph, len(rows))
        goals = rng.choice(graph.landmarks, len(rows))
        envs.seed(draw_seed(rng))
        observation = cast(Batch, envs.reset())
        failed: set[int] = set()
        for _ in range(_JOURNEY_STEPS):
            subgoals = follower.subgoals(rows, substitute_goals(observation, goals))
            actions = agent.predict(substitute_goals(observation, subgoals), deterministic=True)[0]
            returned, _, dones, _ = envs.step(actions)
            observation = cast(Batch, returned)
            failed.update(*follower.deleted.values())
            follower.reset(rows[dones], [None] * dones.sum())
        kept = np.delete(np.arange(len(graph.edges)), list(failed))
        graph = replace(graph, links=graph.links.only(kept))
    return graph
