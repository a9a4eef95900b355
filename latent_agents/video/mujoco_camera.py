"""Filming a MuJoCo model in a GL context of our own."""

import atexit
import copy
import weakref
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from PIL import Image

from latent_agents.arrays import Array
from latent_agents.interop.task import Task
from latent_agents.video import gl
from latent_agents.video.camera import Camera, Size
from latent_agents.video.mujoco_views import ViewChoice, as_camera, best_view, own_renderer

_MAX_GEOMS = 10_000


class MujocoCamera(Camera):
    """Renders an env's simulation, and leaves the env and its own renderer as they were.

    Args:
        env: Has a ``model`` and ``data``, at least after a reset.
        size: Of a frame.
        task: Tells where to look.
        effects: Keep shadows, reflections and anti-aliasing, which cost most of the time on a CPU.
        view: The user's, in place of the one that the task shows best in.
    """

    def __init__(
        self, env: Any, size: Size, task: Task, effects: bool, view: ViewChoice | None
    ) -> None:
        self._env, self.size, self._task, self._effects = env, size, task, effects
        self._choice, self._model = view, None
        self.shows_goals = task.maze is not None or task.profile.goals_are_places
        self._close_up = task.profile.close_up if view is None else None

    def frame(self) -> Image.Image:
        """Render the simulation."""
        if self._env.model is not self._model:
            self._set_up()
        self._data = live = self._env.data
        if hasattr(self._env, "_render_callback"):
            # It moves Fetch's goal marker, but also recomputes what the next step reads.
            self._env.data = self._data = copy.copy(live)
            try:
                self._env._render_callback()
            finally:
                self._env.data = live
        frame = self._render(self._view, self.size, whole=False)
        left, right = self._scene.camera
        self._eye = (left.pos + right.pos) / 2
        self._axes = np.column_stack([np.cross(left.forward, left.up), -left.up, left.forward])
        self._focal = self.size[1] / (left.frustum_top - left.frustum_bottom)
        self._near = None if left.orthographic else left.frustum_near
        return frame

    def close_up(self, position: Array, side: int) -> Image.Image | None:
        """Render the robot over its floor, which shows that it moves."""
        if self._close_up is None:
            return None
        view = as_camera(self._model, {**self._close_up, "lookat": (*position, 0.4)})
        return self._render(view, (side, side), whole=True)

    def pixels(self, points: Array) -> Array:
        """Project points, on the floor if they have two coordinates. Those behind us give NaN."""
        seen = points @ self._axes[: points.shape[1]] - self._eye @ self._axes
        if self._near is not None:
            seen *= self._near / np.where(seen[:, 2:] > self._near, seen[:, 2:], np.nan)
        return np.array(self.size) / 2 + self._focal * seen[:, :2]

    def close(self) -> None:
        """Free the GL context."""
        if self._model is not None:
            self._free()
            atexit.unregister(self._free)
            self._model = None
            self._step_aside()

    def _set_up(self) -> None:
        self.close()
        task, model = self._task, copy.copy(self._env.model)
        choice = best_view(self._env, task, self.size) if self._choice is None else self._choice
        if isinstance(self._choice, Mapping):  # What it leaves open is as in Gymnasium.
            middle = np.median(self._env.data.geom_xpos, axis=0)
            choice = {"lookat": middle, "distance": model.stat.extent, **self._choice}
        self._view = as_camera(model, choice)
        model.vis.global_.offwidth, model.vis.global_.offheight = self.size
        model.mesh_graphadr[:] = -1  # Convex hulls are never drawn, and slow to upload.
        self._scene, self._options = mujoco.MjvScene(model, _MAX_GEOMS), mujoco.MjvOption()
        if not self._effects:
            model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
            skies = model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX
            model.tex_width[skies] = model.tex_height[skies] = 1  # Never drawn, and slow to upload.
            for flag in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
                self._scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = False
        # From above, a maze's chequered floor hides the plan, and is slow to draw.
        from_above = task.maze is not None and self._choice is None and not self._effects
        self._is_hidden = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & from_above
        if task.profile.goals_are_places:  # Fetch's control target has long, faint axes.
            self._is_hidden |= model.body_mocapid[model.geom_bodyid] >= 0
        self._hidden: list[int] | None = None

        self._idle, self._context = gl.idle_context(), gl.new_context(*self.size)
        self._context.make_current()
        self._buffers = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._buffers)
        self._free = weakref.finalize(self, _free, self._context, self._buffers)
        atexit.register(self._free)  # Handlers run last first, so this precedes EGL's shutdown.
        self._model = self._env.model

    def _render(self, view: mujoco.MjvCamera, size: Size, whole: bool) -> Image.Image:
        scene, everything = self._scene, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, self._data, self._options, None, view, everything, scene
        )
        if self._hidden is None:  # A scene leaves out geoms that are never drawn.
            self._hidden = [
                at
                for at, geom in enumerate(scene.geoms[: scene.ngeom])
                if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM and self._is_hidden[geom.objid]
            ]
        for index in () if whole else self._hidden:
            scene.geoms[index].type = mujoco.mjtGeom.mjGEOM_NONE
        self._context.make_current()
        viewport, buffer = mujoco.MjrRect(0, 0, *size), np.empty((*size[::-1], 3), np.uint8)
        mujoco.mjr_render(viewport, scene, self._buffers)
        mujoco.mjr_readPixels(buffer, None, viewport, self._buffers)
        self._step_aside()
        return Image.frombytes("RGB", size, buffer, "raw", "RGB", 0, -1)

    def _step_aside(self) -> None:
        """Leave current the context of the env's own renderer, which takes that for granted."""
        viewer = getattr(own_renderer(self._env), "viewer", None)
        if viewer is None:
            self._idle.make_current()
        else:
            viewer.make_context_current()


def _free(context: gl.Context, buffers: mujoco.MjrContext) -> None:
    context.make_current()
    buffers.free()
    context.free()
