"""Reading OGBench's npz files and D4RL's HDF5 files, without unpickling anything."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from latent_agents.arrays import Array, Batch
from latent_agents.data import rows

_FOR_GOOD = frozenset({"terminals", "terminations"})
_MARKS = _FOR_GOOD | {"timeouts", "truncations", "ends", "dones"}
_READ = _MARKS | {"observations", "next_observations", "actions", "rewards"}


def read_arrays(path: Path) -> dict[str, Any]:
    """Return a file's content as the arguments of ``Episodes.from_arrays``."""
    try:
        if is_hdf5 := h5py.is_hdf5(path):
            with h5py.File(path) as file:
                names: list[str] = []
                file.visit(names.append)
                found = _wanted({n: file[n] for n in names if isinstance(file[n], h5py.Dataset)})
        else:
            with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as archive:
                names, found = archive.files, _wanted(archive)
    except (zipfile.BadZipFile, ValueError, EOFError, OSError) as error:
        raise ValueError(
            f"{path} cannot be read as an npz or HDF5 file of plain arrays ({error}). Save the "
            "arrays with np.savez, or give them to Episodes.from_arrays."
        ) from error
    marks = found.keys() & _MARKS
    if not (marks and found.keys() >= {"observations", "actions"}):
        raise ValueError(
            f"{path} needs the arrays observations, actions, and terminals, timeouts or ends, but "
            f"holds {', '.join(names) or 'none'}. Rename them, or use Episodes.from_arrays."
        )
    count = len(rows.numbers("actions", found["actions"]))
    flags = {name: rows.flags(name, found.pop(name), count) for name in marks}
    ends = np.logical_or.reduce([*flags.values()])
    if "next_observations" in found and marks <= _FOR_GOOD:  # Time-outs are not marked.
        ends[:-1] |= _breaks(found["observations"], found["next_observations"], count)
    # OGBench's terminals mark every episode's last row, and D4RL's only those that end for good.
    is_ogbench = marks == {"terminals"} and not (is_hdf5 or "rewards" in found)
    terminations = None if is_ogbench else flags.get("terminations", flags.get("terminals"))
    time_outs = flags.get("timeouts", flags.get("truncations"))
    if terminations is None and "dones" in flags and time_outs is not None:
        terminations = flags["dones"] & ~time_outs
    return found | {"ends": ends, "terminations": terminations}


def _wanted(file: Mapping[str, Any]) -> dict[str, Any]:
    """Read the arrays that are used. ``observations/key`` becomes a part of a dict."""
    found: dict[str, Any] = {}
    for full_name in file:
        name, _, key = full_name.partition("/")
        if name in _READ and key:
            found.setdefault(name, {})[key] = file[full_name][()]
        elif name in _READ:
            found[name] = file[full_name][()]
    return found


def _breaks(observations: Array | Batch, following: Array | Batch, count: int) -> Array:
    """Mark the rows, but for the last, whose next observation is not the next row's."""
    before = rows.parts("observations", observations, count)
    after = rows.parts("next_observations", following, count)
    breaks = np.zeros(count - 1, bool)
    for key, part in after.items():
        if key in before and part.shape == before[key].shape:
            coarser = min(part.dtype, before[key].dtype, key=lambda dtype: dtype.itemsize)
            led_to, seen = (x.astype(coarser, copy=False) for x in (part[:-1], before[key][1:]))
            breaks |= (led_to != seen).any(axis=tuple(range(1, part.ndim)))
    return breaks
