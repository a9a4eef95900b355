"""Finding a GL back end that works here, and keeping our contexts out of other code's way."""

import os
import subprocess
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol

INSTALL_HINT = (
    "On Debian or Ubuntu: apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0 "
    "(or libosmesa6). If MUJOCO_GL is set, it must name a back end that works."
)

_BACKENDS = {"linux": ("egl", "osmesa", "glfw"), "darwin": ("cgl", "glfw")}
_PROBE = """
import mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100).free()
context.free()
"""


class Context(Protocol):
    """The GL context of any of MuJoCo's back ends."""

    def make_current(self) -> None:
        """Direct this thread's GL calls to it."""

    def free(self) -> None:
        """Give it back."""


@cache
def working_backend() -> str | None:
    """Return the user's ``MUJOCO_GL`` if it works, else the first back end that does, if any.

    A failed attempt can abort its process, so each is made in a child.
    """
    known = _BACKENDS.get(sys.platform, ("glfw",))
    chosen = (os.environ.get("MUJOCO_GL") or os.environ.get("PYOPENGL_PLATFORM") or "").lower()
    for backend in [chosen] if chosen else known:
        probe = [sys.executable, "-P", "-c", _PROBE]
        variables = os.environ | {"MUJOCO_GL": backend}
        if (
            backend in known
            and not subprocess.run(probe, env=variables, capture_output=True).returncode
        ):
            os.environ["MUJOCO_GL"] = backend  # So that the env's own render() works too.
            if find_spec("triton"):  # torch's optimisers load it, which crashes once Mesa has run.
                import_module("triton")
            return backend
    return None


def new_context(width: int, height: int) -> Context:
    """Return a context of the working back end, whichever one ``mujoco`` chose on import."""
    return import_module(f"mujoco.{working_backend()}").GLContext(width, height)


def lend_context() -> None:
    """Give ``mujoco.Renderer`` a context, if ``mujoco`` chose a back end on import that fails."""
    chosen = getattr(import_module("mujoco"), "GLContext", None)
    if working_backend() and getattr(chosen, "__module__", "") != f"mujoco.{working_backend()}":
        idle_context().make_current()


@cache
def idle_context() -> Context:
    """Return an empty context to leave current between frames.

    When a MuJoCo renderer is garbage-collected, it frees its buffers in whatever context is
    current, and so blanks that one's frames.
    """
    context = new_context(1, 1)
    # It is never freed: at exit, another library such as dm_control may have shut EGL down first.
    vars(context)["free"] = lambda: None
    return context
