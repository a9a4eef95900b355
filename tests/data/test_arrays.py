import pickle
import tracemalloc

import gymnasium as gym
import h5py
import numpy as np
import pytest

import latent_agents as la
from latent_agents.wrappers import AsGoalEnv

SEEN = np.arange(15.0).reshape(5, 3)
ACTED = np.float32([[-1], [0.5], [2], [0], [1]])
ENDS = np.array([0, 0, 1, 0, 1], bool)
EARNED = np.array([1.0, 2, 4, 10, 20])


def save(path, **arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
        return path
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def test_every_step_is_kept_with_its_last_reward():
    data = la.Episodes.from_arrays(SEEN, ACTED, ENDS, EARNED)
    assert data.lengths.tolist() == [3, 2]
    assert data.observations["observation"][:, 0].tolist() == [0, 3, 6, 6, 9, 12, 12]
    assert data.actions[:, 0].tolist() == [-1, 0.5, 2, 0, 0, 1, 0]
    assert data.returns_to_go().tolist() == [7, 6, 4, 0, 30, 20, 0]
    assert data.task.action_space == gym.spaces.Box(-1, 2, (1,))
    assert not data.task.has_goals and not data.terminated.any()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8, np.int64, bool])
def test_values_keep_their_dtype_and_bits(dtype):
    seen = np.asfortranarray((SEEN * np.pi).astype(dtype))
    kept = la.Episodes.from_arrays(seen, ACTED, ENDS).observations["observation"]
    assert kept[[0, 1, 2, 4, 5]].tobytes() == seen.tobytes()


def test_achieved_makes_goal_data_whose_goals_are_where_it_ended():
    data = la.Episodes.from_arrays(SEEN.tolist(), ACTED[:, 0], ENDS * 1.0, achieved=[-1, 0])
    assert data.task.has_goals and data.achieved == (2, 0)
    assert data.observations["achieved_goal"][1].tolist() == [5, 3]
    assert data.part("desired_goal").tolist() == [[8, 6]] * 4 + [[14, 12]] * 3


def test_integers_are_choices_and_an_env_supplies_the_spaces():
    choices = np.array([0, 0, 0, 0, 0])
    assert la.Episodes.from_arrays(SEEN, choices + 2, ENDS).task.action_space.n == 3
    env = gym.make("CartPole-v1")
    task = la.Episodes.from_arrays(np.zeros((5, 4)), choices, ENDS, env=env).task
    assert (task.env_id, task.action_space.n) == ("CartPole-v1", 2)
    with pytest.raises(ValueError, match="actions has 2 in row 0"):
        la.Episodes.from_arrays(np.zeros((5, 4)), choices + 2, ENDS, env=env)
    with pytest.raises(ValueError, match="CartPole-v1 has"):
        la.Episodes.from_arrays(SEEN, choices, ENDS, env=env)


def test_flat_arrays_take_a_goal_env_and_loaded_episodes_an_id():
    env = AsGoalEnv(gym.make("Pendulum-v1"), [0, 1], [1.0, 0.0], 0.1)
    data = la.Episodes.from_arrays(SEEN, ACTED, ENDS, achieved=[0, 1], env=env)
    assert data.task.observation_space == env.observation_space and data.achieved == (0, 1)
    with pytest.raises(ValueError, match="'achieved_goal': 1"):
        la.Episodes.from_arrays(SEEN, ACTED, ENDS, achieved=[0], env=env)
    data = la.Episodes.load(la.Episodes.from_arrays(SEEN, ACTED, ENDS), [2], env="Pendulum-v1")
    assert data.task.has_goals and data.task.action_space == env.action_space


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"observations": np.where(SEEN == 10, np.nan, SEEN)},
            "observations is not finite in row 3",
        ),
        ({"observations": {"a": SEEN[1:]}}, r"observations\['a'\] has 4 rows, but actions has 5"),
        ({"observations": [SEEN[:3], SEEN[3:]]}, "np.concatenate"),
        ({"observations": {"achieved_goal": SEEN, "state": SEEN}}, "a part named observation"),
        ({"ends": [0, 0, 2, 0, 4]}, "ends must be true or false in each row, but row 2"),
        ({"rewards": SEEN}, "rewards needs one value in each row"),
        ({"actions": SEEN.astype(int)}, "astype"),
        ({"achieved": [0, 3]}, "indices below 3"),
        ({"achieved": [0.5]}, "indices below 3"),
        ({"achieved": [1, -2]}, "different indices"),
        ({"achieved": []}, "indices below 3"),
        ({"next_observations": SEEN[:, :2]}, "next_observations has"),
    ],
)
def test_a_bad_array_is_named_with_its_row(change, message):
    with pytest.raises(ValueError, match=message):
        la.Episodes.from_arrays(**{"observations": SEEN, "actions": ACTED, "ends": ENDS} | change)


