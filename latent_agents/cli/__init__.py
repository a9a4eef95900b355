"""The command line: a thin layer over the Python calls.

Commands import what they need when they run, so that ``--help`` answers without loading torch.
"""

import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import tyro

from latent_agents.cli import bench, demo, fitting, inspecting, training

_USER_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    RuntimeError,
    FloatingPointError,
    ImportError,
    MemoryError,
    gym.error.Error,
)
_COMMANDS: dict[str, Any] = {
    "demo": demo.demo,
    "train": training.train_commands,  # Listed for --help. It has commands of its own.
    "collect": fitting.collect,
    "fit": fitting.fit,
    "evaluate": inspecting.evaluate,
    "record": inspecting.record,
    "plot": inspecting.plot,
    "info": inspecting.info,
    "bench": bench.bench,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    program, commands = "latent-agents", _COMMANDS
    if argv[:1] == ["train"]:
        program, argv = f"{program} train", argv[1:]
        commands = training.train_commands(argv)
    if str(Path.cwd()) not in sys.path:  # MODULE:ID and MODULE:NAME may lie here.
        sys.path.append(str(Path.cwd()))
    on_termination = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            tyro.extras.subcommand_cli_from_dict(commands, prog=program, args=argv)
    except KeyboardInterrupt as error:
        _say("Interrupted.", *getattr(error, "__notes__", ["Checkpoints and videos are intact."]))
        return 130
    except _USER_ERRORS as error:
        _say(f"error: {error}", *getattr(error, "__notes__", ()))
        return 1
    finally:
        signal.signal(signal.SIGTERM, on_termination)
    return 0


def _say(*sentences: str) -> None:
    print(*sentences, file=sys.stderr)
