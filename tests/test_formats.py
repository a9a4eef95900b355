"""Files of each released format must keep opening. Never write the fixtures again: add a folder."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from gymnasium.spaces import Box

import latent_agents as la
from latent_agents.data.episodes import Episodes
from latent_agents.interop.task import Task
from latent_agents.loading import KINDS
from latent_agents.storage import FORMAT_VERSION, ModelFile
from latent_agents.training import journal
from latent_agents.training.update import UpdateStep
from latent_agents.wrappers import GoalBridgeWrapper, LandmarkSubgoalWrapper

FIXTURES = Path(__file__).parent / "fixtures"
OFFLINE_CHECKPOINTS = sorted(FIXTURES.glob("format-*/offline-checkpoint.safetensors"))
FILES = sorted(set(FIXTURES.glob("format-*/*.safetensors")) - set(OFFLINE_CHECKPOINTS))


def behaviour(model):
    """Return what a model or a planner makes of its env's first observation."""
    env, far = model.task.make(), {"reset_cell": (1, 1), "goal_cell": (3, 1)}
    if isinstance(model, la.LandmarkPlanner):
        subgoal = LandmarkSubgoalWrapper(env, model).reset(seed=0, options=far)[0]["desired_goal"]
        return np.append(subgoal, model.graph.reachability.steps(*model.landmarks[:2]))
    if isinstance(model, la.BridgePlanner):
        return GoalBridgeWrapper(env, model).reset(seed=0, options=far)[0]["latent_target"]
    env = model.wrap(env) if getattr(model, "has_planner", True) else env
    return model.predict(env.reset(seed=0, options=far)[0])[0]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_opens_whole_and_acts_as_it_did(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    model = la.load(path)
    np.testing.assert_allclose(behaviour(model), expected, rtol=1e-4, atol=1e-4)
    model.save(tmp_path / "again")
    stored = ModelFile.read(path).sections
    for name, section in ModelFile.read(tmp_path / "again").sections.items():
        for key, array in stored[name].arrays.items():
            np.testing.assert_array_equal(section.arrays[key], array)


@pytest.mark.parametrize("path", [path for path in FILES if "checkpoint" in path.stem])
def test_a_stored_checkpoint_resumes_with_its_replay(path):
    model = la.L3P.load(path, la.load(path).task.make())
    assert model.replay_buffer.transitions == model.num_timesteps == 240
    assert model.learn(64, reset_num_timesteps=False).replay_buffer.transitions == 304


def offline_run(checkpoint):
    """The run that the offline checkpoints were taken from, halfway."""
    steps = np.arange(17.0)[:, None] / 16
    episode = SimpleNamespace(
        id=0, observations=steps, actions=steps[1:], rewards=steps[1:, 0], terminations=[False]
    )
    episodes = Episodes.join([episode], Task(Box(0, 1, (1,)), Box(-1, 1, (1,))))
    model = la.CQL(episodes, net_arch=(4,), batch_size=4, seed=0, device="cpu")
    return model.learn(200, checkpoint=checkpoint)


@pytest.mark.parametrize("path", OFFLINE_CHECKPOINTS)
def test_a_stored_offline_checkpoint_resumes_to_the_model_of_an_unbroken_run(path, tmp_path):
    with mock.patch.object(UpdateStep, "start", autospec=True, side_effect=UpdateStep.start) as spy:
        resumed = offline_run(shutil.copy(path, tmp_path))
    assert spy.call_count == 100
    seen = np.linspace(0, 1, 5)[:, None]
    actions = (model.predict(seen)[0] for model in (resumed, offline_run(None)))
    np.testing.assert_allclose(*actions, atol=1e-4)


def test_the_current_format_has_a_fixture_of_each_kind():
    files = (FIXTURES / f"format-{FORMAT_VERSION}").glob("*.safetensors")
    assert set(map(ModelFile.kind_of, files)) == {*KINDS, journal.KIND}
