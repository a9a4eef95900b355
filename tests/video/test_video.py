import gc
import os
import tracemalloc
from pathlib import Path

import gymnasium as gym
import imageio.v3 as imageio
import imageio_ffmpeg
import numpy as np
import pytest
from helpers import ACROSS, assert_same, large, python, rollout
from PIL import ImageColor

import latent_agents as la
from latent_agents.envs.controllers import StraightController
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task
from latent_agents.video import colours, gl
from latent_agents.video.writer import VideoWriter, join_clips
from latent_agents.wrappers import RecordPlanVideo

pytestmark = pytest.mark.filterwarnings("ignore:.*now runs on")


@pytest.fixture
def with_gl():
    if gl.working_backend() is None:
        pytest.skip(f"No GL back end works. {gl.INSTALL_HINT}")


@pytest.fixture(params=["gl", "drawing"])
def either_camera(request, monkeypatch):
    if request.param == "gl":
        request.getfixturevalue("with_gl")
    else:
        monkeypatch.setattr(gl, "working_backend", lambda: None)


def pixels_of(frame, colour):
    return np.argwhere(np.abs(frame - np.array(ImageColor.getrgb(colour))).max(-1) < 30)


def frame_count(path):
    return imageio_ffmpeg.count_frames_and_secs(path)[0]


def test_the_file_shows_every_part_of_the_plan(either_camera, shipped_clap, tmp_path):
    with RecordPlanVideo(shipped_clap.wrap(large()), tmp_path, size=(640, 480), fps=25) as env:
        rollout(shipped_clap, env, 60, options=ACROSS)
        drawn = env.render()
    frames = imageio.imread(env.paths[0], plugin="FFMPEG")
    assert frames.shape == (61, 480, 640, 3)
    assert imageio.immeta(env.paths[0], plugin="FFMPEG")["fps"] == 25
    assert np.abs(frames[-1] - drawn.astype(int)).mean() < 5
    for part in ("LANDMARK", "ROUTE", "SUBGOAL", "BRIDGE", "TRAIL", "AGENT", "GOAL"):
        assert len(pixels_of(drawn, getattr(colours, part))) > 20, part


@pytest.mark.parametrize("env_id", ["PointMaze_Large-v3", "AntMaze_Large-v5"])
def test_the_whole_maze_is_in_frame_and_marks_land_on_their_cells(either_camera, env_id, tmp_path):
    with RecordPlanVideo(make_env(env_id), tmp_path) as env:
        env.reset(seed=0, options={"reset_cell": (7, 1), "goal_cell": (1, 10)})
        env._camera._close_up = None  # It covers a corner.
        frame, maze = env.render().astype(int), Task.of(env).maze
        cells = np.argwhere(np.ones_like(maze.walls))
        columns, rows = env._camera.pixels(maze.centre(cells)).round().astype(int).T
    assert min(columns.min(), rows.min()) > 15 and max(columns.max(), rows.max()) < 465
    is_warm = (frame[rows, columns, 0] > frame[rows, columns, 2] + 40).reshape(maze.walls.shape)
    assert np.argwhere(is_warm != maze.walls).tolist() in ([], [[1, 10]], [[1, 10], [7, 1]])
    for colour, (row, column) in ((colours.AGENT, (7, 1)), (colours.GOAL, (1, 10))):
        centre = np.median(pixels_of(frame, colour), axis=0)
        assert np.abs(centre - (rows[12 * row + column], columns[12 * row + column])).max() < 15


def test_the_ant_gets_a_close_up_and_fetch_its_landmarks_in_space(with_gl, tmp_path):
    def first_frame(name):
        model = la.load(name)
        with RecordPlanVideo(model.wrap(model.task.make()), tmp_path, format="gif") as env:
            env.reset(seed=0, options={"reset_cell": (1, 1), "goal_cell": (1, 2)})
            env.step(np.zeros(env.action_space.shape))
        return imageio.imread(env.paths[0], index=0)[..., :3].astype(int)

    corner = first_frame("l3p/antmaze-umaze")[-144:, -144:]
    red, _, blue = corner[72, 72]
    assert red > blue + 30  # The ant's torso, on a grey and black floor.
    assert (np.ptp(corner, axis=2) < 12).mean() > 0.3
    fetch = first_frame("l3p/fetch-pick-and-place")
    for colour in colours.HEIGHTS[:3]:
        assert (np.abs(fetch - ImageColor.getrgb(colour)).max(axis=2) < 20).sum() > 100


@pytest.mark.parametrize(
    "env_id", ["FetchPush-v4", "LatentAgents/Adroit-Pen-v0", "AntMaze_UMaze-v5"]
)
def test_filming_leaves_an_episode_as_it_was(with_gl, tmp_path, env_id):
    def last_observation(env):
        with env:
            env.reset(seed=0)
            env.action_space.seed(0)
            return [env.step(env.action_space.sample())[0] for _ in range(5)][-1]

    filmed = RecordPlanVideo(make_env(env_id), tmp_path, size=32)
    assert_same(last_observation(filmed), last_observation(make_env(env_id)))


