import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import rollout
from toy_envs import WalledRoom, make_room

import latent_agents as la
from latent_agents.interop.agents import as_agent

ROOM = WalledRoom()
PAIRS = spaces.Box(-9, 9, (2,))


def offset(observation):
    return ROOM.as_point(observation["desired_goal"] - observation["achieved_goal"])


class Normalises:
    """Written for one observation: on a batch, it divides by the norm of them all."""

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return 2 * offset(observation) / np.linalg.norm(offset(observation)), None


class BrakesLate:
    """Acts alike on batches until an env nears its goal."""

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        gain = 0.5 if np.abs(offset(observation)).max() < 0.6 else 8
        return gain * offset(observation), None


class Smooths:
    """Keeps its memory in itself, beside something that cannot be copied."""

    def __init__(self):
        self.lock = threading.Lock()

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        if state is None:
            self.last = 0
        self.last = 0.8 * self.last + Normalises().predict(observation)[0] / 5
        return self.last, "running"


class CountsInState:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        steps = state or 0
        return [8 * float(offset(observation)[0]), 2 if steps < 30 else -1], steps + 1


@pytest.mark.parametrize("kind", [Normalises, BrakesLate, Smooths, CountsInState])
def test_an_agent_for_one_observation_does_in_a_batch_what_it_does_alone(kind):
    for record in la.evaluate(kind(), make_room, 6).episodes:
        assert record.length == len(rollout(kind(), make_room(), 150, record.seed)) - 1


def test_an_agent_that_takes_batches_is_given_them():
    shapes = []
    agent = SimpleNamespace(predict=lambda seen: shapes.append(seen.shape) or (2 * seen, None))
    actor, batch, state = as_agent(agent, PAIRS), np.arange(100.0).reshape(50, 2), None
    for _ in range(4):
        actions, state = actor.predict(batch, state)
    assert (actions == 2 * batch).all() and shapes.count((50, 2)) == 4 and len(shapes) < 25


@pytest.mark.parametrize(
    "predict", [lambda seen: seen[:, ::-1], lambda seen: seen.reshape(4, 2)[:, ::-1]]
)
def test_an_agent_that_takes_only_batches_works(predict):
    batch = np.arange(8.0).reshape(4, 2)
    agent = SimpleNamespace(predict=predict, lock=threading.Lock())
    assert (as_agent(agent, PAIRS).predict(batch)[0] == batch[:, ::-1]).all()


def test_a_stochastic_agent_draws_other_noise_for_each_env():
    class Noisy:
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def predict(self, observation, *_, **__):
            return self.rng.normal(size=observation.shape), None

    assert len(np.unique(as_agent(Noisy(), PAIRS).predict(np.zeros((8, 2)))[0])) == 16


def test_a_torch_module_acts_in_evaluation_mode_and_is_left_as_it_was():
    module = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.Dropout())
    batch = np.arange(10.0).reshape(5, 2)
    actions = as_agent(module, PAIRS).predict(batch)[0]
    assert module[2].training and module[1].num_batches_tracked == 0
    np.testing.assert_allclose(actions, module.eval()(torch.tensor(batch).float()).detach())


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (lambda seen: seen["position"], "failed on .* KeyError: 'position'"),
        (lambda seen: np.zeros(3), r"returned float64 of shape \(3,\)"),
        (lambda seen: None, "must return an action"),
        ("model.zip", "An agent is"),
    ],
)
def test_a_faulty_agent_is_told_the_cause(agent, message):
    with pytest.raises((TypeError, ValueError), match=message):
        la.evaluate(agent, make_room, 2)


def test_a_sequence_model_behind_a_users_predict_acts_as_it_does_itself(shipped_clap):
    class Forwards:
        def __init__(self, model):
            self.model = model

        def predict(self, *args, **kwargs):
            return self.model.predict(*args, **kwargs)

    env = shipped_clap.wrap(shipped_clap.task.spec(max_episode_steps=30))
    assert la.evaluate(Forwards(shipped_clap), env, 6) == la.evaluate(shipped_clap, env, 6)
