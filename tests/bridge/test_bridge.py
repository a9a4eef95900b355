import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from latent_agents.bridge.maths import bridge_moments, bridge_step, contrastive_loss


@settings(max_examples=10)
@given(st.integers(2, 30), st.floats(-5, 5), st.floats(-5, 5))
def test_chained_draws_have_the_closed_form_moments(length, start, goal):
    generator, latent = torch.Generator().manual_seed(0), torch.full((40_000, 1), start)
    for step in range(1, length + 1):
        noise = torch.randn(latent.shape, generator=generator)
        latent = bridge_step(latent, torch.tensor(goal), torch.tensor(length - step + 1.0), noise)
        assert latent.mean() == pytest.approx(start + step / length * (goal - start), abs=0.06)
        assert latent.var() == pytest.approx(step * (length - step) / length, rel=0.04, abs=1e-9)


def test_moments_by_hand_and_a_finished_bridge_holds_its_goal():
    mean, variance = bridge_moments(*torch.tensor([2.0, 10, 1, 4]))
    assert (mean, variance) == (4, 0.75)
    assert bridge_step(*torch.tensor([2.0, 10, -3, 1])) == 10


def test_the_contrastive_loss_is_the_papers():
    rng = np.random.default_rng(0)
    first, middles, last = triplets = rng.normal(100, 3, (3, 6, 4))
    steps, lengths = rng.integers(1, 5, 6), rng.integers(5, 9, 6)
    expected = []
    for i, (t, length) in enumerate(zip(steps, lengths, strict=True)):
        mean = (1 - t / length) * first[i] + t / length * last[i]
        scores = -((middles - mean) ** 2).sum(1) / (2 * t * (length - t) / length)
        expected.append(logsumexp(scores) - scores[i])
    tensors = (torch.tensor(x).float() for x in (triplets, steps[:, None], lengths[:, None]))
    assert float(contrastive_loss(*tensors)) == pytest.approx(np.mean(expected), rel=1e-4)


def test_an_encoder_that_says_nothing_is_at_chance():
    loss = contrastive_loss(torch.ones(3, 32, 2), torch.ones(32, 1), torch.full((32, 1), 3.0))
    assert float(loss) == pytest.approx(math.log(32))
