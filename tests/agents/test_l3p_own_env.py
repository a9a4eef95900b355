"""L3P on envs, rewards and robots that are the user's own."""

import csv

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.logger import configure

import latent_agents as la
from latent_agents.envs.bodies import BODIES
from latent_agents.interop.access import env_spec, make_env
from latent_agents.wrappers import AllowTransfer

POLICY, UMAZE = "MultiInputPolicy", "PointMaze_UMaze-v3"
QUICK = {"seed": 0, "learning_starts": 800, "steps_per_update": 4, "batch_size": 64}


class Field(gym.Env):
    """An open square of 4 x 4 units, anywhere. A step is a fifth of a unit."""

    def __init__(self, origin=0.0, unit=1.0, dense=False, bound=1.0):
        self.origin, self.unit, self.dense, self.bound = origin, unit, dense, bound
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = Dict({key: Box(-np.inf, np.inf, (2,), float) for key in keys})
        self.action_space = Box(-bound, bound, (2,), np.float32)

    def compute_reward(self, achieved, desired, info):
        distance = np.linalg.norm(achieved - desired, axis=-1) / self.unit
        return -distance if self.dense else (distance <= 0.3) - 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal = self.np_random.uniform(0, 4, (2, 2))
        return self.seen(), {}

    def step(self, action):
        self.point = (self.point + 0.2 * action / self.bound).clip(0, 4)
        seen, arrived = self.seen(), np.linalg.norm(self.point - self.goal) <= 0.3
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {})
        return seen, float(reward), False, False, {"is_success": arrived}

    def seen(self):
        here, goal = (self.origin + self.unit * each for each in (self.point, self.goal))
        return {"observation": here.copy(), "achieved_goal": here, "desired_goal": goal}


def field(**arguments):
    return lambda: TimeLimit(Field(**arguments), 50)


def success(model, make):
    return la.evaluate(model, lambda: model.wrap(make()), 16).success_rate


@pytest.mark.parametrize(
    "arguments",
    [{"origin": 5e6, "unit": 0.1}, {"origin": 120, "unit": 1e-6, "bound": 1e12}],
    ids=["UTM metres", "degrees and huge actions"],
)
def test_it_learns_wherever_the_origin_is_and_survives_a_file(arguments, tmp_path):
    la.L3P(POLICY, field(**arguments), **QUICK).learn(4000).save(tmp_path / "model")
    assert success(la.load(tmp_path / "model"), field(**arguments)) == 1


@pytest.mark.slow
def test_it_learns_from_one_env_object_that_a_callback_also_resets():
    env = field()()
    callback = EvalCallback(env, eval_freq=730, n_eval_episodes=1, verbose=0, warn=False)
    model = la.L3P(POLICY, env, **QUICK).learn(4000, callback)
    assert model.n_envs == 1 and success(model, field()) == 1
    episodes = model.replay_buffer.episodes()
    moves = np.delete(
        np.diff(episodes.observations["achieved_goal"], axis=0), episodes.ends[:-1], 0
    )
    assert np.abs(moves).max() < 0.2001


def test_a_dense_reward_needs_a_test_of_arrival_and_needs_it_again_after_loading(tmp_path):
    def near(achieved, desired):
        return np.linalg.norm(achieved - desired, axis=-1) <= 0.3

    dense = field(dense=True)
    with pytest.raises(ValueError, match="Pass reached="):
        la.L3P(POLICY, dense)
    with pytest.raises(ValueError, match="one boolean for each pair"):
        la.L3P(POLICY, dense, reached=lambda here, goal: np.linalg.norm(here - goal) < 0.3)
    with pytest.raises(ValueError, match="one boolean for each pair"):
        la.L3P(POLICY, dense, reached=lambda here, goal: np.linalg.norm(here - goal, axis=-1))
    with pytest.raises(ValueError, match="Turn its comparison round"):
        la.L3P(POLICY, dense, reached=lambda here, goal: ~near(here, goal))
    la.L3P(POLICY, dense, reached=near, **QUICK).learn(4000).save(tmp_path / "model")
    assert success(la.load(tmp_path / "model"), dense) == 1
    with pytest.raises(ValueError, match="Give it again"):
        la.L3P.load(tmp_path / "model", field())
    assert la.L3P.load(tmp_path / "model", dense, reached=near).learn(16).num_timesteps == 16


