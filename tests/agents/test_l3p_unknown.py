"""L3P in envs that no profile knows: objects, vehicles and walkers."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from toy_envs import make_room

import latent_agents as la
from latent_agents.agents.l3p.probing import preset_for
from latent_agents.interop.access import make_env
from latent_agents.interop.batching import as_vec_env
from latent_agents.interop.task import Task
from latent_agents.networks.features import Rows
from latent_agents.networks.touch import TouchFeatures
from latent_agents.wrappers import AsGoalEnv

ORDER = np.random.default_rng(0).permutation(25)


def unknown(env_id, order=slice(None)):
    env = gym.wrappers.TimeLimit(make_env(env_id).unwrapped, 50)
    env.unwrapped.spec = None

    def shuffled(seen):
        return seen | {"observation": seen["observation"][order]}

    return gym.wrappers.TransformObservation(env, shuffled, env.observation_space)


def far_goals(env):
    env.unwrapped.target_offset = np.array([0.4, 0, 0])
    return env


@pytest.mark.parametrize(
    ("make", "preset"),
    [
        (lambda: unknown("FetchPush-v4", ORDER), "object"),
        (lambda: unknown("FetchSlide-v4", ORDER), "sliding"),
        (lambda: far_goals(unknown("FetchPush-v4")), "object"),
        (lambda: unknown("FetchReach-v4"), "default"),
        (lambda: unknown("PointMaze_Large-v3"), "default"),
        (lambda: unknown("HandReach-v3"), "posture"),
        (lambda: make_room(scale=1e-6), "default"),
        (lambda: unknown("LatentAgents/AntMaze-UMaze-v0"), "legged"),
        (lambda: AsGoalEnv(gym.make("Pendulum-v1"), [0, 1], [1.0, 0.0], 0.1), "indirect"),
        (lambda: gym.wrappers.TimeLimit(make_room(), 2), "default"),
    ],
)
def test_the_preset_follows_from_how_actions_move_the_goal(make, preset):
    env = make()
    assert preset_for(Task.of(env), as_vec_env(env, 1)) == preset


def test_an_env_that_takes_much_memory_gets_fewer_copies_unless_they_are_asked_for(monkeypatch):
    def make(megabytes):
        env = make_room()
        env.ballast = np.ones(megabytes * 10**6, np.uint8)
        return env

    monkeypatch.setattr("latent_agents.interop.batching._MOST_BYTES", 200e6)
    assert la.L3P("MultiInputPolicy", lambda: make(0)).n_envs == 16
    assert la.L3P("MultiInputPolicy", lambda: make(40)).n_envs == 4
    assert la.L3P("MultiInputPolicy", lambda: make(40), n_envs=5).n_envs == 5


def test_a_registered_env_gets_as_few_copies_again_when_they_seem_to_cost_nothing(monkeypatch):
    monkeypatch.setattr("latent_agents.interop.batching._FEWER", {})
    with monkeypatch.context() as patch:
        patch.setattr("latent_agents.interop.batching._is_full", lambda copies, _: copies == 2)
        assert as_vec_env("Pendulum-v1", 8, frugal=True).num_envs == 2
    assert as_vec_env("Pendulum-v1", 8, frugal=True).num_envs == 2
    assert as_vec_env("Pendulum-v1", 8).num_envs == 8
    assert as_vec_env("CartPole-v1", 8, frugal=True).num_envs == 8


def pushes(origin, with_hand):
    """Return rows of a hand that wanders, and shoves an object when it is within 0.1 of it."""
    rng, hands, objects = np.random.default_rng(0), [], []
    for _ in range(100):
        hand, thing = rng.uniform(-0.5, 0.5, (2, 2))
        for move in rng.normal(0, 0.08, (30, 2)):
            hands.append(hand + origin)
            objects.append(thing + origin)
            hand = hand + move
            thing = thing + move * (np.linalg.norm(hand - thing) < 0.1)
    hands, objects = np.array(hands), np.array(objects)
    parts = [rng.normal(size=3000), objects[:, 0], hands[:, 1], objects[:, 1], hands[:, 0]]
    states = np.column_stack(parts if with_hand else [*parts[:2], *rng.normal(size=(3, 3000))])
    return {"observation": states, "achieved_goal": objects, "desired_goal": objects + 0.2}


@pytest.mark.parametrize("origin", [0, 5e6])
@pytest.mark.parametrize("with_hand", [True, False])
def test_the_hand_is_found_and_its_way_counts_unless_the_object_is_at_its_goal(origin, with_hand):
    rows, features = pushes(origin, with_hand), TouchFeatures(5, 2, 15)
    features.measure(np.full(2, 0.01), rows["achieved_goal"], rows["observation"])
    columns = (rows[key] for key in ("achieved_goal", "desired_goal", "observation"))
    features.measure_rows(Rows(*columns, np.zeros((3000, 2)), np.arange(29, 3000, 30)))
    assert features.hand[features.contact > 0].tolist() == [4, 2] * with_hand

    here, goal, state = (
        torch.tensor(rows[key][:1]) for key in ("achieved_goal", "desired_goal", "observation")
    )
    carry, way = (
        (offset / features.strides.std).norm() for offset in (goal - here, state[:, [4, 2]] - here)
    )
    assert features(here, goal, state)[0, 0].item() == pytest.approx(
        float(carry + way * with_hand), rel=1e-5
    )
    assert features(here, here, state)[0, 0] == 0


@pytest.mark.slow
def test_defaults_learn_to_push_with_shuffled_observations(tmp_path):
    def make():
        return unknown("FetchPush-v4", ORDER)

    la.L3P("MultiInputPolicy", make, seed=0).learn(32_000).save(tmp_path / "model")
    model = la.load(tmp_path / "model")
    assert ORDER[model.policy.features.hand].tolist() == [0, 1, 2]
    # A cube that is never touched is at its goal in one episode of fifteen.
    assert la.evaluate(model, lambda: model.wrap(make()), 32).success_rate >= 0.5
