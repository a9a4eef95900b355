"""What a source of bare frames offers, and the sources that need nothing but the env."""

from abc import ABC, abstractmethod

import gymnasium as gym
import numpy as np
from PIL import Image

from latent_agents.arrays import Array
from latent_agents.video import colours

Size = tuple[int, int]

MAX_SIDE = 4096


class Camera(ABC):
    """Takes frames of one env.

    Attributes:
        size: Their width and height in pixels.
        shows_goals: Whether the env's goals are known to be points of the scene.
    """

    size: Size
    shows_goals = False

    @abstractmethod
    def frame(self) -> Image.Image:
        """Return a new picture of the env as it is now."""

    def pixels(self, points: Array) -> Array:
        """Map points of the scene, one a row, to pixels of the latest frame."""
        return points[:, :2]

    def close_up(self, position: Array, side: int) -> Image.Image | None:
        """Return a square picture of the robot at ``position``, if it is small in a frame."""
        return None

    def close(self) -> None:  # noqa: B027
        """Free what the camera holds."""


class OwnCamera(Camera):
    """The frames that an env renders itself. A point of its scene is a pixel of those.

    With ``keep_shape``, the longer side of ``size`` grows to give it the first frame's shape.
    """

    def __init__(self, env: gym.Env[object, object], size: Size, keep_shape: bool) -> None:
        self._env, self.size, self._may_grow = env, size, keep_shape

    def frame(self) -> Image.Image:
        """Return the env's own frame, scaled to fit, in the middle."""
        own = Image.fromarray(np.asarray(self._env.render())).convert("RGB")
        if self._may_grow:
            sides = 2 * np.rint(np.multiply(own.size, min(self.size) / min(own.size) / 2))
            self.size, self._may_grow = tuple(sides.clip(max=MAX_SIDE).astype(int).tolist()), False
        self._scale = min(np.divide(self.size, own.size))
        width, height = (max(1, round(self._scale * side)) for side in own.size)
        self._corner = ((self.size[0] - width) // 2, (self.size[1] - height) // 2)
        frame = Image.new("RGB", self.size)
        frame.paste(own.resize((width, height)), self._corner)
        return frame

    def pixels(self, points: Array) -> Array:
        """Map pixels of the env's own frame to those of ours."""
        return points[:, :2] * self._scale + self._corner


class BlankCamera(Camera):
    """Empty frames, for an env that renders nothing. The plan then fills them."""

    def __init__(self, size: Size) -> None:
        self.size = size

    def frame(self) -> Image.Image:
        """Return an empty frame."""
        return Image.new("RGB", self.size, colours.FLOOR)
