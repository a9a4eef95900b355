import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from helpers import ACROSS, LARGE, SHIPPED, assert_same, large, rollout
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common import env_checker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize
from toy_envs import make_room

import latent_agents as la
from latent_agents.envs.controllers import StraightController
from latent_agents.interop.access import make_env
from latent_agents.interop.batching import as_vec_env
from latent_agents.wrappers import (
    GoalBridgeWrapper,
    LandmarkSubgoalWrapper,
    VecGoalBridgeWrapper,
    VecLandmarkSubgoalWrapper,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*now runs on", "ignore:.*WARN")

CLAP = "clap/maze2d-large"
STACKS = {
    "landmarks": lambda env: LandmarkSubgoalWrapper(env, SHIPPED),
    "legs": lambda env: LandmarkSubgoalWrapper(env, SHIPPED, reward="subgoal"),
    "both": lambda env: GoalBridgeWrapper(LandmarkSubgoalWrapper(env, CLAP), CLAP, sample=True),
    "injected": lambda env: GoalBridgeWrapper(env, CLAP, inject="goal"),
}


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_gymnasiums_checker_passes_and_the_spec_survives_json(stack):
    env = stack(large())
    check_env(env, skip_render_check=True)
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    for ours, theirs in zip(
        *(rollout(StraightController(), e, 30) for e in (env, rebuilt)), strict=True
    ):
        assert_same(ours[0], theirs[0])


def test_sb3s_checker_passes_with_subgoal_rewards():
    env_checker.check_env(STACKS["legs"](large()))


def test_sending_a_used_planner_to_another_process_leaves_it_whole():
    planner = la.load(SHIPPED).planner
    before = rollout(StraightController(), LandmarkSubgoalWrapper(large(), planner), 30)
    planner.graph.reachability.share_memory()  # As a pipe or a queue does.
    litter = [torch.full((size,), torch.nan) for size in range(1, 9) for _ in range(200)]
    after = rollout(StraightController(), LandmarkSubgoalWrapper(large(), planner), 30)
    del litter
    for old, new in zip(before, after, strict=True):
        assert_same(old[0], new[0])


@pytest.mark.slow
def test_sb3_runs_it_in_other_processes(shipped):
    kwargs = {
        "wrapper_class": LandmarkSubgoalWrapper,
        "wrapper_kwargs": {"planner": shipped.planner},
    }
    envs = make_vec_env(
        lambda: large(continuing_task=False), 2, 0, vec_env_cls=SubprocVecEnv, **kwargs
    )
    assert evaluate_policy(shipped, envs, 4)[0] == 1
    assert la.evaluate(shipped, envs, 3, pairs="hard").success_rate == 1
    envs.close()


def test_only_the_observed_goal_changes(shipped):
    env, plain = shipped.wrap(large()), large()
    assert env.observation_space == plain.observation_space
    seen = rollout(shipped, env, 500, options=ACROSS)
    goal = plain.reset(seed=0, options=ACROSS)[0]["desired_goal"]
    assert (env.unwrapped.goal == goal).all()
    for observation, reward, info in seen:
        assert observation in env.observation_space
        assert (info["task_goal"] == goal).all()
        assert (
            info["is_success"]
            == reward
            == (np.linalg.norm(observation["achieved_goal"] - goal) <= 0.45)
        )
        assert info["on_subgoal"] == (observation["desired_goal"] != goal).any()
        assert {k: np.shape(v) for k, v in info.items()} == {
            k: np.shape(v) for k, v in seen[0][2].items()
        }
    assert seen[0][2]["on_subgoal"] and seen[-1][2]["is_success"]


def test_a_new_goal_is_planned_for_from_the_first_observation_that_shows_it(shipped):
    env = shipped.wrap(large(reset_target=True))
    observation, info = env.reset(seed=1)
    for _ in range(2):
        old_goal, reward = info["task_goal"], 0
        while not reward:
            observation, reward, _, truncated, info = env.step(shipped.predict(observation)[0])
            assert not truncated
        assert info["is_success"] and (info["task_goal"] == old_goal).all()
        observation, reward, _, _, info = env.step(np.zeros(2))
        route = env.plans[0].route
        assert (route[-1] == env.unwrapped.goal).all() and (route[-1] != old_goal).any()
        assert (route[0] == observation["desired_goal"]).all() and not info["is_success"]


def test_compute_reward_is_batched_and_stateless():
    env = STACKS["both"](large())
    achieved, desired = np.random.default_rng(0).normal(0, 0.3, (2, 64, 2))
    rewards = env.compute_reward(achieved, desired, [{}] * 64)
    assert rewards.shape == (64,) and 0 < rewards.mean() < 1
    assert rewards.tolist() == [
        env.compute_reward(*pair, {}) for pair in zip(achieved, desired, strict=True)
    ]


def test_legs_are_episodes_that_go_on_in_place(shipped):
    env = STACKS["legs"](large())
    observation, info = env.reset(seed=0, options=ACROSS)
    legs, steps = 0, 0
    while steps < 800:
        subgoal, truncated = observation["desired_goal"], False
        while not truncated:
            last, _, _, truncated, info = env.step(shipped.predict(observation)[0])
            assert (last["desired_goal"] == subgoal).all()
            observation, steps = last, steps + 1
        observation, legs = env.reset()[0], legs + 1
        assert (observation["observation"] == last["observation"]).all() == (steps < 800)
    assert legs > 5 and info["is_success"]


class RoomOffset(BaseFeaturesExtractor):
    """Stock SAC cannot cope with the room's units."""

    def __init__(self, space):
        super().__init__(space, 2)

    def forward(self, seen):
        return (seen["desired_goal"] - seen["achieved_goal"])[:, :2] / torch.tensor([1, 1000])


@pytest.mark.slow
def test_sac_with_her_learns_under_subgoal_rewards_from_sound_transitions(room_planner):
    def make(reward="subgoal"):
        return LandmarkSubgoalWrapper(make_room(ends_on_success=False), room_planner, reward)

    envs = make_vec_env(make, 8, seed=0)
    settings = {
        "learning_starts": 2400,
        "gamma": 0.9,
        "tau": 0.05,
        "learning_rate": 2e-3,
        "ent_coef": 0.02,
    }
    agent = SAC(
        "MultiInputPolicy",
        envs,
        replay_buffer_class=HerReplayBuffer,
        buffer_size=9_600,
        seed=0,
        policy_kwargs={"net_arch": [64, 64], "features_extractor_class": RoomOffset},
        **settings,
    )
    stored = agent.learn(9_600).replay_buffer
    goals = stored.observations["desired_goal"]
    assert (goals == stored.next_observations["desired_goal"]).all()
    assert (
        stored.rewards
        == make().compute_reward(stored.next_observations["achieved_goal"], goals, {})
    ).all()
    assert (
        la.evaluate(agent, lambda: make("task"), 16, options={"across": True}).success_rate >= 0.8
    )


def test_the_bridge_starts_at_the_agent_and_points_at_the_inner_subgoal(shipped_clap):
    env, planner = shipped_clap.wrap(large()), shipped_clap.planner
    for observation, _, info in rollout(shipped_clap, env, 40, options=ACROSS):
        here, there = planner.encode(
            np.array([observation["achieved_goal"], observation["desired_goal"]])
        )
        share = (observation["latent_target"] - here) @ (there - here) / np.sum((there - here) ** 2)
        np.testing.assert_allclose(
            observation["latent_target"], here + share * (there - here), atol=1e-3
        )
        assert 0 < share < 1 / 30 and info["on_subgoal"]
    landmarks, bridge = env.plans
    assert (bridge.goal == landmarks.subgoal).all() and (landmarks.goal == info["task_goal"]).all()


def test_a_bridge_of_given_length_arrives_on_time(shipped_clap):
    env = GoalBridgeWrapper(large(), CLAP, repin=False, length=10)
    seen = [observation for observation, *_ in rollout(StraightController(), env, 12)]
    line = np.linspace(seen[0]["latent"], shipped_clap.planner.encode(seen[0]["desired_goal"]), 11)
    np.testing.assert_allclose(
        [o["latent_target"] for o in seen], line[[*range(1, 11), 10, 10, 10]], atol=1e-3
    )
    assert [o["timestep"][0] for o in seen] == list(range(13))


def test_the_bridge_guides_an_agent_that_knows_no_latents():
    assert STACKS["injected"](large()).observation_space == large().observation_space
    env = VecGoalBridgeWrapper(as_vec_env(LARGE, 40), CLAP, inject="goal")
    assert la.evaluate(StraightController(), env, 40, pairs="hard").success_rate >= 0.85


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make("Pendulum-v1"), "needs a goal env"),
        (lambda: make_env("PointMaze_Medium-v3"), "another maze"),
        (lambda: make_env("FetchReach-v4"), "other spaces"),
        (lambda: TimeFeatureWrapper(large()), "TimeFeatureWrapper already"),
        (lambda: GoalBridgeWrapper(large(), CLAP, "goal"), "GoalBridgeWrapper already"),
    ],
)
def test_an_env_that_the_planner_does_not_fit_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        LandmarkSubgoalWrapper(make(), SHIPPED)


def test_normalised_observations_are_refused_and_another_id_is_warned_of():
    with pytest.raises(ValueError, match="VecNormalize already"):
        VecLandmarkSubgoalWrapper(VecNormalize(make_vec_env(LARGE)), SHIPPED)
    with pytest.warns(UserWarning, match="made for PointMaze_Large-v3"):
        LandmarkSubgoalWrapper(make_env("PointMaze_LargeDense-v3"), SHIPPED)
