"""Choosing a named config, and changing some of its fields."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

ConfigT = TypeVar("ConfigT")


def choose(
    presets: Mapping[str, ConfigT], preset: "str | ConfigT", settings: Mapping[str, Any]
) -> ConfigT:
    """Return the preset of that name, or the given config, with ``settings`` applied."""
    if isinstance(preset, str) and preset not in presets:
        raise ValueError(f"Unknown preset {preset!r}. Choose among {', '.join(presets)}.")
    config: Any = presets[preset] if isinstance(preset, str) else preset
    names = [field.name for field in fields(config)]
    if unknown := sorted(settings.keys() - names):
        raise TypeError(f"Unknown settings {unknown}. {type(config).__name__} has {names}.")
    return replace(config, **settings)
