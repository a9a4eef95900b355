"""Offline learners on arrays that come from no built-in task."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import latent_agents as la
from latent_agents.agents.actions import ActionCode
from latent_agents.wrappers import AsGoalEnv

TINY = {"width": 32, "feedforward": 32, "layers": 1, "batch_size": 128, "seed": 0}


def ends_of(episodes, steps):
    return np.arange(episodes * steps) % steps == steps - 1


def seen(observation, return_to_go=0.0, timestep=0):
    counts = {"return_to_go": np.array([return_to_go]), "timestep": np.array([timestep])}
    return {"observation": np.array(observation, float), **counts}


def test_the_time_step_tells_an_early_poor_episode_from_a_late_good_one():
    pay = np.repeat([1, 2] * 50, 8)  # Each step earns its action, and the state shows nothing.
    data = la.Episodes.from_arrays(np.zeros((800, 1)), pay, ends_of(100, 8), pay)
    model = la.DecisionTransformer(data, context=1, **TINY).learn(300)
    assert [model.predict(seen([0], 8, time))[0] for time in (0, 4)] == [1, 2]
    assert model.wrap(Still(), target_return=8).reset()[0]["return_to_go"] == 8


class Still(gym.Env):
    observation_space, action_space = Box(-1, 1, (1,)), Discrete(3)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}


def test_discrete_actions_are_learned_with_their_probabilities_and_saved(tmp_path):
    choices = np.tile([-1, -1, -1, 1], 250)
    data = la.Episodes.from_arrays(np.zeros((1000, 1)), choices, ends_of(1000, 1))
    la.DecisionTransformer(data, **TINY).learn(200).save(tmp_path / "model")
    model = la.load(tmp_path / "model")
    assert model.losses["imitation"]["training"] == pytest.approx(0.5623, abs=0.04)  # The entropy.
    many = {key: np.tile(part, (2000, 1)) for key, part in seen([0]).items()}
    assert (model.predict(many)[0] == -1).all()
    assert (model.predict(many, deterministic=False)[0] == 1).mean() == pytest.approx(
        0.25, abs=0.04
    )


def test_a_chunk_is_played_out_before_the_decoder_is_asked_again():
    sign = np.repeat(np.tile([-1.0, 1.0], 50), 4)
    actions = sign * np.tile([0.2, 0.4, 0.6, 1.0], 100)
    states = np.column_stack([sign, np.tile(np.arange(4), 100)])
    data = la.Episodes.from_arrays(states, actions, ends_of(100, 4))
    model = la.DecisionTransformer(data, chunk=3, chunk_taken=2, context=1, **TINY).learn(300)
    state, taken = None, []
    for time, shown in enumerate([1, -1, -1]):
        action, state = model.predict(seen([shown, time], timestep=time), state)
        taken.append(action.item())
    assert taken == pytest.approx([0.2, 0.4, -0.6], abs=0.05)


@pytest.mark.parametrize("bound", [np.inf, float(np.finfo(np.float32).max), 1e6])
def test_bounds_that_say_nothing_give_way_to_the_datas(bound):
    data = la.Episodes.from_arrays(np.zeros((3, 1)), [2.0, 3.0, 6.0], [0, 0, 1])
    code = ActionCode.of(
        replace(data, task=replace(data.task, action_space=Box(-bound, bound, (1,))))
    )
    assert code.encode(data.actions[:3]).tolist() == [[-1], [-0.5], [1]]
    assert code.decode(np.array([[0.5]])).tolist() == [[5]]


def test_cql_says_what_it_lacks():
    with pytest.raises(ValueError, match="rewards="):
        la.CQL(la.Episodes.from_arrays(np.zeros((2, 1)), [0.0, 1.0], [0, 1]))
    with pytest.raises(TypeError, match="continuous"):
        la.CQL(la.Episodes.from_arrays(np.zeros((2, 1)), [0, 1], [0, 1], [1, 1]))


def test_cql_rides_out_a_missing_value():
    model = la.CQL(la.Episodes.from_arrays([1.0, 1.0], [0.0, 1.0], [0, 1], [1, 1])).learn(1)
    assert model.predict(np.array([np.nan]))[0] == model.predict(np.ones(1))[0]


def test_arrays_of_cell_numbers_meet_a_discrete_observation():
    data = la.Episodes.from_arrays([0, 4, 8], [1, 1, 1], [0, 0, 1])
    model = la.DecisionTransformer(data, **TINY).learn(20)
    down = la.evaluate(model, model.wrap(la.env_spec("FrozenLake-v1", is_slippery=False)), 2)
    assert [episode.length for episode in down.episodes] == [3, 3]


def test_actions_that_overshoot_are_refused_with_a_fix_that_works():
    model = la.DecisionTransformer(la.Episodes.from_arrays(np.zeros((2, 3)), [-3.0, 3.0], [0, 1]))
    with pytest.raises(ValueError, match="ClipAction"):
        model.wrap("Pendulum-v1")
    model.wrap(gym.wrappers.ClipAction(gym.make("Pendulum-v1")))


def test_further_data_gets_the_models_goal_coordinates_and_no_others(tmp_path):
    flat = la.Episodes.from_arrays(np.eye(2), [0.0, 1.0], [0, 1])
    la.DecisionTransformer(la.Episodes.load(flat, [0])).save(tmp_path / "model")
    la.load(tmp_path / "model", dataset=flat)
    with pytest.raises(ValueError, match=r"coordinates \(0,\)"):
        la.load(tmp_path / "model", dataset=la.Episodes.load(flat, [1]))


def test_a_model_is_refused_where_other_coordinates_are_the_goal(tmp_path):
    data = la.Episodes.from_arrays(np.eye(3), [0.0, 1.0, 0.0], [0, 0, 1], achieved=[0, 2])
    la.DecisionTransformer(data, **TINY).save(tmp_path / "model")
    model = la.load(tmp_path / "model")
    model.wrap(AsGoalEnv(gym.make("Pendulum-v1"), [0, -1], [0.0, 1.0], 0.1))
    with pytest.raises(ValueError, match=r"coordinates \(0, 2\), not \(2, 0\)"):
        model.wrap(AsGoalEnv(gym.make("Pendulum-v1"), [2, 0], [0.0, 1.0], 0.1))


def test_better_further_data_raises_the_return_that_is_asked_for(tmp_path):
    poor, good = (la.Episodes.from_arrays(np.eye(2), [0.0, 1.0], [0, 1], [r, r]) for r in (1, 5))
    la.DecisionTransformer(poor, **TINY).learn(1).save(tmp_path / "model")
    model = la.load(tmp_path / "model", dataset=good).learn(1)
    assert model.target_return == model.decoder.return_range[1] == 10
    la.CLaP(poor, **TINY).learn(20).save(tmp_path / "model")
    assert la.load(tmp_path / "model", dataset=good).learn(20).planner.target_return == 10


def test_a_count_may_be_written_as_a_whole_float():
    data = la.Episodes.from_arrays(np.eye(2), [0.0, 1.0], [0, 1], [1, 1])
    assert la.DecisionTransformer(data, updates=1e1, **TINY).learn().num_timesteps == 10
    with pytest.raises(ValueError, match="updates must be a whole number"):
        la.DecisionTransformer(data, updates=2.5)


@pytest.mark.parametrize(("first", "further"), [([0, 1], [0, 2]), ([0.0, 1.0], [-1.0, 1.0])])
def test_further_actions_that_the_model_cannot_give_are_refused(tmp_path, first, further):
    first, further = (la.Episodes.from_arrays(np.eye(2), each, [0, 1]) for each in (first, further))
    la.DecisionTransformer(first, **TINY).save(tmp_path / "model")
    with pytest.raises(ValueError, match="go beyond"):
        la.load(tmp_path / "model", dataset=further)


def test_settings_may_be_numpy_arrays(tmp_path):
    data = la.Episodes.from_arrays(np.eye(2), [0.0, 1.0], [0, 1], [1, 1])
    la.CQL(data, net_arch=np.array([4, 4])).save(tmp_path / "model")
    assert la.load(tmp_path / "model").config.net_arch == (4, 4)


def test_a_resumed_run_may_stop_compiling(tmp_path):
    data = la.Episodes.from_arrays(np.eye(2), [0.0, 1.0], [0, 1])
    for choice in ("auto", False):
        model = la.DecisionTransformer(data, compile=choice, **TINY)
        assert model.learn(1, checkpoint=tmp_path / "checkpoint").config.compile == choice


def wandering(origin=0.0, unit=1.0):
    rng = np.random.default_rng(0)
    actions = np.repeat(rng.uniform(-1, 1, (300, 2)), 10, axis=0)
    places = (actions.reshape(30, 100, 2).cumsum(axis=1).reshape(-1, 2) - actions) / 10
    return la.Episodes.from_arrays(
        origin + unit * places, actions, ends_of(30, 100), achieved=[0, 1]
    )


class Plane(gym.Env):
    observation_space = gym.spaces.Dict(
        dict.fromkeys(
            ("observation", "achieved_goal", "desired_goal"), Box(-np.inf, np.inf, (2,), float)
        )
    )
    action_space = Box(-1, 1, (2,))

    def __init__(self, origin=0.0, unit=1.0, hidden=()):
        self.origin, self.unit, self.hidden = origin, unit, hidden

    def reset(self, *, seed=None, options=None):
        self.place, self.time = np.zeros(2), 0
        return self.step(np.zeros(2))[0], {}

    def step(self, action):
        self.place, self.time = self.place + action / 10, self.time + 1
        here, goal = self.origin + self.unit * np.array([self.place, (1, -1)])
        shown = {"observation": here, "achieved_goal": here, "desired_goal": goal}
        if 3 <= self.time < 8:
            shown |= dict.fromkeys(self.hidden, np.full(2, np.nan))
        return shown, 0.0, False, False, {}


def path_of(model, env, steps=12):
    wrapped, state, places = model.wrap(env), None, []
    observation = wrapped.reset()[0]
    for _ in range(steps):
        action, state = model.predict(observation, state)
        observation = wrapped.step(action)[0]
        places.append(env.place)
    return np.array(places)


def brief_clap(data, plan):
    small = la.BridgeConfig(hidden=(16,), batch_size=32)
    return la.CLaP(
        data, plan=plan, bridge=small, landmarks=None, refinement_updates=0, **TINY
    ).learn(300)


@pytest.fixture(scope="module", params=["bridge", "offset"])
def at_the_origin(request):
    return brief_clap(wandering(), request.param)


@pytest.mark.parametrize(("origin", "unit"), [(5.4e6, 1.0), (139.7, 1e-5)])
def test_clap_takes_the_same_path_wherever_the_origin_is(at_the_origin, origin, unit):
    usual = path_of(at_the_origin, Plane())
    assert usual[-1] @ (1, -1) > 0.5
    moved = brief_clap(wandering(origin, unit), at_the_origin.config.plan)
    np.testing.assert_allclose(path_of(moved, Plane(origin, unit)), usual, atol=0.02)


def test_clap_takes_the_same_path_under_a_float64_default(at_the_origin):
    torch.set_default_dtype(torch.float64)
    try:
        path = path_of(brief_clap(wandering(), at_the_origin.config.plan), Plane())
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(path, path_of(at_the_origin, Plane()), atol=0.02)


@pytest.mark.parametrize("hidden", [["desired_goal"], ["observation", "achieved_goal"]])
def test_clap_rides_out_a_missing_goal_or_position(at_the_origin, hidden):
    path = path_of(at_the_origin, Plane(hidden=hidden))
    np.testing.assert_allclose(path, path_of(at_the_origin, Plane()), atol=0.2)


@pytest.mark.parametrize("is_smooth", [True, False])
def test_refinement_runs_only_where_the_dynamics_can_be_imagined(is_smooth):
    data = wandering()
    if not is_smooth:  # The actions no longer explain the moves.
        data = replace(data, actions=np.random.default_rng(1).permutation(data.actions))
    counts = {"updates": 5, "encoder_updates": 5, "pretraining_updates": 0, "refinement_updates": 2}
    model = la.CLaP(data, model_updates=200, landmarks=None, **counts, **TINY).learn()
    assert ("refinement" in model.losses) == is_smooth
