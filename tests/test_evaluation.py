from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import LARGE, large, rollout
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize
from toy_envs import RoomSteering, make_room

import latent_agents as la
from latent_agents.envs.controllers import StraightController
from latent_agents.interop.access import env_spec, make_env
from latent_agents.interop.task import Task

MAZE2D = "LatentAgents/Maze2D-UMaze-v0"


def test_episode_i_is_a_plain_rollout_from_seed_plus_i(shipped):
    result = la.evaluate(shipped, shipped.wrap(env_spec(LARGE, 200)), 5, seed=11)
    for record in result.episodes:
        rewards = [r for _, r, _ in rollout(shipped, shipped.wrap(large()), 200, record.seed)]
        assert (record.episode_return, record.at_end) == (sum(rewards), rewards[-1])
        assert record.steps_to_goal == (rewards.index(1) if any(rewards) else None)
    assert [record.seed for record in result.episodes] == [11, 12, 13, 14, 15]


def test_the_form_of_the_env_does_not_change_the_result():
    agent = RoomSteering()
    results = [
        la.evaluate(agent, env, 7) for env in (make_room(), make_room, DummyVecEnv([make_room] * 3))
    ]
    assert results[0] == results[1] == results[2]
    assert 0 < results[0].success_rate == results[0].at_end < 1


def test_intervals_by_hand():
    result = la.evaluate(StraightController(), "PointMaze_Open-v3", 10)
    assert result.success_interval == pytest.approx((10 / (10 + 1.96**2), 1), abs=1e-4)
    assert str(result).startswith("10 episodes: success 1 (0.722 to 1), return ")
    margin = 2.262 * np.std([r.episode_return for r in result.episodes], ddof=1) / 10**0.5
    assert result.return_interval == pytest.approx(
        (result.mean_return - margin, result.mean_return + margin), abs=0.01
    )


def test_hard_pairs_are_hard():
    result, maze = (
        la.evaluate(StraightController(), LARGE, 40, pairs="hard"),
        Task.of(large()).maze,
    )
    assert all(
        (r.options["reset_cell"], r.options["goal_cell"]) in maze.hard_pairs()
        for r in result.episodes
    )
    assert result.success_rate < 0.2


def test_there_is_a_score_only_under_d4rls_rules():
    agent = StraightController()
    result = la.evaluate(agent, MAZE2D, 3)
    assert result.score == pytest.approx(100 * (result.mean_return - 23.85) / (161.86 - 23.85))
    assert la.evaluate(agent, "PointMaze_UMaze-v3", 1).score is None
    assert la.evaluate(agent, make_env(MAZE2D, max_episode_steps=500), 1).score is None
    assert la.evaluate(agent, MAZE2D, 1, options={"goal_cell": (3, 1)}).score is None


class Still:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.zeros((len(episode_start), 1), np.float32), None


@pytest.mark.parametrize(("env_id", "action"), [("Pendulum-v1", [0.5]), ("CartPole-v1", 1)])
def test_a_task_without_success_has_a_return_and_no_rates(env_id, action):
    agent = SimpleNamespace(predict=lambda *_, **__: (np.array(action), None))
    result = la.evaluate(lambda _: action, env_id, 3)
    for record in result.episodes:
        steps = rollout(agent, gym.make(env_id), 500, record.seed)
        assert record.episode_return == sum(float(reward) for _, reward, _ in steps)
        assert record.success is record.at_end is None
    assert result.success_rate is result.success_interval is result.ever_reached is None


def test_a_planner_can_be_named_beside_an_id(shipped):
    limited = env_spec(LARGE, max_episode_steps=150)
    planned = la.evaluate(shipped, limited, 3, planner=shipped.planner)
    assert planned == la.evaluate(shipped, shipped.wrap(limited), 3) and planned.subgoal_share > 0


def test_evaluating_leaves_vec_normalize_as_it_was():
    envs = VecNormalize(DummyVecEnv([make_room]), norm_obs=False)
    assert la.evaluate(RoomSteering(), envs, 3) == la.evaluate(RoomSteering(), make_room, 3)
    assert envs.training and envs.norm_reward and envs.ret_rms.count < 1


