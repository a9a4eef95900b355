"""Sources of bare frames, which also tell where in a frame a goal lies."""

import atexit
import copy
import math
import weakref
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from PIL import Image

from latent_agents.arrays import Array
from latent_agents.envs.maze import Maze
from latent_agents.interop.task import Task
from latent_agents.video import gl

_MAX_GEOMS = 10_000


class Camera(ABC):
    """Takes frames of one env, ``size`` pixels wide and high."""

    def __init__(self, env: gym.Env[Any, Any], size: tuple[int, int]) -> None:
        self._env: Any = env.unwrapped
        self.size = size

    @abstractmethod
    def frame(self) -> Image.Image:
        """Return a new picture of the env as it is now."""

    def pixels(self, goals: Array) -> Array | None:
        """Map ``(n, goal_size)`` goals to ``(n, 2)`` pixels, if goals are places in the scene."""
        return None

    def close_up(self, position: Array, side: int) -> Image.Image | None:
        """Return a square picture of the robot at ``position``, if it is small in a frame."""
        return None

    def close(self) -> None:  # noqa: B027
        """Free what the camera holds."""


def open_camera(env: gym.Env[Any, Any], size: tuple[int, int], effects: bool = False) -> Camera:
    """Return the best camera that works here, or say what to install."""
    task = Task.of(env)
    if not isinstance(getattr(env.unwrapped, "model", None), mujoco.MjModel):
        if env.render_mode != "rgb_array":
            raise ValueError(f'To film {task.name}, make it with render_mode="rgb_array".')
        return OwnCamera(env, size)
    if gl.working_backend():
        return MujocoCamera(env, size, task, effects)
    if task.maze is None:
        raise RuntimeError(f"Filming {task.name} needs OpenGL, and none works. {gl.INSTALL_HINT}")
    return DrawingCamera(env, size, task.maze)


class OwnCamera(Camera):
    """The frames that an env renders itself."""

    def frame(self) -> Image.Image:
        """Return the env's own frame, resized."""
        return Image.fromarray(self._env.render()).convert("RGB").resize(self.size)


class DrawingCamera(Camera):
    """The top-down drawing that ``plot`` makes, for machines without GL."""

    def __init__(self, env: gym.Env[Any, Any], size: tuple[int, int], maze: Maze) -> None:
        super().__init__(env, size)
        self._maze, self._drawn = maze, None

    def frame(self) -> Image.Image:
        """Return the maze, which is drawn again only when a gate has moved."""
        gate = getattr(self._env, "blocked_cell", None)
        maze = self._maze if gate is None else self._maze.with_wall(gate)
        if maze != self._drawn:
            from latent_agents.video.plots import maze_picture  # matplotlib is slow to import.

            self._picture, self._to_pixels = maze_picture(maze, self.size)
            self._drawn = maze  # type: ignore[assignment]
        return self._picture.copy()

    def pixels(self, goals: Array) -> Array:
        """Map points of the maze to pixels."""
        return self._to_pixels(goals)


