import numpy as np
import pytest
import torch
from helpers import needs_cuda

from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.agents.decision_transformer.network import Decoder, Window
from latent_agents.networks.inference import Inference, capture
from latent_agents.networks.layers import Standardize, mlp
from latent_agents.networks.seeding import seeded_torch
from latent_agents.training.products import WideProducts
from latent_agents.training.update import Objective, UpdateStep, warmup_cosine


def regression(device="cpu", hidden=(32,), **options):
    with seeded_torch(np.random.default_rng(0)):
        network = mlp(2, hidden, 1).to(device)
    generator = torch.Generator(device).manual_seed(0)

    def loss(points):
        return (network(points)[:, 0] - points.prod(1)).square().mean()

    def sample():
        return torch.rand(64, 2, generator=generator, device=device)

    objective = Objective(loss, network, 1e-2, max_grad_norm=1.0)
    return network, UpdateStep(sample, {"fit": objective}, generator, **options), generator


def weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


@pytest.mark.parametrize(
    ("device", "precision"),
    [("cpu", "fp32"), ("cpu", "bf16"), pytest.param("cuda", "auto", marks=needs_cuda)],
)
def test_a_captured_update_learns_and_equals_the_plain_one(device, precision):
    results = []
    for captured in (True, False):
        network, step, _ = regression(device, precision=precision, captured=captured)
        step.run(300, schedule=warmup_cosine)
        assert step.run(10)["fit"] < 1e-3
        results.append(weights(network))
    torch.testing.assert_close(*results, rtol=0, atol=0 if device == "cpu" else 1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(("tokens", "heads"), [("state", 2), ("return-state-action", 1)])
def test_a_captured_transformer_with_dropout_equals_the_plain_one(tokens, heads, precision):
    def train(captured):
        with seeded_torch(np.random.default_rng(0)):
            config = TransformerConfig(width=8, heads=heads, context=3, tokens=tokens, dropout=0.1)
            decoder, generator = Decoder(config, 2, 2), torch.Generator().manual_seed(0)

            def sample():
                states = torch.randn(4, 3, 2, generator=generator)
                return Window(states, states[..., :1], 5 * states[..., 0].abs(), states.tanh())

            objective = Objective(
                lambda w: (decoder(w) - w.actions).square().mean(), decoder.parameters(), 0.01
            )
            UpdateStep(
                sample, {"fit": objective}, generator, precision=precision, captured=captured
            ).run(9)
        return weights(decoder)

    assert torch.equal(train(True), train(False))


@pytest.mark.parametrize("hidden", [(32,), (256, 256)])
@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_optimiser_state_resumes_exactly(hidden, precision):
    network, step, generator = regression(hidden=hidden, precision=precision)
    step.run(10)
    other, resumed, other_generator = regression(hidden=hidden, precision=precision)
    other.load_state_dict(network.state_dict())
    other_generator.set_state(generator.get_state())
    resumed.load_state_arrays(step.state_arrays())
    step.run(10)
    resumed.run(10)
    assert torch.equal(weights(network), weights(other))


def test_a_non_finite_loss_stops_training():
    network, step, _ = regression()
    step.run(10)
    network[0].bias.data.fill_(float("nan"))
    with pytest.raises(FloatingPointError, match="fit loss is nan"):
        step.run(1)


def test_an_update_that_reads_values_is_refused_not_frozen():
    weight = torch.nn.Parameter(torch.ones(1))
    objective = Objective(lambda scale: weight.sum() * scale.item(), [weight], 0.1)
    with pytest.raises(RuntimeError, match="cannot be captured"):
        UpdateStep(lambda: torch.rand(1), {"fit": objective}, torch.Generator()).run(10)


@pytest.mark.parametrize("name", ["binary_cross_entropy", "huber_loss", "l1_loss", "mse_loss"])
def test_a_captured_loss_keeps_its_value(name):
    guesses, loss = torch.full((8,), 0.5), getattr(torch.nn.functional, name)
    result = torch.zeros(())
    replay = capture(lambda: result.copy_(loss(guesses, torch.ones(8))), torch.Generator())
    guesses.copy_(torch.linspace(0.1, 0.9, 8))
    replay()
    assert result == loss(guesses, torch.ones(8))


@pytest.mark.parametrize(("hidden", "expected"), [((128, 128), "fp32"), ((256, 256), "bf16")])
def test_only_large_networks_get_bf16_by_default(hidden, expected, monkeypatch):
    monkeypatch.setattr("latent_agents.training.update.has_bf16", lambda: True)
    results = {}
    for precision in ("auto", "fp32", "bf16"):
        network, step, _ = regression(hidden=hidden, precision=precision)
        step.run(2)
        results[precision] = weights(network)
    assert torch.equal(results["auto"], results[expected])
    assert not torch.equal(results["fp32"], results["bf16"])


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="Torch has no oneDNN here.")
@pytest.mark.parametrize("bias_shape", [(192,), (1,), (160, 192)])
def test_large_products_and_their_gradients_match_double_precision(bias_shape, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    rng = np.random.default_rng(0)
    bias, left, right = (rng.normal(size=size) for size in (bias_shape, (160, 128), (128, 192)))
    tensors = [
        torch.tensor(a, dtype=torch.float32, requires_grad=True) for a in (bias, left, right)
    ]
    outer = rng.normal(size=(160, 192))
    with WideProducts():
        product = torch.addmm(*tensors)
        product.backward(torch.tensor(outer).float())
    np.testing.assert_allclose(product.detach(), bias + left @ right, atol=1e-4)
    np.testing.assert_allclose(tensors[1].grad, outer @ right.T, atol=1e-4)
    np.testing.assert_allclose(tensors[2].grad, left.T @ outer, atol=1e-4)


def test_a_large_product_takes_a_bias_of_any_layout():
    left, right, bias = torch.ones(160, 128), torch.ones(128, 192), torch.arange(384.0)[::2]
    with WideProducts():
        product = torch.addmm(bias, left, right)
    assert torch.equal(product, (128 + bias).expand(160, -1))


def test_a_captured_network_follows_its_weights_into_shared_memory():
    network = Standardize(2)
    infer = Inference(network)
    infer(np.ones((1, 2)))
    network.share_memory().std.fill_(4)
    assert infer(np.ones((1, 2))).tolist() == [[0.25, 0.25]]
