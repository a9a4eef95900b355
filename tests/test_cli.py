import json
from pathlib import Path

import imageio.v3 as imageio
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
        status = main([*command.split(), "--json"])
        printed = capsys.readouterr()
        assert status == fails, printed.err
        return printed.err if fails else json.loads(printed.out)

    return run


def test_the_demo_learns_plans_and_films_in_a_folder_of_its_own(run):
    Path("runs/demo").mkdir(parents=True)
    Path("maze.txt").write_text("#####\n#...#\n###.#\n#...#\n#####\n")
    result = run("demo --maze maze.txt --episodes 20")
    assert result["success_on_hard_pairs"]["with planner"] >= 0.95
    assert Path(result["model"]).parent == Path("runs/demo-2")
    assert imageio.imread(result["video"], index=0, plugin="FFMPEG").shape == (480, 960, 3)
    assert imageio.imread(result["plot"]).std() > 10
    assert run(f"evaluate {result['model']} --episodes 5")["success_rate"] == 1


def test_a_shipped_model_is_evaluated_filmed_plotted_and_described(run, capsys):
    assert run(f"evaluate {SHIPPED} --pairs hard --episodes 10")["success_rate"] == 1
    assert run(f"evaluate {SHIPPED} --pairs hard --episodes 10 --no-plan")["success_rate"] < 0.3
    assert Path(run("record clap/maze2d-umaze --size 64 --format gif")["videos"][0]).exists()
    assert [run(f"plot {SHIPPED}")["plot"] for _ in range(2)] == ["plan.png", "plan-2.png"]
    assert run(f"info {SHIPPED}")["env"] == LARGE
    assert main(["info"]) == 0
    assert SHIPPED in capsys.readouterr().out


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


def test_flags_are_laid_over_the_tasks_recipe_even_where_they_repeat_the_plain_defaults(run):
    flags = "--config.cooldown 0 --config.planner.n-landmarks 9 --config.n-envs 2"
    trained = run(f"train l3p FetchPush-v4 --steps 240 --config.learning-starts 200 {flags}")
    config = la.load(trained["model"]).config
    assert (config.body, config.cooldown) == ("gripper", 0)
    assert (config.planner.lookahead, config.planner.n_landmarks) == (6, 9)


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
