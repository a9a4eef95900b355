from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import python, rollout

import latent_agents as la
from latent_agents.interop.access import make_env
from latent_agents.wrappers import GoalBridgeWrapper, LandmarkSubgoalWrapper

pytestmark = pytest.mark.filterwarnings("ignore:.*now runs on")

TASKS = ("Pen", "Door", "Hammer", "Relocate")
REPOSITORY = Path(__file__).parents[2]
DAPG = REPOSITORY.parent / "shared" / "data" / "adroit"


def ours(task, **kwargs):
    return make_env(f"LatentAgents/Adroit-{task}-v0", **kwargs)


def model_of(task):
    return la.load(f"clap/{task.lower()}-expert")


@pytest.mark.parametrize(
    ("task", "palm"),
    [
        ("Pen", lambda o: 0),
        ("Door", lambda o: o[35:38]),
        ("Hammer", lambda o: o[33:36] - o[36:39]),
        ("Relocate", lambda o: o[30:33]),
    ],
)
def test_it_is_the_stock_task_with_d4rls_reward_and_goals_that_tell_success(task, palm):
    model, stock = model_of(task), gym.make(f"AdroitHand{task}-v1")
    env, state, agreed = model.wrap(ours(task)), None, []
    observation, _ = env.reset(seed=1)
    stock.reset(seed=1)
    for _ in range(100):
        action, state = model.predict(observation, state)
        (observation, reward, *_, info), (flat, stock_reward, *_) = (
            env.step(action),
            stock.step(action),
        )
        assert (observation["observation"] == flat).all()
        assert reward == pytest.approx(stock_reward - 0.2 * np.linalg.norm(palm(flat)))
        goals = (observation[key][None] for key in ("achieved_goal", "desired_goal"))
        agreed.append(env.compute_reward(*goals, [{}]).tolist() == [info["success"]])
    assert np.mean(agreed) >= 0.97 and info["success"]


def test_a_dropped_pen_ends_the_episode_with_its_penalty():
    env = ours("Pen")
    env.reset(seed=0)
    env.unwrapped.data.qpos[-4:-3] -= 0.3
    env.unwrapped.data.qpos[-6] += 0.3
    steps = [env.step(np.zeros(24)) for _ in range(40)]
    observation, reward, *_ = next(step for step in steps if step[2])
    assert observation["observation"][26] < 0.075 and reward < -4


def test_horizons():
    limits = [
        gym.spec(f"LatentAgents/Adroit-{task}{long}-v0").max_episode_steps
        for long in ("", "-Long")
        for task in TASKS
    ]
    assert limits == [100, 200, 200, 200, 200, 300, 600, 500]


@pytest.mark.parametrize("task", ["Pen", "Relocate"])
def test_the_flat_target_follows_an_injected_goal(task):
    env = ours(task)
    (observation, _), (other, _) = env.reset(seed=0), env.reset(seed=1)
    flat = env.unwrapped.with_goal(observation, other["desired_goal"])["observation"]
    offset = flat[42:45] if task == "Pen" else flat[36:39]
    np.testing.assert_allclose(
        offset, observation["achieved_goal"] - other["desired_goal"], atol=1e-9
    )


@pytest.mark.parametrize(("task", "score"), list(zip(TASKS, (100, 100, 120, 95), strict=True)))
def test_the_shipped_models_solve_their_tasks(task, score):
    model = model_of(task)
    assert (
        la.evaluate(model, model.wrap(model.task.spec()), 16 if task == "Pen" else 4).score >= score
    )


@pytest.mark.parametrize("task", TASKS)
def test_the_shipped_models_score_on_the_stock_ids_as_on_ours(task):
    model, stock = model_of(task), f"AdroitHand{task}-v1"
    expected = la.evaluate(model, model.wrap(ours(task)), 1).score
    assert la.evaluate(model, model.wrap(stock), 1).score == pytest.approx(expected, abs=3)
    env, bare = model.wrap(gym.make(stock)), gym.make(stock)
    env.reset(seed=0), bare.reset(seed=0)
    action = np.zeros(bare.action_space.shape)
    assert env.step(action)[1] == bare.step(action)[1]


class OnFlat:
    """The shipped door model, for the stock env."""

    def __init__(self):
        self.model = model_of("Door")

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        point, count = observation[:, [28, 27]], np.ones((len(observation), 1))
        latent, goal = (
            self.model.planner.encode(point),
            self.model.planner.encode(np.array([[1.57, 1.8]])),
        )
        seen = {
            "observation": observation,
            "achieved_goal": point,
            "latent": latent,
            "return_to_go": count,
            "timestep": count,
        }
        return self.model.predict(
            seen | {"latent_target": latent + (goal - latent) / 60}, state, episode_start
        )


@pytest.mark.slow
def test_a_model_of_flat_data_runs_on_both_forms_and_heeds_a_given_goal():
    data = la.collect("tests/door-flat-v0", "AdroitHandDoor-v1", OnFlat(), steps=3000)
    model = la.CLaP(data, seed=0, action_lead=0).learn(1200)
    for env in (gym.make("AdroitHandDoor-v1"), ours("Door")):
        assert la.evaluate(model, model.wrap(env), 4).success_rate >= 0.5
    shut = gym.wrappers.TransformObservation(
        ours("Door"), lambda o: o | {"desired_goal": np.zeros(2)}, None
    )
    targets = [
        GoalBridgeWrapper(env, model.planner).reset(seed=0)[0]["latent_target"]
        for env in (ours("Door"), shut)
    ]
    assert not np.allclose(*targets)


@pytest.mark.slow
def test_landmarks_from_data_move_the_flat_target_and_by_default_do_no_harm():
    model = model_of("Relocate")
    data = la.collect("tests/relocate-v0", model.wrap(ours("Relocate")), model, steps=4000)
    landmarks = la.LandmarkPlanner.from_dataset(data, seed=0, lookahead=0.5, straight_lookahead=0.5)
    seen = rollout(model, model.wrap(LandmarkSubgoalWrapper(ours("Relocate"), landmarks)), 200)
    assert seen[0][2]["on_subgoal"]
    usual = LandmarkSubgoalWrapper(ours("Relocate"), la.LandmarkPlanner.from_dataset(data, seed=0))
    assert la.evaluate(model, model.wrap(usual), 4).success_rate == 1
    for observation, *_ in seen:
        offset = observation["achieved_goal"] - observation["desired_goal"]
        np.testing.assert_allclose(observation["observation"][36:39], offset, atol=1e-9)


@pytest.mark.skipif(not DAPG.exists(), reason="DAPG's policies and demonstrations are not here.")
def test_the_replayed_demonstrations_earn_their_known_return():
    code = f"from adroit_data import *; main(Path({str(DAPG)!r}), ['door-human'])"
    python(code, cwd=REPOSITORY / "benchmarks")
    model = la.DecisionTransformer("local/door-human-v0")
    assert model.config == la.DecisionTransformer.presets["demonstrations"]
    assert model._episodes.rewards.sum() / 25 == pytest.approx(796, abs=5)
