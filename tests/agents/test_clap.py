import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from helpers import large, needs_cuda, rollout
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import latent_agents as la
from latent_agents.agents.actions import ActionCode
from latent_agents.agents.decision_transformer.config import TransformerConfig
from latent_agents.agents.decision_transformer.network import Decoder, Window
from latent_agents.agents.decision_transformer.windows import RecordedSteps, slide
from latent_agents.data.episodes import Episodes
from latent_agents.interop.access import make_env
from latent_agents.wrappers import GoalBridgeWrapper, ReturnToGoWrapper

pytestmark = pytest.mark.filterwarnings("ignore:.*now runs on", "ignore:.*Monitor")

TINY = {"width": 32, "feedforward": 64, "batch_size": 128}


@pytest.fixture(scope="module")
def clap(maze_data):
    return la.CLaP(maze_data, seed=0, **TINY).learn(2000)


@pytest.mark.slow
def test_it_learns_to_reach_and_hold_goals_in_the_recovered_env(clap, maze_data):
    env = minari.load_dataset(maze_data).recover_environment(eval_env=True)
    result = la.evaluate(clap, clap.wrap(env), 30, pairs="hard")
    assert result.success_rate >= 0.9
    assert result.at_end >= 0.9  # The data never stays at a goal.


def test_updates_are_shared_among_stages_that_each_report_a_held_out_loss(clap):
    assert clap.num_timesteps == 2000
    assert list(clap.losses) == ["pretraining", "encoder", "finetuning", "dynamics", "refinement"]
    held_out = {stage: losses["held_out"] for stage, losses in clap.losses.items()}
    assert held_out["encoder"] < 0.5 * np.log(256)
    assert held_out["finetuning"] < 0.8 * held_out["pretraining"]


def test_a_saved_model_acts_alike(clap, tmp_path):
    clap.save(tmp_path / "model")
    loaded, env = la.load(tmp_path / "model"), make_env("PointMaze_UMaze-v3")
    assert la.evaluate(loaded, loaded.wrap(env), 4) == la.evaluate(clap, clap.wrap(env), 4)
    assert loaded.losses == clap.losses


def test_the_seed_decides_training_dropout_included(maze_data):
    def train(seed):
        torch.seed()
        model = la.CLaP(maze_data, seed=seed, dropout=0.1, landmarks=None, **TINY).learn(60)
        return torch.nn.utils.parameters_to_vector(model.decoder.parameters())

    assert torch.equal(train(1), train(1))
    assert not torch.equal(train(1), train(2))


def test_the_paper_preset_has_three_stages_and_an_open_loop_bridge(maze_data):
    model = la.CLaP(maze_data, preset="paper", seed=0, context=4, width=16, feedforward=16).learn(
        60
    )
    assert list(model.losses) == ["pretraining", "encoder", "finetuning"]
    env = model.wrap(make_env("PointMaze_UMaze-v3"))
    assert len(rollout(model, env, 5)) == 6 and len(env.plans) == 1
    targets = []
    for push in (-1.0, 1.0):  # Whatever the ball does, the plan stays.
        env.reset(seed=0)
        targets.append([env.step(np.full(2, push))[0]["latent_target"] for _ in range(200)])
    np.testing.assert_array_equal(*targets)
    np.testing.assert_allclose(targets[0][-1], model.planner.encode(env.unwrapped.goal), atol=1e-4)


