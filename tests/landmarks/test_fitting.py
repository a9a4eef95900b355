import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import rollout
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DDPG, PPO, HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from toy_envs import RoomSteering, WalledRoom, make_room

import latent_agents as la
from latent_agents.envs.controllers import StraightController
from latent_agents.interop.access import env_spec, make_env
from latent_agents.wrappers import LandmarkSubgoalWrapper

ACROSS = {"across": True}
from_agent = la.LandmarkPlanner.from_agent


def crossing(agent, make, planner=None, **options):
    def env():
        return LandmarkSubgoalWrapper(make(), planner) if planner else make()

    return la.evaluate(agent, env, 16, options=ACROSS, **options).success_rate


@pytest.mark.parametrize(("scale", "rewards"), [(0.01, (-1, 0)), (100, (0, 1))])
@pytest.mark.slow
def test_a_frozen_agent_crosses_a_room_in_any_units(scale, rewards):
    def make():
        return make_room(scale=scale, rewards=rewards)

    agent = RoomSteering(scale)
    planner = from_agent(agent, make, seed=0, steps=30_000)
    assert (crossing(agent, make), crossing(agent, make, planner)) == (0, 1)
    assert planner.report.env_steps <= 30_000
    assert planner.report.connected > 0.95
    assert planner.report.planned_success == 1


@pytest.mark.slow
def test_an_agent_that_makes_short_trips_but_cannot_follow_a_route_is_called_weak():
    class Heavy(RoomSteering):  # It can go anywhere but up.
        def predict(self, *args, **kwargs):
            return super().predict(*args, **kwargs)[0].clip(-2, (2, 0)), None

    with pytest.warns(UserWarning):
        assert from_agent(Heavy(), make_room, seed=0, steps=30_000).report.planned_success < 0.8


@pytest.mark.slow
def test_the_same_seed_gives_the_same_planner_whatever_the_global_generators(room_planner):
    np.random.seed(5)
    torch.manual_seed(5)
    again = from_agent(RoomSteering(), make_room, seed=0, steps=30_000)
    assert (again.landmarks == room_planner.landmarks).all()
    assert (again.graph.edge_steps == room_planner.graph.edge_steps).all()
    assert torch.initial_seed() == 5


@pytest.mark.slow
def test_exploration_pushes_out_from_a_single_start():
    snake = ["#######", "#r....#", "#####.#", "#.....#", "#.#####", "#.....#", "#######"]
    maze_map = [[{"#": 1, ".": 0}.get(cell, cell) for cell in row] for row in snake]
    env = env_spec("PointMaze_Large-v3", maze_map=maze_map, max_episode_steps=600)
    planner = from_agent(StraightController(), env, seed=0, steps=150_000)
    far = {"goal_cell": (5, 5)}
    assert (
        la.evaluate(StraightController(), env, 10, planner=planner, options=far).success_rate == 1
    )


def test_a_dataset_teaches_routes(maze_data):
    planner = la.LandmarkPlanner.from_dataset(maze_data, seed=0)
    env, agent = "PointMaze_UMaze-v3", StraightController()
    assert la.evaluate(agent, env, 20, pairs="hard").success_rate == 0
    assert la.evaluate(agent, env, 20, planner=planner, pairs="hard").success_rate == 1


class Dense(WalledRoom):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.linalg.norm(self.as_point(achieved_goal - desired_goal), axis=-1)

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, False, self.steps >= 150, {}


@pytest.mark.slow
def test_a_dense_reward_needs_and_works_with_reached():
    with pytest.raises(ValueError, match="Pass reached="):
        from_agent(RoomSteering(), Dense)
    planner = from_agent(
        RoomSteering(),
        Dense,
        0,
        steps=30_000,
        reached=lambda a, d: Dense().compute_reward(a, d, {}) > -0.4,
    )
    assert crossing(RoomSteering(), Dense, planner) == 1


def test_a_reward_that_ignores_the_goal_stops_fitting():
    class Deaf(WalledRoom):
        def compute_reward(self, achieved_goal, desired_goal, info):
            return np.zeros(np.shape(achieved_goal)[:-1])

    with pytest.raises(ValueError, match="does not change the rewards"):
        from_agent(RoomSteering(), Deaf)


class OffsetRoom(WalledRoom):
    """Its ``observation`` is the offset to the goal."""

    def _observe(self):
        return super()._observe() | {"observation": self.goal - self.point}


