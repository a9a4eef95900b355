import numpy as np
import pytest
import torch
from helpers import needs_cuda

from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.agents.decision_transformer.network import Decoder, Window
from latent_agents.training.capture import capture
from latent_agents.training.networks import mlp
from latent_agents.training.seeding import seeded_torch
from latent_agents.training.update import Objective, UpdateStep, warmup_cosine


def regression(device="cpu", **options):
    with seeded_torch(np.random.default_rng(0)):
        network = mlp(2, [32], 1).to(device)
    generator = torch.Generator(device).manual_seed(0)

    def loss(points):
        return (network(points)[:, 0] - points.prod(1)).square().mean()

    def sample():
        return torch.rand(64, 2, generator=generator, device=device)

    objective = Objective(loss, network.parameters(), 1e-2, max_grad_norm=1.0)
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


def test_optimiser_state_resumes_exactly():
    network, step, generator = regression()
    step.run(10)
    other, resumed, other_generator = regression()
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
