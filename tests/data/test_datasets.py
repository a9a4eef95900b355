import json
import shutil
from types import SimpleNamespace

import gymnasium as gym
import minari
import numpy as np
import pytest
from helpers import large
from minari.data_collector import EpisodeBuffer
from minari.storage import get_dataset_path
from stable_baselines3 import SAC
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import latent_agents as la
from latent_agents.data.episodes import Episodes
from latent_agents.data.minari_io import write_dataset
from latent_agents.envs.controllers import StraightController
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task

FLAT = Task(gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(-1, 1, (1,)))


def episode(rewards, **changes):
    steps = len(rewards)
    fields = {
        "observations": np.zeros((steps + 1, 1)),
        "actions": np.zeros((steps, 1)),
        "rewards": np.array(rewards),
    }
    return SimpleNamespace(id=7, terminations=[False] * steps, **(fields | changes))


def test_scripted_data_is_like_the_public_data(maze_data):
    dataset = minari.load_dataset(maze_data)
    episodes = list(dataset)
    assert dataset.total_steps == 30_000
    assert dataset.total_steps / len(episodes) == pytest.approx(75, rel=0.1)
    assert sum(each.rewards.sum() != 1 for each in episodes) <= 3  # A cut-off tail for each env.
    first, second = (each.observations for each in episodes[:2])
    assert (first["observation"][-1] == second["observation"][0]).all()
    assert (second["desired_goal"][0] != second["desired_goal"][1]).all()


def test_recorded_actions_lead_to_the_recorded_observations(maze_data):
    recorded, env = minari.load_dataset(maze_data)[3], make_env("PointMaze_UMaze-v3")
    env.reset()
    env.unwrapped.point_env.set_state(*np.split(recorded.observations["observation"][0], 2))
    replayed = [env.step(action)[0]["observation"] for action in recorded.actions]
    np.testing.assert_allclose(replayed, recorded.observations["observation"][1:], atol=1e-6)


def test_the_stale_first_goal_is_replaced_on_reading(maze_data):
    data = Episodes.load(maze_data)
    goals = data.observations["desired_goal"]
    assert (goals == goals[data.per_row(data.ends)]).all()
    assert data.task.maze == Task.of(make_env("PointMaze_UMaze-v3")).maze


def test_a_filtered_dataset_keeps_its_filter(maze_data):
    short = minari.load_dataset(maze_data).filter_episodes(lambda each: len(each) < 40)
    assert Episodes.load(short).lengths.tolist() == [len(each) for each in short]
    with pytest.raises(ValueError, match="no episodes"):
        la.CLaP(short.filter_episodes(lambda each: False))


def test_a_dataset_is_read_from_a_copy_of_its_folder(maze_data, tmp_path):
    copy = shutil.copytree(get_dataset_path(maze_data), tmp_path / "copy")
    assert Episodes.load(copy).lengths.sum() == 30_000


def test_returns_to_go_stay_inside_episodes():
    data = Episodes.join([episode([1, 2, 3]), episode([10])], FLAT)
    assert data.returns_to_go().tolist() == [6, 5, 3, 0, 10, 0]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (episode([]), "Episode 7 is empty"),
        (episode([0, np.nan]), "Episode 7 has non-finite values in rewards"),
        (
            episode([0], observations=np.array([[0], [np.inf]])),
            "Episode 7 has non-finite values in observation",
        ),
        (episode([0, 0], actions=np.zeros((2, 3))), "Episode 7 is misaligned"),
    ],
)
def test_bad_episodes_are_named(bad, message):
    with pytest.raises(ValueError, match=message):
        Episodes.join([episode([1]), bad], FLAT)


def test_a_stored_episode_without_its_last_observation_is_named():
    buffers = [
        EpisodeBuffer(
            observations=np.zeros((rows, 1)),
            actions=np.zeros((3, 1)),
            rewards=[0] * 3,
            terminations=[0] * 3,
            truncations=[0] * 3,
        )
        for rows in (4, 3, 4)
    ]
    write_dataset("tests/short-v0", buffers, FLAT, None, None, "test")
    with pytest.raises(ValueError, match="Episode 1 is misaligned"):
        la.DecisionTransformer("tests/short-v0")