class OffsetSteering:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return (8 * observation["observation"]).clip(-2, 2), None


@pytest.mark.slow
def test_a_goal_held_in_a_second_form_needs_and_works_with_the_hook(tmp_path):
    def make():
        return gym.wrappers.TimeLimit(OffsetRoom(), 150)

    def with_goal(observation, goal):
        observation["observation"][:] = WalledRoom().as_point(goal - observation["achieved_goal"])
        return observation

    with pytest.raises(ValueError, match=r"does not change the agent's actions.*with_goal="):
        from_agent(OffsetSteering(), make)
    planner = from_agent(OffsetSteering(), make, 0, steps=30_000, with_goal=with_goal)
    assert crossing(OffsetSteering(), make, planner) == 1
    planner.save(tmp_path / "planner")
    with pytest.raises(ValueError, match="with_goal"):
        LandmarkSubgoalWrapper(make(), tmp_path / "planner")
    env = LandmarkSubgoalWrapper(make(), tmp_path / "planner", with_goal=with_goal)
    assert rollout(OffsetSteering(), env, 150, options=ACROSS)[-1][2]["is_success"]


@pytest.mark.slow
def test_a_weak_agent_is_called_weak_and_left_unchanged():
    agent = PPO("MultiInputPolicy", make_env("PointMaze_UMaze-v3"), seed=0)
    before = copy.deepcopy(agent.policy.state_dict())
    with pytest.warns(UserWarning, match="too weak to plan for"):
        from_agent(agent, "PointMaze_UMaze-v3", seed=0, steps=20_000)
    torch.testing.assert_close(agent.policy.state_dict(), before, rtol=0, atol=0)
    with pytest.raises(TypeError, match="PPO has no Q-critic"):
        from_agent(agent, "PointMaze_UMaze-v3", reachability="critic")


@pytest.mark.slow
def test_a_stock_her_critic_under_vec_normalize_gives_a_working_planner():
    def make():
        return make_room(ends_on_success=False)

    statistics = VecNormalize(DummyVecEnv([make] * 8), norm_reward=False)
    settings = {
        "learning_starts": 8000,
        "gamma": 0.95,
        "tau": 0.05,
        "policy_kwargs": {"net_arch": [64, 64]},
    }
    agent = DDPG(
        "MultiInputPolicy",
        statistics,
        replay_buffer_class=HerReplayBuffer,
        buffer_size=30_000,
        seed=0,
        **settings,
    )
    agent.learn(24_000)
    mean = statistics.obs_rms["desired_goal"].mean.copy()
    planner = from_agent(agent, make, 0, steps=30_000, reachability="critic", normalize=statistics)
    assert crossing(agent, make, planner, normalize=statistics) >= 0.8
    assert crossing(agent, make, normalize=statistics) <= 0.5
    assert (statistics.obs_rms["desired_goal"].mean == mean).all()
    statistics.clip_obs = 1.0
    with pytest.warns(UserWarning, match="VecNormalize clips"):
        crossing(agent, make, planner, normalize=statistics)


@pytest.mark.slow
def test_planning_does_no_harm_where_the_goal_is_in_plain_sight():
    env, agent = "PointMaze_Open-v3", StraightController()
    planner = from_agent(agent, env, seed=0, steps=60_000)
    bare, planned = (la.evaluate(agent, env, 50, planner=each) for each in (None, planner))
    assert planned.at_end == bare.at_end == 1
    assert planned.mean_steps_to_goal <= 1.1 * bare.mean_steps_to_goal


def test_fitting_refuses_an_env_that_is_already_planned_for(room_planner):
    with pytest.raises(ValueError, match="LandmarkSubgoalWrapper already"):
        from_agent(RoomSteering(), lambda: LandmarkSubgoalWrapper(make_room(), room_planner))


@pytest.mark.slow
def test_a_planner_fitted_outside_a_time_feature_runs_inside_it():
    planner = from_agent(
        RoomSteering(), lambda: TimeFeatureWrapper(make_room(), 150), 0, steps=30_000
    )
    env = TimeFeatureWrapper(LandmarkSubgoalWrapper(make_room(), planner), 150)
    assert rollout(RoomSteering(), env, 150, options=ACROSS)[-1][2]["is_success"]
