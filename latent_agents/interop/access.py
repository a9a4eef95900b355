"""One way to question an env, whether it is single, a Gymnasium vector or an SB3 ``VecEnv``."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, overload

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit

from latent_agents.envs.scene_files import remove_scene_file

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

type AnyEnv = gym.Env | VectorEnv | VecEnv
type EnvSource = gym.Env | VecEnv | Callable[[], gym.Env] | EnvSpec | str


def env_spec(env_id: str, /, max_episode_steps: int | None = None, **kwargs: object) -> EnvSpec:
    """Return the spec of what ``gym.make`` would make of the same arguments."""
    module, _, env_id = env_id.rpartition(":")
    if module:
        import_module(module)
    namespace, name, version = parse_env_id(env_id)
    version = find_highest_version(namespace, name) if version is None else version
    spec = gym.spec(get_env_id(namespace, name, version))
    limit = max_episode_steps or spec.max_episode_steps
    return replace(
        spec,
        disable_env_checker=bool(kwargs.pop("disable_env_checker", spec.disable_env_checker)),
        max_episode_steps=None if limit == -1 else limit,
        kwargs=spec.kwargs | kwargs,
    )


def make_env(env_id: str | EnvSpec, /, **kwargs: Any) -> gym.Env:
    """Call ``gym.make``, and remove the file that each maze leaves in the temp folder."""
    env = gym.make(env_id, **kwargs)
    remove_scene_file(env)
    return env


@overload
def made(source: gym.Env | Callable[[], gym.Env] | EnvSpec | str) -> gym.Env: ...
@overload
def made(source: VecEnv) -> VecEnv: ...
def made(source: EnvSource) -> gym.Env | VecEnv:
    """Return an env as it is, or the one that an id, a spec or a function makes."""
    if isinstance(source, str | EnvSpec):
        return make_env(source)
    return source() if callable(source) else source


def call(env: AnyEnv, method: str, *args: object) -> Any:
    """Call a method of the env, or of the first env in a batch."""
    if isinstance(env, gym.Env):
        return env.get_wrapper_attr(method)(*args)
    if isinstance(env, VectorEnv):
        if not hasattr(env.unwrapped, "call"):
            raise TypeError(
                f"{env.unwrapped} holds no single envs to ask. Make it with "
                'gym.make_vec(..., vectorization_mode="sync").'
            )
        return env.unwrapped.call(method, *args)[0]
    return env.env_method(method, *args, indices=[0])[0]


def attribute(env: AnyEnv, name: str) -> Any:
    """Return an attribute from any depth of the (first) env, or ``None`` if it has none."""
    return call(env, "get_wrapper_attr", name) if call(env, "has_wrapper_attr", name) else None


def layers(env: AnyEnv) -> Iterator[AnyEnv]:
    """Yield the wrappers around and inside a batch, outermost first, as far as they are local."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from layers(env.env)
    elif isinstance(env, gym.Env):
        return
    elif "venv" in vars(env):
        yield from layers(vars(env)["venv"])
    elif "envs" in vars(env):
        yield from layers(vars(env)["envs"][0])


def time_limit_of(env: AnyEnv) -> int | None:
    """Return the steps after which an episode is cut off, by the shortest of its time limits."""
    limits = [each._max_episode_steps for each in layers(env) if isinstance(each, TimeLimit)]
    return min(limits) if limits else attribute(env, "_max_episode_steps")


def has_wrapper(env: AnyEnv, *classes: type) -> bool:
    """Whether a wrapper of one of these classes lies around or inside an env or a batch."""
    *outer, innermost = layers(env)
    if any(isinstance(layer, classes) for layer in outer):
        return True
    if isinstance(innermost, gym.Env):
        return False
    if not isinstance(innermost, VectorEnv):
        return any(innermost.env_is_wrapped(each, [0])[0] for each in classes)
    # A Gymnasium env in another process lists its wrappers only in its spec.
    spec, wanted = attribute(innermost, "spec"), {f"{c.__module__}:{c.__name__}" for c in classes}
    return any(each.entry_point in wanted for each in (spec.additional_wrappers if spec else ()))
