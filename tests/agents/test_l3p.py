from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import large, needs_cuda
from stable_baselines3 import DDPG
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from toy_envs import WalledRoom, make_room

import latent_agents as la
from latent_agents.agents.l3p.policy import steps_to_value
from latent_agents.interop.access import make_env

POLICY, UMAZE = "MultiInputPolicy", "PointMaze_UMaze-v3"


@pytest.fixture(scope="module")
def umaze_model():
    return la.L3P(POLICY, UMAZE, seed=0).learn(30_000)


def test_it_learns_the_u_maze_as_an_sb3_algorithm(umaze_model):
    assert isinstance(umaze_model, DDPG)
    assert (umaze_model.n_envs, umaze_model.num_timesteps) == (16, 30_000)
    assert la.evaluate(umaze_model, umaze_model.wrap(UMAZE), 30, pairs="hard").success_rate >= 0.95


def test_the_critic_counts_steps_and_the_latent_space_keeps_walls(umaze_model):
    graph = umaze_model.fit_planner("paper").graph
    start, goals = np.array([-1.0, 1.0]), np.array([[-0.9, 1.0], [0.5, 1.0], [-1.0, -0.7]])
    here, along, through_wall = graph.reachability.steps(start, goals, np.array([-1.0, 1.0, 0, 0]))
    assert here < 5 and 20 < along < 70 and through_wall > along  # At best 35, from rest.
    latents = umaze_model.networks.autoencoder.encode(
        torch.tensor(np.vstack([start, goals])).float()
    )
    assert (latents[1:] - latents[0]).norm(dim=1).argsort().tolist() == [0, 1, 2]


@pytest.mark.parametrize("preset", ["paper", "sorb", "mss", "sgm"])
def test_each_published_planner_solves_the_u_maze_and_survives_a_file(
    umaze_model, preset, tmp_path
):
    cleanup = 6400 * (preset == "sgm")
    planner = umaze_model.fit_planner(preset, n_landmarks=150, max_edge=30, cleanup_steps=cleanup)
    planner.save(tmp_path / "planner")
    results = [
        la.evaluate(umaze_model, UMAZE, 8, planner=source, pairs="hard")
        for source in (planner, tmp_path / "planner")
    ]
    assert results[0].success_rate >= 0.5  # The bare policy gets about 0.1.
    assert results[0] == results[1]


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "rewards"), [(0.01, (0, 1)), (100, (-1, 0))])
def test_defaults_solve_an_unknown_env_in_any_units(scale, rewards):
    def make():
        return make_room(scale=scale, rewards=rewards)

    model = la.L3P(POLICY, make, seed=0).learn(30_000)
    assert (
        la.evaluate(model, lambda: model.wrap(make()), 16, options={"across": True}).success_rate
        == 1
    )


