import os
import signal

import pytest
import torch
from hypothesis import settings
from toy_envs import RoomSteering, make_room

import latent_agents as la

os.environ["OMP_NUM_THREADS"] = "1"  # For the commands that tests start.
torch.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts out ignoring it.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def private_folders(tmp_path_factory):
    """Keep datasets, and the XML file that each maze leaves behind, out of the user's folders."""
    temp = str(tmp_path_factory.mktemp("temp"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(tmp_path_factory.mktemp("minari")))
        patch.setenv("TMPDIR", temp)
        patch.setattr("tempfile.tempdir", temp)
        yield


@pytest.fixture(scope="session")
def shipped():
    return la.load("l3p/pointmaze-large")


@pytest.fixture(scope="session")
def shipped_clap():
    return la.load("clap/maze2d-large")


@pytest.fixture(scope="session")
def maze_data():
    """The id of a small dataset of the U-maze."""
    return la.collect("tests/umaze-v0", "PointMaze_UMaze-v3", steps=30_000).id


@pytest.fixture(scope="session")
def room_planner():
    return la.LandmarkPlanner.from_agent(RoomSteering(), make_room, seed=0, steps=30_000)
