"""Where a MuJoCo camera looks: where the user chose, or else where the task shows best."""

import math
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import mujoco

from latent_agents.envs.maze import Maze
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task
from latent_agents.video.camera import Size

if TYPE_CHECKING:
    from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

ViewChoice = str | int | Mapping[str, object]
"""The name or index of one of a model's cameras, or attributes of an ``MjvCamera``."""


def own_renderer(env: gym.Env[object, object]) -> MujocoRenderer | None:
    """Return the renderer of one of Gymnasium's MuJoCo envs."""
    body = getattr(env, "point_env", None) or getattr(env, "ant_env", env)
    return getattr(body, "mujoco_renderer", None)


def users_view(env: gym.Env[object, object], task: Task) -> ViewChoice | None:
    """Return the camera that the env's renderer was given, where ours would be another."""
    renderer = own_renderer(env)
    if renderer is None:
        return None
    if renderer.camera_id != -1:
        return renderer.camera_id
    if env.spec is None or env.spec.id not in gym.registry:
        return None
    if task.maze or task.profile.camera:
        stock = _stock_settings(env.spec.id, task.maze if "maze_map" in env.spec.kwargs else None)
        return None if repr(renderer.default_cam_config) == stock else renderer.default_cam_config
    return None


def best_view(env: Any, task: Task, size: Size) -> ViewChoice:
    """Return a view of a whole maze, the task's known one, or the env's, following its robot."""
    if task.maze is not None:
        rows, columns = task.maze.walls.shape
        half_height = 1.03 * max(rows, columns * size[1] / size[0]) / 2
        above_walls = half_height / math.tan(math.radians(env.model.vis.global_.fovy) / 2)
        distance = (above_walls + env.maze.maze_height) * task.maze.cell_size
        return {"lookat": (0, 0, 0), "elevation": -90, "azimuth": 90, "distance": distance}
    settings = task.profile.camera or getattr(own_renderer(env), "default_cam_config", None) or {}
    tracking = mujoco.mj_name2id(env.model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
    if tracking == -1 or task.profile.camera or "type" in settings:
        return settings
    body = env.model.cam_bodyid[tracking]
    return {**settings, "type": mujoco.mjtCamera.mjCAMERA_TRACKING, "trackbodyid": body}


def as_camera(model: mujoco.MjModel, choice: ViewChoice) -> mujoco.MjvCamera:
    """Return the camera that a choice stands for."""
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    if not isinstance(choice, Mapping):
        names = [model.camera(index).name for index in range(model.ncam)]
        if choice not in (*names, *range(len(names))):
            raise ValueError(f"This env has no camera {choice!r}, only {names}.")
        choice = {"type": mujoco.mjtCamera.mjCAMERA_FIXED, "fixedcamid": model.camera(choice).id}
    for name, value in choice.items():
        setattr(camera, name, value)
    return camera


@cache
def _stock_settings(env_id: str, maze: Maze | None) -> str:
    with make_env(env_id, **({"maze_map": maze.to_map()} if maze else {})) as env:
        renderer = own_renderer(env.unwrapped)
    return repr(renderer and renderer.default_cam_config)
