"""Filming episodes with their plans drawn in."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from latent_agents.arrays import Array, as_parts
from latent_agents.interop.access import attribute
from latent_agents.storage import PathLike, require_writable
from latent_agents.video.cameras import open_camera
from latent_agents.video.overlay import Overlay
from latent_agents.video.writer import FORMATS, VideoWriter

MAX_SIZE = 4096


class RecordPlanVideo(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Streams one clip an episode, with a frame for the reset and for each step.

    A MuJoCo env needs no ``render_mode``. Put this wrapper around the planning wrappers, and
    inside any that rescale observations. No file is ever replaced.

    Args:
        env: What to film.
        folder: Where clips go, as ``{name}-{episode}.{format}``.
        episodes: Film the first so many, or those with these indices. By default, all.
        size: Width and height in pixels, or one number for both; even.
        fps: Frames per second of playback.
        format: ``"mp4"`` or ``"gif"``.
        name: Starts each file's name.
        label: Written in a corner of each frame.
        effects: Keep MuJoCo's shadows, reflections and anti-aliasing. Slow without a GPU.

    Attributes:
        paths: The finished clips. One is finished when its episode ends, or at ``reset`` or
            ``close``.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        folder: PathLike,
        episodes: int | Sequence[int] | None = None,
        size: int | Sequence[int] = 480,
        fps: float = 50,
        format: Literal["mp4", "gif"] = "mp4",
        name: str = "episode",
        label: str | None = None,
        effects: bool = False,
    ) -> None:
        width, height = np.broadcast_to(size, 2).tolist()
        if not all(16 <= side <= MAX_SIZE and side % 2 == 0 for side in (width, height)):
            raise ValueError(f"size must be even, from 16 to {MAX_SIZE} pixels, got {size}.")
        if format not in FORMATS or not 0 < fps <= (50 if format == "gif" else 1000):
            raise ValueError(
                f"Choose mp4 at up to 1000 fps or gif at up to 50, not {format} at {fps}."
            )
        episodes = np.asarray(episodes).tolist()
        RecordConstructorArgs.__init__(
            self,
            folder=os.fspath(folder),
            episodes=episodes,
            size=[width, height],
            fps=fps,
            format=format,
            name=name,
            label=label,
            effects=effects,
        )
        super().__init__(env)
        self._camera = open_camera(env, (width, height), effects)
        self._folder = require_writable(folder)
        self._chosen = range(episodes) if isinstance(episodes, int) else episodes
        self._fps, self._format, self._name, self._label = fps, format, name, label
        self.one_at_a_time = True  # Evaluation then steps this very env, without remark.
        self.paths: list[Path] = []
        self._episode = 0
        self._overlay = Overlay(self._camera, label)
        self._writer: VideoWriter | None = None
        self._first_frame: Any = None
        self._stepped = False
        self._position: Array | None = None
        self._goal: Array | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the env. An episode counts from its first step, so a spare reset films nothing."""
        self._finish()
        self._episode += self._stepped
        self._stepped, self._overlay = False, Overlay(self._camera, self._label)
        observation, info = self.env.reset(seed=seed, options=options)
        self._note(observation, info)
        filmed = self._chosen is None or self._episode in self._chosen
        self._first_frame = self._draw() if filmed else None
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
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

    def _note(self, observation: Any, info: dict[str, Any]) -> None:
        parts = as_parts(observation)
        self._position = parts.get("achieved_goal")
        self._goal = info.get("task_goal", parts.get("desired_goal"))

    def _draw(self) -> Any:
        return self._overlay.draw(attribute(self.env, "plans") or [], self._position, self._goal)

    def _finish(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            self.paths.append(writer.finish())
