import itertools

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import assert_same, large
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from latent_agents import wrappers
from latent_agents.envs.controllers import StraightController

pytestmark = pytest.mark.filterwarnings("ignore:.*now runs on")

MAKERS = [
    lambda limit=limit: large(max_episode_steps=limit, continuing_task=False)
    for limit in (25, 40, 31)
]
KEYS = ("task_goal", "is_success", "on_subgoal", "no_route", "goal_off_graph")


def stack(env, model, form=""):
    env = getattr(wrappers, f"{form}LandmarkSubgoalWrapper")(env, model.landmarks)
    return getattr(wrappers, f"{form}GoalBridgeWrapper")(env, model.planner, sample=True)


def singles(model):
    return [lambda make=make: stack(make(), model) for make in MAKERS]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_wrapper_equals_a_wrapper_in_each_env(shipped_clap, mode):
    ours = stack(SyncVectorEnv(MAKERS, autoreset_mode=mode), shipped_clap, "Vector")
    theirs = SyncVectorEnv(singles(shipped_clap), autoreset_mode=mode)
    assert ours.observation_space == theirs.observation_space
    observation = theirs.reset(seed=4)[0]
    assert_same(ours.reset(seed=4)[0], observation, 1e-3)
    for _ in range(90):
        actions = StraightController().predict(observation)[0]
        got, (observation, _, terminated, truncated, infos) = (
            ours.step(actions),
            theirs.step(actions),
        )
        assert_same(got[0], observation, 1e-3)
        assert_same({key: got[4][key] for key in KEYS}, {key: infos[key] for key in KEYS})
        ended = terminated | truncated
        for row in np.flatnonzero(ended) if mode == AutoresetMode.SAME_STEP else ():
            assert_same(got[4]["final_obs"][row], infos["final_obs"][row], 1e-3)
            assert (
                got[4]["final_info"]["task_goal"][row] == infos["final_info"]["task_goal"][row]
            ).all()
        if mode == AutoresetMode.DISABLED and ended.any():
            observation = theirs.reset(options={"reset_mask": ended})[0]
            assert_same(ours.reset(options={"reset_mask": ended})[0], observation, 1e-3)
    np.testing.assert_array_equal(ours.plans(1)[0].route, theirs.envs[1].plans[0].route)


def test_a_vec_env_wrapper_equals_a_wrapper_in_each_env(shipped_clap):
    ours, theirs = (
        stack(VecMonitor(DummyVecEnv(MAKERS)), shipped_clap, "Vec"),
        DummyVecEnv(singles(shipped_clap)),
    )
    ours.seed(4)
    theirs.seed(4)
    observation = theirs.reset()
    assert_same(ours.reset(), observation, 1e-3)
    for _ in range(90):
        actions = StraightController().predict(observation)[0]
        got, (observation, _, _, infos) = ours.step(actions), theirs.step(actions)
        assert_same(got[0], observation, 1e-3)
        for mine, other in zip(got[3] + ours.reset_infos, infos + theirs.reset_infos, strict=True):
            assert_same({key: mine[key] for key in KEYS}, {key: other[key] for key in KEYS})
            assert_same(
                mine.get("terminal_observation", {}), other.get("terminal_observation", {}), 1e-3
            )


@pytest.mark.parametrize(
    ("kind", "planner"),
    [("LandmarkSubgoal", "l3p/pointmaze-large"), ("GoalBridge", "clap/maze2d-large")],
)
def test_a_wrapper_of_the_wrong_form_names_the_right_one(kind, planner):
    envs = {"": large(), "Vec": DummyVecEnv([large]), "Vector": SyncVectorEnv([large])}
    for prefix, other in itertools.permutations(envs, 2):
        with pytest.raises(TypeError, match="starts with Vector"):
            getattr(wrappers, f"{prefix}{kind}Wrapper")(envs[other], planner)
