import gymnasium as gym
import numpy as np
import pytest
from helpers import LARGE, assert_same, large
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_agents.envs.access import make_env
from latent_agents.envs.batching import as_vec_env, borrowed
from latent_agents.envs.controllers import StraightController
from latent_agents.envs.point_batch import PointMazeVecEnv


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
    assert as_vec_env(env, 8).envs == [env]
    assert "as given" in caplog.text


def test_other_registered_envs_are_copied_and_only_the_copies_closed(monkeypatch):
    env, closed = gym.make("Pendulum-v1", g=3.0), []
    monkeypatch.setattr(type(env.unwrapped), "close", lambda self: closed.append(self))
    with borrowed(env, 3) as envs:
        assert envs.get_attr("g") == [3.0] * 3
    assert len(closed) == 3  # Two copies, and one that the env was compared with.
    assert env.unwrapped not in closed
