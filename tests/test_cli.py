import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import imageio.v3 as imageio
import numpy as np
import pytest
from filelock import FileLock
from helpers import LARGE, SHIPPED
from stable_baselines3 import SAC, HerReplayBuffer

import latent_agents as la
from latent_agents.cli import main
from latent_agents.interop.access import make_env

UMAZE = "PointMaze_UMaze-v3"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder. Return its JSON or, if it should fail, its message."""
    monkeypatch.chdir(tmp_path)

    def run(command, fails=False):
        status = main([*shlex.split(command), "--json"])
        printed = capsys.readouterr()
        assert status == fails, printed.err
        return printed.err if fails else json.loads(printed.out)

    return run


@pytest.mark.slow
def test_the_demo_learns_plans_and_films_in_a_folder_of_its_own(run):
    Path("runs/demo").mkdir(parents=True)
    Path("maze.txt").write_text("#####\n#...#\n###.#\n#...#\n#####\n")
    result = run("demo --maze maze.txt --episodes 20")
    assert result["success_on_hard_pairs"]["with planner"] >= 0.95
    assert Path(result["model"]).parent == Path("runs/demo-2")
    assert imageio.imread(result["video"], index=0, plugin="FFMPEG").shape == (480, 960, 3)
    assert imageio.imread(result["plot"]).std() > 10
    assert run(f"evaluate {result['model']} --episodes 5")["success_rate"] == 1


@pytest.mark.slow
def test_a_shipped_model_is_evaluated_filmed_plotted_and_described(run, capsys):
    assert run(f"evaluate {SHIPPED} --pairs hard --episodes 10")["success_rate"] == 1
    assert run(f"evaluate {SHIPPED} --pairs hard --episodes 10 --no-plan")["success_rate"] < 0.3
    assert Path(run("record clap/maze2d-umaze --size 64 --format gif")["videos"][0]).exists()
    assert [run(f"plot {SHIPPED}")["plot"] for _ in range(2)] == ["plan.png", "plan-2.png"]
    assert run(f"info {SHIPPED}")["env"] == LARGE
    assert main(["info"]) == 0
    assert SHIPPED in capsys.readouterr().out


@pytest.mark.slow
def test_collect_then_train_and_fit_offline(run):
    assert run(f"collect {UMAZE} tests/cli-v0 --steps 3000 --search depth-first")["steps"] == 3000
    trained = run(
        "train clap tests/cli-v0 --preset paper --updates 30 --config.context 3 --config.width 8"
    )
    config = la.load(trained["model"]).config
    assert (config.context, config.layers, config.bridge.repin) == (3, 3, False)
    assert run("train dt tests/cli-v0 --updates 5")["updates"] == 5
    assert run("train cql tests/cli-v0 --updates 5")["updates"] == 5
    planner = run("fit --dataset tests/cli-v0 --config.n-landmarks 30")["planner"]
    assert len(la.load(planner).landmarks) == 30


@pytest.mark.slow
def test_flags_are_laid_over_the_tasks_recipe_even_where_they_repeat_the_plain_defaults(run):
    flags = "--config.cooldown 0 --config.planner.n-landmarks 9 --config.n-envs 2"
    trained = run(f"train l3p FetchPush-v4 --steps 240 --config.learning-starts 200 {flags}")
    config = la.load(trained["model"]).config
    assert (config.body, config.cooldown) == ("gripper", 0)
    assert config.planner.n_landmarks == 9


@pytest.mark.slow
def test_an_sb3_zip_trained_with_her_is_fitted_evaluated_and_filmed(run):
    env = make_env(UMAZE)
    SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, buffer_size=1000).save(
        "agent.zip"
    )
    assert run(f"fit --agent agent.zip --env {UMAZE} --steps 8000")["env_steps"] == 8000
    assert (
        run("evaluate --agent agent.zip --planner planner.safetensors --episodes 2")[
            "subgoal_share"
        ]
        > 0
    )
    assert (
        len(run("record --agent agent.zip --planner planner.safetensors --size 32")["videos"]) == 1
    )
    assert "--overwrite" in run(f"fit --agent agent.zip --env {UMAZE}", fails=True)
    assert "--env" in run("evaluate --agent agent.zip", fails=True)


MINE = """
import gymnasium as gym, numpy as np

class Line(gym.Env):
    action_space, observation_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-9, 9, (2,))
    metadata = {"render_modes": ["rgb_array"], "render_fps": 9}

    def __init__(self, speed=0.5, render_mode=None):
        self.speed, self.render_mode = speed, render_mode

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.float32([self.np_random.uniform(-4, 4), 0])
        return self.state.copy(), {"goal": np.float32([(options or {}).get("goal", 5)])}

    def step(self, action):
        self.state = np.float32([np.clip(self.state[0] + self.speed * action[0], -9, 9), action[0]])
        return self.state.copy(), float(action[0]), False, False, {}

    def render(self):
        return np.full((20, 40, 3), 200, np.uint8)

