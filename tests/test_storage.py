import os
import re
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from helpers import SHIPPED, large, python
from hypothesis import given
from hypothesis import strategies as st

import latent_agents as la
from latent_agents.storage import (
    SHIPPED_FOLDER,
    ModelFile,
    ModelFileError,
    Section,
    atomic_path,
    locate,
)
from latent_agents.wrappers import GoalBridgeWrapper

WHOLE = locate(SHIPPED).read_bytes()
HEADER = 8 + int.from_bytes(WHOLE[:8], "little")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model"


@given(st.integers(0, len(WHOLE) - 1))
def test_a_file_cut_anywhere_is_refused(path, length):
    path.write_bytes(WHOLE[:length])
    with pytest.raises(ModelFileError, match="cut short"):
        la.load(path)


@given(st.integers(0, HEADER - 9) | st.integers(HEADER, len(WHOLE) - 1), st.integers(0, 7))
def test_a_flipped_bit_anywhere_is_refused(path, position, bit):
    damaged = bytearray(WHOLE)
    damaged[position] ^= 1 << bit
    path.write_bytes(damaged)
    with pytest.raises(ModelFileError):
        la.load(path)


def test_missing_foreign_and_newer_files_are_explained(path):
    with pytest.raises(FileNotFoundError, match=SHIPPED):
        la.load("l3p/pointmaze-huge")
    safetensors.numpy.save_file({"x": np.zeros(1)}, path)
    with pytest.raises(ModelFileError, match="not one of latent-agents'"):
        la.load(path)
    path.write_bytes(re.sub(b'"format_version":"."', b'"format_version":"9"', WHOLE))
    with pytest.raises(ModelFileError, match=r"format version 9.*Upgrade"):
        la.load(path)
    with pytest.raises(ModelFileError, match="holds a L3P, not a CLaP"):
        la.CLaP.load(SHIPPED)
    with pytest.raises(ModelFileError, match="no 'bridge' section"):
        GoalBridgeWrapper(large(), SHIPPED)


@pytest.mark.parametrize(
    ("name", "section", "spoil"),
    [
        (SHIPPED, "policy", lambda s: s.settings.update(net_arch=[10**5] * 3)),
        (SHIPPED, "policy", lambda s: s.settings.update(activation="os.system")),
        (SHIPPED, "policy", lambda s: s.arrays.update({"actor.0.bias": np.zeros(3)})),
        (SHIPPED, "policy", lambda s: s.arrays["actor.0.bias"].fill(np.nan)),
        (SHIPPED, "landmarks", lambda s: s.arrays["edges"].fill(10**6)),
        (
            SHIPPED,
            "landmarks",
            lambda s: s.settings["reachability"]["between_goals"].update(hidden=[10**6] * 2),
        ),
        ("clap/maze2d-umaze", "policy", lambda s: s.settings["config"].update(width=10**6)),
        ("clap/maze2d-umaze", "bridge", lambda s: s.arrays.pop("anchors")),
    ],
)
def test_wrong_shapes_and_absurd_sizes_are_refused_without_allocating(
    path, name, section, spoil, monkeypatch
):
    monkeypatch.setattr("latent_agents.storage.model_file._as_stored", lambda array, *_: array)
    file = ModelFile.read(name)
    spoil(file.sections[section])
    file.write(path)
    tracemalloc.start()
    with pytest.raises(ModelFileError, match="is damaged"):
        la.load(path)
    assert tracemalloc.get_traced_memory()[1] < 100e6
    tracemalloc.stop()


def test_a_file_cannot_name_a_module_to_import(path):
    file = ModelFile.read(SHIPPED)
    replace(file, task=file.task | {"env_id": "antigravity:Maze-v0"}).write(path)
    with pytest.raises(ValueError, match="not registered"):
        la.load(path).task.make()


@pytest.mark.parametrize("fault", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch, fault):
    def fail(descriptor):
        raise fault

    (tmp_path / "model").write_bytes(WHOLE)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        ModelFile("L3P", {}, {"policy": Section({})}).write(tmp_path / "model")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [WHOLE]


@pytest.mark.parametrize(
    ("value", "message"), [(1e5, "too large for fp16"), (np.nan, "not finite")]
)
def test_a_save_that_could_not_be_loaded_leaves_the_earlier_file(tmp_path, value, message):
    (tmp_path / "model").write_bytes(WHOLE)
    file = ModelFile("L3P", {}, {"policy": Section({}, {"0.weight": np.float32([1, value])})})
    with pytest.raises(ValueError, match=f"policy/0.weight is {message}"):
        file.write(tmp_path / "model", half=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [WHOLE]


def test_a_write_clears_the_drafts_of_killed_writers_and_no_others(tmp_path):
    def names_after_a_write():
        with atomic_path(tmp_path / "mine") as draft:
            draft.write_text("mine")
        return {file.name for file in tmp_path.iterdir()}

    (tmp_path / ".draft-of-my-paper.tex").touch()
    code = """
import sys
from latent_agents.storage import atomic_path
with atomic_path(sys.argv[1]) as draft:
    draft.write_text("half")
    print(draft.name, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "theirs.bin"], **pipes) as writer:
        assert writer.stdout.readline().strip() in names_after_a_write()
        writer.kill()
    with atomic_path(tmp_path / "outer") as draft:
        draft.touch()
        assert draft.name in names_after_a_write()
    assert names_after_a_write() == {"mine", "outer", ".draft-of-my-paper.tex"}


@pytest.mark.parametrize(("saved", "asked"), [("best", "best.zip"), ("v1.5.zip", "v1.5")])
def test_a_name_with_and_without_zip_is_one_model(tmp_path, saved, asked):
    (tmp_path / saved).write_bytes(WHOLE)
    assert locate(tmp_path / asked) == tmp_path / saved
    (tmp_path / asked).touch()
    assert locate(tmp_path / asked) == tmp_path / asked


def test_shipped_models_stay_within_their_budget():
    assert sum(file.stat().st_size for file in SHIPPED_FOLDER.rglob("*.safetensors")) < 15e6


def test_importing_and_asking_for_help_load_nothing_heavy():
    code = """
import contextlib, io, sys
from latent_agents.cli import main
for arguments in (["--help"], ["train", "clap", "--help"]):
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        main(arguments)
print(sorted({"torch", "matplotlib", "moviepy", "minari"} & sys.modules.keys()))
"""
    assert python(code) == "[]\n"


def test_a_folder_is_named_as_no_place_for_a_model(shipped, tmp_path):
    with pytest.raises(IsADirectoryError, match="Name a file in it"):
        shipped.save(tmp_path)
