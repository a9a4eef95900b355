import base64
import copy
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import large
from sb3_contrib import TQC
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from latent_agents.interop.sb3_zip import load_sb3_zip
from latent_agents.interop.task import Task
from latent_agents.storage import ModelFileError

HER = {"replay_buffer_class": HerReplayBuffer, "buffer_size": 1000, "learning_starts": 1000}
TANH = {"policy_kwargs": {"activation_fn": torch.nn.Tanh, "net_arch": {"pi": [8], "qf": [9, 9]}}}


def saved(folder, algorithm, env=None, **kwargs):
    algorithm("MultiInputPolicy", env or large(), seed=0, **copy.deepcopy(kwargs)).learn(8).save(
        folder / "model.zip"
    )
    return folder / "model.zip"


@pytest.mark.parametrize(
    ("algorithm", "kwargs"),
    [
        (SAC, HER),
        (SAC, HER | TANH),
        (SAC, HER | {"use_sde": True}),
        (TD3, HER | TANH),
        (DDPG, HER),
        (PPO, {"n_steps": 8, "batch_size": 8}),
        (
            PPO,
            {
                "n_steps": 8,
                "batch_size": 8,
                "use_sde": True,
                "policy_kwargs": {"activation_fn": torch.nn.ReLU},
            },
        ),
        (A2C, {}),
    ],
)
def test_a_zip_acts_exactly_as_under_its_own_load(tmp_path, algorithm, kwargs):
    path, env = saved(tmp_path, algorithm, **kwargs), large()
    ours, theirs = load_sb3_zip(path, Task.of(env)), algorithm.load(path, env)
    for seed in range(5):
        observation = env.reset(seed=seed)[0]
        actions = [agent.predict(observation, deterministic=True)[0] for agent in (ours, theirs)]
        np.testing.assert_array_equal(*actions)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_in_a_zip_is_unpickled(tmp_path):
    with zipfile.ZipFile(saved(tmp_path, SAC, **HER)) as original:
        data, weights = json.loads(original.read("data")), original.read("policy.pth")
    for field in data.values():
        if isinstance(field, dict) and ":serialized:" in field:
            field[":serialized:"] = base64.b64encode(pickle.dumps(Touch(tmp_path / "ran"))).decode()
    with zipfile.ZipFile(tmp_path / "marked.zip", "w") as marked:
        marked.writestr("data", json.dumps(data))
        marked.writestr("policy.pth", weights)
    assert load_sb3_zip(tmp_path / "marked.zip", Task.of(large())).gamma == 0.99
    assert not (tmp_path / "ran").exists()


class Custom(CombinedExtractor):
    pass


@pytest.mark.parametrize(
    ("algorithm", "make", "kwargs", "cause"),
    [
        (TQC, large, HER, "sb3_contrib"),
        (
            SAC,
            large,
            HER | {"policy_kwargs": {"features_extractor_class": Custom}},
            "features_extractor_class",
        ),
        (
            SAC,
            lambda: gym.wrappers.RescaleAction(large(), np.float32(-2), np.float32(2)),
            HER,
            "another action_space",
        ),
    ],
)
def test_a_zip_that_cannot_be_rebuilt_shows_the_python_route(
    tmp_path, algorithm, make, kwargs, cause
):
    with pytest.raises(ModelFileError, match=rf"(?s){cause}.*from_agent\(agent, env, normalize="):
        load_sb3_zip(saved(tmp_path, algorithm, make(), **kwargs), Task.of(large()))


def in_float32():
    return gym.wrappers.DtypeObservation(gym.wrappers.FlattenObservation(large()), np.float32)


@pytest.mark.parametrize(
    ("algorithm", "make", "keys", "cause"),
    [
        (SAC, large, None, "it was trained under"),
        (SAC, large, ["observation"], "it was trained under"),
        (A2C, large, None, "it was trained under"),
        (TD3, in_float32, None, "does not tell whether"),
    ],
)
def test_a_normalised_agent_runs_only_with_its_statistics(tmp_path, algorithm, make, keys, cause):
    env, path = make(), tmp_path / "model"
    statistics = VecNormalize(DummyVecEnv([make]), norm_obs_keys=keys)
    policy = "MultiInputPolicy" if make is large else "MlpPolicy"
    small = {} if algorithm is A2C else {"buffer_size": 20}
    theirs = algorithm(policy, statistics, seed=0, **small).learn(10)
    theirs.save(path)
    with pytest.raises(ModelFileError, match=f"{cause}.*--normalize"):
        load_sb3_zip(path, Task.of(env))
    statistics.observation_space.sample()  # A space that has a generator pickles that too.
    statistics.save(tmp_path / "stats.pkl")
    seen = env.reset(seed=0)[0]
    for normalize, inputs in (
        (tmp_path / "stats.pkl", statistics.normalize_obs(seen)),
        (False, seen),
    ):
        ours = load_sb3_zip(path, Task.of(env), normalize).predict(seen, deterministic=True)
        np.testing.assert_array_equal(ours[0], theirs.predict(inputs, deterministic=True)[0])


def test_statistics_beside_a_zip_are_not_ignored_and_run_no_code(tmp_path):
    path, file = saved(tmp_path, SAC, **HER), tmp_path / "stats.pkl"
    statistics = VecNormalize(DummyVecEnv([large]))
    statistics.note = Touch(tmp_path / "ran")
    statistics.save(file)
    with pytest.raises(ModelFileError, match="lies beside it"):
        load_sb3_zip(path, Task.of(large()))
    load_sb3_zip(path, Task.of(large()), file)
    assert not (tmp_path / "ran").exists()
    VecNormalize(DummyVecEnv([in_float32])).save(file)
    with pytest.raises(ModelFileError, match="is for observations of"):
        load_sb3_zip(path, Task.of(large()), file)


def test_harmless_keys_are_passed_over(tmp_path):
    with zipfile.ZipFile(saved(tmp_path, SAC, **HER)) as original:
        data, weights = json.loads(original.read("data")), original.read("policy.pth")
    data["policy_kwargs"] |= {"device": "cuda", "normalize_images": False, "sde_net_arch": None}
    with zipfile.ZipFile(tmp_path / "older.zip", "w") as older:
        older.writestr("data", json.dumps(data))
        older.writestr("policy.pth", weights)
    seen, task = large().reset(seed=0)[0], Task.of(large())
    agents = (load_sb3_zip(tmp_path / name, task) for name in ("older", "model"))
    np.testing.assert_array_equal(*(agent.predict(seen, deterministic=True)[0] for agent in agents))