gym.register("Line-v0", Line, max_episode_steps=30)
push = lambda seen: [1.0]
steer = lambda seen: np.clip(seen["desired_goal"] - seen["achieved_goal"], -1, 1)
near = lambda achieved, desired: abs(achieved - desired)[:, 0] < 0.5
"""
SMALL = "--config.width 8 --config.batch-size 8"


@pytest.fixture
def mine(run, monkeypatch):
    """A user's module in the working folder, and arrays of its env."""
    Path("mine.py").write_text(MINE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    actions = np.repeat(np.random.default_rng(0).uniform(-1, 1, (60, 5, 1)), 6, axis=1)
    places = np.cumsum(0.5 * actions, axis=1) - 0.5 * actions
    seen = np.concatenate([places, actions], axis=2).reshape(-1, 2)
    ends = np.arange(len(seen)) % 30 == 29
    np.savez("line.npz", observations=seen, actions=actions.reshape(-1, 1), terminals=ends)
    yield
    sys.modules.pop("mine", None)
    gym.registry.pop("Line-v0", None)


def test_a_users_env_and_function_are_named_by_module(run, mine):
    result = run("evaluate mine:push --env mine:Line-v0 --episodes 2")
    assert (result["mean_return"], result["success_rate"]) == (30, None)
    steering = "mine:steer --env mine:Line-v0 --achieved 0 --radius 0.1"
    assert run(f"evaluate {steering} --episodes 4")["success_rate"] == 1
    for slower in (
        "--fixed-goal 20",
        """--options '{"goal": 20}'""",
        """--env-kwargs '{"speed": 0}'""",
    ):
        assert run(f"evaluate {steering} {slower} --episodes 4")["success_rate"] == 0
    clip = run(f"record {steering} --size 32")["videos"][0]
    assert imageio.imread(clip, index=0, plugin="FFMPEG")[16, 4, 0] == pytest.approx(200, abs=5)
    assert run("collect mine:Line-v0 tests/line-v0 --agent mine:push --steps 40")["episodes"] == 2


@pytest.mark.slow
def test_a_file_of_arrays_is_trained_on_and_the_model_runs_in_a_flat_env(run, mine):
    trained = run(f"train clap line.npz --achieved 0 --updates 20 --compile false {SMALL}")
    assert trained["achieved"] == [0] and la.load(trained["model"]).config.compile is False
    assert "--env" in run(f"evaluate {trained['model']}", fails=True)
    in_env = "--env mine:Line-v0 --radius 0.5"
    assert len(run(f"evaluate {trained['model']} {in_env} --episodes 2")["episodes"]) == 2
    planner = run("fit --dataset line.npz --achieved 0")["planner"]
    guided = f"mine:steer --planner {planner} --achieved 0 {in_env} --episodes 4"
    assert run(f"evaluate {guided}")["success_rate"] == 1
    assert Path(run(f"plot {planner} --achieved 0 {in_env}")["plot"]).exists()


def test_a_model_of_flat_arrays_runs_in_a_goal_env_as_it_is(run):
    np.savez("ball.npz", observations=np.eye(4), actions=np.eye(4, 2), terminals=np.zeros(4))
    model = run(f"train dt ball.npz --achieved 0 1 --updates 1 {SMALL}")["model"]
    assert run(f"evaluate {model} --env {UMAZE} --episodes 1")["episodes"][0]["length"] == 300


def test_a_model_of_a_wrapped_env_is_not_run_on_the_bare_one_unasked(run):
    env = gym.wrappers.TransformReward(gym.make("Pendulum-v1", 5), lambda reward: reward + 100)
    la.DecisionTransformer(la.collect("tests/paid-v0", env, lambda _: [0.0], 10)).save("model")
    assert "under TransformReward" in run("evaluate model", fails=True)
    assert run("evaluate model --env Pendulum-v1 --episodes 1")["mean_return"] < 0


def files_in(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def interrupted(*args, **kwargs):
    raise KeyboardInterrupt


def test_an_offline_run_that_died_while_reading_its_data_resumes_as_begun(run, mine, monkeypatch):
    begun = f"train dt line.npz --out r --seed 7 --updates 4 {SMALL}"
    with monkeypatch.context() as patch:
        patch.setattr(la.Episodes, "load", interrupted)
        assert main(begun.split()) == 130
    before = files_in("r")
    for other in ("dt other-v0", "cql", "dt --seed 0", "dt --config.width 16", "dt --compile"):
        assert "This run began with" in run(f"train {other} --out r --resume", fails=True)
    assert files_in("r") == before
    model = la.load(run("train dt --out r --resume")["model"])
    assert (model.seed, model.num_timesteps, model.config.width) == (7, 4, 8)


def test_a_short_run_on_a_dense_reward_names_its_preset_and_can_be_extended(run, mine):
    dense = "train l3p FetchReachDense-v4 --out r --config.n-envs 2 --config.learning-starts 200"
    assert "MODULE:NAME" in run(f"{dense} --reached near", fails=True)
    assert "one boolean" in run(f"{dense} --reached numpy:subtract", fails=True)
    assert run(f"{dense} --reached mine:near --steps 300")["preset"] == "default"
    assert la.L3P.load("r/checkpoint.safetensors").num_timesteps >= 300
    assert run("train l3p --out r --resume --steps 400")["steps"] >= 400


def test_an_online_run_that_died_before_a_checkpoint_resumes_as_begun(run, monkeypatch):
    Path("maze.txt").write_text("#####\n#...#\n#####\n")
    settings = "--config.steps-per-update 128 --config.learning-starts 1500"
    begun = f"train l3p {UMAZE} --out r --maze maze.txt --seed 7 {settings}"
    with monkeypatch.context() as patch:
        patch.setattr(la.L3P, "learn", interrupted)
        assert main([*begun.split(), "--steps", "1700"]) == 130
    before, dense = files_in("r"), """--env-kwargs '{"reward_type": "dense"}'"""
    for other in (LARGE, dense, "--seed 0", "--preset paper", "--config.learning-starts 65"):
        assert "This run began with" in run(f"train l3p {other} --out r --resume", fails=True)
    assert files_in("r") == before
    Path("maze.txt").unlink()
    model = la.load(run("train l3p --out r --resume")["model"])
    assert (model.seed, model.config.learning_starts, model.task.maze.rows[1]) == (7, 1500, "#...#")
    assert 1700 <= model.num_timesteps < 1900


@pytest.mark.slow
@pytest.mark.parametrize("again", ["", f"{UMAZE} --maze maze.txt"])
def test_a_folder_with_only_a_checkpoint_resumes_in_its_own_env(run, again):
    Path("maze.txt").write_text("#####\n#...#\n###.#\n#...#\n#####\n")
    Path("r").mkdir()
    shutil.copy(
        Path(__file__).parent / "fixtures/format-1/l3p-checkpoint.safetensors",
        "r/checkpoint.safetensors",
    )
    stored = la.load("r/checkpoint.safetensors")
    resume = f"--out r --resume --steps {stored.num_timesteps + 200}"
    for other in (LARGE, f"--seed {stored.seed + 1}", "--config.batch-size 7"):
        assert re.search("began with|was made for", run(f"train l3p {other} {resume}", fails=True))
    assert not Path("r/model.safetensors").exists()
    assert la.load(run(f"train l3p {again} {resume}")["model"]).task == stored.task


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train l3p Pendulum-v1", "needs a goal env"),
        ("train l3p Nowhere-v0", "doesn't exist"),
        (f"train l3p {UMAZE} --steps 10", "more than 6400"),
        (f"train l3p {UMAZE} --out mine", "not empty"),
        (f"train l3p {UMAZE} --out busy", "Another run"),
        (f"train l3p {UMAZE} --resume", "--resume needs --out"),
        (f"train l3p {UMAZE} --out done --resume", "no checkpoint to resume"),
        (f"train l3p {UMAZE} --preset expert", "Unknown preset"),
        ("evaluate missing.safetensors", "no model file"),
        ("evaluate mine/notes.txt", "not a latent-agents file"),
        (f"evaluate {SHIPPED} --env {UMAZE}", "another maze"),
        (f"plot {SHIPPED} --out mine/notes.txt", "exists"),
        (f"record {SHIPPED} --out mine/notes.txt", "exists"),
        ("fit", "either --agent"),
        ("fit --dataset tests/any-v0 --maze mine/maze.txt", "go with --agent"),
        (f"collect {UMAZE} tests/new-v0 --planner {SHIPPED}", "Give one with --agent"),
        ("train l3p FetchReach-v4 --maze mine/maze.txt", "takes no --maze"),
        ("train l3p LatentAgents/Maze2D-UMaze-v0 --maze mine/maze.txt", "takes no --maze"),
        ("train l3p nowhere:Mine-v0", "No module named 'nowhere'"),
        (f"train l3p {UMAZE} --seed -1", "--seed must be"),
        ("train l3p", "Name the env"),
        ("train cql", "Name the dataset"),
        (f"train l3p {UMAZE} --env-kwargs dense", "takes a JSON object"),
        ("train l3p Pendulum-v1 --achieved 0 1", "give --radius"),
        ("train l3p Pendulum-v1 --achieved 0 --radius 1", "info has no 'goal'"),
        ("train dt mine/play", "no data is at that path"),
        ("fit --dataset mine/maze.txt --achieved x y", "Expected indices"),
        (f"evaluate math:nothing --env {UMAZE}", "Cannot find math:nothing"),
        (f"evaluate {SHIPPED} --normalize none", "goes with an SB3 zip"),
    ],
)
def test_mistakes_get_one_clear_line_and_change_nothing(run, command, message):
    for folder in ("mine", "done"):
        Path(folder).mkdir()
    Path("done/model.safetensors").touch()
    Path("mine/notes.txt").write_text("Keep this.")
    Path("mine/maze.txt").write_text("[[1, 1, 1, 1], [1.0, 0.0, 0, 1], [1, 1, 1, 1]]")
    with FileLock("busy/.lock"):
        assert message in run(command, fails=True)
    assert Path("mine/notes.txt").read_text() == "Keep this."
    assert not Path("runs").exists()