def test_both_reward_conventions_train_alike():
    actors = [
        la.L3P(POLICY, lambda r=r: make_room(rewards=r), seed=0, learning_starts=640)
        .learn(1000)
        .actor
        for r in ((0, 1), (-1, 0))
    ]
    torch.testing.assert_close(actors[0].state_dict(), actors[1].state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_the_paper_preset_learns_nearby_goals_and_plans_while_training():
    settings = {"net_arch": (64, 64), "batch_size": 128, "learning_rate": 2e-3, "tau": 0.05}
    sizes = {
        "n_envs": 8,
        "learning_starts": 2400,
        "steps_per_update": 8,
        "updates_per_landmark_update": 4,
    }
    model = la.L3P(
        POLICY,
        "PointMaze_Open-v3",
        preset="paper",
        seed=0,
        action_penalty=0.05,
        **settings,
        **sizes,
    )
    model.learn(20_000)
    assert len(model.planner.landmarks) == 50
    assert len(model.trainer.behaviour._follower.graph.landmarks) == 200
    assert la.evaluate(model, model.wrap("PointMaze_Open-v3"), 20).success_rate >= 0.8


def test_steps_become_the_discounted_sum_of_their_costs():
    expected = [-sum(0.9**k for k in range(steps)) for steps in (0, 1, 7)]
    np.testing.assert_allclose(steps_to_value(torch.tensor([0.0, 1, 7]), 0.9), expected, atol=1e-5)


def test_a_saved_model_acts_and_plans_alike_without_an_env(umaze_model, tmp_path):
    umaze_model.save(tmp_path / "model.zip")
    loaded = la.load(tmp_path / "model.zip")
    assert la.evaluate(loaded, loaded.wrap(UMAZE), 4) == la.evaluate(
        umaze_model, umaze_model.wrap(UMAZE), 4
    )
    with pytest.raises(RuntimeError, match="has no env"):
        loaded.learn(100)
    with pytest.raises(ValueError, match="another maze"):
        la.L3P.load(tmp_path / "model.zip", large())


def test_a_loaded_model_trains_on_without_losing_its_skill(umaze_model, tmp_path):
    umaze_model.save(tmp_path / "model")
    model = la.L3P.load(tmp_path / "model", UMAZE).learn(10_000)
    assert la.evaluate(model, model.wrap(UMAZE), 20, pairs="hard").success_rate >= 0.9


@pytest.mark.slow
def test_it_learns_when_envs_follow_a_lagging_copy_of_the_actor_as_they_do_beside_a_gpu():
    model = la.L3P(POLICY, UMAZE, seed=0)
    model.trainer.actor = deepcopy(model.actor)
    model.learn(20_000)
    torch.testing.assert_close(model.trainer.actor.state_dict(), model.actor.state_dict())
    assert la.evaluate(model, model.wrap(UMAZE), 20, pairs="hard").success_rate >= 0.9


def test_a_blown_up_simulation_stops_the_run_and_keeps_the_checkpoint(tmp_path):
    class Exploding(WalledRoom):
        calls = 0

        def _observe(self):
            Exploding.calls += 1
            return super()._observe() | (
                {"observation": np.full(2, np.nan)} if self.calls > 16_000 else {}
            )

    model = la.L3P(POLICY, lambda: gym.wrappers.TimeLimit(Exploding(), 50), steps_per_update=256)
    with pytest.raises(FloatingPointError, match="blown up"):
        model.learn(20_000, checkpoint=tmp_path / "checkpoint")
    with pytest.raises(FileExistsError, match="To resume it"):
        la.L3P(POLICY, UMAZE).learn(20_000, checkpoint=tmp_path / "checkpoint")
    assert la.load(tmp_path / "checkpoint").num_timesteps == 12_800


@pytest.mark.parametrize("vec_env_class", [DummyVecEnv, SubprocVecEnv])
def test_sb3_callbacks_logger_and_vec_envs_work(tmp_path, vec_env_class):
    envs = make_vec_env(lambda: make_env(UMAZE, max_episode_steps=50), 2, vec_env_cls=vec_env_class)
    model = la.L3P(
        POLICY, envs, lambda left: 1e-3 * left, learning_starts=200, tensorboard_log=str(tmp_path)
    )
    evaluation = EvalCallback(
        Monitor(make_env(UMAZE, max_episode_steps=5)),
        eval_freq=200,
        best_model_save_path=str(tmp_path),
    )
    model.learn(800, [CheckpointCallback(300, str(tmp_path)), evaluation], progress_bar=True)
    assert model.replay_buffer.sample(8).rewards.shape == (8, 1)
    envs.close()
    assert la.load(tmp_path / "rl_model_600_steps.zip").num_timesteps == 600
    assert isinstance(la.load(tmp_path / "best_model"), la.L3P)
    logged = next(tmp_path.glob("L3P_1/events*")).read_bytes()
    assert all(
        key in logged
        for key in (b"train/critic_loss", b"rollout/success_rate", b"eval/mean_reward")
    )


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (lambda: gym.make("Pendulum-v1"), {}, "needs a goal env"),
        (lambda: VecNormalize(DummyVecEnv([large])), {}, "drop VecNormalize"),
        (large, {"batch_size": 0}, "batch_size must be at least 1"),
        (large, {"preset": "best"}, "Unknown preset"),
        (large, {"d_max": 3}, "Unknown settings"),
    ],
)
def test_bad_set_ups_are_refused_at_once(make, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        la.L3P(POLICY, make(), **settings)


@needs_cuda
def test_a_model_trained_on_a_gpu_works_on_a_cpu(tmp_path):
    la.L3P(POLICY, UMAZE, seed=0, device="cuda").learn(30_000).save(tmp_path / "model")
    model = la.load(tmp_path / "model", device="cpu")
    assert la.evaluate(model, model.wrap(UMAZE), 20, pairs="hard").success_rate >= 0.9


def test_short_calls_add_up_and_a_short_warm_up_still_measures_sound_units(tmp_path):
    model = la.L3P(POLICY, UMAZE, learning_starts=100, batch_size=np.int64(32), seed=0)
    for _ in range(3):
        model.learn(800)
    assert model.policy.features.strides.std.min() > 0.4  # A ball covers about 0.8 in a leg.
    model.save(tmp_path / "model")
    assert len(la.load(tmp_path / "model").planner.landmarks) > 50
