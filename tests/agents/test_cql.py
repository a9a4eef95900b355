import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import needs_cuda
from stable_baselines3.common.evaluation import evaluate_policy
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import latent_agents as la
from latent_agents.agents.cql.learner import Networks, values

SMALL = {
    "net_arch": (32, 32),
    "batch_size": 128,
    "actor_learning_rate": 3e-3,
    "learning_rate": 3e-3,
}


class Ledge(gym.Env):
    """Two steps. The second pays the first one's action, unless that went over the edge at 3."""

    observation_space = gym.spaces.Box(-9, 9, (2,))
    action_space = gym.spaces.Box(0, 6, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(2, np.float32)
        return self.state, {}

    def step(self, action):
        ended, place = self.state
        self.state = np.float32([1, action[0]])
        reward = float(ended * (place if place <= 3 else -5))
        return self.state, reward, bool(ended), False, {"success": reward > 0}


class Timid:
    """Stays well short of the edge, so that the data suggests that more is always better."""

    rng = np.random.default_rng(0)

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return self.rng.uniform(0.2, 2.4, (1, 1)).astype(np.float32), None


@pytest.fixture(scope="module")
def data():
    return la.collect("tests/ledge-v0", Ledge(), Timid(), steps=600)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.slow
def test_it_beats_the_data_and_only_its_penalty_keeps_it_off_the_edge(data, device, tmp_path):
    def learn(penalty):
        settings = {"penalty": penalty, "target_gap": None, "device": device, **SMALL}
        la.CQL(data, seed=0, **settings).learn(1200).save(tmp_path / "model")
        return la.evaluate(la.load(tmp_path / "model", device="cpu"), Ledge(), 1).mean_return

    assert learn(0.2) > 1.7  # The data's mean is 1.3.
    assert learn(0.0) == -5


@pytest.mark.slow
def test_a_learned_factor_holds_the_gap_at_its_target(data):
    def gap(target):
        model = la.CQL(data, seed=0, penalty=0.3, target_gap=target, **SMALL).learn(800)
        return model.networks.log_gap_factor.item()

    assert gap(-2.0) > 1 > -1 > gap(20.0)


def test_densities_are_those_of_a_squashed_normal():
    networks, states = Networks(la.CQLConfig(), 3, 2), torch.randn(5, 3)
    actions, log_densities = networks.act(states, torch.randn(4, 5, 2).clamp(-2, 2))
    mean, log_std = networks.actor(states).chunk(2, -1)
    squashed = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    torch.testing.assert_close(log_densities, squashed.log_prob(actions).sum(-1), atol=1e-3, rtol=0)
    one = networks.critics[1](torch.cat([states[2], actions[3, 2]]))[0]
    torch.testing.assert_close(values(networks.critics, states, actions)[1, 3, 2], one)


@pytest.mark.filterwarnings("ignore:.*Monitor")
def test_it_runs_under_sb3_on_goal_envs_and_a_saved_one_acts_alike(maze_data, tmp_path):
    model = la.CQL(maze_data, seed=0, **SMALL).learn(20)
    model.save(tmp_path / "model")
    env = model.task.make(max_episode_steps=20)
    assert evaluate_policy(model, env, 2, return_episode_rewards=True)[1] == [20, 20]
    seen = env.reset(seed=0)[0]
    np.testing.assert_array_equal(
        la.load(tmp_path / "model").predict(seen)[0], model.predict(seen)[0]
    )
    assert (model.predict(seen, deterministic=False)[0] != model.predict(seen)[0]).all()
