"""L3P on robots with many joints: the heading that it finds, and steering by drift."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import latent_agents as la
from latent_agents.agents.l3p.steering import Steering
from latent_agents.interop.access import make_env
from latent_agents.networks.heading import Heading
from latent_agents.wrappers import AsGoalEnv

POLICY = "MultiInputPolicy"
ORDER = np.random.default_rng(1).permutation(27)


def shuffled(seen):
    return seen | {"observation": seen["observation"][..., ORDER]}


def unknown_ant():
    env = gym.wrappers.TimeLimit(make_env("LatentAgents/AntMaze-UMaze-v0").unwrapped, 400)
    env.unwrapped.spec = None
    return gym.wrappers.TransformObservation(env, shuffled, env.observation_space)


@pytest.fixture(scope="module")
def walker():
    model = la.L3P(POLICY, unknown_ant, n_envs=4, learning_starts=3200, seed=0)
    return model.learn(3300)


def test_a_walker_aims_beyond_its_goals_radius_and_uses_half_its_range(walker):
    assert (walker.preset, walker.budget) == ("legged", 500_000)
    assert walker.policy.features.strides.std.tolist() == pytest.approx([5 * 0.45] * 2, rel=0.05)
    assert 0.45 < np.abs(walker.replay_buffer.episodes().actions).max() <= 0.5


@pytest.mark.parametrize("degrees", [0, 70, 180, -125])
def test_a_walker_acts_alike_wherever_it_is_and_whichever_way_it_faces(walker, degrees, tmp_path):
    rows = walker.replay_buffer.episodes().observations
    seen = {key: part[::50].astype(float) for key, part in rows.items()}
    turn, states = Rotation.from_euler("z", degrees, True), seen["observation"][:, ORDER.argsort()]
    pose = turn * Rotation.from_quat(states[:, 1:5], scalar_first=True)
    states[:, 1:5], states[:, 13:16] = pose.as_quat(scalar_first=True), turn.apply(states[:, 13:16])
    goals = {k: seen[k] @ turn.as_matrix()[:2, :2].T + 3 for k in ("achieved_goal", "desired_goal")}

    walker.save(tmp_path / "model")
    actions = la.load(tmp_path / "model").predict(shuffled(goals | {"observation": states}))[0]
    np.testing.assert_allclose(actions, walker.predict(seen)[0], atol=1e-4)
    assert actions.std(axis=0).min() > 0.01


def test_a_position_in_the_state_is_hidden_too(walker):
    rows = walker.replay_buffer.rows()
    states = np.hstack([rows.states, rows.goals + 7])
    (heading := Heading(29)).measure(rows._replace(states=states))
    assert ORDER[heading.velocity].tolist() == [13, 14]
    assert not heading(torch.tensor(states))[0][:, -2:].any()


@pytest.mark.parametrize("fault", ["another body's", "not of unit length", "constant"])
def test_no_heading_is_taken_from_a_quaternion_that_is(walker, fault):
    rows, columns = walker.replay_buffer.rows(), ORDER.argsort()[1:5]
    rows.states[:, columns] = {
        "another body's": Rotation.random(len(rows.states), 0).as_quat(),
        "not of unit length": rows.states[:, columns] * [1, 2, 3, 0.5],
        "constant": [1, 0, 0, 0],
    }[fault]
    (heading := Heading(27)).measure(rows)
    states, headings = heading(torch.tensor(rows.states))
    np.testing.assert_array_equal(states, rows.states)
    assert headings.unique(dim=0).tolist() == [[1, 0]]


def test_drift_is_the_discounted_sum_of_moves_in_the_worlds_axes(walker):
    class Forward(torch.nn.Module):
        def forward(self, inputs):
            return torch.tensor([[2.0, 0.0]]).expand(len(inputs), 2)

    features, steering = walker.policy.features, Steering(walker.policy, Forward(), 10)
    rows = walker.replay_buffer.rows()
    states, place = torch.tensor(rows.states[::100]), torch.tensor(rows.goals[::100])
    seen, actions = features(place, place, states), torch.zeros(len(place), 8)
    ahead = features.heading(states)[1] * features.strides.std

    # A tenth of two strides in each step adds up to two strides.
    assert steering.drift_loss(seen, actions, 0.2 * ahead, seen).item() < 1e-10
    assert steering.drift_loss(seen, actions, 0.5 * ahead, seen).item() == pytest.approx(0.3**2 / 2)
    misses = steering.misses(seen, actions, 3 * ahead)
    assert misses.tolist() == pytest.approx([features.leg_steps] * len(place), rel=1e-4)


class Fingers(gym.Env):
    """Six coupled joints that follow their commands with a lag."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (6,))
    coupling = 0.6 * np.eye(6) + 0.4 * np.roll(np.eye(6), 1, axis=0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angles = np.zeros(6, np.float32)
        return self.angles, {}

    def step(self, action):
        self.angles = (0.4 * self.angles + 0.6 * np.tanh(self.coupling @ action)).astype("f4")
        return self.angles, 0.0, False, False, {}


def fingers():
    def draw(rng):
        return np.tanh(Fingers.coupling @ rng.uniform(-0.7, 0.7, 6))

    return AsGoalEnv(gym.wrappers.TimeLimit(Fingers(), 20), list(range(6)), draw, 0.12)


@pytest.mark.slow
def test_defaults_learn_a_posture_that_chance_never_finds():
    model = la.L3P(POLICY, fingers, seed=0, net_arch=(64, 64)).learn(16_000)
    assert model.preset == "posture"
    assert la.evaluate(lambda seen: np.zeros(6), fingers, 50).ever_reached == 0
    assert la.evaluate(model, fingers, 50).ever_reached >= 0.9


def test_steering_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("latent_agents.agents.l3p.algorithm._CHECKPOINT_STEPS", 300)
    sizes = {"n_envs": 2, "learning_starts": 200, "refit_every": 320, "net_arch": (16, 16)}
    model = la.L3P(POLICY, fingers, seed=0, **sizes).learn(480, checkpoint=tmp_path / "checkpoint")
    resumed = la.L3P.load(tmp_path / "checkpoint", fingers)
    assert resumed.num_timesteps < 480
    resumed.learn(480 - resumed.num_timesteps, reset_num_timesteps=False)
    torch.testing.assert_close(resumed.get_parameters(), model.get_parameters(), rtol=0, atol=0)


@pytest.mark.slow
def test_steering_can_be_compiled_whole(monkeypatch):
    def traced(function, device):
        return torch.compile(function, fullgraph=True, backend="eager")

    monkeypatch.setattr("latent_agents.training.compiling.compiled", traced)
    monkeypatch.setattr("latent_agents.training.compiling.compiler_fault", lambda: None)
    sizes = {"n_envs": 2, "learning_starts": 200, "net_arch": (8,), "device": "cpu"}
    learner = la.L3P(POLICY, fingers, compile=True, **sizes).learn(260).trainer.learner
    assert learner.policy_step.is_compiled and learner.landmark_step.is_compiled
