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


def normalized():
    return VecNormalize(DummyVecEnv([large]))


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
        (SAC, normalized, HER, "trained under VecNormalize"),
        (
            SAC,
            lambda: VecNormalize(DummyVecEnv([large]), norm_obs_keys=["observation"]),
            HER,
            "trained under VecNormalize",
        ),
        (A2C, normalized, {}, "trained under VecNormalize"),
    ],
)
def test_a_zip_that_cannot_be_rebuilt_shows_the_python_route(
    tmp_path, algorithm, make, kwargs, cause
):
    with pytest.raises(ModelFileError, match=rf"(?s){cause}.*from_agent\(agent, env, normalize="):
        load_sb3_zip(saved(tmp_path, algorithm, make(), **kwargs), Task.of(large()))


def test_statistics_beside_a_zip_are_not_ignored(tmp_path):
    path = saved(tmp_path, SAC, **HER)
    normalized().save(tmp_path / "vec_normalize.pkl")
    with pytest.raises(ModelFileError, match="lies beside it"):
        load_sb3_zip(path, Task.of(large()))
