import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward
from stable_baselines3.common.vec_env import SubprocVecEnv
from toy_envs import RoomSteering, WalledRoom, make_room

import latent_agents as la
from latent_agents.interop.arrival import infer_arrival
from latent_agents.interop.arrival_check import VecArrivalCheck
from latent_agents.interop.batching import as_vec_env
from latent_agents.interop.task import Task
from latent_agents.wrappers import ReturnToGoWrapper


def rescaled(env, scale):
    return TransformObservation(env, lambda seen: {k: v * scale for k, v in seen.items()}, None)


def shifted(env, by):
    return TransformReward(env, lambda reward: reward + by)


def outcomes(agent, make):
    return [record.steps_to_goal for record in la.evaluate(agent, make, 8).episodes]


@pytest.fixture(scope="module")
def truth():
    found = outcomes(RoomSteering(), make_room)
    assert None in found and any(found)
    return found


@pytest.mark.parametrize("scale", [1 / 8, 8])
@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: ReturnToGoWrapper(env, 0)])
def test_real_rewards_overrule_a_test_in_other_units(truth, scale, wrap):
    assert outcomes(RoomSteering(scale), lambda: wrap(rescaled(make_room(), scale))) == truth


@pytest.mark.parametrize(("rewards", "by"), [((-1, 0), 1), ((0, 1), -1)])
def test_shifted_rewards_do_not_overrule_it(truth, rewards, by):
    assert outcomes(RoomSteering(), lambda: shifted(make_room(rewards=rewards), by)) == truth


def steer_under_check(make, scale=1):
    envs = as_vec_env(make, 8)
    envs = VecArrivalCheck(envs, infer_arrival(envs, Task.of(envs)))
    envs.seed(0)
    observation, arrivals = envs.reset(), 0
    for _ in range(300):
        observation, rewards, *_ = envs.step(RoomSteering(scale).predict(observation)[0])
        arrivals += np.sum(rewards > 0)
    return arrivals


def test_learning_stops_on_a_test_that_real_steps_deny():
    with pytest.raises(ValueError, match=r"compute_reward.*units"):
        steer_under_check(lambda: rescaled(make_room(), 1 / 8), 1 / 8)
    assert steer_under_check(lambda: shifted(make_room(ends_on_success=False), 1)) > 100


class ReadsInfos(gym.Wrapper):
    def step(self, action):
        return *super().step(action)[:4], {"slack": 0.0}

    def compute_reward(self, achieved, desired, info):
        return self.env.compute_reward(achieved, desired, {}) + [each["slack"] for each in info]


class ReadsOneInfo(ReadsInfos):
    def compute_reward(self, achieved, desired, info):
        return self.env.compute_reward(achieved, desired, {}) + info["slack"]


@pytest.mark.parametrize("kind", [ReadsInfos, ReadsOneInfo])
def test_a_reward_that_reads_info_is_given_a_real_one(truth, kind):
    def make():
        return TimeLimit(kind(WalledRoom()), 150)

    assert outcomes(RoomSteering(), make) == truth
    assert outcomes(RoomSteering(), lambda: ReturnToGoWrapper(make(), 0)) == truth
    envs, goals = (
        as_vec_env(make, 2),
        WalledRoom().as_goal(np.array([[0.39, 0], [0.41, 0], [0, 0]])),
    )
    assert infer_arrival(envs, Task.of(envs))(goals[:2], goals[[2, 2]]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda a, d, info: float(np.linalg.norm(a - d) < 1), "axis=-1"),
        (lambda a, d, info: info["absent"], "compute_reward failed.*reached="),
    ],
)
def test_a_faulty_reward_is_told_the_cause(reward, message):
    env = gym.Wrapper(make_room())
    env.compute_reward = reward
    with pytest.raises(ValueError, match=message):
        la.evaluate(RoomSteering(), env, 1)


def test_a_worker_whose_reward_reads_info_survives_being_asked():
    envs = SubprocVecEnv([lambda: ReadsInfos(WalledRoom())], "fork")
    assert infer_arrival(envs, Task.of(envs)).rewards == (-1, 0)
    envs.close()
