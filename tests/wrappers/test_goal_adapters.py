import gymnasium as gym
import numpy as np
import pytest
from helpers import ACROSS, assert_same, large, rollout

import latent_agents as la
from latent_agents.wrappers import AsGoalEnv, FlattenGoals

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


class GoalInInfo(gym.ObservationWrapper):
    """A flat env in OGBench's style, whose goal is a whole observation in the reset's info."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)

    def observation(self, observation):
        return observation["observation"]

    def reset(self, **kwargs):
        observation, info = super().reset(**kwargs)
        return observation, info | {"goal": np.append(self.unwrapped.goal, (0, 0))}


@pytest.mark.parametrize(
    "adapt",
    [
        lambda: AsGoalEnv(GoalInInfo(large()), [0, 1], "goal", 0.45),
        lambda: AsGoalEnv(
            gym.wrappers.FlattenObservation(
                gym.wrappers.FilterObservation(large(), ["desired_goal", "observation"])
            ),
            [2, 3],
            [0, 1],
            0.45,
            sparse_reward=True,
        ),
    ],
)
def test_a_flat_env_becomes_the_goal_env_it_was_made_from(shipped, adapt):
    runs = (rollout(shipped, shipped.wrap(env), 400, options=ACROSS) for env in (adapt(), large()))
    for ours, theirs in zip(*runs, strict=True):
        assert_same(ours[0], theirs[0])
        assert ours[1] == theirs[1]
    assert ours[1] == 1


def test_a_grid_with_a_multi_discrete_observation_becomes_a_goal_env():
    cells = gym.spaces.MultiDiscrete([4, 4])
    lake = gym.wrappers.TransformObservation(
        gym.make("FrozenLake-v1", is_slippery=False), lambda cell: divmod(cell, 4), cells
    )
    env = AsGoalEnv(lake, [0, 1], [2.0, 0.0], 0.5)
    assert la.evaluate(lambda _: 1, env, 1).mean_steps_to_goal == 2


def car(desired, achieved=(0,)):
    return AsGoalEnv(gym.make("MountainCar-v0"), achieved, desired, radius=0.05)


def swing(observation):
    return 2 if observation["observation"][1] >= 0 else 0


@pytest.mark.parametrize("goal", [0.45, 0.0])
def test_floats_are_a_fixed_goal_and_never_an_index(goal):
    observation = car([goal]).reset(seed=0)[0]
    assert observation["desired_goal"] == np.float32(goal) and observation["observation"].size == 2
    assert la.evaluate(lambda _: 1, car([goal]), 2).success_rate == 0
    assert la.evaluate(swing, car([goal]), 2).success_rate == 1


def test_a_sampler_draws_each_episodes_goal_from_its_seed():
    env = car(lambda rng: rng.uniform(-0.6, -0.4, 1))
    first, second, again = (env.reset(seed=seed)[0] for seed in (0, None, 0))
    assert first["desired_goal"] == again["desired_goal"] != second["desired_goal"]
    assert first["desired_goal"] != first["achieved_goal"]  # The car draws its start alike.


@pytest.mark.parametrize(
    ("achieved", "desired", "message"),
    [([0.45], [1], "as integers"), ([0], [5], "as floats"), ([0], [0.1, 0.2], "equally many")],
)
def test_what_is_no_index_or_no_goal_is_refused(achieved, desired, message):
    with pytest.raises((TypeError, ValueError), match=message):
        car(desired, achieved)


def test_an_envs_own_flag_outranks_the_radius_on_ogbench():
    pytest.importorskip("ogbench")
    env = AsGoalEnv(gym.make("puzzle-3x3-v0", max_episode_steps=3), range(20, 55, 4), "goal", 9.0)
    assert set(env.reset(seed=0)[0]["desired_goal"]) == {0, 1}
    assert la.evaluate(lambda _: np.zeros(5), env, 1).success_rate == 0


def test_the_kitchens_goals_become_vectors_that_are_reached_part_by_part():
    kitchen = gym.make(
        "FrankaKitchen-v1", tasks_to_complete=["microwave", "kettle"], max_episode_steps=3
    )
    with pytest.raises(TypeError, match="FlattenGoals"):
        la.evaluate(lambda _: np.zeros(9), kitchen, 1)
    env = FlattenGoals(kitchen, radius=0.3)
    goal = env.reset(seed=0)[0]["desired_goal"]
    for name, part in env.goal_parts.items():
        assert (goal[part] == kitchen.unwrapped.goal[name]).all()
    offsets = np.zeros((2, 8))
    offsets[0, [0, 7]], offsets[1, 7] = 0.29, 0.31
    assert env.compute_reward(goal + offsets, goal, {}).tolist() == [1, 0]
    assert la.evaluate(lambda _: np.zeros(9), env, 1).success_rate == 0
