"""What ``collect`` stores is what happened, and it is kept whatever ends the run."""

import os
import signal

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from helpers import python
from minari.storage import get_dataset_path

import latent_agents as la
from latent_agents.data import minari_io
from latent_agents.interop.access import env_spec, make_env

UMAZE = "PointMaze_UMaze-v3"
VECTOR = spaces.Box(-1, 1, (2,), np.float64)
IMAGE = spaces.Box(0, 255, (32, 32, 3), np.uint8)


@pytest.fixture(autouse=True)
def no_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


class Noise(gym.Env):
    """Returns random values in one info dict and array, spoils its actions, and keeps a log."""

    def __init__(self, observation_space=VECTOR, action_space=VECTOR, fault=None, offset=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.fault, self.log, self.steps = fault, [], 0
        self.info = {"inner": {"place": np.zeros(2)}}

    def reset(self, seed=None, options=None):
        self.log.append({key: [] for key in ("seen", "action", "reward", "place", "count")})
        return self.show(), self.info

    def step(self, action):
        self.steps += 1
        if self.fault and self.steps == 8:
            raise self.fault
        self.log[-1]["action"].append(np.array(action))
        self.log[-1]["reward"].append(reward := 0 if self.steps == 1 else 1 / 3 + self.steps)
        if isinstance(action, np.ndarray):
            action[:] = 0
        return self.show(), reward, len(self.log[-1]["reward"]) == 3, False, self.info

    def show(self):
        self.info["inner"]["place"] += 0.1
        self.info.update(count=self.steps if self.steps < 2 else self.steps / 7, text="no number")
        self.info["ragged"] = np.zeros(self.steps)
        self.log[-1]["place"].append(self.info["inner"]["place"].copy())
        self.log[-1]["count"].append(self.info["count"])
        self.log[-1]["seen"].append(seen := self.observation_space.sample())
        return seen


def at_random(env):
    return lambda observation: env.action_space.sample()


def assert_identical(stored, rows):
    if isinstance(stored, dict | tuple):
        for key in stored if isinstance(stored, dict) else range(len(stored)):
            assert_identical(stored[key], [row[key] for row in rows])
    else:
        np.testing.assert_array_equal(stored, np.array(rows), strict=True)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (IMAGE, spaces.Discrete(5, start=-2)),
        (spaces.Box(0, 255, (40, 40), np.uint8), spaces.Box(-1, 1, (2, 3), np.float32)),
        (spaces.Discrete(9), spaces.MultiDiscrete([3, 4])),
        (spaces.Box(2**60, 2**61, (2,), np.int64), spaces.MultiBinary(3)),
        (spaces.Tuple([spaces.Discrete(3), VECTOR]), spaces.Tuple([spaces.Discrete(2)] * 2)),
        (
            spaces.Dict(
                camera=IMAGE,
                half=spaces.Box(-1, 1, (3,), np.float16),
                flag=spaces.Box(0, 1, (2,), bool),
                one=spaces.Box(-1, 1, (), np.float64),
            ),
            VECTOR,
        ),
    ],
)
def test_what_is_stored_reads_back_bit_for_bit(observations, actions):
    env = Noise(observations, actions)
    la.collect("tests/noise-v0", gym.wrappers.TimeLimit(env, 3), at_random(env), 8, infos=True)
    episodes = list(minari.load_dataset("tests/noise-v0"))
    for episode, log in zip(episodes, env.log, strict=True):
        assert_identical(episode.observations, log["seen"])
        assert_identical(episode.actions, log["action"])
        assert_identical(episode.rewards, log["reward"])
        assert_identical(episode.infos["inner"]["place"], log["place"])
        assert_identical(episode.infos["count"], log["count"])
        assert episode.infos.keys() == {"inner", "count"}
    assert [(e.terminations[-1], e.truncations[-1]) for e in episodes] == [(1, 1), (1, 1), (0, 1)]


@pytest.mark.parametrize("fault", [ZeroDivisionError(), KeyboardInterrupt()])
def test_the_steps_before_an_error_or_ctrl_c_are_kept(fault):
    env = Noise(fault=fault)
    with pytest.raises(type(fault)) as raised:
        la.collect("tests/part-v0", env, at_random(env), 100)
    assert raised.value.__notes__ == ["The 7 steps so far are kept as tests/part-v0."]
    assert [len(episode) for episode in minari.load_dataset("tests/part-v0")] == [3, 3, 1]


