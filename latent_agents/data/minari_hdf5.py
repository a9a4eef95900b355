"""Episodes in Minari's HDF5 layout, through h5py's low-level interface, which is far faster.

Minari's own writer spends most of its time and space on making each array resizable, and crashes
the process when the disk is full.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5s, h5t
from minari import EpisodeData
from minari.data_collector import EpisodeBuffer

from latent_agents.arrays import Array

FILE_NAME = "main_data.hdf5"
_FIELDS = ("observations", "actions", "rewards", "terminations", "truncations", "infos")

type _Tree = Array | Mapping[str, _Tree] | tuple[_Tree, ...] | None


def write_episodes(path: Path, episodes: Iterable[EpisodeBuffer]) -> list[int]:
    """Write a new file, and return each episode's steps."""
    lengths: list[int] = []
    with _PatientFile(path, "w+") as raw, h5py.File(raw, "w", libver="v110") as file:
        for index, episode in enumerate(episodes):
            lengths.append(len(episode.rewards))
            group = h5g.create(file.id, f"episode_{index}".encode())
            for key, number in ((b"id", index), (b"total_steps", lengths[-1])):
                h5a.create(group, key, h5t.STD_I64LE, h5s.create(h5s.SCALAR)).write(
                    np.array(number)
                )
            for name in _FIELDS:
                _write(group, name, getattr(episode, name))
            if raw.failure:
                break
    if raw.failure:
        raise raw.failure
    return lengths


def read_episodes(
    path: Path, indices: Iterable[int], keys: Sequence[str] | None
) -> Iterator[EpisodeData]:
    """Yield episodes without their infos. ``keys`` are those of a dict observation."""
    with h5py.File(path, "r") as file:
        for index in indices:
            try:
                group = h5g.open(file.id, f"episode_{index}".encode())
                seen = (
                    {key: _read(group, f"observations/{key}") for key in keys}
                    if keys
                    else _read(group, "observations")
                )
                arrays = {name: _read(group, name) for name in _FIELDS[1:-1]}
            except (KeyError, ValueError) as error:
                raise ValueError(f"Episode {index} of {path} is damaged: {error}") from error
            yield EpisodeData(id=index, observations=seen, infos={}, **arrays)


def _read(group: h5g.GroupID, name: str) -> Array:
    dataset = h5d.open(group, name.encode())
    array = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5s.ALL, h5s.ALL, array, _type(array.dtype))
    return array


def _write(parent: h5g.GroupID, name: str, value: _Tree) -> None:
    if isinstance(value, tuple):
        value = {f"_index_{index}": part for index, part in enumerate(value)}
    if isinstance(value, Mapping):
        group = h5g.create(parent, name.encode())
        for key, part in value.items():
            _write(group, key, part)
    elif value is not None:
        array = np.ascontiguousarray(value)
        stored = _type(array.dtype)
        dataset = h5d.create(parent, name.encode(), stored, h5s.create_simple(array.shape))
        dataset.write(h5s.ALL, h5s.ALL, array, stored)


@cache
def _type(dtype: np.dtype[np.generic]) -> h5t.TypeID:
    return h5t.py_create(dtype, logical=True)


class _PatientFile(io.FileIO):
    """Keeps the first failure to write for later, since HDF5 cannot close a file after one."""

    failure: OSError | None = None

    def write(self, data: memoryview, /) -> int:  # type: ignore[override]
        left = memoryview(data).cast("B")
        size = len(left)
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0