def test_ogbenchs_terminals_only_mark_ends(tmp_path):
    path = save(tmp_path / "a.npz", observations=SEEN, actions=ACTED, terminals=ENDS, qpos=SEEN)
    data = la.Episodes.load(str(path), achieved=[0])
    assert data.lengths.tolist() == [3, 2] and not data.terminated.any()


@pytest.mark.parametrize(
    ("name", "for_good", "other"),
    [
        ("a.hdf5", "terminals", "timeouts"),
        ("a.npz", "terminals", "truncations"),
        ("a.npz", "terminations", "ends"),
    ],
)
def test_d4rls_timeouts_terminals_and_next_observations(tmp_path, name, for_good, other):
    marks = {for_good: [0, 1, 0, 0, 0], other: [0, 0, 0, 1, 0]}
    arrays = {"observations": SEEN, "next_observations": SEEN + 100, "actions": ACTED}
    data = la.Episodes.load(save(tmp_path / name, rewards=EARNED[:, None], **arrays, **marks))
    assert data.lengths.tolist() == [2, 2, 1]
    assert data.terminated.tolist() == [True, False, False]
    assert data.observations["observation"][data.ends, 0].tolist() == [103, 109, 112]


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
def test_unmarked_timeouts_show_in_the_next_observations_of_a_dict(tmp_path, name):
    seen, following = np.float32(SEEN / 7), (SEEN + 3 + 50 * ENDS[:, None]) / 7
    arrays = {"actions": ACTED, "terminals": np.zeros(5)}
    for key in ("observation", "achieved_goal"):
        arrays |= {f"observations/{key}": seen, f"next_observations/{key}": following}
    data = la.Episodes.load(save(tmp_path / name, **arrays))
    assert data.lengths.tolist() == [3, 2] and data.task.has_goals


class Marks:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    marked = np.array([Marks(tmp_path / "ran")] * 5)
    save(tmp_path / "a.npz", observations=marked, actions=ACTED, terminals=ENDS)
    (tmp_path / "b.npz").write_bytes(pickle.dumps(marked))
    for name in ("a.npz", "b.npz"):
        with pytest.raises(ValueError, match="plain arrays"):
            la.Episodes.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_missing_file_or_array_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no data file at play\.npz"):
        la.Episodes.load("play.npz")
    with pytest.raises(ValueError, match="but holds obs, actions"):
        la.Episodes.load(save(tmp_path / "a.npz", obs=SEEN, actions=ACTED))


def test_reading_takes_about_twice_the_arrays_size(tmp_path):
    seen, acted = np.zeros((200_000, 29), np.float32), np.zeros((200_000, 8), np.float32)
    ends = np.arange(200_000) % 200 == 199
    path = save(tmp_path / "a.npz", observations=seen, actions=acted, terminals=ends)
    la.Episodes.from_arrays(SEEN, ACTED, ENDS)
    tracemalloc.start()
    la.Episodes.load(path, achieved=[0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (seen.nbytes + acted.nbytes)


def test_dones_that_are_no_time_outs_end_for_good(tmp_path):
    arrays = {"observations": SEEN, "actions": ACTED, "dones": ENDS, "timeouts": [0, 0, 0, 0, 1]}
    data = la.Episodes.load(save(tmp_path / "data.npz", **arrays))
    assert data.terminated.tolist() == [True, False]
