"""Noticing that a MuJoCo simulation has blown up.

MuJoCo answers a blow-up by moving the body back to its origin, so observations stay finite, and a
reset clears its counters. Only the warning that it issues always tells.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import mujoco

_LOG = logging.getLogger(__name__)
_heard: list[str] = []


def start_listening() -> None:
    """Note and log MuJoCo's warnings in this process from now on."""
    mujoco.set_mju_user_warning(_note)


def _note(text: str) -> None:
    # An earlier handler is not called: it may be a C function, and an error here ends the process.
    if "simulation is unstable" in text:
        _heard.append(text)
    _LOG.warning(text)


def take_blow_ups() -> list[str]:
    """Return and forget the warnings of blow-ups that were noted in this process."""
    taken, _heard[:] = _heard[:], []
    return taken


@contextmanager
def listening() -> Iterator[None]:
    """Note MuJoCo's warnings during a block alone."""
    earlier = mujoco.get_mju_user_warning()
    start_listening()
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(earlier)
