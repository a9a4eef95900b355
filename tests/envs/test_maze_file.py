import gymnasium as gym
import pytest

from latent_agents.envs.maze import Maze
from latent_agents.envs.maze_file import maze_arguments, read_maze
from latent_agents.interop.access import make_env

MARKED = [[1, 1, 1, 1, 1], [1, "r", 0, "g", 1], [1, 1, 1, 1, 1]]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "maze").write_bytes(text.encode())
        return read_maze(tmp_path / "maze")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "#####\n#r.g#\n#####",
        "11111\r\n1R0G1\r\n11111\r\n",
        "1 1 1 1 1\n1 r 0 g 1\n1 1 1 1 1",
        '1,1,1,1,1\n1,"r",0,"g",1\n1,1,1,1,1\n,,,,\n',
        "1.0;1;1;1;1\n1;r;0.0e+00;g;1\n1\t1\t1\t1\t1",
        '{"maze_map": [[1, 1, 1, 1, 1], [1, "r", 0, "g", 1], [1, 1, 1, 1, 1]]}',
        "# Mine.\nMAZE = [\n  [1, 1, 1, 1, 1],\n  [1, R, 0, 'g', 1],  # Here.\n  (1,1,1,1,1),\n]",
        '["#####", "#r.g#", "#####"]',
    ],
)
def test_every_spelling_gives_the_same_map(read, text):
    assert read(text).to_map() == MARKED


def test_marks_decide_starts_and_goals(read):
    maze = read("#####\n#r.g#\n#####")
    env = make_env("PointMaze_UMaze-v3", **maze_arguments(maze))
    for seed in range(5):
        seen = env.reset(seed=seed)[0]
        cells = [maze.cell_at(seen[key]).tolist() for key in ("achieved_goal", "desired_goal")]
        assert cells == [[1, 1], [1, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("####\n#c.#\n####", "in different cells"),
        ("####\n#rr#\n####", "in different cells"),
        ("0,1,2,3\n1,1,1,1\n1,0,0,1\n1,1,1,1", "line 1: use only .* not '2'"),
        ("1,1,1,1\n1,,0,1\n1,1,1,1", "line 2: 3 cells"),
        ("A = [[1]]\nB = [[1]]", "holds 2 lists"),
    ],
)
def test_a_file_that_could_hang_or_be_misread_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "env_id", ["PointMaze_Medium-v3", "AntMaze_UMaze-v5", "LatentAgents/AntMaze-Large-v0"]
)
def test_a_body_keeps_its_time_limit_in_its_own_maze(env_id):
    spec = gym.spec(env_id)
    arguments = maze_arguments(Maze.from_map(spec.kwargs["maze_map"]), env_id)
    assert arguments["max_episode_steps"] == spec.max_episode_steps


@pytest.mark.parametrize(("moves", "limit"), [(2, 700), (12, 1400)])
def test_the_time_limit_grows_at_the_bodys_pace(moves, limit):
    corridor = Maze(("#" * (moves + 3), f"#{'.' * (moves + 1)}#", "#" * (moves + 3)))
    assert maze_arguments(corridor, "AntMaze_UMaze-v5")["max_episode_steps"] == limit
