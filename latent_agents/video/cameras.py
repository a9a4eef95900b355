"""Choosing the camera that films an env."""

import gymnasium as gym
import mujoco
import numpy as np
from PIL import Image

from latent_agents.arrays import Array
from latent_agents.envs.maze import Maze
from latent_agents.interop.task import Task
from latent_agents.video import gl
from latent_agents.video.camera import BlankCamera, Camera, OwnCamera, Size
from latent_agents.video.mujoco_camera import MujocoCamera
from latent_agents.video.mujoco_views import ViewChoice, users_view


def open_camera(
    env: gym.Env[object, object],
    sides: int | Size,
    effects: bool = False,
    view: ViewChoice | None = None,
) -> Camera:
    """Return the best camera that works here, or say what to install.

    A single number is the side of a square, or the shorter side of an env's own frames.
    """
    task, size, keep_shape = (
        Task.of(env),
        tuple(np.broadcast_to(sides, 2).tolist()),
        np.ndim(sides) == 0,
    )
    if _is_mujoco(env):
        if view is None and _draws_itself(env):
            gl.lend_context()
            return OwnCamera(env, size, keep_shape)
        view = users_view(env.unwrapped, task) if view is None else view
        if gl.working_backend():
            return MujocoCamera(env.unwrapped, size, task, effects, view)
        if task.maze is None or view is not None:
            raise RuntimeError(
                f"Filming {task.name} needs OpenGL, and none works. {gl.INSTALL_HINT}"
            )
        return DrawingCamera(env, size, task.maze)
    if view is not None:
        raise ValueError(f"Only a MuJoCo env has cameras to choose from, and {task.name} is none.")
    if env.render_mode == "rgb_array":
        return OwnCamera(env, size, keep_shape)
    if needs_render_mode(env) or not task.has_goals:
        raise ValueError(f'To film {task.name}, make it with render_mode="rgb_array".')
    return BlankCamera(size)


def needs_render_mode(env: gym.Env[object, object]) -> bool:
    """Whether an env could be filmed with its own frames, had it been made for that."""
    can_render = "rgb_array" in env.metadata.get("render_modes", ())
    return can_render and env.render_mode != "rgb_array" and not _is_mujoco(env)


def _is_mujoco(env: gym.Env[object, object]) -> bool:
    """Whether the env has a MuJoCo model, which can be filmed whatever its ``render_mode``."""
    try:
        return isinstance(getattr(env.unwrapped, "model", None), mujoco.MjModel)
    except ValueError:  # OGBench's arms build theirs at the first reset.
        return True


def _draws_itself(env: gym.Env[object, object]) -> bool:
    """Whether a MuJoCo env gives frames, by a ``render`` that is not Gymnasium's."""
    package = type(env.unwrapped).render.__module__.partition(".")[0]
    return env.render_mode == "rgb_array" and package not in ("gymnasium", "gymnasium_robotics")


class DrawingCamera(Camera):
    """The top-down drawing that ``plot`` makes, for machines without GL."""

    shows_goals = True

    def __init__(self, env: gym.Env[object, object], size: Size, maze: Maze) -> None:
        self._env, self.size, self._maze = env.unwrapped, size, maze
        self._drawn: Maze | None = None

    def frame(self) -> Image.Image:
        """Return the maze, which is drawn again only when a gate has moved."""
        gate = getattr(self._env, "blocked_cell", None)
        maze = self._maze if gate is None else self._maze.with_wall(gate)
        if maze != self._drawn:
            from latent_agents.video.plots import maze_picture  # matplotlib is slow to import.

            self._picture, self._to_pixels = maze_picture(maze, self.size)
            self._drawn = maze
        return self._picture.copy()

    def pixels(self, points: Array) -> Array:
        """Map points of the maze to pixels."""
        return self._to_pixels(points[:, :2])
