"""Remake the clips in ``videos/`` from the shipped models: python examples/gallery.py [FOLDER]."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
from imageio_ffmpeg import get_ffmpeg_exe

import latent_agents as la
from latent_agents.video.writer import side_by_side
from latent_agents.wrappers import RecordPlanVideo

ACROSS = {"reset_cell": (7, 1), "goal_cell": (7, 4)}
BLOCKED = {"reset_cell": (3, 1), "goal_cell": (7, 6), "block_cell": (3, 3), "block_step": 15}


def film(
    agent: Any, env: gym.Env[Any, Any], folder: Path, options: Any = None, **settings: Any
) -> Path:
    """Record one episode."""
    with RecordPlanVideo(env, folder, **{"size": (480, 360), **settings}) as recorder:
        la.evaluate(agent, recorder, episodes=1, options=options)
    return recorder.paths[0]


def as_small_gif(clip: Path, path: Path) -> None:
    """Keep every fourth frame, at the simulation's own pace, in one palette."""
    palette = "split[a][b];[a]palettegen=stats_mode=diff[p];[b][p]paletteuse=dither=none"
    options = [
        "-y",
        "-loglevel",
        "error",
        "-i",
        clip,
        "-vf",
        f"setpts=PTS/2,fps=25,{palette}",
        path,
    ]
    subprocess.run([get_ffmpeg_exe(), *options], check=True)


def main(gallery: Path, scratch: Path) -> None:
    """Film each scene."""
    l3p, clap, door = map(la.load, ("l3p/pointmaze-large", "clap/maze2d-large", "clap/door-expert"))
    bare, planned = (gym.make("PointMaze_Large-v3", max_episode_steps=400) for _ in range(2))
    pair = [
        film(l3p, bare, scratch, ACROSS, label="without planner"),
        film(l3p, l3p.wrap(planned), scratch, ACROSS, label="with planner"),
    ]
    side_by_side(pair, scratch / "pair.mp4")
    gated = gym.make("LatentAgents/GatedMaze-v0", continuing_task=False)
    clips = {
        "landmarks": scratch / "pair.mp4",
        "bridge": film(
            clap, clap.wrap(clap.task.make(max_episode_steps=350)), scratch, {"reset_cell": (7, 1)}
        ),
        "blocked": film(l3p, l3p.wrap(gated), scratch, BLOCKED),
        "door": film(door, door.wrap(door.task.make(max_episode_steps=100)), scratch),
    }
    for name, clip in clips.items():
        as_small_gif(clip, gallery / f"{name}.gif")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(
            Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "videos",
            Path(temporary),
        )
