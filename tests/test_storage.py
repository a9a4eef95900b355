import os
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from helpers import SHIPPED, large, python
from hypothesis import given
from hypothesis import strategies as st

import latent_agents as la
from latent_agents.storage import SHIPPED_FOLDER, ModelFile, ModelFileError, Section, locate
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
    path.write_bytes(WHOLE.replace(b'"format_version":"1"', b'"format_version":"2"'))
    with pytest.raises(ModelFileError, match=r"format version 2.*Upgrade"):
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
def test_wrong_shapes_and_absurd_sizes_are_refused_without_allocating(path, name, section, spoil):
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


def test_shipped_models_stay_within_their_budget():
    assert sum(file.stat().st_size for file in SHIPPED_FOLDER.rglob("*.safetensors")) < 10e6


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