def test_two_envs_do_not_corrupt_each_others_frames(with_gl, tmp_path):
    first, second = (
        RecordPlanVideo(make_env(name), tmp_path, size=96)
        for name in ("PointMaze_UMaze-v3", "FetchReach-v4")
    )
    stock = make_env("PointMaze_Open-v3", render_mode="rgb_array")
    for env in (first, second, stock):
        env.reset(seed=0)
    before, other = first.render(), second.render()
    assert (first.render() == before).all()
    stock.render()
    assert (second.render() == other).all()
    for env in (first, stock):
        env.close()
    second.render()
    del first, stock, env
    gc.collect()
    assert (second.render() == other).all() and other.std() > 10
    second.close()


def test_long_clips_keep_every_frame_in_flat_memory(either_camera, tmp_path):
    peaks = []
    with RecordPlanVideo(large(max_episode_steps=500), tmp_path, size=128) as env:
        for steps in (100, 500, 500):
            tracemalloc.start()
            env.reset(seed=0)
            for _ in range(steps):
                env.step(np.ones(2))
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert [frame_count(path) for path in env.paths] == [101, 501, 501]
    assert max(peaks[1:]) < peaks[0] + 10 * 128 * 128 * 3


def test_chosen_episodes_become_gifs_and_no_file_is_replaced(tmp_path):
    folder = tmp_path / "-my vidéos: 100%"
    folder.mkdir()
    (folder / "episode-2.gif").write_text("mine")
    with RecordPlanVideo(large(max_episode_steps=5), folder, [0, 2], 64, format="gif") as env:
        la.evaluate(StraightController(), env, 4)
    assert [path.name for path in env.paths] == ["episode-0.gif", "episode-2-2.gif"]
    assert (folder / "episode-2.gif").read_text() == "mine"
    assert len(list(folder.iterdir())) == 3
    assert frame_count(env.paths[0]) == 6


def test_a_dead_encoder_is_reported_and_earlier_clips_stay(tmp_path):
    with RecordPlanVideo(large(max_episode_steps=5), tmp_path, size=64) as env:
        rollout(StraightController(), env, 5)
        rollout(StraightController(), env, 2)
        encoder = env._writer._encoder._write_gen.gi_frame.f_locals["p"]
        encoder.kill()
        encoder.wait()
        with pytest.raises(OSError, match="encoder stopped"):
            env.step(np.zeros(2))
    assert list(tmp_path.iterdir()) == env.paths
    assert frame_count(env.paths[0]) == 6


def test_joined_clips_keep_every_frame_and_the_shorter_holds_its_last(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, clips = Path("-a:b %03d"), []
    for frames in (3, 7):
        writer = VideoWriter(folder / "clip.mp4", 50)
        for index in range(frames):
            writer.add(np.full((16, 16, 3), 30 * index, np.uint8))
        clips.append(writer.finish())
    joined = imageio.imread(join_clips(clips, folder / "both.mp4").absolute(), plugin="FFMPEG")
    assert np.round(joined[:, 8, [4, 28], 0].T / 30).tolist() == [
        [0, 1, 2, 2, 2, 2, 2],
        [0, 1, 2, 3, 4, 5, 6],
    ]


def test_without_gl_other_envs_name_the_packages(monkeypatch, tmp_path):
    monkeypatch.setattr(gl, "working_backend", lambda: None)
    with pytest.raises(RuntimeError, match="apt-get install libegl1"):
        RecordPlanVideo(make_env("FetchReach-v4"), tmp_path)
    with pytest.raises(ValueError, match="render_mode"):
        RecordPlanVideo(gym.make("Pendulum-v1"), tmp_path)


def test_a_process_that_imported_mujoco_first_films_then_trains_and_exits_cleanly(
    with_gl, tmp_path
):
    code = f"""
import mujoco, gymnasium as gym, latent_agents as la
env = la.wrappers.RecordPlanVideo(gym.make("PointMaze_UMaze-v3"), {str(tmp_path)!r}, size=64)
env.reset()
print(type(env._camera).__name__, env.render().std() > 10)
la.L3P("MultiInputPolicy", "PointMaze_UMaze-v3", learning_starts=64).learn(200)
"""
    unset = ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY")
    assert (
        python(code, env={k: v for k, v in os.environ.items() if k not in unset})
        == "MujocoCamera True\n"
    )


def test_plots_show_the_graph_the_route_and_the_latent_space(shipped, shipped_clap):
    env = shipped.wrap(large())
    env.reset(seed=0, options=ACROSS)
    ax = la.plot(shipped.planner, env)
    assert (ax.images[0].get_array() == Task.of(env).maze.walls).all()
    assert (ax.collections[1].get_offsets() == shipped.planner.landmarks).all()
    assert (ax.lines[0].get_xydata() == env.plans[0].route).all()
    assert [len(panel.lines) for panel in la.plot(shipped_clap).figure.axes] == [1, 1]
    with pytest.raises(ValueError, match="another maze"):
        la.plot(shipped.planner, make_env("PointMaze_UMaze-v3"))


def test_a_gate_is_seen_only_while_it_is_closed(with_gl, tmp_path):
    def first_frame(env_id, **gate):
        with RecordPlanVideo(make_env(env_id), tmp_path) as env:
            env.reset(seed=0, options=ACROSS | gate)
            env.step(np.zeros(2, np.float32))
        return imageio.imread(env.paths[0], index=0)[..., :3].astype(int)

    stock = first_frame("PointMaze_Large-v3")
    changed = [
        np.count_nonzero(np.abs(first_frame("LatentAgents/GatedMaze-v0", **gate) - stock) > 100)
        for gate in ({}, {"block_cell": (3, 3)})
    ]
    assert changed[0] == 0 and changed[1] > 300
