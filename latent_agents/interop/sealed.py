"""Wrapping an id, so that the result can still be multiplied for as long as it is unchanged."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from latent_agents.interop.access import AnyEnv, EnvSource, made

Wrap = Callable[[Any], Any]
"""Puts the same wrapper around a single env or a ``VecEnv``."""


class Sealed(gym.Wrapper):
    """An env that the library made and wrapped itself. It passes everything on.

    This lets ``evaluate(model, model.wrap(id))`` run many envs at once. Every way to use or change
    the env reads the attribute ``env``. Until that happens, it is certain to equal a new one, so
    a batch may be made from ``source`` in its place.

    Args:
        source: What makes the env beneath, or another intact seal.
        wrap: What goes around it.
    """

    def __init__(self, source: EnvSource, wrap: Wrap) -> None:
        self._source, self._wrap = source, wrap
        self._content: gym.Env = wrap(
            source._content if isinstance(source, Sealed) else made(source)
        )
        super().__init__(self._content)
        del self.env
        self._attributes = {*vars(self), "_attributes"}

    @cached_property
    def env(self) -> gym.Env:  # type: ignore[override]
        """The env. Reading this breaks the seal, and any beneath it."""
        if isinstance(self._source, Sealed):
            _ = self._source.env
        return self._content

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The env's own."""
        return self.env.spec

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def has_wrapper_attr(self, name: str) -> bool:
        """Ask the env."""
        return self.env.has_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        """Set it in the env."""
        return self.env.set_wrapper_attr(name, value, force=force)


def recipe_of(env: object) -> tuple[EnvSource, Wrap] | None:
    """Return what an env was made from and wrapped in, if nothing has touched it since."""
    if not isinstance(env, Sealed) or vars(env).keys() != env._attributes:
        return None
    if isinstance(env._source, Sealed) and not recipe_of(env._source):
        return None
    return env._source, env._wrap


def peek(env: AnyEnv) -> AnyEnv:
    """Return what to read in order to describe an env, leaving any seal intact."""
    return env._content if isinstance(env, Sealed) and recipe_of(env) else env


def layered(source: EnvSource, wrap: Wrap) -> Any:
    """Wrap an env, a ``VecEnv`` or what a source makes. That of an id or a spec is sealed."""
    if isinstance(source, str | EnvSpec) or recipe_of(source):
        return Sealed(source, wrap)
    return wrap(made(source))
