"""How an env was made, as plain values: storing, comparing and using its arguments again."""

import inspect
import json
import re
import sys
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator

from latent_agents.arrays import Json
from latent_agents.interop.fingerprints import fingerprint

_RENDERING = frozenset(
    {
        "camera_id",
        "camera_name",
        "default_camera_config",
        "max_geom",
        "render_fps",
        "render_height",
        "render_mode",
        "render_width",
        "visual_options",
    }
)
_FRAME_SIZE = {"width", "height"}  # Of a MuJoCo env. They may size the world of another.

EPISODE_RULES = frozenset(
    {
        "continuing_task",
        "in_box_share",
        "max_episode_steps",
        "reset_target",
        "reward_type",
        "terminate_at_goal",
    }
)
"""Arguments that choose goals, rewards or ends, and leave the dynamics alone."""

_MOST_NUMBERS = 100_000
_WORDS = re.compile(r"[\w #-]*")
_STOCK_WORDS = {"", ".", "r", "g", "c", "dense", "sparse"}  # A maze's cells, and reward types.
_MODULES_OF_ONLOOKERS = (
    "gymnasium.wrappers.common:",
    "gymnasium.wrappers.record_episode_statistics:",
    "gymnasium.wrappers.rendering:",
    "latent_agents.",
    "minari.",
    "stable_baselines3.common.monitor:",
)


def recorded_arguments(arguments: Mapping[str, object], is_mujoco: bool) -> Json:
    """Encode an env's arguments, without those that only say how it renders."""
    left_out = _RENDERING | _FRAME_SIZE if is_mujoco else _RENDERING
    return {name: encode(value) for name, value in arguments.items() if name not in left_out}


def recorded_wrappers(entry_points: Iterable[str]) -> tuple[str, ...]:
    """Name the wrappers that may change a task, rather than watch it or plan for it."""
    kept = (each for each in entry_points if not each.startswith(_MODULES_OF_ONLOOKERS))
    return tuple(each.rpartition(":")[2] for each in kept)


def encode(value: object) -> Any:
    """Return a value as JSON. What JSON cannot spell is known only by a fingerprint."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biufU" and value.size <= _MOST_NUMBERS:
            return {"$numpy": value.tolist(), "dtype": value.dtype.str}
    elif value is None or type(value) in (bool, int, float, str):
        return value
    elif type(value) is list:
        return [encode(item) for item in value]
    elif type(value) is tuple:
        return {"$tuple": [encode(item) for item in value]}
    elif type(value) is dict and all(type(k) is str and not k.startswith("$") for k in value):
        return {key: encode(item) for key, item in value.items()}
    return {"$fingerprint": fingerprint(value)}


def decode(value: Any) -> object:
    """Invert ``encode``, for a value that ``is_inert``."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$numpy" in value:
        return np.array(value["$numpy"], value["dtype"])[()]
    if "$tuple" in value:
        return tuple(map(decode, value["$tuple"]))
    return {key: decode(item) for key, item in value.items()}


def is_inert(value: Any) -> bool:
    """Whether an encoded value is whole, and can name neither code nor a file."""
    if isinstance(value, list):
        return all(map(is_inert, value))
    if isinstance(value, dict):
        inner = value.get("$numpy", value.get("$tuple", list(value.items())))
        return "$fingerprint" not in value and is_inert(json.loads(json.dumps(inner)))
    if not isinstance(value, str) or value in _STOCK_WORDS:
        return True
    if not _WORDS.fullmatch(value) or Path(value[:200]).is_file():
        return False
    return value in sys.modules or find_spec(value) is None


def spelled(value: Any) -> str:
    """Return an encoded value as text that is equal for 1 and 1.0, or a list and an array."""

    def plain(value: Any) -> object:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, dict):
            for tag in value.keys() & {"$numpy", "$tuple", "$fingerprint"}:
                return plain(value[tag])
            return {key: plain(value[key]) for key in sorted(value)}
        return int(value) if isinstance(value, float) and value.is_integer() else value

    return repr(plain(value))


def without_defaults(env_id: str, arguments: Json) -> Json:
    """Return the encoded arguments that differ from those of a plain ``gym.make``."""
    defaults = default_arguments(env_id)
    return {
        name: value
        for name, value in arguments.items()
        if name not in defaults or spelled(value) != spelled(defaults[name])
    }


def creator_of(env_id: str | None) -> object:
    """Return the class or function that is registered under an id, if it is installed."""
    spec = gym.registry.get(env_id or "")
    entry_point = spec and spec.entry_point
    try:
        return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    except ImportError, gym.error.DependencyNotInstalled:  # Learning from its data needs no env.
        return None


def default_arguments(env_id: str | None) -> Json:
    """Return, encoded, what a registered env is made with when it is given nothing."""
    if not callable(creator := creator_of(env_id)):
        return {}
    defaults = dict(gym.registry[str(env_id)].kwargs)
    bases = creator.__mro__ if isinstance(creator, type) else ()
    for function in [vars(b)["__init__"] for b in bases if "__init__" in vars(b)] or [creator]:
        parameters = inspect.signature(function).parameters
        for name, parameter in parameters.items():
            if parameter.default is not parameter.empty:
                defaults.setdefault(name, parameter.default)
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
            break
    return {name: encode(value) for name, value in defaults.items()}
