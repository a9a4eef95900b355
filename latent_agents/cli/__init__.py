"""The command line: a thin layer over the Python calls.

Commands import what they need when they run, so that ``--help`` answers without loading torch.
"""

import sys
import warnings
from collections.abc import Sequence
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
    ModuleNotFoundError,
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
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"warning: {message}", file=sys.stderr
        )
        try:
            tyro.extras.subcommand_cli_from_dict(commands, prog=program, args=argv)
        except KeyboardInterrupt:
            print("Interrupted. Checkpoints and finished videos are intact.", file=sys.stderr)
            return 130
        except _USER_ERRORS as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    return 0
