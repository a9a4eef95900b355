"""CLaP on play data: it chooses changes, and its decoder carries them out."""

import change_worlds as worlds
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import latent_agents as la
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.wrappers import AsGoalEnv

SMALL = {"width": 64, "feedforward": 128, "batch_size": 256, "encoder_updates": 5, "compile": False}


class Lights(gym.Env):
    """Each action presses one of nine lights at once."""

    observation_space, action_space = spaces.Box(0, 1, (9,), np.float64), spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, 9)).astype(float)
        return self.state, {"goal": self.goal}

    def step(self, action):
        self.state = (self.state + worlds.crosses(3, 3)[action]) % 2
        solved = bool((self.state == self.goal).all())
        return self.state, float(solved), solved, False, {"success": solved}


class Dials(gym.Env):
    """Three dials of ten digits. Each turns either way if the one before shows 5 or more."""

    observation_space, action_space = spaces.Box(0, 9, (3,), np.float64), spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(10, size=(2, 3)).astype(float)
        return self.state, {"goal": self.goal}

    def step(self, action):
        dial, back = divmod(int(action), 2)
        if dial == 0 or self.state[dial - 1] >= 5:
            self.state = (self.state + (1 - 2 * back) * np.eye(3)[dial]) % 10
        solved = bool((self.state == self.goal).all())
        return self.state, float(solved), solved, False, {"success": solved}


@pytest.fixture(scope="module")
def play():
    return worlds.workshop_play()


def test_the_data_chooses_changes_and_can_be_overruled(play):
    assert la.CLaP.preset_for(play) == "changes"
    assert la.CLaP(play, preset="default").config.landmarks.graph == "places"
    with pytest.raises(ValueError, match='preset="default"'):
        la.CLaP(play, landmarks=PlannerConfig(graph="places"))


def test_the_hand_and_the_pads_are_found(play):
    briefing = la.CLaP(play, **SMALL).briefing
    assert briefing.robot.nonzero().ravel().tolist() == [7, 8, 9]
    assert briefing.hands[:2].tolist() == [[7, 8], [7, 8]]
    pads = briefing.poses[briefing.patterns.int().argmax(1).argsort(), :2]
    assert pads.numpy() == pytest.approx(worlds.Workshop.PADS, abs=0.05)


def test_presses_that_take_one_step_are_not_overshot(tmp_path):
    actions = np.random.default_rng(0).integers(9, size=3000)
    seen = np.cumsum(np.roll(worlds.crosses(3, 3)[actions], 1, axis=0), axis=0) % 2.0
    data = la.Episodes.from_arrays(seen, actions, np.arange(3000) % 100 == 99, achieved=range(9))
    la.CLaP(data, seed=0, updates=150, **SMALL).learn().save(tmp_path / "lights", half=True)
    agent = la.load(tmp_path / "lights")
    env = AsGoalEnv(gym.wrappers.TimeLimit(Lights(), 9), agent.achieved, "goal", 0.5)
    assert agent.landmarks.kind == "changes"
    assert la.evaluate(agent, agent.wrap(env), 10).success_rate == 1


def test_a_dial_is_turned_the_way_that_the_plan_says():
    env, actions, seen = Dials(), np.random.default_rng(0).integers(6, size=(100, 60)), []
    for episode, row in enumerate(actions):
        seen += [env.reset(seed=episode)[0], *(env.step(action)[0] for action in row[:-1])]
    ends = np.arange(actions.size) % 60 == 59
    data = la.Episodes.from_arrays(np.array(seen), actions.ravel(), ends, achieved="auto")
    agent = la.CLaP(data, seed=0, updates=400, **SMALL).learn()
    env = AsGoalEnv(gym.wrappers.TimeLimit(Dials(), 30), agent.achieved, "goal", 0.5)
    assert la.evaluate(agent, agent.wrap(env), 10).success_rate == 1


@pytest.mark.slow
def test_it_learns_to_unlock_press_and_carry(play):
    agent = la.CLaP(play, seed=0, updates=1500, **SMALL).learn()
    assert la.evaluate(agent, lambda: agent.wrap(worlds.make_workshop()), 20).success_rate >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cube-triple", "scene", "puzzle-4x5"])
def test_the_shipped_models_solve_ogbenchs_hardest_tasks(name):
    pytest.importorskip("ogbench")
    agent = la.load(f"clap/{name}")
    env = AsGoalEnv(gym.make(f"ogbench:{name}-v0"), agent.achieved, "goal", 0.5)
    assert la.evaluate(agent, agent.wrap(env), 1, options={"task_id": 5}).success_rate == 1
