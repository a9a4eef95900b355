import ctypes

import mujoco
import numpy as np
import pytest
from helpers import LARGE
from stable_baselines3.common.vec_env import SubprocVecEnv
from toy_envs import make_room

from latent_agents.interop.access import env_spec, make_env
from latent_agents.interop.accidents import VecAccidents
from latent_agents.interop.batching import as_vec_env


def overpowered(env):
    env.unwrapped.model.actuator_gear[:] *= 1e12
    return env


def point_batch(limit):
    envs = as_vec_env(env_spec(LARGE, limit), 2)
    overpowered(envs.template)
    return envs


def in_turn(limit):
    return as_vec_env(overpowered(make_env(LARGE, max_episode_steps=limit)), 1)


def in_workers(limit):
    return SubprocVecEnv([lambda: overpowered(make_env(LARGE, max_episode_steps=limit))], "fork")


@pytest.mark.parametrize("limit", [1, 50], ids=["last step", "midway"])
@pytest.mark.parametrize("make", [point_batch, in_turn, in_workers])
def test_a_blow_up_stops_the_very_step(make, limit):
    handler, envs = mujoco.get_mju_user_warning(), VecAccidents(make(limit), None)
    envs.reset()
    envs.step(np.zeros((envs.num_envs, 2)))
    with pytest.raises(FloatingPointError, match="blown up"):
        envs.step(np.ones((envs.num_envs, 2)))
    envs.close()
    assert mujoco.get_mju_user_warning() is handler


def test_a_blow_up_is_noticed_under_a_c_handler_such_as_dm_controls():
    earlier = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(ctypes.CFUNCTYPE(None, ctypes.c_char_p)(print))
    try:
        test_a_blow_up_stops_the_very_step(in_turn, 50)
    finally:
        mujoco.set_mju_user_warning(earlier)


def test_only_resets_from_outside_disturb_and_the_env_is_left_as_it_was():
    env = make_room()
    envs = VecAccidents(as_vec_env(env, 1), None)
    with envs.watching():
        envs.reset()
        for _ in range(150):
            envs.step(np.zeros((1, 2)))
            assert not envs.disturbed
        env.reset()
        assert envs.disturbed
    assert "reset" not in vars(env.unwrapped)
