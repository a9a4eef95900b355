import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import large, rollout
from hypothesis import given
from hypothesis import strategies as st

import latent_agents as la
from latent_agents.envs.controllers import StraightController, WaypointController
from latent_agents.envs.maze import Maze
from latent_agents.envs.maze_file import read_maze
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task

TEXT = "#####\n#...#\n###.#\n#...#\n#####\n"


def test_the_large_maze_has_306_hard_pairs_of_13_cells_or_more():
    maze = Task.of(large()).maze
    assert len(maze.hard_pairs()) == 306
    assert min(maze.moves_between(*pair) for pair in maze.hard_pairs()) == 13


def test_cells_lie_where_the_env_puts_them():
    env = make_env("AntMaze_Medium-v5")
    maze = Task.of(env).maze
    for cell in maze.free_cells:
        point = env.unwrapped.maze.cell_rowcol_to_xy(cell)
        assert (maze.centre(cell) == point).all()
        assert tuple(maze.cell_at(point + 1.9)) == cell


@given(st.sampled_from([5, 9, 15]), st.integers(0, 1000))
def test_random_mazes_are_closed_and_connected(side, seed):
    maze = Maze.random(side, seed)
    assert maze.walls[[0, -1]].all() and maze.walls[:, [0, -1]].all()
    assert np.isfinite(maze.path_lengths).all()


def test_making_a_maze_leaves_no_temp_file():
    before = set(Path(tempfile.gettempdir()).iterdir())
    large().close()
    assert set(Path(tempfile.gettempdir()).iterdir()) == before


@pytest.mark.parametrize(
    ("size", "goal", "horizon"),
    [("UMaze", (-0.8, 0.8), 300), ("Medium", (2.7, -2.7), 600), ("Large", (3.7, -3.2), 800)],
)
def test_maze2d_follows_d4rl(size, goal, horizon):
    env = make_env(f"LatentAgents/Maze2D-{size}-v0")
    maze = Task.of(env).maze
    starts = np.array([env.reset(seed=seed)[0]["observation"] for seed in range(500)])
    cells = maze.cell_at(starts[:, :2])
    assert set(map(tuple, cells.tolist())) == set(maze.free_cells)
    assert 0.09 < np.abs(starts[:, :2] - maze.centre(cells) - (0.2, -0.2)).max() <= 0.1
    assert starts[:, 2:].std() == pytest.approx(0.1, rel=0.1)
    np.testing.assert_allclose(env.reset()[0]["desired_goal"], goal)
    assert env.spec.max_episode_steps == horizon
    gaps = np.array([[0.49, 0], [0.51, 0]])
    assert env.unwrapped.compute_reward(gaps, 0 * gaps, {}).tolist() == [1, 0]


def test_steering_straight_scores_about_100_as_d4rls_reference_does():
    result = la.evaluate(StraightController(), "LatentAgents/Maze2D-Medium-v0", 500)
    assert result.score == pytest.approx(100, abs=15)


def test_depth_first_paths_are_longer_than_shortest_ones():
    task = Task.of(large())
    pairs = [(a, b) for a in task.maze.free_cells for b in task.maze.free_cells if a != b]
    shortest, deep = (
        np.array([len(WaypointController(task.maze, search).path(*pair)) for pair in pairs])
        for search in ("shortest", "depth-first")
    )
    assert shortest.tolist() == [task.maze.moves_between(*pair) for pair in pairs]
    assert (deep > shortest).mean() == pytest.approx(0.51, abs=0.03)  # As in the public data.


@pytest.mark.parametrize(("step", "arrives"), [(0, False), (15, False), (150, True)])
def test_the_gate_blocks_from_its_step_and_opens_at_reset(step, arrives):
    env = make_env("LatentAgents/GatedMaze-v0")
    trip = {"reset_cell": (3, 1), "goal_cell": (3, 6)}
    gate = {"block_cell": (3, 4), "block_step": step}
    seen = rollout(StraightController(), env, 200, options=trip | gate)
    assert seen[-1][2] == {"success": arrives}
    assert rollout(StraightController(), env, 200, options=trip)[-1][2]["success"]


def test_an_open_gated_maze_moves_like_the_stock_one():
    ours, stock = (
        rollout(StraightController(), env, 100)[-1][0]["observation"]
        for env in (make_env("LatentAgents/GatedMaze-v0"), large())
    )
    np.testing.assert_allclose(ours, stock, atol=1e-9)


def test_the_gate_waits_for_the_ball_to_leave():
    options = {"reset_cell": (3, 4), "goal_cell": (3, 6), "block_cell": (3, 4)}
    env = make_env("LatentAgents/GatedMaze-v0")
    assert rollout(StraightController(), env, 150, options=options)[-1][2]["success"]
    assert env.unwrapped.blocked_cell == (3, 4)


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff\n" + TEXT.replace("\n", "  \n\n"),
        json.dumps(TEXT.split()),
        "\ufeff" + json.dumps(Maze(tuple(TEXT.split())).to_map(), indent=2),
    ],
)
def test_maze_files_read_alike_however_they_were_saved(tmp_path, text):
    (tmp_path / "maze").write_bytes(text.encode())
    assert read_maze(tmp_path / "maze").rows == tuple(TEXT.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n#####\n#..#\n#####", "line 3: 4 cells"),
        ("#####\n#....\n#####", "line 2: the border is open at column 5"),
        ("######\n#..#.#\n######", "line 2: the cell at column 5 is cut off"),
        ("####\n#.x#\n####", "line 2: use only"),
        ("[[1, 1], 7]", "row 2: use only"),
        ("[[1, 1", "cannot be read"),
        ("", "two free cells"),
        ("\n".join(["#" * 50, "#" + "." * 48 + "#", "#" * 50]), "at most 41"),
    ],
)
def test_a_bad_maze_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "maze").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_maze(tmp_path / "maze")
