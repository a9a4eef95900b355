"""L3P on robots with many joints: the heading that it finds, and steering by drift."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import latent_agents as la
from latent_agents.agents.l3p.steering import Steering
from latent_agents.interop.access import make_env
from latent_agents.networks.features import Rows
from latent_agents.networks.heading import Heading, turn_from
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


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize("extra", ["clock", "gravity", "quaternion", "flags", "zeros"])
def test_the_heading_is_found_among_other_numbers_of_unit_length(walker, extra, noise):
    rows, rng = walker.replay_buffer.rows(), np.random.default_rng(0)
    count, own = len(rows.states), ORDER.argsort()[1:5]
    phase, pose = np.arange(count) / 3, Rotation.from_quat(rows.states[:, own], scalar_first=True)
    more = {
        "clock": np.column_stack([np.sin(phase), np.cos(phase)]),
        "gravity": pose.inv().apply([0, 0, -1]),
        "quaternion": Rotation.random(count, 0).as_quat(),
        "flags": np.column_stack([rng.choice([-1, 1], count), np.eye(2)[rng.choice(2, count)]]),
        "zeros": np.zeros((count, 60)),
    }[extra]
    states = np.hstack([rows.states, more])
    states += rng.normal(0, noise, states.shape)
    (heading := Heading(states.shape[1])).measure(rows._replace(states=states))
    assert heading.is_found and sorted(heading.quaternion.tolist()) == sorted(own)


def test_a_quaternion_that_only_yaws_gives_a_heading():
    rng, yaws = np.random.default_rng(0), np.linspace(0, 40, 1000)
    speeds, ahead = rng.normal(size=(1000, 1)), np.column_stack([np.cos(yaws), np.sin(yaws)])
    places = np.cumsum(np.roll(speeds * ahead, 1, axis=0), axis=0)
    states = Rotation.from_euler("z", yaws[:, None]).as_quat()
    (heading := Heading(4)).measure(Rows(places, places, states, speeds, np.array([999])))
    turns = turn_from(heading(torch.tensor(states))[1], torch.tensor(ahead))
    assert turns.std(dim=0).max() < 1e-5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", ["another body's", "a wobble", "not of unit length", "constant"])
def test_no_heading_is_taken_from_a_quaternion_that_is(walker, fault, seed):
    rows, columns = walker.replay_buffer.rows(), ORDER.argsort()[1:5]
    wobble = np.random.default_rng(seed).normal(0, 0.05, (len(rows.states), 3))
    rows.states[:, columns] = {
        "a wobble": Rotation.from_rotvec(wobble).as_quat(),
        "another body's": Rotation.random(len(rows.states), seed).as_quat(),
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

    def loss(strides, failed):
        points = torch.stack([place, place + 3 * ahead, place + strides * ahead], 1)
        return steering.drift_loss(seen, actions, points, seen, torch.tensor([failed])).item()

    # A tenth of two strides in each step adds up to two strides.
    assert loss(0.2, False) < 1e-10 and loss(0.5, False) == pytest.approx(0.3**2 / 2)
    assert loss(0.5, True) == pytest.approx((2 - (0.5 - 2)) ** 2 / 2)
    misses = steering.misses(seen, actions, 3 * ahead)
    assert misses.tolist() == pytest.approx([features.leg_steps] * len(place), rel=0.03)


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


@pytest.mark.slow
def test_a_posture_is_learned_as_well_with_some_joints_in_degrees():
    units = np.array([1, 1, 1, 57.3, 57.3, 57.3], np.float32)

    def mixed():
        env = fingers()
        space = gym.spaces.Dict({k: gym.spaces.Box(-99, 99, (6,)) for k in env.observation_space})
        return gym.wrappers.TransformObservation(
            env, lambda seen: {key: part * units for key, part in seen.items()}, space
        )

    def reached(achieved, desired):
        return np.linalg.norm((achieved - desired) / units, axis=-1) <= 0.12

    model = la.L3P(POLICY, mixed, reached=reached, seed=0, net_arch=(64, 64)).learn(16_000)
    assert la.evaluate(model, mixed, 50).ever_reached >= 0.9


class Tipping(gym.Env):
    """A cart that falls over if it is driven at more than 0.6 of its top speed."""

    observation_space = gym.spaces.Box(-99, 99, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(1, np.float32)
        return self.place, {}

    def step(self, action):
        self.place = self.place + 0.1 * action
        return self.place, 0.0, bool(abs(action[0]) > 0.6), False, {}


@pytest.mark.slow
def test_steering_avoids_what_ends_an_episode():
    def cart():
        env = gym.wrappers.TimeLimit(Tipping(), 100)
        return AsGoalEnv(env, [0], lambda rng: rng.choice([-1.0, 1.0], 1), 0.1)

    model = la.L3P(POLICY, cart, preset="posture", seed=0, net_arch=(32, 32)).learn(16_000)
    assert la.evaluate(model, cart, 20).ever_reached == 1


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


@pytest.mark.parametrize("by_motor", [True, False])
def test_exploration_makes_single_motors_or_whole_actions_random(by_motor):
    model = la.L3P(POLICY, fingers, seed=0, random_motors=by_motor, random_share=0.25, noise=0.0)
    seen = model.trainer.begin_round(np.random.default_rng(0))
    model.trainer.behaviour.inform(seen["achieved_goal"], None)
    actions = [model.trainer.behaviour.act(seen, np.zeros(16, bool)) for _ in range(600)]
    is_random = np.abs(actions - model.predict(seen)[0]) > 1e-5
    assert is_random.mean() == pytest.approx(0.25, abs=0.03)
    assert is_random.any(axis=-1).mean() == pytest.approx(
        1 - 0.75 ** (6 if by_motor else 1), abs=0.03
    )
