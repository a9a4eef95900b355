import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import needs_cuda

import latent_agents as la
from latent_agents.interop.access import env_spec, make_env

POLICY, ANT, PICK = "MultiInputPolicy", "LatentAgents/AntMaze-UMaze-v0", "FetchPickAndPlace-v4"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "needs_planner"),
    [
        ("antmaze-umaze", {"reset_cell": (1, 1), "goal_cell": (3, 1)}, True),
        ("antmaze-large", {"reset_cell": (1, 1), "goal_cell": (1, 6)}, True),
        ("fetch-pick-and-place", None, False),
        ("fetch-box-distractor", None, False),
        ("fetch-place-in-box", {"in_box": True}, False),
    ],
)
def test_the_shipped_robots_succeed(name, options, needs_planner):
    model = la.load(f"l3p/{name}")
    env = model.task.spec(**{"continuing_task": False} if needs_planner else {})
    assert la.evaluate(model, model.wrap(env), 8, options=options).success_rate >= 0.75
    if needs_planner:
        assert la.evaluate(model, env, 2, options=options).success_rate == 0


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_an_ant_learns_to_walk_round_the_u_maze_from_nothing(device):
    model = la.L3P(POLICY, ANT, seed=0, device=device, cooldown=0.0).learn(40_000)
    env = model.wrap(env_spec(ANT, continuing_task=False, max_episode_steps=1000))
    result = la.evaluate(model, env, 4, options={"reset_cell": (1, 1), "goal_cell": (3, 1)})
    assert result.success_rate >= 0.5


@pytest.mark.parametrize(
    ("env_id", "body"),
    [("AntMaze_Medium-v5", "strong-ant"), ("FetchPush-v4", "gripper"), ("FetchReach-v4", None)],
)
def test_the_recipe_follows_the_task_and_resumes_exactly(env_id, body, tmp_path, monkeypatch):
    monkeypatch.setattr("latent_agents.agents.l3p.algorithm._CHECKPOINT_STEPS", 300)
    sizes = {"n_envs": 2, "learning_starts": 200, "refit_every": 300, "steps_per_update": 16}
    env = env_spec(env_id, max_episode_steps=50)
    model = la.L3P(POLICY, env, seed=0, **sizes).learn(496, checkpoint=tmp_path / "checkpoint")
    assert model.config.body == body
    resumed = la.L3P.load(tmp_path / "checkpoint", env)
    resumed.learn(496 - resumed.num_timesteps, reset_num_timesteps=False)
    torch.testing.assert_close(resumed.actor.state_dict(), model.actor.state_dict(), rtol=0, atol=0)

    model.fit_planner("sorb", n_landmarks=20).save(tmp_path / "planner")
    seen = make_env(env).reset(seed=0)[0]
    action = torch.tensor(model.predict(seen)[0])[None]
    value = model.critic(model.policy.obs_to_tensor(seen)[0], action)[0].item()
    network = la.load(tmp_path / "planner").graph.reachability.from_state
    keys = ("achieved_goal", "desired_goal", "observation")
    steps = network(*(torch.tensor(seen[key]).float()[None] for key in keys)).item()
    assert value == pytest.approx((model.gamma**steps - 1) / (1 - model.gamma), rel=1e-3)


def test_a_blow_up_that_mujoco_hides_stops_the_run_and_keeps_the_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs there.
    monkeypatch.setattr("latent_agents.agents.l3p.algorithm._CHECKPOINT_STEPS", 50)
    env = make_env(ANT, max_episode_steps=50)
    model = la.L3P(POLICY, env, n_envs=1, refit_every=50)

    def kick(*_):
        env.unwrapped.data.qvel[0] += 1e12 * (model.num_timesteps == 70)
        return True

    with pytest.raises(FloatingPointError, match="blown up"):
        model.learn(200, kick, checkpoint="checkpoint")
    assert (model.num_timesteps, la.load("checkpoint").num_timesteps) == (70, 56)


def test_each_call_of_learn_starts_warm_and_cools_down():
    sizes = {"n_envs": 2, "learning_starts": 90, "steps_per_update": 10, "net_arch": (8,)}
    model, rates = la.L3P(POLICY, PICK, future_share=0.8, **sizes).learn(400), []

    def note(*_):
        rates.append(model.logger.name_to_value["train/learning_rate"])
        return True

    model.learn(100, note, log_interval=None, reset_num_timesteps=False)
    assert [rates[10], rates[-1]] == pytest.approx([1e-3, 2.5e-4], rel=1e-4)


def test_a_body_that_does_not_fit_is_refused_with_the_way_out():
    def make():
        env = make_env(PICK)
        space = gym.spaces.Dict({**env.observation_space, "extra": gym.spaces.Box(0, 1)})
        return gym.wrappers.TransformObservation(env, lambda o: o | {"extra": np.ones(1)}, space)

    with pytest.raises(ValueError, match="body=None"):
        la.L3P(POLICY, make, n_envs=1)
    assert la.L3P(POLICY, make, n_envs=1, body=None).config.exploration == "task"
    with pytest.raises(ValueError, match="body=None"):
        la.L3P(POLICY, PICK, n_envs=1, raw_inputs=True)
    with pytest.raises(ValueError, match="body must be"):
        la.L3P(POLICY, PICK, n_envs=1, body="horse")