def test_ctrl_c_waits_for_the_writing_and_a_rival_run_costs_no_steps(monkeypatch):
    def disturbed(*arguments):
        get_dataset_path("tests/all-v0").mkdir()
        os.kill(os.getpid(), signal.SIGINT)
        return write(*arguments)

    env, write = Noise(), minari_io.write_episodes
    monkeypatch.setattr(minari_io, "write_episodes", disturbed)
    with pytest.raises(KeyboardInterrupt), pytest.warns(match="this is tests/all-v1"):
        la.collect("tests/all-v0", env, at_random(env), 10)
    assert minari.load_dataset("tests/all-v1").total_steps == 10


@pytest.mark.parametrize(
    ("space", "steps", "message"),
    [
        (spaces.Dict({"a/b": VECTOR}), 9, "without a slash"),
        (IMAGE, 10**13, "No space for"),
    ],
)
def test_what_cannot_be_stored_fails_before_the_first_step(space, steps, message):
    env = Noise(space)
    with pytest.raises((ValueError, OSError), match=message):
        la.collect("tests/never-v0", env, at_random(env), steps)
    assert not env.log and not list(get_dataset_path().rglob(".draft*"))


def test_a_draft_lies_in_its_namespace_and_any_later_run_clears_a_dead_one(tmp_path):
    def act(observation):
        drafts.update(path.parent.name for path in tmp_path.rglob(".draft*"))
        return np.zeros(2)

    drafts = set()  # A namespace may be a link to another disk, which no rename reaches.
    la.collect("one/noise-v0", Noise(), act, 1)
    (tmp_path / "one/.draft-0123abcd").mkdir()
    la.collect("other/noise-v0", Noise(), act, 1)
    assert drafts == {"one", "other"} and not list(tmp_path.rglob(".draft*"))


def test_an_env_registered_by_class_or_made_with_arrays_is_stored(monkeypatch):
    monkeypatch.setitem(gym.registry, "Noise-v0", gym.envs.registration.EnvSpec("Noise-v0", Noise))
    for number, arguments in enumerate(({}, {"offset": np.ones(2)})):
        env = gym.make("Noise-v0", disable_env_checker=True, **arguments)
        dataset = la.collect(f"tests/made-v{number}", env, at_random(env), 5)
        task = la.Episodes.load(dataset).task
        assert task.spec().kwargs.keys() == arguments.keys()


def test_a_recovered_env_has_the_wrappers_that_shaped_the_data():
    env = gym.wrappers.ClipReward(gym.make("Pendulum-v1"), -0.5, 0.0)
    recovered = la.collect("tests/clipped-v0", env, at_random(env), 5).recover_environment()
    assert isinstance(recovered, gym.wrappers.ClipReward)


@pytest.mark.slow
def test_a_full_disk_is_one_error_and_leaves_no_draft(tmp_path):
    code = """
import resource, latent_agents as la
for limit in (100, 3_000, 20_000, 100_000, 200_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        la.collect("tests/full-v0", "PointMaze_UMaze-v3" if limit > 1e4 else "Pendulum-v1",
                   "shortest" if limit > 1e4 else lambda seen: [0.0], 2500)
    except OSError as error:
        print(error.strerror)
"""
    assert python(code) == "File too large\n" * 5
    assert {file.name for file in tmp_path.rglob("*")} <= {"tests", "namespace_metadata.json"}


@pytest.mark.parametrize("as_object", [False, True])
def test_the_scripted_controller_drives_the_users_env_for_its_rewards(as_object):
    env = make_env(UMAZE, reward_type="dense")
    env.unwrapped.model.actuator_gear[:] *= 0.5 if as_object else 1
    source = env if as_object else env_spec(UMAZE, reward_type="dense")
    episodes = list(la.collect("tests/dense-v0", source, steps=600))
    assert len(episodes) > 3 and not env.unwrapped.reset_target
    for episode in episodes:
        env.reset()
        seen = episode.observations
        env.unwrapped.point_env.set_state(*np.split(seen["observation"][0], 2))
        replayed = [env.step(action)[0]["observation"] for action in episode.actions]
        np.testing.assert_allclose(replayed, seen["observation"][1:], atol=1e-5)
        away = np.linalg.norm(seen["achieved_goal"] - seen["desired_goal"], axis=1)
        np.testing.assert_allclose(episode.rewards, np.exp(-away[1:]), rtol=1e-12)


def test_a_maze_object_with_one_goal_is_toured_and_then_has_that_goal_again():
    env = make_env(UMAZE, maze_map=[[1] * 5, [1, "r", 0, "g", 1], [1] * 5])
    goals = la.Episodes.load(la.collect("tests/tour-v0", env, steps=600)).part("desired_goal")
    assert set(goals[:, 0].round()) == {-1, 0, 1}
    assert {env.reset(seed=seed)[0]["desired_goal"][0].round() for seed in range(9)} == {1}
