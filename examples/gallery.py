"""Remake the clips in ``videos/`` from the shipped models: python examples/gallery.py."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import tyro
from moviepy import VideoFileClip
from PIL import Image

import latent_agents as la
from latent_agents.video.writer import join_clips
from latent_agents.wrappers import AsGoalEnv, RecordPlanVideo

ACROSS = {"reset_cell": (7, 1), "goal_cell": (7, 4)}
BLOCKED = {"reset_cell": (3, 1), "goal_cell": (7, 6), "block_cell": (3, 3), "block_step": 15}
TIP_TO_TIP = {"reset_cell": (1, 1), "goal_cell": (3, 1)}
CUBES = [f"{colour} {axis}" for colour in ("red", "blue", "orange") for axis in "xyz"]
DESK = ["cube x", "cube y", "cube z", "drawer unlocked", "window unlocked", "drawer", "window"]


class Studio:
    """Films single episodes into a folder."""

    def __init__(self, folder: Path, width: int) -> None:
        self.folder, self._size = folder, (width, width * 3 // 4)

    def film(self, agent: Any, env: gym.Env, options: Any = None, **settings: Any) -> Path:
        """Film an agent in an env as it is."""
        with RecordPlanVideo(env, self.folder, size=self._size, **settings) as recorder:
            la.evaluate(agent, recorder, episodes=1, options=options)
        return recorder.paths[0]

    def planned(self, name: str, options: Any = None, **arguments: Any) -> Path:
        """Film a shipped model in its own env, under its planner."""
        agent = la.load(name)
        return self.film(agent, agent.wrap(agent.task.make(**arguments)), options)


def without_and_with(studio: Studio) -> Path:
    """Film one agent twice, side by side."""
    ball = la.load("l3p/pointmaze-large")
    bare, wrapped = (ball.task.make(max_episode_steps=400) for _ in range(2))
    pair = [
        studio.film(ball, bare, ACROSS, label="without planner"),
        studio.film(ball, ball.wrap(wrapped), ACROSS, label="with planner"),
    ]
    return join_clips(pair, studio.folder / "both.mp4")


def blocked(studio: Studio) -> Path:
    """Film a passage closing in front of the agent."""
    ball = la.load("l3p/pointmaze-large")
    gated = gym.make("LatentAgents/GatedMaze-v0", continuing_task=False)
    return studio.film(ball, ball.wrap(gated), BLOCKED)


def manipulation(studio: Studio, name: str, task: int, names: list[str], cubes: int) -> Path:
    """Film one of OGBench's tasks. Its goals begin with the cubes' places, in decimetres."""
    arm = la.load(f"clap/{name}")
    env = AsGoalEnv(gym.make(f"ogbench:{name}-v0"), arm.achieved, "goal", radius=0.5)

    def in_scene(goals: np.ndarray) -> np.ndarray:
        return goals[:, : 3 * cubes].reshape(len(goals), cubes, 3) / 10 + (0.425, 0, 0)

    return studio.film(arm, arm.wrap(env), {"task_id": task}, names=names, projection=in_scene)


# How to film each scene, and the steps to play in a second.
SCENES: dict[str, tuple[Callable[[Studio], Path], int]] = {
    "landmarks": (without_and_with, 100),
    "bridge": (
        lambda s: s.planned("clap/maze2d-large", {"reset_cell": (7, 1)}, max_episode_steps=350),
        100,
    ),
    "blocked": (blocked, 100),
    "ant": (lambda s: s.planned("l3p/antmaze-umaze", TIP_TO_TIP, continuing_task=False), 50),
    "fetch": (
        lambda s: s.planned("l3p/fetch-place-in-box", {"in_box": True}, max_episode_steps=30),
        10,
    ),
    "door": (lambda s: s.planned("clap/door-expert", max_episode_steps=100), 100),
    "cubes": (lambda s: manipulation(s, "cube-triple", 5, CUBES, cubes=3), 75),
    "drawer": (lambda s: manipulation(s, "scene", 5, DESK, cubes=1), 75),
}


def as_small_gif(source: Path, path: Path, steps_a_second: float) -> None:
    """Play a clip at this pace, with at most 25 frames a second, in one palette."""
    fps = min(25, steps_a_second)
    with VideoFileClip(source) as clip:
        frames = list(clip.with_speed_scaled(steps_a_second / clip.fps).iter_frames(fps))
    sample = Image.fromarray(np.vstack(frames[:: max(1, len(frames) // 6)]))
    palette = sample.quantize(127, Image.Quantize.FASTOCTREE)
    first, *rest = (
        Image.fromarray(f).quantize(palette=palette, dither=Image.Dither.NONE) for f in frames
    )
    first.save(path, save_all=True, append_images=rest, duration=1000 / fps, loop=0, optimize=True)


def main(
    folder: tyro.conf.Positional[Path] = Path(__file__).parents[1] / "videos",
    size: int = 480,
    only: tuple[str, ...] = tuple(SCENES),
) -> None:
    """Film each scene, or ``only`` some, ``size`` pixels wide."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in only:
            scene, pace = SCENES[name]
            as_small_gif(scene(Studio(Path(scratch), size)), folder / f"{name}.gif", pace)


if __name__ == "__main__":
    tyro.cli(main)
