"""Getting a config: by the name of a preset, or back from a file."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

Compile = bool | Literal["auto"]


def choose[ConfigT](
    presets: Mapping[str, ConfigT], preset: str | ConfigT, settings: Mapping[str, object]
) -> ConfigT:
    """Return the preset of that name, or the given config, with ``settings`` applied."""
    if isinstance(preset, str) and preset not in presets:
        raise ValueError(f"Unknown preset {preset!r}. Choose among {', '.join(presets)}.")
    config: Any = presets[preset] if isinstance(preset, str) else preset
    names = [field.name for field in fields(config)]
    if unknown := sorted(settings.keys() - names):
        raise TypeError(f"Unknown settings {unknown}. {type(config).__name__} has {names}.")
    counts = {field.name for field in fields(config) if field.type in (int, int | None)}
    whole = {name: _whole(name, settings[name]) for name in counts & settings.keys()}
    return replace(config, **{**settings, **whole})


def _whole(name: str, value: object) -> object:
    """Let a count be written as ``1e4``."""
    if isinstance(value, float) and not value.is_integer():
        raise ValueError(f"{name} must be a whole number, got {value}.")
    return int(value) if isinstance(value, float) else value


def check_names[ConfigT](
    presets: Mapping[str, ConfigT], preset: str | ConfigT, settings: Mapping[str, object]
) -> ConfigT:
    """Refuse unknown names at once, before the task is known that ``"auto"`` will choose by.

    Returns:
        The preset as it stands, or the default one for ``"auto"``.
    """
    config = choose(presets, "default" if preset == "auto" else preset, {})
    return choose(presets, config, {name: getattr(config, name, None) for name in settings})


def config_from_json[ConfigT](config_class: type[ConfigT], values: Mapping[str, Any]) -> ConfigT:
    """Invert ``dataclasses.asdict`` after a trip through JSON, nested configs included."""
    types, restored = get_type_hints(config_class), dict(values)
    for name, value in values.items():
        if isinstance(value, list):
            restored[name] = tuple(value)
        elif isinstance(value, dict):  # The first choice of ``Config | None``, or just ``Config``.
            restored[name] = config_from_json((*get_args(types[name]), types[name])[0], value)
    return config_class(**restored)


def require_choices(config: Any) -> None:
    """Raise unless each field whose type lists its values, perhaps with ``None``, holds one."""
    for field in fields(config):
        optional = type(None) in get_args(field.type)
        listed = get_args(field.type)[0] if optional else field.type
        choices, value = [*get_args(listed), *[None] * optional], getattr(config, field.name)
        if get_origin(listed) is Literal and value not in choices:
            raise ValueError(f"{field.name} must be one of {choices}, got {value!r}.")


def require_compile(value: object) -> None:
    """Raise unless this is a choice for ``compile``."""
    if not (isinstance(value, bool) or value == "auto"):
        raise ValueError(f'compile must be True, False or "auto", got {value!r}.')