class Dial(gym.Env):
    """Flat and without goals: each of ten steps pays its action."""

    observation_space = gym.spaces.Box(-50, 50, (2,))
    action_space = gym.spaces.Box(0, 4, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(2, np.float32)
        return self.state, {}

    def step(self, action):
        self.state = self.state + np.float32([1, action[0]])
        return self.state, float(action[0]), False, self.state[0] == 10, {"success": action[0] > 2}


class Steady:
    """Holds one random action for each episode."""

    rng = np.random.default_rng(0)

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        actions = self.rng.uniform(0, 4, (1, 1)).astype(np.float32) if episode_start[0] else state
        return actions, actions


@pytest.fixture(scope="module")
def dial_data():
    return la.collect("tests/dial-v0", Dial(), Steady(), steps=3000)


@pytest.mark.parametrize("tokens", ["state", "return-state-action"])
def test_the_decision_transformer_earns_the_return_it_is_asked_for(dial_data, tokens):
    model = la.DecisionTransformer(dial_data, seed=0, tokens=tokens, **TINY).learn(400)
    for target in (10, 30):
        assert la.evaluate(
            model, ReturnToGoWrapper(Dial(), target), 1
        ).mean_return == pytest.approx(target, abs=2)


def test_flat_data_plans_to_the_mean_final_state(dial_data):
    model = la.CLaP(dial_data, seed=0, **TINY).learn(600)
    finals = np.mean([episode.observations[-1] for episode in dial_data], axis=0)
    np.testing.assert_allclose(model.planner.final_point, finals, rtol=1e-4)
    assert model.landmarks is None
    env = GoalBridgeWrapper(Dial(), model.planner, target_return=20)
    assert env.reset()[0] in env.observation_space
    assert la.evaluate(model, env, 1).mean_return == pytest.approx(20, abs=3)


@pytest.mark.parametrize("tokens", ["state", "return-state-action"])
def test_the_decoder_is_causal_and_blind_to_its_answer(tokens):
    decoder = Decoder(TransformerConfig(context=4, tokens=tokens), 3, 2).eval()
    window = Window(
        torch.randn(5, 4, 3), torch.rand(5, 4, 1), torch.ones(5, 4), torch.rand(5, 4, 2)
    )
    before = decoder(window)
    torch.testing.assert_close(decoder(window, last_only=True), before[:, -1:])
    window.states[:, 2:] += 1
    window.actions[:, 1:] += 1
    after = decoder(window)
    torch.testing.assert_close(after[:, :2], before[:, :2])
    assert not torch.allclose(after[:, 2], before[:, 2])


def test_windows_built_while_acting_equal_those_drawn_in_training(dial_data):
    steps = RecordedSteps(
        data := Episodes.load(dial_data),
        ["observation"],
        ActionCode.of(data),
        TransformerConfig(context=3),
        torch.device("cpu"),
        np.random.default_rng(0),
    )
    history = None
    for row in [*range(10), *range(11, 15)]:  # Row 10 is the first episode's last observation.
        drawn = steps.window(torch.tensor([row]))[0]
        step = {"states": steps.states[[row]].numpy(), "actions": np.zeros((1, 1), np.float32)}
        history = slide(history, step, np.array([row == 11]), 3)
        history["actions"][:, -1] = steps.actions[row]
        np.testing.assert_array_equal(history["states"], drawn.states)
        np.testing.assert_array_equal(history["actions"], drawn.actions)


def test_sb3_evaluates_it_on_one_env_or_many(shipped_clap):
    def make():
        return shipped_clap.wrap(large(max_episode_steps=400, continuing_task=False))

    assert evaluate_policy(shipped_clap, make(), 2)[0] == 1
    assert evaluate_policy(shipped_clap, make_vec_env(make, 3, seed=0), 6)[0] == 1


def test_an_unwrapped_env_gets_a_clear_error(shipped_clap):
    with pytest.raises(ValueError, match=r"agent.wrap\(env\)"):
        la.evaluate(shipped_clap, large(), 1)


@pytest.mark.parametrize(("size", "score"), [("umaze", 150), ("medium", 170), ("large", 220)])
def test_the_shipped_models_keep_their_scores(size, score):
    model = la.load(f"clap/maze2d-{size}")
    assert la.evaluate(model, model.wrap(model.task.spec()), 100).score >= score


@needs_cuda
def test_a_model_trained_on_a_gpu_works_on_a_cpu(maze_data, tmp_path):
    la.CLaP(maze_data, seed=0, device="cuda").learn(3000).save(tmp_path / "model")
    model = la.load(tmp_path / "model", device="cpu")
    assert la.evaluate(model, model.wrap(model.task.spec()), 20).success_rate >= 0.9


def test_learning_again_keeps_the_bridge_and_the_held_out_episodes(maze_data, tmp_path):
    first = la.CLaP(maze_data, seed=0, landmarks=None, **TINY).learn(40)
    first.save(tmp_path / "model")
    again = la.CLaP.load(tmp_path / "model", maze_data).learn(40)
    assert again._held_out == first._held_out and "encoder" not in again.losses
    np.testing.assert_array_equal(*(m.planner.encode(np.zeros((1, 2))) for m in (first, again)))


class Noisy:
    rng = np.random.default_rng(0)

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return self.rng.normal(1, 0.5, (1, 1)).clip(0, 4).astype(np.float32), None


@pytest.mark.slow
def test_refinement_by_value_beats_the_data():
    data = la.collect("tests/noisy-dial-v0", Dial(), Noisy(), steps=5000)
    model = la.CLaP(data, preset="expert", seed=0, **TINY).learn(1500)
    assert la.evaluate(model, model.wrap(Dial), 1).mean_return > 11.5  # Imitation earns 10.
