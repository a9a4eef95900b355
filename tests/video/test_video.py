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
from latent_agents.interop.task import GOAL_KEYS, Task
from latent_agents.planning import Plan
from latent_agents.video import colours, gl
from latent_agents.video.insets import describe_change
from latent_agents.video.writer import VideoWriter, join_clips
from latent_agents.wrappers import AsGoalEnv, RecordPlanVideo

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


@pytest.mark.slow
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
    # A frame of this size is more than the pipe's buffer holds, so the next write fails.
    with RecordPlanVideo(large(max_episode_steps=5), tmp_path, size=256) as env:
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_process_that_films_and_then_imports_dm_control_exits_cleanly(with_gl, tmp_path):
    code = f"""
import gymnasium as gym, latent_agents as la
with la.wrappers.RecordPlanVideo(gym.make("PointMaze_UMaze-v3"), {str(tmp_path)!r}, size=64) as env:
    env.reset()
    print(env.render().std() > 10)
import dm_control.mujoco
"""
    assert python(code) == "True\n"  # It also checks that no traceback is printed.


@pytest.mark.parametrize(
    ("env_id", "chosen"),
    [
        ("Ant-v5", {"camera_name": "track"}),
        ("FetchPush-v4", {"default_camera_config": {"distance": 3.0, "azimuth": 10.0}}),
        ("AntMaze_UMaze-v5", {"camera_id": 0}),
    ],
)
def test_the_camera_that_an_env_was_given_films_it(with_gl, tmp_path, env_id, chosen):
    env = make_env(env_id, render_mode="rgb_array", width=96, height=64, **chosen)
    with RecordPlanVideo(env, tmp_path, size=(96, 64), effects=True) as recorder:
        recorder.reset(seed=0)
        assert np.abs(recorder.render() - env.render().astype(int)).mean() < 6


def test_marks_follow_a_camera_that_moves(with_gl, tmp_path):
    ant = AsGoalEnv(
        make_env("Ant-v5", exclude_current_positions_from_observation=False),
        [0, 1, 2],
        [9.0, 0.0, 0.0],
        1,
    )
    with RecordPlanVideo(ant, tmp_path, size=128, projection=lambda goals: goals) as env:
        env.reset(seed=0)
        ant.unwrapped.data.qpos[0] += 5
        env.step(np.zeros(8))
        assert np.abs(pixels_of(env.render(), colours.AGENT).mean(axis=0) - 64).max() < 8


class Planned(gym.Env):
    """Stands at (1, 1, 0, 0) with a given plan, and draws itself 80 x 40 if asked to."""

    action_space = gym.spaces.Discrete(1)
    observation_space = gym.spaces.Dict(dict.fromkeys(GOAL_KEYS, gym.spaces.Box(-9, 9, (4,))))

    def __init__(self, plan, render_mode="rgb_array", here=(1, 1, 0, 0)):
        self.plans, self.render_mode, self.here = [plan], render_mode, np.array(here, float)

    def reset(self, seed=None, options=None):
        return dict.fromkeys(GOAL_KEYS, self.here) | {"desired_goal": ROUTE[-1]}, {}

    def render(self):
        return np.zeros((40, 80, 3), np.uint8)


ROUTE = np.array([[3.0, 1, 0, 0], [3, 3, 0, 0], [7, 3, 1, 0]])
PLACES = Plan(ROUTE[-1], ROUTE[0], ROUTE, landmarks=np.vstack([ROUTE, [0, 0, 0, 0]]))


def first_frame(env, folder, size=(240, 240), **options):
    recorder = RecordPlanVideo(env, folder, size=size, **options)
    recorder.reset()
    return recorder.render()


def test_a_projection_puts_the_plan_on_the_envs_own_pixels(tmp_path):
    frame = first_frame(Planned(PLACES), tmp_path, projection=lambda goals: 10 * goals[:, :2])
    for colour, (x, y) in (
        (colours.AGENT, (1, 1)),
        (colours.SUBGOAL, (3, 1)),
        (colours.GOAL, (7, 3)),
    ):
        centre = pixels_of(frame, colour).mean(axis=0)
        assert centre == pytest.approx((60 + 30 * y, 30 * x), abs=1)


def test_an_envs_own_frames_keep_their_shape(tmp_path):
    frame = first_frame(Planned(PLACES), tmp_path, 120, projection=lambda goals: 10 * goals[:, :2])
    assert frame.shape == (120, 240, 3)
    assert pixels_of(frame, colours.GOAL).mean(axis=0) == pytest.approx((90, 210), abs=1)


@pytest.mark.parametrize(("render_mode", "corner"), [("rgb_array", 154), (None, 0)])
def test_without_one_the_plan_is_on_a_map(tmp_path, render_mode, corner):
    frame = first_frame(Planned(PLACES, render_mode), tmp_path, coordinates=(0, 1))
    agent, goal = (pixels_of(frame, c).mean(axis=0) for c in (colours.AGENT, colours.GOAL))
    assert corner < goal[0] < agent[0] and corner < agent[1] < goal[1]
    assert goal[1] - agent[1] == pytest.approx(0.88 * 6 / 7 * (240 - corner), abs=2)
    lost = first_frame(Planned(PLACES, render_mode, [np.nan] * 4), tmp_path)
    assert len(pixels_of(lost, colours.GOAL)) and not len(pixels_of(lost, colours.AGENT))


def test_planned_changes_are_a_strip_with_the_current_one_outlined(tmp_path):
    changes = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0]], bool)
    plan = Plan(ROUTE[-1], ROUTE[0], ROUTE, changes=changes, position=np.array([1.0, 1, 0, 0]))
    frame = first_frame(Planned(plan), tmp_path)
    cells = frame[4:17:5, 12:80:20]
    assert ((cells != ImageColor.getrgb(colours.FLOOR)).any(axis=2) == changes).all()
    assert pixels_of(frame, colours.SUBGOAL)[:, 0].max() == 7
    assert describe_change(plan, list("xyzw")) == "3 changes to go. Now: x = 3"
    arrived = Plan(route=ROUTE[-1:], changes=np.zeros((1, 4), bool))
    assert describe_change(arrived, list("xyzw")) == "Nothing is left to change"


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
