import numpy as np
import pytest
import torch

from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.agents.decision_transformer.network import Block
from latent_agents.networks.layers import dropout
from latent_agents.networks.seeding import seeded_torch


@pytest.mark.parametrize("heads", [1, 2])
@pytest.mark.parametrize("batch", [1, 16])
@pytest.mark.parametrize("wanted", [slice(None), slice(-1, None), slice(1, None, 3)])
def test_a_block_equals_torchs_own_causal_layer(heads, batch, wanted):
    with seeded_torch(np.random.default_rng(0)):
        block = Block(TransformerConfig(width=8, heads=heads, feedforward=12))
        layer = torch.nn.TransformerEncoderLayer(8, heads, 12, 0, batch_first=True, norm_first=True)
        tokens = torch.randn(batch, 5, 8, requires_grad=True)
    attention = layer.self_attn
    attention.in_proj_weight, attention.in_proj_bias = block.attention_in.parameters()
    attention.out_proj = block.attention_out
    layer.linear1, _, layer.linear2 = block.feedforward
    mask = torch.nn.Transformer.generate_square_subsequent_mask(5)
    results = block(tokens, wanted), layer(tokens, mask)[:, wanted]
    torch.testing.assert_close(*results)
    inputs = tokens, block.attention_in.weight, block.attention_in.bias, block.attention_out.weight
    gradients = (torch.autograd.grad(result.square().mean(), inputs) for result in results)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.75])
def test_dropout_zeroes_its_share_independently_and_keeps_the_mean(rate):
    with seeded_torch(np.random.default_rng(0)):
        dropped = dropout(torch.ones(333, 3001), rate).flatten()
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    gone = (dropped == 0).double()
    assert gone.mean() == pytest.approx(rate, rel=0.03)
    assert (gone[1:] * gone[:-1]).mean() == pytest.approx(rate**2, abs=rate / 200)
