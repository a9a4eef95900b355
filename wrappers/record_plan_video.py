"""Filming episodes with their plans drawn in."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from PIL.Image import Image

from latent_agents.arrays import Array, Info, Options, as_parts
from latent_agents.interop.access import attribute
from latent_agents.interop.task import Task
from latent_agents.storage import PathLike, require_writable
from latent_agents.video.camera import MAX_SIDE
from latent_agents.video.cameras import open_camera
from latent_agents.video.goal_view import Projection, checked_coordinates, coordinate_names
from latent_agents.video.mujoco_views import ViewChoice
from latent_agents.video.overlay import Overlay, Style
from latent_agents.video.writer import FORMATS, VideoWriter


class RecordPlanVideo(gym.Wrapper, RecordConstructorArgs):
    """Streams one clip an episode, with a frame for the reset and for each step.

    A MuJoCo env needs no ``render_mode``. Put this wrapper around the planning wrappers, and
    inside any that rescale observations. No file is ever replaced.

    Args:
        env: What to film.
        folder: Where clips go, as ``{name}-{episode}.{format}``.
        episodes: Film the first so many, or those with these indices. By default, all.
        size: Width and height in pixels, both even. One number gives a square, or is the shorter
            side where the env renders its own frames, which then keep their shape.
        fps: Frames per second of playback.
        format: ``"mp4"`` or ``"gif"``.
        name: Starts each file's name.
        label: Written in a corner of each frame.
        effects: Keep MuJoCo's shadows, reflections and anti-aliasing. Slow without a GPU.
        camera: For a MuJoCo env, the name or index of one of its cameras, or attributes of an
            ``MjvCamera``. By default the one that the env was given, if any.
        projection: Puts the plan in the scene. It maps goals ``(n, goal_size)`` to points
            ``(n, 2)`` or ``(n, 3)`` of a MuJoCo world, or to pixels ``(n, 2)`` of any other env's
            own frames. For goals that place several things, it returns ``(n, things, 2 or 3)``.
        coordinates: The two goal coordinates of the map, an inset that shows the plan wherever
            the scene cannot.
        names: Of the goal's coordinates, for the captions of a plan over changes.

    Attributes:
        paths: The finished clips. One is finished when its episode ends, or at ``reset`` or
            ``close``.
    """

    one_at_a_time = True  # Evaluation then steps this very env, without remark.

    def __init__(
        self,
        env: gym.Env,
        folder: PathLike,
        episodes: int | Sequence[int] | None = None,
        size: int | Sequence[int] = 480,
        fps: float = 50,
        format: Literal["mp4", "gif"] = "mp4",
        name: str = "episode",
        label: str | None = None,
        effects: bool = False,
        *,
        camera: ViewChoice | None = None,
        projection: Projection | None = None,
        coordinates: Sequence[int] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        width, height = np.broadcast_to(size, 2).tolist()
        if not all(16 <= side <= MAX_SIDE and side % 2 == 0 for side in (width, height)):
            raise ValueError(f"size must be even, from 16 to {MAX_SIDE} pixels, got {size}.")
        if format not in FORMATS or not 0 < fps <= (50 if format == "gif" else 1000):
            raise ValueError(
                f"Choose mp4 at up to 1000 fps or gif at up to 50, not {format} at {fps}."
            )
        episodes, sides = np.asarray(episodes).tolist(), (width, height) if np.ndim(size) else width
        RecordConstructorArgs.__init__(
            self,
            folder=os.fspath(folder),
            episodes=episodes,
            size=np.asarray(sides).tolist(),
            fps=fps,
            format=format,
            name=name,
            label=label,
            effects=effects,
            camera=camera,
            projection=projection,
            coordinates=coordinates,
            names=names,
            _disable_deepcopy=True,
        )
        super().__init__(env)
        task = Task.of(env)
        goal_size = task.goal_size if task.has_goals else 0
        coordinates = checked_coordinates(coordinates, goal_size)
        self._style = Style(label, projection, coordinates, coordinate_names(names, goal_size))
        self._camera = open_camera(env, sides, effects, camera)
        self._folder = require_writable(folder)
        self._chosen = range(episodes) if isinstance(episodes, int) else episodes
        self._fps, self._format, self._name = fps, format, name
        self.paths: list[Path] = []
        self._episode = 0
        self._overlay = Overlay(self._camera, self._style)
        self._writer: VideoWriter | None = None
        self._first_frame: Image | None = None
        self._stepped = False
        self._goal: Array | None = None

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[object, Info]:
        """Reset the env. An episode counts from its first step, so a spare reset films nothing."""
        self._finish()
        self._episode += self._stepped
        self._stepped, self._overlay = False, Overlay(self._camera, self._style)
        observation, info = self.env.reset(seed=seed, options=options)
        self._note(observation, info)
        filmed = self._chosen is None or self._episode in self._chosen
        self._first_frame = self._draw() if filmed else None
        return observation, info

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, Info]:
        """Step the env and film it."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._note(observation, info)
        if self._first_frame is not None:
            path = self._folder / f"{self._name}-{self._episode}.{self._format}"
            self._writer = VideoWriter(path, self._fps)
            self._writer.add(self._first_frame)
        self._stepped, self._first_frame = True, None
        if self._writer is not None:
            self._writer.add(self._draw())
            if terminated or truncated or self._writer.has_failed:
                self._finish()
        return observation, reward, terminated, truncated, info

    def render(self) -> Array:
        """Return the current frame, with the plans drawn in."""
        return np.array(self._draw())

    def close(self) -> None:
        """Finish any open clip, and close the env."""
        try:
            self._finish()
        finally:
            self._camera.close()
            super().close()

    def _note(self, observation: object, info: Info) -> None:
        parts = as_parts(observation)
        if self._style.names:
            self._overlay.visit(parts["achieved_goal"])
        self._goal = info.get("task_goal", parts.get("desired_goal"))

    def _draw(self) -> Image:
        return self._overlay.draw(attribute(self.env, "plans") or [], self._goal)

    def _finish(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            self.paths.append(writer.finish())
