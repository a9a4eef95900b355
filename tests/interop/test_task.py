import dataclasses
import functools
import json
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from helpers import LARGE, python
from minari.dataset.minari_storage import MinariStorage

from latent_agents.data.minari_task import metadata_for, task_of
from latent_agents.interop.access import env_spec, make_env
from latent_agents.interop.fingerprints import fingerprint
from latent_agents.interop.matching import check_matches, check_same
from latent_agents.interop.task import Task
from latent_agents.migrations.task import from_format_1
from latent_agents.wrappers import AllowTransfer

pytestmark = pytest.mark.filterwarnings("ignore:.*now runs on", "ignore:.*WARN")

ID = "FetchCart-v0"


class Cart(gym.Env):
    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, load=1.0, width=5, reward_type="sparse", render_mode=None):
        self.load = load


@dataclasses.dataclass(slots=True)
class Crate:
    mass: float


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for name, kwargs in ((ID, {}), ("HeavyCart-v0", {"load": 9})):
        monkeypatch.setitem(gym.registry, name, EnvSpec(name, Cart, None, False, 9, kwargs=kwargs))


def cart(**kwargs):
    return Task.of(gym.make(ID, **kwargs))


def stored(task):
    return Task.from_json(json.loads(json.dumps(task.to_json())))


@pytest.mark.parametrize(
    "load", [2, "top shelf", None, (1, [2.5]), {"a": np.float32(0.1)}, np.eye(2, dtype=np.int8)]
)
def test_plain_and_numpy_arguments_come_back_from_a_file(load):
    assert repr(stored(cart(load=load)).make().unwrapped.load) == repr(load)


@pytest.mark.parametrize(
    "make",
    [
        float,
        Crate,
        lambda mass: np.full(3, mass),
        lambda mass: torch.full((2,), mass),
        lambda mass: {(0, 1): {mass}},
        lambda mass: functools.partial(np.multiply, mass),
        lambda mass: lambda speed: mass * speed,
        lambda mass: Path(f"{mass}.xml"),
    ],
)
def test_another_value_of_any_kind_is_refused_unless_it_is_meant(make):
    saved, other = stored(cart(load=make(2))), gym.make(ID, load=make(3))
    check_same(saved, cart(load=make(2)), "It")
    with pytest.raises(ValueError, match=r"load=.*AllowTransfer"):
        check_matches(saved, Task.of(other), "It")
    check_same(saved, Task.of(AllowTransfer(other)), "It")


def test_a_fingerprint_is_the_same_in_another_process():
    value = "[{'a', 'b', 'c'}, lambda x: x + 1, object(), range(3)]"
    code = f"from latent_agents.interop.fingerprints import *; print(fingerprint({value}))"
    assert python(code).strip() == fingerprint(eval(value))


def test_a_stated_default_is_no_difference_but_a_registered_argument_is():
    check_same(cart(), cart(load=1, render_mode="rgb_array"), "It")
    for other in (Task.of("HeavyCart-v0"), cart(width=6)):
        with pytest.raises(ValueError, match="same arguments"):
            check_matches(cart(), other, "It")


@pytest.mark.parametrize("change", [{"reward_type": "dense"}, {"max_episode_steps": 5}])
def test_an_episodes_rules_may_change_except_in_a_resumed_run(change):
    check_matches(cart(), cart(**change), "It")
    with pytest.raises(ValueError, match="was made for"):
        check_same(cart(), cart(**change), "It")


def test_the_shipped_planner_meets_its_maze_under_other_rules(shipped):
    check_same(shipped.task, Task.of(env_spec(LARGE, width=64, height=64)), "It")
    for other in ("LatentAgents/GatedMaze-v0", "PointMaze_Large_Diverse_GRDense-v3"):
        check_matches(shipped.task, Task.of(env_spec(other, continuing_task=False)), "It")


