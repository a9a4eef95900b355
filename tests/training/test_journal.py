import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from helpers import assert_same

import latent_agents as la
from latent_agents.data.episodes import Episodes
from latent_agents.storage import ModelFile, ModelFileError
from latent_agents.training import journal

TINY = {"width": 8, "feedforward": 8, "batch_size": 8, "dropout": 0.1, "seed": 0, "compile": False}
STAGES = {"pretraining_updates": 20, "encoder_updates": 20, "updates": 30, "model_updates": 20}
CLAP = {"landmarks": None, "refinement_updates": 20, **TINY, **STAGES}
RUNS = {
    "clap by dynamics": (la.CLaP, CLAP),
    "clap by value": (la.CLaP, CLAP | {"refinement": "value"}),
    "transformer": (la.DecisionTransformer, TINY | {"updates": 40}),
    "cql": (la.CQL, {"net_arch": (8,), "batch_size": 8, "updates": 40, "seed": 0}),
}


@pytest.fixture(scope="module")
def episodes(maze_data):
    return Episodes.load(maze_data)


def content(model):
    sections = model._sections().items()
    return {f"{name}/{key}": array for name, part in sections for key, array in part.arrays.items()}


@pytest.mark.parametrize(("agent", "settings"), RUNS.values(), ids=RUNS)
def test_a_run_resumes_from_any_checkpoint_to_the_same_model(
    episodes, agent, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(journal, "_CHUNK", 10)
    monkeypatch.setattr(journal, "_CHECKPOINT_SECONDS", 0)
    unbroken, kept, write = agent(episodes, **settings).learn(), [], ModelFile.write

    def keep(file, path):
        write(file, path)
        kept.append(shutil.copy(path, tmp_path / str(len(kept))))

    monkeypatch.setattr(ModelFile, "write", keep)
    agent(episodes, **settings).learn(checkpoint=tmp_path / "checkpoint")
    total = len(kept)
    assert total == unbroken.num_timesteps / 10
    for index in {0, 1, total // 2, total - 2, total - 1}:
        del kept[total:]
        state = torch.get_rng_state()
        resumed = agent(episodes, **settings).learn(checkpoint=kept[index])
        assert len(kept) - total == total - 1 - index  # It made only the missing updates.
        assert_same(content(resumed), content(unbroken))
        assert resumed.losses == unbroken.losses
        assert torch.equal(torch.get_rng_state(), state)


def test_another_runs_checkpoint_and_other_files_are_refused_and_kept(episodes, tmp_path):
    path, saved = tmp_path / "checkpoint", tmp_path / "model"
    trained = la.DecisionTransformer(episodes, **TINY).learn(5, checkpoint=path)
    trained.save(saved)
    before = path.read_bytes(), saved.read_bytes()
    other = replace(episodes, rewards=episodes.rewards + 1)
    wide = replace(episodes.task, action_space=Box(-5, 5, (2,)))
    warm = la.DecisionTransformer(episodes, **TINY)
    warm.decoder.load_state_dict(trained.decoder.state_dict())
    for model, updates, file, cause in (
        (warm, 5, path, "starting point"),
        (la.DecisionTransformer(episodes, **TINY | {"seed": 1}), 5, path, "seed"),
        (la.DecisionTransformer(episodes, **TINY | {"width": 16}), 5, path, "width"),
        (la.DecisionTransformer(episodes, **TINY), 6, path, "number of updates"),
        (la.DecisionTransformer(other, **TINY), 5, path, "dataset"),
        (la.DecisionTransformer(replace(episodes, task=wide), **TINY), 5, path, "dataset"),
        (trained, 5, path, "starting point"),
        (la.DecisionTransformer(episodes, **TINY), 5, saved, "agent"),
    ):
        with pytest.raises(FileExistsError, match=f"its {cause} is not"):
            model.learn(updates, checkpoint=file)
    assert (path.read_bytes(), saved.read_bytes()) == before
    with pytest.raises(ModelFileError, match="not a model"):
        la.load(path)
    with pytest.raises(ValueError, match="Pass seed="):
        la.CQL(episodes).learn(checkpoint=tmp_path / "other")


def test_a_loss_that_turns_non_finite_stops_a_long_run_at_once(episodes):
    model = la.DecisionTransformer(episodes, **TINY)
    model.decoder.head.bias.data.fill_(np.nan)
    with pytest.raises(FloatingPointError, match="loss is nan"):
        model.learn(10**9)