def test_a_subclass_of_our_wrapper_is_what_runs(shipped):
    class Frozen(la.wrappers.LandmarkSubgoalWrapper):
        def step(self, action):
            return super().step(0 * action)

    assert (
        la.evaluate(shipped, Frozen(large(max_episode_steps=300), shipped.planner), 3).success_rate
        == 0
    )


def test_an_env_that_was_changed_after_make_is_not_mixed_with_copies():
    env = make_env("FetchReach-v4", max_episode_steps=3)
    env.unwrapped.distance_threshold = 9.0
    agent = SimpleNamespace(
        predict=lambda _, state, starts, **__: (np.zeros((len(starts), 4)), None)
    )
    assert la.evaluate(agent, env, 4).success_rate == 1


def test_success_is_judged_in_raw_units_wherever_vec_normalize_sits():
    def make():
        return gym.wrappers.TransformAction(make_room(), lambda _: np.ones(2), None)

    envs = VecMonitor(VecNormalize(DummyVecEnv([make]), clip_obs=np.inf))
    assert la.evaluate(RoomSteering(), envs, 30) == la.evaluate(RoomSteering(), make, 30)


@pytest.mark.parametrize("flag", [True, np.ones(1)])
def test_success_may_be_reported_on_the_last_step_alone(flag):
    class Late(gym.Wrapper):
        def step(self, action):
            *result, truncated, _ = super().step(action)
            return *result, truncated, {"is_success": flag} if truncated else {}

    assert la.evaluate(Still(), Late(gym.make("Pendulum-v1")), 1).success_rate == 1


def test_legs_and_changed_rewards_are_not_scored_as_the_task(shipped):
    with pytest.raises(ValueError, match="one hop"):
        la.evaluate(
            shipped, la.wrappers.LandmarkSubgoalWrapper(large(), shipped.planner, "subgoal")
        )
    shifted = gym.wrappers.TransformReward(make_env(MAZE2D), lambda reward: reward - 1)
    assert la.evaluate(StraightController(), shifted, np.int64(1), np.int64(3)).score is None


def test_a_bare_model_is_refused_on_its_own_id_with_other_walls_unless_that_is_meant(shipped):
    env = large(maze_map=gym.spec("PointMaze_UMaze-v3").kwargs["maze_map"], max_episode_steps=2)
    with pytest.raises(ValueError, match="another maze"):
        la.evaluate(shipped, env, 1)
    assert la.evaluate(shipped, la.wrappers.AllowTransfer(env), 1).episodes[0].length == 2


class Levels(gym.Env):
    """Goes through its levels in turn, and reports each with one of ``flags``."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, *flags):
        self.flags, self.level = flags, -1

    def reset(self, *, seed=None, options=None):
        self.level += 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        info = {"success": self.flags[self.level % len(self.flags)]}
        return np.zeros(1, np.float32), 0.0, True, False, info


@pytest.mark.parametrize("form", [lambda env: env, lambda env: DummyVecEnv([lambda: env])])
def test_an_env_is_reset_once_for_each_episode(form):
    assert la.evaluate(lambda _: [0.0], form(Levels(True, False)), 10).success_rate == 0.5


@pytest.mark.parametrize("flag", [np.nan, {"task": False}, [False, False], np.zeros(2), "no"])
def test_what_is_no_flag_is_no_success(flag):
    assert la.evaluate(lambda _: [0.0], Levels(flag), 2).success_rate is None


def test_a_comparison_is_a_discrete_action():
    results = [
        la.evaluate(lambda seen, kind=kind: kind(seen[2] > 0), "CartPole-v1", 2)
        for kind in (bool, float, int)
    ]
    assert results[0] == results[1] == results[2]
    with pytest.raises(ValueError, match="whole number"):
        la.evaluate(lambda _: 0.7, "CartPole-v1", 1)


def test_a_bare_model_is_refused_on_any_env_with_other_spaces(shipped):
    with pytest.raises(ValueError, match=r"other spaces.*AsGoalEnv"):
        la.evaluate(shipped, "Pendulum-v1", 1)
