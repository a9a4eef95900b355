import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.registration import EnvSpec
from helpers import LARGE, assert_same, large
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_agents.envs.controllers import StraightController
from latent_agents.interop.access import make_env
from latent_agents.interop.batching import as_vec_env, borrowed
from latent_agents.interop.point_batch import PointMazeVecEnv


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        (LARGE, {}),
        ("PointMaze_OpenDense-v3", {"reset_target": True}),
        ("PointMaze_Open-v3", {"continuing_task": False}),
        ("LatentAgents/Maze2D-UMaze-v0", {}),
    ],
)
def test_the_batched_maze_is_the_ordinary_one(env_id, kwargs):
    def make():
        return make_env(env_id, max_episode_steps=120, **kwargs)

    ours, theirs = PointMazeVecEnv(make(), 4), DummyVecEnv([make] * 4)
    for envs in (ours, theirs):
        envs.seed(3)
        envs.set_options([{"reset_cell": (1, 2)}, {}, {}, {"goal_cell": (1, 1)}])
    observation = theirs.reset()
    assert_same(ours.reset(), observation)
    rng, successes = np.random.default_rng(0), 0
    for _ in range(300):  # Through walls' contacts, the speed limit, new goals and resets.
        actions = StraightController().predict(observation)[0] + rng.normal(0, 0.5, (4, 2))
        got, (observation, rewards, dones, infos) = ours.step(actions), theirs.step(actions)
        assert_same(got[0], observation, 1e-6)
        np.testing.assert_allclose(got[1], rewards, atol=1e-6)
        assert (got[2] == dones).all()
        for mine, other in zip(got[3], infos, strict=True):
            assert_same(
                mine.pop("terminal_observation", {}), other.pop("terminal_observation", {}), 1e-6
            )
            assert mine == other
            successes += other["success"]
    assert successes > 0


def test_changes_to_the_users_model_reach_the_batch():
    env = large()
    env.unwrapped.model.actuator_gear[:] = 0
    envs = as_vec_env(env, 3)
    start = envs.reset()["achieved_goal"]
    assert (envs.step(np.ones((3, 2)))[0]["achieved_goal"] == start).all()


def test_a_foreign_wrapper_is_stepped_as_given_and_said_so(caplog):
    env = gym.wrappers.TransformAction(large(), lambda action: -action, None)
    assert [each.env for each in as_vec_env(env, 8).envs] == [env]
    assert "as given" in caplog.text


def test_other_registered_envs_are_copied_and_only_the_copies_closed(monkeypatch):
    env, closed = gym.make("Pendulum-v1", g=3.0), []
    monkeypatch.setattr(type(env.unwrapped), "close", lambda self: closed.append(self))
    with borrowed(env, 3) as envs:
        assert envs.get_attr("g") == [3.0] * 3
    assert len(closed) == 3  # Two copies, and one that the env was compared with.
    assert env.unwrapped not in closed


def set_gravity(env):
    env.unwrapped.model.opt.gravity[2] = -1


CHANGES = [
    ("FetchReach-v4", set_gravity),
    ("AntMaze_UMaze-v5", set_gravity),
    ("LatentAgents/Adroit-Door-v0", lambda env: env.unwrapped.model.jnt_range.fill(0)),
    ("FetchReach-v4", lambda env: setattr(env.unwrapped, "reward_type", "dense")),
    ("FetchReach-v4", lambda env: env.unwrapped.initial_qpos.fill(0.1)),
    ("FetchReach-v4", lambda env: setattr(env.unwrapped, "compute_reward", lambda *_: 1.0)),
    ("AntMaze_UMaze-v5", lambda env: setattr(env.unwrapped.ant_env, "_ctrl_cost_weight", 9.0)),
    ("LatentAgents/AntMaze-UMaze-v0", lambda env: env.unwrapped.maze.unique_goal_locations.pop()),
    ("Pendulum-v1", lambda env: env.action_space.high.fill(1)),
    ("Pendulum-v1", lambda env: (env.spec, setattr(env, "_max_episode_steps", 7))),
]


@pytest.mark.parametrize(("env_id", "change"), CHANGES)
def test_a_used_env_is_copied_but_a_changed_one_is_not(env_id, change):
    env = make_env(env_id)
    env.reset(seed=1)
    for _ in range(5):
        env.step(env.action_space.sample())
    assert as_vec_env(env, 2).num_envs == 2
    change(env)
    assert as_vec_env(env, 2).num_envs == 1


def test_an_env_that_draws_its_layout_when_it_is_made_is_not_copied():
    class Windy(PendulumEnv):
        def __init__(self):
            super().__init__()
            self.wind = np.random.default_rng().normal(size=2)

    assert as_vec_env(gym.make(EnvSpec("Windy-v0", Windy)), 2).num_envs == 1


def test_the_last_observation_survives_an_env_that_reuses_its_array():
    class Counter(gym.Env):
        observation_space = action_space = gym.spaces.Box(0, 9, (1,))
        count = np.zeros(1, np.float32)

        def reset(self, **_):
            self.count[0] = 0
            return self.count, {}

        def step(self, action):
            self.count += 1
            return self.count, 0.0, True, False, {}

    envs = as_vec_env(Counter(), 1)
    envs.reset()
    assert envs.step(np.zeros((1, 1)))[3][0]["terminal_observation"] == 1
