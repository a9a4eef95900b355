"""Reachability from recorded episodes, and the regression that every source of it shares."""

import numpy as np
import torch
from torch import Tensor

from latent_agents.arrays import Array
from latent_agents.data.episodes import Episodes
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.graph import MOVES_SAMPLE, VISITED_SAMPLE, LandmarkGraph, move_steps
from latent_agents.landmarks.nodes import mixture_landmarks
from latent_agents.networks.distances import GoalDistance, Reachability
from latent_agents.networks.features import measure_stride
from latent_agents.networks.seeding import seeded_torch, torch_generator
from latent_agents.training.update import Objective, UpdateStep, warmup_cosine

FAILED_LEGS = 4  # What a goal that was not reached counts as.

_BATCH_SIZE = 512
_DATASET_PAIRS = 300_000
_DATASET_UPDATES = 1_500
_RANDOM_PAIR_WEIGHT = 0.03


@torch.inference_mode(False)
def new_distance(
    stride: Array, visited: Array, leg_steps: int, rng: np.random.Generator
) -> GoalDistance:
    """Return an untrained goal distance in the units of these goals."""
    with seeded_torch(rng):
        distance = GoalDistance({"state_size": 0, "goal_size": len(stride), "leg_steps": leg_steps})
    distance.features.measure(stride, visited)
    return distance


@torch.inference_mode(False)  # People turn gradients off around a frozen agent.
def fit_distance(
    distance: GoalDistance,
    pairs: Array,
    steps: Array,
    updates: int,
    rng: np.random.Generator,
    weights: Array | None = None,
) -> None:
    """Regress ``distance`` on measured steps.

    Args:
        distance: Changed in place.
        pairs: Starts and goals, shape ``(2, n, goal_size)``.
        steps: The steps that each took.
        updates: How many.
        rng: Seeds the batches.
        weights: Of each squared error if the estimate is too high, and if too low: ``(n, 2)``.
    """
    weights = np.ones((len(steps), 2)) if weights is None else weights
    ends, labels, scales = (torch.tensor(x, dtype=torch.float32) for x in (pairs, steps, weights))
    generator = torch_generator(rng, "cpu")

    def sample() -> tuple[Tensor, Tensor, Tensor]:
        rows = torch.randint(len(labels), (_BATCH_SIZE,), generator=generator)
        return distance.features(*ends[:, rows]), labels[rows], scales[rows]

    def loss(batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        features, label, scale = batch
        error = (distance.from_features(features) - label) / distance.features.leg_steps
        return (torch.where(error > 0, scale[:, 0], scale[:, 1]) * error.square()).mean()

    objective = Objective(loss, distance, 3e-3)
    UpdateStep(sample, {"distance": objective}, generator).run(updates, schedule=warmup_cosine)


def goal_graph(
    config: PlannerConfig, distance: GoalDistance, visited: Array, moves: Array
) -> LandmarkGraph:
    """Return the graph on evenly spread visited goals. ``distance`` must not change afterwards."""
    reachability = Reachability(distance)
    landmarks = mixture_landmarks(visited, reachability.stride, config.n_landmarks)
    return LandmarkGraph.connect(config, reachability, landmarks, moves)


def require_goal_nodes(config: PlannerConfig) -> PlannerConfig:
    """Return ``config``, unless its nodes need L3P's critic or latent space."""
    if config.nodes != "mixture" or config.cleanup_steps:
        raise ValueError("Other nodes, and clean-up, need an L3P model: use its fit_planner().")
    return config


def graph_from_episodes(
    episodes: Episodes, config: PlannerConfig, rng: np.random.Generator
) -> LandmarkGraph:
    """Learn a graph from the achieved goals of recorded episodes.

    The steps between two goals of an episode bound their distance from above, so the fit leans
    towards the quickest. Random nearby pairs count as failures, with so little weight that they
    prevail only where the data has no such trip.
    """
    episodes.task.require_goals("LandmarkPlanner.from_dataset")
    config = config.fitted_to(episodes.task)
    goals, leg_steps = episodes.observations["achieved_goal"], episodes.task.leg_steps

    def draw(count: int, gap: int) -> Array:
        return goals[episodes.pairs(np.full(count, gap), rng)].astype(float)

    visited, later = draw(VISITED_SAMPLE, leg_steps)
    stride = measure_stride(later - visited, visited)

    rows = episodes.pairs(rng.integers(1, 3 * leg_steps + 1, _DATASET_PAIRS), rng)
    starts = goals[rows[0, ::2]]
    guesses = starts + stride * rng.normal(0, 2 / len(stride) ** 0.5, starts.shape)
    pairs = np.concatenate([goals[rows], np.stack([starts, guesses])], axis=1)
    steps = np.concatenate([rows[1] - rows[0], np.full(len(starts), FAILED_LEGS * leg_steps)])
    weights = np.repeat([[1, 0.2], [_RANDOM_PAIR_WEIGHT] * 2], [rows.shape[1], len(starts)], axis=0)
    distance = new_distance(stride, visited, leg_steps, rng)
    fit_distance(distance, pairs, steps, _DATASET_UPDATES, rng, weights)
    return goal_graph(config, distance, visited, draw(4 * MOVES_SAMPLE, move_steps(leg_steps)))
