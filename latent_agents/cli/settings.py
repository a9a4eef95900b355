"""The flags that choose a learner's settings."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import tyro
from tyro.constructors import PrimitiveConstructorSpec

from latent_agents.arrays import Options

_COMPILE: dict[str, bool | Literal["auto"]] = {"true": True, "false": False, "auto": "auto"}


def _compile_choice(words: list[str]) -> bool | Literal["auto"]:
    if (word := " ".join(words).lower() or "true") not in _COMPILE:
        raise ValueError(f"--compile takes true, false or auto, not {word}.")
    return _COMPILE[word]


CompileFlag = Annotated[
    bool | Literal["auto"] | None,
    PrimitiveConstructorSpec(
        nargs="*",
        metavar="[{true,false,auto}]",
        instance_from_str=_compile_choice,
        is_instance=lambda value: value in (None, *_COMPILE.values()),
        str_from_instance=lambda value: [str(value)],
    ),
]


class Settings:
    """A command line's --preset, --compile and --config flags, to be laid over a preset.

    Attributes:
        preset: The name that was given, if any.
        shown: The config whose values --help shows.
    """

    def __init__(self, presets: Mapping[str, Any], argv: Sequence[str]) -> None:
        early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        early.add_argument("--preset", nargs="?")
        early.add_argument("--compile", nargs="*")
        given = early.parse_known_args(argv)[0]
        self.presets, self.argv, self._compile = presets, list(argv), given.compile
        self.preset = None if given.preset == "auto" else given.preset
        self.shown = presets.get(self.preset or "default", presets["default"])

    def describing(self, command: Callable[..., None]) -> Callable[..., None]:
        """Give a command's ``config`` parameter the type of these settings."""
        command.__annotations__["config"] = type(self.shown)
        return command

    def check(self) -> None:
        """Raise if there is no such preset."""
        if self.preset not in (None, *self.presets):
            names = ", ".join(self.presets)
            raise ValueError(f"Unknown preset {self.preset!r}. Choose auto, or one of {names}.")

    def over(self, base: Any) -> Any:
        """Return the flags laid over the preset that they name, or else over ``base``."""
        base = self.presets.get(self.preset or "", base)

        def read(config: Any = base) -> Any:
            return config

        config: Any = tyro.cli(self.describing(read), args=self.argv, return_unknown_args=True)[0]
        if self._compile is None:
            return config
        return replace(config, compile=_compile_choice(self._compile))

    def keywords(self) -> Options:
        """Return the flags as a learner's keywords, which leave it to choose the rest."""
        config = self.over(self.shown)
        named = re.findall(r"(?:^| )(?:--)?config\.([\w-]+)", " ".join(self.argv))
        names = {name.removeprefix("no-").replace("-", "_") for name in named}
        names |= {"compile"} if self._compile is not None else set()
        given = {name: value for name, value in vars(config).items() if name in names}
        return {"preset": self.preset or "auto", **given}


def require_same_config(begun: Any, asked: Any) -> None:
    """Raise unless a resumed run is asked for the config that it began with."""
    before, now = asdict(begun), asdict(asked)
    for name in (name for name in before if before[name] != now[name]):
        raise ValueError(
            f"This run began with other settings: {name} was {before[name]}, not {now[name]}. "
            "Leave the flag out to resume it, or start a new run with another --out."
        )