class Random:
    def __init__(self, env):
        self.space = env.action_space

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.array([self.space.sample() for _ in episode_start]), None


@pytest.mark.parametrize("name", ["shipped", "shipped_clap"])
@pytest.mark.filterwarnings("ignore:.*now runs on")
def test_recording_through_monitor_and_a_planner_keeps_the_task(request, name):
    agent = request.getfixturevalue(name)
    env = Monitor(agent.wrap(large(max_episode_steps=60)))
    dataset = minari.load_dataset(la.collect(f"tests/{name}-v0", env, agent, steps=150).id)
    assert Task.of(dataset.recover_environment()) == Task.of(large(max_episode_steps=60))
    assert [len(each) for each in dataset] == [60, 60, 30]
    assert all(np.ptp(each.observations["desired_goal"], axis=0).max() == 0 for each in dataset)


@pytest.mark.parametrize("env_id", ["AntMaze_UMaze-v5", "FetchReach-v4"])
def test_every_stored_info_has_a_row_for_the_reset(env_id):
    env = make_env(env_id, max_episode_steps=5)
    for each in la.collect(f"tests/{env_id[:5]}-v0", env, Random(env), steps=12, infos=True):
        assert {len(column) for column in each.infos.values()} == {len(each) + 1}


def test_a_failed_collect_leaves_nothing_and_an_id_is_never_overwritten(monkeypatch, maze_data):
    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    before = sorted(get_dataset_path().rglob("*"))
    monkeypatch.setattr("latent_agents.data.minari_hdf5._write", full_disk)
    with pytest.raises(OSError, match="No space"):
        la.collect("tests/failed-v0", large(), StraightController(), steps=100)
    with pytest.raises(FileExistsError, match="already exists"):
        la.collect(maze_data, large())
    assert sorted(get_dataset_path().rglob("*")) == before


@pytest.mark.parametrize("name", ["maze", "x/maze-v0", "../maze-v0"])
def test_a_malformed_id_is_explained(name):
    with pytest.raises(ValueError, match="not a Minari id"):
        la.CLaP(name)


def test_an_id_that_is_not_local_is_downloaded(monkeypatch, maze_data):
    def stand_in(dataset_id):
        if dataset_id != "remote/umaze-v0":
            raise ConnectionError("offline")
        shutil.copytree(get_dataset_path(maze_data), get_dataset_path(dataset_id))

    monkeypatch.setattr(minari, "download_dataset", stand_in)
    assert Episodes.load("remote/umaze-v0").lengths.sum() == 30_000
    with pytest.raises(FileNotFoundError, match=r"could not be downloaded \(offline\)"):
        Episodes.load("remote/other-v0")


def test_opening_a_dataset_runs_no_code_that_it_names(maze_data, tmp_path):
    shutil.copytree(get_dataset_path(maze_data), get_dataset_path("tests/marked-v0"))
    file = get_dataset_path("tests/marked-v0") / "data" / "metadata.json"
    metadata = json.loads(file.read_text())
    spec = json.loads(metadata["env_spec"]) | {
        "entry_point": "os:mkdir",
        "kwargs": {"path": str(tmp_path / "ran")},
    }
    metadata |= dict.fromkeys(("env_spec", "eval_env_spec"), json.dumps(spec))
    file.write_text(json.dumps(metadata))
    assert Episodes.load("tests/marked-v0").lengths.sum() == 30_000
    del metadata["action_space"]
    file.write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match="would run the code"):
        Episodes.load("tests/marked-v0")
    assert not (tmp_path / "ran").exists()


def test_the_seed_and_the_step_count_hold_on_a_users_vec_env():
    envs = DummyVecEnv([lambda: make_env("PointMaze_UMaze-v3")] * 16)
    agent = SAC("MultiInputPolicy", envs, buffer_size=16)
    one, other = (Episodes.load(la.collect(f"tests/sac-v{n}", envs, agent, 98)) for n in range(2))
    assert one.lengths.sum() == 98
    assert (one.actions == other.actions).all()
    with pytest.raises(ValueError, match="without VecNormalize"):
        la.collect("tests/sac-v2", VecNormalize(envs), agent, 98)