@pytest.mark.parametrize(
    "load", ["scene.xml", "os:system", "antigravity", "notes", {"a": ["/etc"]}, Crate(1)]
)
def test_a_file_supplies_nothing_that_could_name_code_or_a_file(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notes").touch()
    task = stored(cart(load=load))
    with pytest.raises(ValueError, match="made with load"):
        task.make()
    assert task.make(load=3).unwrapped.load == 3


def test_arguments_that_an_old_dataset_model_never_held_are_not_held_against_it():
    content = {"kind": "CQL", "task": cart().to_json(), "sections": {}}
    from_format_1(content, {})
    check_matches(Task.from_json(content["task"]), cart(load=3), "It")


def test_bounds_seen_in_arrays_need_only_lie_within_the_envs():
    check_matches(Task(Cart.observation_space, spaces.Box(-0.7, 1, (1,))), cart(), "It")
    with pytest.raises(ValueError, match="its actions lie in"):
        check_matches(Task(Cart.observation_space, spaces.Box(-2, 1, (1,))), cart(), "It")


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([[2, 3]], start=[[1, 0]]),
        spaces.Tuple([spaces.MultiBinary((2, 3)), spaces.Discrete(3, start=-1)]),
        spaces.Box(np.finfo(float).min, np.finfo(float).max, (2,), np.float64),
        spaces.Box(0, np.iinfo(np.uint64).max, (1,), np.uint64),
    ],
)
def test_spaces_come_back_from_a_file(space):
    task = Task(space, space)
    assert stored(task) == task
    check_same(stored(task), task, "It")


def test_an_id_that_only_begins_like_a_known_one_is_unknown():
    assert cart().profile == Task(Cart.observation_space, Cart.action_space).profile


def dataset(folder, env, **metadata):
    storage = MinariStorage.new(folder / "data", env.observation_space, env.action_space)
    storage.update_metadata(
        {"dataset_id": "a-v0", "minari_version": minari.__version__, **metadata}
    )
    return minari.MinariDataset(storage)


def test_arguments_travel_through_a_dataset(tmp_path_factory):
    env = gym.make(ID, load=np.ones(2))
    ours = dataset(tmp_path_factory.mktemp("ours"), env, **metadata_for(Task.of(env)))
    assert task_of(ours) == Task.of(env)
    spec = dataclasses.replace(env.spec, entry_point="absent:Cart", kwargs={"load": "heavy"})
    theirs = dataset(tmp_path_factory.mktemp("theirs"), env, eval_env_spec=spec.to_json())
    assert task_of(theirs).make().unwrapped.load == "heavy"


def test_data_opens_where_its_simulator_is_not_installed(tmp_path, monkeypatch):
    monkeypatch.setitem(gym.registry, ID, spec := EnvSpec(ID, "absent:Cart"))
    task = task_of(dataset(tmp_path, Cart(), env_spec=spec.to_json()))
    check_same(task, stored(task), "It")
    assert task.env_id == ID


def test_a_spec_keeps_gym_makes_own_arguments_from_the_env():
    assert Task.of(env_spec(ID, max_episode_steps=9, disable_env_checker=True)) == cart()


def test_a_mirrored_evaluation_maze_is_turned_back_to_the_recorded_walls(tmp_path):
    wall, recorded = [1] * 5, make_env("PointMaze_UMaze-v3")
    mirrored = [wall, [1, 0, 0, "r", 1], [1, 0, 1, 1, 1], [1, 0, 0, "g", 1], wall]
    named = env_spec("PointMaze_UMaze-v3", maze_map=mirrored)
    specs = {"env_spec": recorded.spec.to_json(), "eval_env_spec": named.to_json()}
    task = task_of(dataset(tmp_path, recorded, **specs))
    assert task.maze == Task.of(task.make()).maze == Task.of(recorded).maze
    start = task.make().reset(seed=0)[0]["achieved_goal"]
    assert task.maze.cell_at(start).tolist() == [1, 1]


def test_the_shortest_time_limit_is_the_tasks():
    limits = [Task.of(gym.wrappers.TimeLimit(gym.make(ID), n)).time_limit for n in (5, 50)]
    assert limits == [5, 9]


def test_a_run_resumes_only_under_the_wrappers_that_changed_its_task():
    watched = gym.wrappers.RecordEpisodeStatistics(gym.make(ID))
    saved = stored(Task.of(gym.wrappers.ClipReward(watched, 0, 1)))
    assert saved.wrappers == ("ClipReward",)
    check_same(saved, Task.of(gym.wrappers.ClipReward(gym.make(ID), 0, 1)), "It")
    with pytest.raises(ValueError, match="under ClipReward"):
        check_same(saved, cart(), "It")


def test_a_vector_env_without_single_envs_is_refused_with_its_fix():
    with pytest.raises(TypeError, match='vectorization_mode="sync"'):
        Task.of(gym.make_vec("CartPole-v1", 2))
