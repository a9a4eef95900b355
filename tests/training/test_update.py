from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import needs_cuda

from latent_agents.networks.inference import Inference
from latent_agents.networks.layers import Standardize, mlp
from latent_agents.networks.seeding import seeded_torch
from latent_agents.training import compiling, objective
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

    fit = Objective(loss, network, 1e-2, weight_decay=0.01, max_grad_norm=0.1)
    return network, UpdateStep(sample, {"fit": fit}, generator, **options), generator


def weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


def resumed(network, step, generator, **options):
    other, onward, other_generator = regression(**options)
    other.load_state_dict(network.state_dict())
    other_generator.set_state(generator.get_state())
    onward.load_state_arrays(step.state_arrays())
    return other, onward


@pytest.fixture
def pretend_compiler(monkeypatch):
    """Make compiling free, and return the list of what was given to the compiler."""
    given = []
    monkeypatch.setattr(compiling, "compiler_fault", lambda: None)
    monkeypatch.setattr(compiling, "compiled", lambda update, _: given.append(update) or update)
    return given


def test_updates_equal_those_of_torchs_own_adamw():
    network, step, _ = regression()
    twin, generator = deepcopy(network), torch.Generator().manual_seed(0)
    optimizer = torch.optim.AdamW(twin.parameters(), 0.5e-2, weight_decay=0.01)
    for _ in range(20):
        points = torch.rand(64, 2, generator=generator)
        optimizer.zero_grad()
        (twin(points)[:, 0] - points.prod(1)).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.1)
        optimizer.step()
    step.run(20, lambda _: 0.5)
    torch.testing.assert_close(weights(network), weights(twin))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_an_update_learns(precision):
    _, step, _ = regression(precision=precision)
    step.run(300, schedule=warmup_cosine)
    assert step.run(10, lambda _: 0.0)["fit"] < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_compiled_update_equals_the_eager_one_and_resumes_exactly(device):
    (plain, eager, _), run = (regression(device, compile=each) for each in (False, True))
    for step in (eager, run[1]):
        step.run(20, warmup_cosine)
    torch.testing.assert_close(weights(run[0]), weights(plain), rtol=0, atol=1e-4)
    other, onward = resumed(*run, device=device, compile=True)
    assert onward.run(10) == run[1].run(10)
    assert onward.is_compiled and torch.equal(weights(other), weights(run[0]))


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("reads_values", [False, True])
def test_samplers_and_losses_may_use_numpy_and_discrete_choices(compile, reads_values):
    rng, table = np.random.default_rng(0), torch.nn.Linear(4, 4, bias=False)

    def sample():
        return torch.tensor(rng.integers(4, size=2).tolist())  # Never all four in one batch.

    @torch.compiler.disable
    def untraceable(classes):
        return torch.tensor(classes.tolist())

    def loss(classes):
        logits = table(torch.nn.functional.one_hot(classes, 4).float())
        following = (untraceable(classes) if reads_values else classes) + 1
        return -torch.distributions.Categorical(logits=logits).log_prob(following % 4).mean()

    step = UpdateStep(
        sample, {"fit": Objective(loss, table, 0.2)}, torch.Generator(), compile=compile
    )
    step.run(150)
    assert step.is_compiled == (compile and not reads_values)
    assert (table.weight.softmax(0)[[1, 2, 3, 0], range(4)] > 0.95).all()


@pytest.mark.parametrize(("updates", "expected"), [(1000, False), (10**7, True)])
def test_auto_compiles_long_runs_only(updates, expected, pretend_compiler):
    _, step, _ = regression()
    step.plan(updates)
    step.start(2, 1.0)
    assert step.is_compiled == expected == len(pretend_compiler)


def test_a_run_without_a_compiler_is_eager_and_resumes_so(pretend_compiler, monkeypatch):
    monkeypatch.setattr(compiling, "compiler_fault", lambda: "no g++")
    with pytest.raises(RuntimeError, match=r"no g\+\+.*Install a C\+\+ compiler"):
        regression(compile=True)[1].run(1)
    run = regression()
    run[1].plan(10**7)
    run[1].start(2, 1.0)
    monkeypatch.setattr(compiling, "compiler_fault", lambda: None)
    _, onward = resumed(*run)
    onward.plan(10**7)
    onward.start(2, 1.0)
    assert not pretend_compiler
    onward.plan(10**8)  # Another run.
    onward.start(1, 1.0)
    assert pretend_compiler


def test_a_weight_that_compiling_would_freeze_is_refused(pretend_compiler):
    weight = torch.nn.Parameter(torch.ones(1))
    fit = Objective(lambda _: weight.sum(), torch.nn.ParameterList([weight]), 0.1)
    with pytest.raises(ValueError, match="through the objective's network"):
        UpdateStep(tuple, {"fit": fit}, torch.Generator(), compile=True).run(1)


@pytest.mark.parametrize("hidden", [(32,), (320, 320)])
@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_optimiser_state_resumes_exactly(hidden, precision):
    network, step, generator = regression(hidden=hidden, precision=precision)
    step.run(10)
    other, onward = resumed(network, step, generator, hidden=hidden, precision=precision)
    step.run(10)
    onward.run(10)
    assert torch.equal(weights(network), weights(other))
    assert "fit.0.bias.exp_avg" in step.state_arrays()


def test_a_non_finite_loss_stops_training():
    network, step, _ = regression()
    step.run(10)
    network[0].bias.data.fill_(float("nan"))
    with pytest.raises(FloatingPointError, match="fit loss is nan"):
        step.run(1)


@pytest.mark.parametrize(("hidden", "expected"), [((128, 128), "fp32"), ((256, 256), "bf16")])
def test_only_large_networks_get_bf16_by_default(hidden, expected, monkeypatch):
    monkeypatch.setattr(objective, "has_bf16", lambda: True)
    results = {}
    for precision in ("auto", "fp32", "bf16"):
        network, step, _ = regression(hidden=hidden, precision=precision)
        step.run(2)
        results[precision] = weights(network)
    assert torch.equal(results["auto"], results[expected])
    assert not torch.equal(results["fp32"], results["bf16"])


def test_large_products_and_their_gradients_match_double_precision():
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=size) for size in ((2, 160, 128), (192, 128), (192,))]
    (values, weight, bias), outer = arrays, rng.normal(size=(2, 160, 192))
    tensors = [torch.tensor(a, dtype=torch.float32, requires_grad=True) for a in arrays]
    with WideProducts(), torch.profiler.profile() as profile:
        product = torch.nn.functional.linear(*tensors)
    assert "aten::conv2d" in {event.name for event in profile.events()}
    product.backward(torch.tensor(outer).float())
    np.testing.assert_allclose(product.detach(), values @ weight.T + bias, atol=1e-4)
    expected = outer @ weight, np.einsum("abi,abj->ij", outer, values), outer.sum((0, 1))
    for tensor, gradient in zip(tensors, expected, strict=True):
        np.testing.assert_allclose(tensor.grad, gradient, atol=2e-4)


def test_inference_centres_far_values_before_it_rounds_them():
    points = 5e6 + np.array([[0.0], [0.02]])
    units = Standardize(1).fit(torch.tensor(points))
    np.testing.assert_allclose(Inference(units)(points), [[-1], [1]], atol=1e-6)
