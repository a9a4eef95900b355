"""Remake the clips in ``videos/`` from the shipped models: python examples/gallery.py."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import tyro
from imageio_ffmpeg import get_ffmpeg_exe

import latent_agents as la
from latent_agents.video.writer import join_clips
from latent_agents.wrappers import RecordPlanVideo

ACROSS = {"reset_cell": (7, 1), "goal_cell": (7, 4)}
BLOCKED = {"reset_cell": (3, 1), "goal_cell": (7, 6), "block_cell": (3, 3), "block_step": 15}
TIP_TO_TIP = {"reset_cell": (1, 1), "goal_cell": (3, 1)}


def as_small_gif(clip: Path, path: Path, steps_a_second: float) -> None:
    """Play a clip at this pace, with at most 25 frames a second, in one palette."""
    pace = f"setpts=PTS*50/{steps_a_second},fps={min(25, steps_a_second)}"
    palette = "split[a][b];[a]palettegen=stats_mode=diff[p];[b][p]paletteuse=dither=none"
    options = ["-y", "-loglevel", "error", "-i", f"file:{clip}", "-vf", f"{pace},{palette}"]
    subprocess.run([get_ffmpeg_exe(), *options, f"file:{path}"], check=True)


def main(
    folder: tyro.conf.Positional[Path] = Path(__file__).parents[1] / "videos", size: int = 480
) -> None:
    """Film each scene, ``size`` pixels wide."""

    def film(agent: Any, env: gym.Env[Any, Any], options: Any = None, **settings: Any) -> Path:
        with RecordPlanVideo(env, scratch, size=(size, size * 3 // 4), **settings) as recorder:
            la.evaluate(agent, recorder, episodes=1, options=options)
        return recorder.paths[0]

    def planned(name: str, options: Any = None, **arguments: Any) -> Path:
        agent = la.load(name)
        return film(agent, agent.wrap(agent.task.make(**arguments)), options)

    with tempfile.TemporaryDirectory() as scratch:
        ball = la.load("l3p/pointmaze-large")
        bare, wrapped = (ball.task.make(max_episode_steps=400) for _ in range(2))
        pair = [
            film(ball, bare, ACROSS, label="without planner"),
            film(ball, ball.wrap(wrapped), ACROSS, label="with planner"),
        ]
        join_clips(pair, both := Path(scratch, "both.mp4"))
        gated = gym.make("LatentAgents/GatedMaze-v0", continuing_task=False)
        clips = {
            "landmarks": (both, 100),
            "bridge": (
                planned("clap/maze2d-large", {"reset_cell": (7, 1)}, max_episode_steps=350),
                100,
            ),
            "blocked": (film(ball, ball.wrap(gated), BLOCKED), 100),
            "ant": (planned("l3p/antmaze-umaze", TIP_TO_TIP, continuing_task=False), 50),
            "fetch": (
                planned("l3p/fetch-place-in-box", {"in_box": True}, max_episode_steps=30),
                10,
            ),
            "door": (planned("clap/door-expert", max_episode_steps=100), 100),
        }
        for name, (clip, pace) in clips.items():
            as_small_gif(clip, folder / f"{name}.gif", pace)


if __name__ == "__main__":
    tyro.cli(main)
