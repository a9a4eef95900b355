"""What people do with torch models, and what captured work must survive."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import assert_same, python, rollout
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import latent_agents as la
from latent_agents.data.episodes import Episodes
from latent_agents.interop.access import make_env

POLICY, UMAZE = "MultiInputPolicy", "PointMaze_UMaze-v3"
SMALL = {"n_envs": 4, "learning_starts": 400, "batch_size": 32}
TINY = {"width": 8, "feedforward": 8, "batch_size": 8, "dropout": 0.1}


def l3p(seed=0, **settings):
    return la.L3P(POLICY, UMAZE, seed=seed, **SMALL | settings).learn(800)


def actions(model):
    space = deepcopy(model.observation_space)
    space.seed(0)
    return np.array([model.predict(space.sample(), deterministic=True)[0] for _ in range(8)])


@pytest.fixture(scope="module")
def episodes(maze_data):
    return Episodes.load(maze_data)


@pytest.mark.slow
def test_a_used_planner_runs_in_forked_envs_of_a_process_with_several_threads():
    code = """if True:
        import gymnasium as gym, torch, latent_agents as la
        torch.set_num_threads(2)
        model = la.load("l3p/pointmaze-large")
        make = lambda: model.wrap("PointMaze_Large-v3")
        subgoal = make().reset(seed=0)[0]["desired_goal"]
        envs = gym.vector.AsyncVectorEnv([make] * 2)
        envs.reset_async(seed=0)
        try:
            print((envs.reset_wait(timeout=60)[0]["desired_goal"][0] == subgoal).all())
        finally:
            envs.close(terminate=True)
    """
    assert python(code) == "True\n"


def test_l3p_learns_on_as_before_when_its_weights_get_new_memory():
    moved, left = l3p(), l3p()
    moved.policy.load_from_vector(moved.policy.parameters_to_vector())
    before = actions(left)
    for model in (moved, left):
        model.learn(400, reset_num_timesteps=False)
    assert not np.array_equal(actions(left), before)
    np.testing.assert_allclose(actions(moved), actions(left), atol=1e-4)


def test_a_transformer_acts_on_the_weights_that_it_has_now(episodes):
    model, other = (la.DecisionTransformer(episodes, seed=seed, **TINY) for seed in (0, 1))
    seen = model.wrap(UMAZE).reset(seed=0)[0]
    before = model.predict(seen)[0]
    weights = parameters_to_vector(other.decoder.parameters()).detach()
    vector_to_parameters(weights, model.decoder.parameters())
    np.testing.assert_allclose(model.predict(seen)[0], other.predict(seen)[0], atol=1e-2)
    assert np.abs(model.predict(seen)[0] - before).max() > 0.05


@pytest.mark.parametrize("from_file", [False, True])
def test_a_warm_start_keeps_the_units_of_its_weights(from_file, tmp_path):
    trained, fresh = l3p(), la.L3P(POLICY, UMAZE, 1e-12, seed=1, **SMALL)
    trained.save(tmp_path / "model")
    fresh.set_parameters(tmp_path / "model" if from_file else trained.get_parameters())
    fresh.learn(800)
    np.testing.assert_allclose(actions(fresh), actions(trained), atol=1e-5)
    ours, theirs = (m.planner.graph.reachability for m in (fresh, trained))
    assert ours.steps(*np.eye(2)) == pytest.approx(theirs.steps(*np.eye(2)), abs=1e-3)


def test_a_copy_of_l3p_acts_and_plans_and_trains_once_it_has_an_env(tmp_path):
    model = l3p()
    model.policy.save(tmp_path / "policy")
    policy = type(model.policy).load(tmp_path / "policy")
    np.testing.assert_array_equal(actions(policy), actions(model))
    for copy in (deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same(*(rollout(m, m.wrap(UMAZE), 20)[-1][0] for m in (copy, model)))
        copy.set_env(make_env(UMAZE))
        assert not np.array_equal(actions(copy.learn(800)), actions(model))
    assert model.learn(48, reset_num_timesteps=False).replay_buffer.transitions == 848


def test_a_setting_is_changed_by_loading_and_never_ignored(tmp_path):
    model = l3p()
    model.save(tmp_path / "model")
    model.batch_size = 8
    with pytest.raises(ValueError, match="batch_size cannot be assigned"):
        model.learn(100)
    assert la.L3P.load(tmp_path / "model", UMAZE, batch_size=8).learn(800).config.batch_size == 8


def test_raw_coordinates_are_not_rounded_to_bf16(monkeypatch):
    monkeypatch.setattr("latent_agents.training.objective.has_bf16", lambda: True)
    settings = {"raw_inputs": True, "net_arch": (160, 160)}
    by_default, exact = (l3p(precision=name, **settings) for name in ("auto", "fp32"))
    np.testing.assert_array_equal(actions(by_default), actions(exact))


def test_an_offline_agent_that_has_printed_can_be_copied(episodes):
    model = la.CQL(episodes, net_arch=(8,), verbose=1, seed=0).learn(5)
    seen = model.wrap(UMAZE).reset(seed=0)[0]
    np.testing.assert_array_equal(deepcopy(model).predict(seen)[0], model.predict(seen)[0])


def test_autocast_around_a_first_action_does_not_outlast_it(episodes):
    model, twin = (la.DecisionTransformer(episodes, seed=0, **TINY) for _ in range(2))
    seen = model.wrap(UMAZE).reset(seed=0)[0]
    with torch.autocast("cpu"):
        model.predict(seen)
    np.testing.assert_array_equal(model.predict(seen)[0], twin.predict(seen)[0])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_planner_is_fitted_with_gradients_turned_off(episodes, mode, monkeypatch):
    monkeypatch.setattr("latent_agents.landmarks.places.dataset_fitting._UPDATES", 20)
    with mode():
        planner = la.LandmarkPlanner.from_dataset(episodes, seed=0)
    usual = la.LandmarkPlanner.from_dataset(episodes, seed=0)
    np.testing.assert_array_equal(planner.graph.edge_steps, usual.graph.edge_steps)


def test_seeded_runs_in_threads_equal_those_in_turn(episodes):
    def train(seed):
        model = la.DecisionTransformer(episodes, seed=seed, **TINY).learn(60)
        return parameters_to_vector(model.decoder.parameters())

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(train, (0, 1)))
    assert all(map(torch.equal, together, map(train, (0, 1)), strict=True))
