import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from helpers import LARGE, assert_same, large, rollout
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_agents.envs.controllers import StraightController
from latent_agents.interop.access import env_spec, has_wrapper, make_env
from latent_agents.interop.batching import as_vec_env, borrowed
from latent_agents.interop.point_batch import PointMazeVecEnv
from latent_agents.interop.task import Task
from latent_agents.wrappers import ReturnToGoWrapper, VecReturnToGoWrapper
from latent_agents.wrappers.guided import wrap_any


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


def dead_motor(env):
    env.unwrapped.model.actuator_gear[:] = 0
    return env


def moves(envs):
    start = envs.reset()["achieved_goal"]
    return (
        (envs.step(np.ones((envs.num_envs, 2)))[0]["achieved_goal"] != start).any(axis=1).tolist()
    )


def test_an_env_is_stepped_as_given_and_said_so(caplog):
    env = dead_motor(large())
    assert as_vec_env(env, 8).envs == [env] and "as given" in caplog.text
    assert moves(as_vec_env(env, 8)) == [False]


def test_what_a_function_or_a_registered_creator_changes_is_in_every_env():
    spec = EnvSpec("Dead-v0", lambda: dead_motor(large().unwrapped), max_episode_steps=9)
    for source in (lambda: dead_motor(large()), spec):
        assert moves(as_vec_env(source, 3)) == [False] * 3


def test_ids_and_specs_of_point_mazes_are_simulated_in_one_batch():
    for source in (LARGE, f"latent_agents:{LARGE}", env_spec(LARGE, continuing_task=False)):
        assert isinstance(as_vec_env(source, 3), PointMazeVecEnv)


def test_a_function_that_gives_one_env_again_gives_a_batch_of_one():
    env = gym.make("Pendulum-v1")
    assert as_vec_env(lambda: env, 4).envs == [env]


def test_only_envs_that_were_made_for_a_batch_are_closed(monkeypatch):
    env, closed = gym.make("Pendulum-v1"), []
    monkeypatch.setattr(type(env.unwrapped), "close", lambda self: closed.append(self))
    with borrowed(env_spec("Pendulum-v1", g=3.0), 3) as envs, borrowed(env, 3):
        assert envs.get_attr("g") == [3.0] * 3
    assert len(closed) == 3 and env.unwrapped not in closed


@pytest.mark.parametrize(
    "touch",
    [
        dead_motor,
        lambda env: env.get_wrapper_attr("model"),
        lambda env: env.set_wrapper_attr("continuing_task", False),
        lambda env: setattr(env, "step", None),
        lambda env: env.reset(),
    ],
)
def test_a_wrapped_id_is_multiplied_only_until_something_touches_it(shipped, touch):
    inner = shipped.wrap(LARGE)
    outer = wrap_any(inner, ReturnToGoWrapper, VecReturnToGoWrapper, 1.0)
    assert Task.of(outer).env_id == LARGE and as_vec_env(outer, 3).num_envs == 3
    touch(inner)
    assert as_vec_env(inner, 3).num_envs == as_vec_env(outer, 3).num_envs == 1


def test_a_wrapped_id_is_an_ordinary_wrapped_env(shipped):
    env = shipped.wrap(LARGE)
    runs = (rollout(shipped, each, 20) for each in (env, shipped.wrap(large())))
    for ours, theirs in zip(*runs, strict=True):
        assert_same(ours[0], theirs[0])
    assert (env.plans[0].goal == ours[2]["task_goal"]).all()
    assert env.spec.additional_wrappers[-1].name == "LandmarkSubgoalWrapper"


class Counter(gym.Env):
    """Returns the same array and the same info every time."""

    observation_space = action_space = gym.spaces.Box(0, 9, (1,))

    def __init__(self):
        self.info = {"count": np.zeros(1, np.float32)}

    def reset(self, **_):
        self.info["count"][0] = 0
        return self.info["count"], self.info

    def step(self, action):
        self.info["count"] += 1
        return self.info["count"], 1e9 + 0.25, True, False, self.info


@pytest.mark.parametrize("source", [Counter, DummyVecEnv([Counter])])
def test_a_last_step_survives_an_env_that_reuses_its_arrays_and_infos(source):
    envs = as_vec_env(source, 1)
    envs.reset()
    first, rewards, _, (info,) = envs.step(np.zeros((1, 1)))
    assert (first.item(), info["terminal_observation"].item(), info["count"].item()) == (0, 1, 1)
    assert rewards.item() == 1e9 + 0.25


@pytest.mark.parametrize("batch", [lambda make: make(), lambda make: DummyVecEnv([make])])
def test_wrappers_are_known_by_class_and_not_by_name(batch):
    class Logbook(Monitor):
        pass

    namesake = type("Monitor", (gym.Wrapper,), {})
    assert has_wrapper(batch(lambda: gym.Wrapper(Logbook(Counter()))), Monitor)
    assert not has_wrapper(batch(lambda: namesake(Counter())), Monitor)
