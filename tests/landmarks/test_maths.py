import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal

from latent_agents.landmarks.places.critic import value_to_steps
from latent_agents.landmarks.places.nodes import farthest_points, mixture_landmarks
from latent_agents.landmarks.published.search import MASKED, soft_costs
from latent_agents.landmarks.search import shortest_routes
from latent_agents.networks.autoencoder import AutoEncoder, fit_mixture
from latent_agents.networks.features import measure_stride


def as_edges(table):
    """Split a cost table whose last column is the goal's."""
    targets, sources = np.nonzero(np.isfinite(table[:, :-1].T))
    return np.column_stack([sources, targets]), table[sources, targets], table[:, -1]


@given(st.integers(0, 10_000))
def test_routes_match_a_brute_force_search(seed):
    rng, count = np.random.default_rng(seed), 5
    table = np.where(
        rng.random((count, count + 1)) < 0.4, rng.integers(0, 9, (count, count + 1)), np.inf
    )
    remaining, following = shortest_routes(*as_edges(table))
    for start in range(count):
        others = set(range(count)) - {start}
        ways = [
            (start, *via, count) for n in range(count) for via in itertools.permutations(others, n)
        ]
        assert remaining[start] == min(table[way[:-1], way[1:]].sum() for way in ways)
        if np.isfinite(remaining[start]):
            assert remaining[start] == table[start, following[start]] + remaining[following[start]]


def line(count, length, max_edge):
    points = np.linspace(0, length, count)
    table = np.abs(points[:-1, None] - points)
    return np.where((table > 0) & (table <= max_edge), table, np.inf)


def test_the_soft_search_equals_the_papers_cubic_one():
    table = line(31, 300, 25)
    dense = np.vstack([np.minimum(table, MASKED), np.full(31, MASKED)])
    np.fill_diagonal(dense, 0)
    for _ in range(20):
        sums = dense[:, :, None] + dense[None]
        dense = (softmax(-sums / 1.1, axis=1) * sums).sum(axis=1)
    np.testing.assert_allclose(soft_costs(*as_edges(table), 1.1)[:-1], dense[:-1, -1], rtol=1e-6)


def test_the_soft_search_nears_the_exact_one_as_it_cools():
    edges = as_edges(line(11, 20, 5))
    np.testing.assert_allclose(soft_costs(*edges, 0.1), shortest_routes(*edges)[0], atol=1e-3)


def test_farthest_points_takes_the_ends_then_the_middle():
    points = np.arange(9.0)[:, None]
    assert farthest_points(points, 3).tolist() == [0, 8, 4]
    assert sorted(farthest_points(points, 99, radius=1)) == [0, 2, 4, 6, 8]


def test_the_mixture_finds_clusters_and_each_round_raises_the_likelihood():
    rng, centres = np.random.default_rng(0), np.array([[0.0, 0], [4, 0], [0, 9]])
    points = torch.tensor(rng.normal(centres, (0.5, 1), (500, 3, 2)).reshape(-1, 2)).float()
    fits = [fit_mixture(points, points[:3] + 1, rounds).numpy() for rounds in (0, 1, 20)]
    likelihoods = [
        np.log(sum(multivariate_normal(mean, [0.25, 1]).pdf(points) for mean in means)).sum()
        for means in fits
    ]
    assert likelihoods == sorted(likelihoods)
    np.testing.assert_allclose(fits[-1], points.reshape(-1, 3, 2).mean(0), atol=0.01)


def test_the_auto_encoder_loss_is_the_papers():
    encoder, pairs, steps = AutoEncoder(3), torch.randn(2, 5, 3), torch.rand(5)
    first, second = encoder.encode(pairs)
    rebuilt = ((encoder.decode(encoder.encode(pairs)) - pairs) ** 2).mean()
    latent = ((torch.cdist(first, second).diagonal() ** 2 - steps) ** 2).mean()
    torch.testing.assert_close(encoder.loss(pairs, steps), (rebuilt + latent).float())


@pytest.mark.parametrize("count", [None, 20])
def test_landmarks_are_visited_goals_and_ignore_time_spent(count):
    rng = np.random.default_rng(0)
    angles = np.concatenate([rng.uniform(0, 2 * np.pi, 2000), rng.normal(0, 0.01, 8000)])
    ring = 10 * np.column_stack([np.cos(angles), np.sin(angles)])
    landmarks = mixture_landmarks(ring, np.ones(2), count)
    assert len(landmarks) == count or count is None
    np.testing.assert_allclose(np.linalg.norm(landmarks, axis=1), 10)
    gaps = np.diff(np.sort(np.arctan2(*landmarks.T)))
    assert gaps.max() < 2.5 * 2 * np.pi / len(landmarks)


def test_a_stride_follows_each_coordinates_units():
    moves = np.outer(np.linspace(0, 1, 1001), [1, 1000, 0, 0])
    goals = np.array([[0, 0, 0, 7.0], [1, 1, 4, 7.0]])
    np.testing.assert_allclose(measure_stride(moves, goals), [0.9, 900, 2, 1], rtol=0.01)


@pytest.mark.parametrize(("miss", "hit"), [(-1, 0), (0, 1)])
def test_a_critics_value_reads_as_steps_for_either_reward(miss, hit):
    rewards = np.where(np.arange(5000) < np.array([[0], [3], [40]]), miss, hit)
    values = rewards @ 0.98 ** np.arange(5000)
    np.testing.assert_allclose(value_to_steps(values, values[0], miss, 0.98), [0, 3, 40], atol=1e-6)
