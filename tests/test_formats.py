"""Files of each released format must keep opening. Never write the fixtures again: add a folder."""

import json
from pathlib import Path

import numpy as np
import pytest

import latent_agents as la
from latent_agents.loading import KINDS
from latent_agents.storage import FORMAT_VERSION, ModelFile
from latent_agents.wrappers import GoalBridgeWrapper, LandmarkSubgoalWrapper

FIXTURES = Path(__file__).parent / "fixtures"
FILES = sorted(FIXTURES.glob("format-*/*.safetensors"))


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


def test_the_current_format_has_a_fixture_of_each_kind():
    files = (FIXTURES / f"format-{FORMAT_VERSION}").glob("*.safetensors")
    assert set(map(ModelFile.kind_of, files)) == set(KINDS)
