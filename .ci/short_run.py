"""Run every command briefly, in the working folder, and check what the shipped models score."""

import contextlib
import io
import json
from pathlib import Path

from stable_baselines3 import SAC

from latent_agents.cli import main


def run(command: str) -> dict:
    """Return a command's results."""
    print(command, flush=True)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*command.split(), "--json"]) == 0
    return json.loads(printed.getvalue())


for model in ("l3p/pointmaze-large", "l3p/antmaze-umaze", "clap/maze2d-umaze"):
    assert run(f"evaluate {model} --episodes 3")["success_rate"] > 0.5
run("record l3p/fetch-pick-and-place --size 64 --format gif")
run("plot l3p/pointmaze-large --start -4.5 3 --goal 4.5 -3")
run("plot clap/maze2d-umaze")

Path("maze.txt").write_text("#####\n#...#\n#####\n")
run("demo --maze maze.txt --steps 7000 --episodes 2")

run("collect PointMaze_UMaze-v3 local/umaze-v0 --steps 4000")
run("train clap local/umaze-v0 --updates 20")
run("train cql local/umaze-v0 --updates 5 --compile false --config.batch-size 8")
run("fit --dataset local/umaze-v0")

SAC("MultiInputPolicy", "PointMaze_UMaze-v3", buffer_size=10).learn(5).save("sac")
run("evaluate sac --planner planner.safetensors --episodes 1")

Path("suite.py").write_text(
    "from latent_agents.bench import Job\n"
    "JOBS = [Job('a', 'b', 0, lambda: {'x': [1, 2], 'curve': [{'steps': 1, 'y': 2}]})]"
)
run("bench suite.py")