@pytest.mark.slow
def test_a_users_body_gives_the_actors_inputs_and_ends_lost_episodes(tmp_path):
    class Rover(la.Body):
        def view(self, states, offsets):
            return offsets.clamp(-1, 1)

        def is_lost(self, states):
            return states[:, 0] == 0

    model = la.L3P(POLICY, field(), body=Rover, **QUICK).learn(4000)
    assert model.actor.mu[0].in_features == 2
    episodes = model.replay_buffer.episodes()
    lost = episodes.observations["observation"][:, 0] == 0
    assert episodes.terminated.any() and lost[episodes.ends[episodes.terminated]].all()
    assert not np.delete(lost, episodes.ends).any()
    model.save(tmp_path / "model")
    assert success(la.load(tmp_path / "model"), field()) >= 0.9
    del BODIES["Rover"]
    with pytest.raises(ValueError, match="define or import it first"):
        la.load(tmp_path / "model")


def test_the_default_dtype_changes_nothing():
    def weights():
        model = la.L3P(POLICY, field(), **QUICK).learn(1200)
        return model.actor.state_dict(), model.planner.landmarks

    usual = weights()
    torch.set_default_dtype(torch.float64)
    try:
        torch.testing.assert_close(weights(), usual, rtol=0, atol=0)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.slow
def test_success_is_logged_both_ways_without_changing_what_is_learned(tmp_path):
    quiet, logged = (la.L3P(POLICY, field(), n_envs=8, refit_every=800, **QUICK) for _ in "ab")
    logged.set_logger(configure(str(tmp_path), ["csv"]))
    weights = (model.learn(4000).actor.state_dict() for model in (quiet, logged))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    rows = list(csv.DictReader((tmp_path / "progress.csv").read_text().splitlines()))
    compared = [row for row in rows if row["eval/success_with_planner"]]
    assert len(compared) == 2 and float(compared[-1]["eval/success_without_planner"]) == 1
    # Only attempts at the task count. Those of the warm-up fail, and the latest do not.
    attempts = list(logged.ep_success_buffer)
    assert len(attempts) < 4000 / 50 and np.mean(attempts[-8:]) > 0.8 > np.mean(attempts[:16])
    rates = [float(row["rollout/success_rate"]) for row in rows if row["rollout/success_rate"]]
    assert rates[-1] == pytest.approx(np.mean(attempts), abs=0.05)
    assert quiet.planner.report.bare_success == 1


def test_a_checkpoint_resumes_only_its_own_task_but_in_any_number_of_envs(tmp_path, monkeypatch):
    monkeypatch.setattr("latent_agents.agents.l3p.algorithm._CHECKPOINT_STEPS", 160)
    path, short = tmp_path / "checkpoint", env_spec(UMAZE, 10)
    la.L3P(POLICY, short, refit_every=160).learn(200, checkpoint=path)
    for other in (UMAZE, env_spec(UMAZE, 10, reset_target=True)):
        with pytest.raises(ValueError, match="This checkpoint was made for"):
            la.L3P.load(path, other)
    for env in (make_env(short), AllowTransfer(make_env(UMAZE))):
        model = la.L3P.load(path, env).learn(32, reset_num_timesteps=False)
        assert (model.n_envs, model.replay_buffer.transitions) == (1, 192)
        assert (model.train_freq.frequency, model.gradient_steps) == (16, 1)


def with_picture():
    env = field()()
    space = Dict({**env.observation_space, "camera": Box(0, 255, (8, 8, 3), np.uint8)})
    return gym.wrappers.TransformObservation(env, lambda seen: seen, space)


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (with_picture, {}, "'camera' .* is an image"),
        (field(bound=np.finfo(np.float32).max), {}, "as good as unbounded"),
        (field(bound=np.inf), {}, "as good as unbounded"),
        (field(), {"device": "mps"}, 'Pass device="cpu"'),
        (field(), {"compile": "yes"}, "compile must be"),
    ],
)
def test_what_cannot_be_learned_is_refused_at_once(make, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        la.L3P(POLICY, make, **settings)