class MujocoCamera(Camera):
    """Renders the env's model in a GL context of its own, with a whole maze in frame.

    Args:
        env: Any env whose ``unwrapped`` has a ``model`` and ``data``.
        size: Of a frame.
        task: Tells where to look.
        effects: Keep shadows, reflections and anti-aliasing, which cost most of the time on a CPU.
    """

    def __init__(
        self, env: gym.Env[Any, Any], size: tuple[int, int], task: Task, effects: bool
    ) -> None:
        super().__init__(env, size)
        self._shows_goals = task.maze is not None or task.profile.goals_are_places
        model = copy.copy(self._env.model)
        model.vis.global_.offwidth, model.vis.global_.offheight = size
        model.mesh_graphadr[:] = -1  # Convex hulls are never drawn, and slow to upload.
        self._scene, self._options = mujoco.MjvScene(model, _MAX_GEOMS), mujoco.MjvOption()
        if not effects:
            model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
            skies = model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX
            model.tex_width[skies] = model.tex_height[skies] = 1  # Never drawn, and slow to upload.
            for flag in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
                self._scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = False
        # A maze's chequered floor hides the plan, and is slow to draw.
        self._is_hidden = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & bool(task.maze)
        self._is_hidden &= not effects
        if task.profile.goals_are_places:  # Fetch's control target has long, faint axes.
            self._is_hidden |= model.body_mocapid[model.geom_bodyid] >= 0
        self._view = _view(self._env, _whole_scene(self._env, task, size))
        self._focal = size[1] / 2 / math.tan(math.radians(model.vis.global_.fovy) / 2)
        self._close_up = task.profile.close_up

        self._idle, self._context = gl.idle_context(), gl.new_context(*size)
        self._context.make_current()
        self._buffers = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._buffers)
        self._free = weakref.finalize(self, _free, self._context, self._buffers)
        atexit.register(self._free)  # Handlers run last first, so this precedes EGL's shutdown.
        self._step_aside()

    def frame(self) -> Image.Image:
        """Render the simulation."""
        self._data = live = self._env.data
        if hasattr(self._env, "_render_callback"):
            # It moves Fetch's goal marker, but also recomputes what the next step reads.
            self._env.data = self._data = copy.copy(live)
            try:
                self._env._render_callback()
            finally:
                self._env.data = live
        return self._render(self._view, self.size, whole=False)

    def close_up(self, position: Array, side: int) -> Image.Image | None:
        """Render the robot over its floor, which shows that it moves."""
        if self._close_up is None:
            return None
        view = _view(self._env, {**self._close_up, "lookat": (*position, 0.4)})
        return self._render(view, (side, side), whole=True)

    def pixels(self, goals: Array) -> Array | None:
        """Project points, on the floor if they have two coordinates, as the last frame did."""
        if not self._shows_goals:
            return None
        eye, axes = self._pose
        seen = goals @ axes[: goals.shape[1]] - eye @ axes
        return np.array(self.size) / 2 + self._focal * seen[:, :2] / seen[:, 2:]

    def close(self) -> None:
        """Free the GL context."""
        self._free()
        atexit.unregister(self._free)
        self._step_aside()

    @cached_property
    def _hidden(self) -> list[int]:
        """The places of the hidden geoms in the scene, which leaves out those never drawn."""
        drawn = enumerate(self._scene.geoms[: self._scene.ngeom])
        of_model = ((at, geom) for at, geom in drawn if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM)
        return [at for at, geom in of_model if self._is_hidden[geom.objid]]

    @cached_property
    def _pose(self) -> tuple[Array, Array]:
        """Where the camera stands, and its right, down and forward axes as columns."""
        left, right = self._scene.camera
        axes = np.column_stack([np.cross(left.forward, left.up), -left.up, left.forward])
        return (left.pos + right.pos) / 2, axes

    def _render(self, view: Any, size: tuple[int, int], whole: bool) -> Image.Image:
        model, data, everything = self._env.model, self._data, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, self._options, None, view, everything, self._scene)
        for index in () if whole else self._hidden:
            self._scene.geoms[index].type = mujoco.mjtGeom.mjGEOM_NONE
        self._context.make_current()
        viewport, buffer = mujoco.MjrRect(0, 0, *size), np.empty((*size[::-1], 3), np.uint8)
        mujoco.mjr_render(viewport, self._scene, self._buffers)
        mujoco.mjr_readPixels(buffer, None, viewport, self._buffers)
        self._step_aside()
        return Image.frombytes("RGB", size, buffer, "raw", "RGB", 0, -1)

    def _step_aside(self) -> None:
        """Leave current the context of the env's own renderer, which takes that for granted."""
        viewer = getattr(_own_renderer(self._env), "viewer", None)
        if viewer is None:
            self._idle.make_current()
        else:
            viewer.make_context_current()


def _own_renderer(env: Any) -> Any:
    body = getattr(env, "point_env", None) or getattr(env, "ant_env", env)
    return getattr(body, "mujoco_renderer", None)


def _whole_scene(env: Any, task: Task, size: tuple[int, int]) -> dict[str, Any]:
    settings = task.profile.camera or getattr(_own_renderer(env), "default_cam_config", None) or {}
    if task.maze is not None:
        rows, columns = task.maze.walls.shape
        half_height = 1.03 * max(rows, columns * size[1] / size[0]) / 2
        above_walls = half_height / math.tan(math.radians(env.model.vis.global_.fovy) / 2)
        distance = (above_walls + env.maze.maze_height) * task.maze.cell_size
        settings = {"lookat": (0, 0, 0), "elevation": -90, "azimuth": 90, "distance": distance}
    return settings


def _view(env: Any, settings: dict[str, Any]) -> Any:
    view = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(env.model, view)
    for name, value in settings.items():
        setattr(view, name, value)
    return view


def _free(context: Any, buffers: Any) -> None:
    context.make_current()
    buffers.free()
    context.free()
