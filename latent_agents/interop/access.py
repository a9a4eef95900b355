"""One way to question an env, whether it is single, a Gymnasium vector or an SB3 ``VecEnv``."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from latent_agents.envs.scene_files import remove_scene_file

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

AnyEnv: TypeAlias = "gym.Env[Any, Any] | VectorEnv[Any, Any, Any] | VecEnv"
EnvSource: TypeAlias = "gym.Env[Any, Any] | VecEnv | Callable[[], gym.Env[Any, Any]] | str"


def make_env(env_id: str | EnvSpec, **kwargs: Any) -> gym.Env[Any, Any]:
    """Call ``gym.make``, and remove the file that each maze leaves in the temp folder."""
    env = gym.make(env_id, **kwargs)
    remove_scene_file(env)
    return env


def made(source: EnvSource) -> "gym.Env[Any, Any] | VecEnv":
    """Return an env as it is, or the one that an id or a function makes."""
    if isinstance(source, str):
        return make_env(source)
    return source() if callable(source) else source


def call(env: AnyEnv, method: str, *args: Any) -> Any:
    """Call a method of the env, or of the first env in a batch."""
    if isinstance(env, gym.Env):
        return env.get_wrapper_attr(method)(*args)
    if isinstance(env, VectorEnv):
        return env.unwrapped.call(method, *args)[0]  # type: ignore[attr-defined]
    return env.env_method(method, *args, indices=[0])[0]


def attribute(env: AnyEnv, name: str) -> Any:
    """Return an attribute from any depth of the (first) env, or ``None`` if it has none."""
    return call(env, "get_wrapper_attr", name) if call(env, "has_wrapper_attr", name) else None


def wrapper_names(env: AnyEnv) -> list[str]:
    """Return the class names around and inside a batch, outermost first."""
    names, layer = [], env
    while layer is not None and not isinstance(layer, gym.Env):
        names.append(type(layer).__name__)
        layer = vars(layer).get("venv", vars(layer).get("env"))  # type: ignore[assignment]
    # An env in another process can only describe itself, as ``<Outer<Inner<Env<id>>>>``.
    return names + re.findall(r"<(\w+)", call(env, "__str__"))
