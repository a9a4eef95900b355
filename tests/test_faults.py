"""What the machine can do to a run: kill it, fill its disk, lock its folder; and long use."""

import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import ACROSS, LARGE, SHIPPED, assert_same, large, rollout

import latent_agents as la
from latent_agents.cli import main
from latent_agents.storage import ModelFile
from latent_agents.wrappers import LandmarkSubgoalWrapper, RecordPlanVideo

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "latent_agents"]
TRAIN = ["train", "l3p", "PointMaze_UMaze-v3", "--config.steps-per-update", "256"]


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None
        time.sleep(0.001)


def test_a_run_killed_at_random_moments_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    rng, folder, train = np.random.default_rng(0), tmp_path / "killed", [*TRAIN, "--steps", "75000"]
    folder.mkdir()
    for while_saving in (False, True, False):
        earlier = set(folder.iterdir())
        with subprocess.Popen([*COMMAND, *train, "--out", folder, "--resume"]) as run:
            wait_for(run, lambda: set(folder.glob(".draft-*.safetensors")) - earlier)  # noqa: B023
            time.sleep(0 if while_saving else rng.uniform(0.1, 0.8))
            run.kill()
        assert not (folder / "model.safetensors").exists()
    assert la.load(folder / "checkpoint.safetensors").num_timesteps > 0
    assert main(["train", "l3p", "--out", str(folder), "--resume"]) == 0
    assert not list(folder.glob(".draft*"))
    for changed in (["--steps", "74000"], ["--seed", "1"], ["--config.batch-size", "32"]):
        assert main([*TRAIN, "--steps", "80000", *changed, "--out", str(folder), "--resume"]) == 1
    assert main([*train, "--out", str(tmp_path / "unbroken")]) == 0
    resumed, unbroken = map(ModelFile.read, tmp_path.glob("*/model.safetensors"))
    for section in ("policy", "landmarks"):
        assert_same(resumed.sections[section].arrays, unbroken.sections[section].arrays)


def test_a_killed_offline_run_resumes_to_the_weights_of_an_unbroken_one(maze_data, tmp_path):
    folder, small = tmp_path / "killed", ["--config.width", "8", "--config.batch-size", "8"]
    train = ["train", "clap", maze_data, "--updates", "500", *small, "config.landmarks:None"]
    with subprocess.Popen([*COMMAND, *train[:3], "--out", folder, *train[3:]]) as run:
        wait_for(run, (folder / "checkpoint.safetensors").exists)
        run.kill()
    assert not (folder / "model.safetensors").exists()
    resume = ["train", "clap", "--out", str(folder), "--resume"]
    assert main(resume) == 0
    assert main(resume) == 1  # It is finished.
    assert main([*train[:3], "--out", str(tmp_path / "unbroken"), *train[3:]]) == 0
    resumed, unbroken = map(ModelFile.read, tmp_path.glob("*/model.safetensors"))
    assert_same(resumed.sections["policy"].arrays, unbroken.sections["policy"].arrays)


def test_a_full_disk_stops_the_run_with_one_line_and_keeps_the_last_checkpoint(tmp_path):
    def limit():  # The first checkpoint fits, and the second does not.
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_700_000, 2_700_000))

    command = [*COMMAND, *TRAIN, "--steps", "60000", "--out", tmp_path]
    result = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "File too large" in result.stderr and "checkpoint.safetensors" in result.stderr
    assert {file.name for file in tmp_path.iterdir()} - {".lock", "run.json"} == {
        "checkpoint.safetensors"
    }
    assert 12_800 <= la.load(tmp_path / "checkpoint.safetensors").num_timesteps < 25_600


@pytest.mark.parametrize("arguments", [TRAIN, ["record", SHIPPED]])
def test_a_read_only_folder_is_named_before_any_work(tmp_path, arguments):
    tmp_path.chmod(0o555)
    as_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*as_user, *COMMAND, *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: Cannot write in ")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["my runs", "déjà vu 迷路", "-dash", "a:b%03d[1]"])
def test_odd_paths_work_in_every_command_that_writes(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(f"{name}.txt").write_text("####\n#..#\n####\n")
    model = f"./{name}/model.safetensors"
    assert main([*TRAIN, "--steps", "7000", f"--maze={name}.txt", f"--out={name}"]) == 0
    assert main(["record", model, f"--out={name}", "--size", "32"]) == 0
    assert main(["plot", model, f"--out={name}/{name}.png"]) == 0
    made = {file.suffix for file in Path(name).iterdir() if file.stat().st_size > 1000}
    assert made == {".safetensors", ".mp4", ".png"}


def holdings():
    """Return the process's resident megabytes, open files and temp files."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    counts = (len(list(Path(at).iterdir())) for at in ("/proc/self/fd", tempfile.gettempdir()))
    return np.array([pages * resource.getpagesize() / 1e6, *counts])


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


@on_linux
def test_ten_thousand_episodes_leave_nothing_behind(shipped_clap):
    env = shipped_clap.wrap(shipped_clap.task.make(max_episode_steps=1))

    def run(episodes):
        for _ in range(episodes):
            env.reset()
            env.step(np.zeros(2))

    run(200)
    before = holdings()
    run(10_000)
    growth = holdings() - before
    assert growth[0] < 3 and not growth[1:].any()


@on_linux
def test_two_hundred_envs_opened_and_closed_leave_nothing_behind(tmp_path):
    def run(count):
        for index in range(count):
            env = LandmarkSubgoalWrapper(gym.make(LARGE), SHIPPED)
            with RecordPlanVideo(env, tmp_path, size=32) if index % 10 == 0 else env as env:
                env.reset()
                env.step(np.zeros(2))
            del env
            gc.collect(1)

    run(30)
    before = holdings()
    run(200)
    for name in ("Maze2D-UMaze", "GatedMaze", "AntMaze-UMaze"):
        gym.make(f"LatentAgents/{name}-v0").close()
    growth = holdings() - before
    assert growth[0] < 100 and not growth[1:].any()  # One env holds several megabytes.


def test_the_same_seed_gives_the_same_plans_whatever_else_the_process_does(shipped):
    class Busy:
        other = shipped.wrap(large())

        def predict(self, *args, **kwargs):
            np.random.seed(time.time_ns() % 2**32)
            torch.manual_seed(time.time_ns())
            self.other.reset()  # The same planner, for another goal.
            return shipped.predict(*args, **kwargs)

    def subgoals(agent):
        return [
            o["desired_goal"] for o, *_ in rollout(agent, shipped.wrap(large()), 300, 3, ACROSS)
        ]

    alone = subgoals(shipped)
    assert len(np.unique(alone, axis=0)) > 10
    with ThreadPoolExecutor(2) as threads:
        for beside_others in threads.map(subgoals, [Busy(), shipped]):
            np.testing.assert_array_equal(beside_others, alone)
