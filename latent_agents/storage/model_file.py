"""The one file format: safetensors with JSON metadata, written atomically and never executed."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from latent_agents.arrays import Array, Json
from latent_agents.migrations import from_format_1
from latent_agents.storage.drafts import PathLike, atomic_path
from latent_agents.storage.names import locate

FORMAT_VERSION = 2


class ModelFileError(ValueError):
    """A file is not a model that this release can open."""


@dataclass(frozen=True)
class Section:
    """One part of a file, such as ``policy``: JSON-able settings and named arrays."""

    settings: Json
    arrays: dict[str, Array] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class ModelFile:
    """The content of a file: what it holds, the task it was made for, and its sections."""

    kind: str
    task: Json
    sections: dict[str, Section]

    def write(self, path: PathLike, *, half: bool = False) -> None:
        """Replace ``path`` in one step, so that a failed write leaves the old file whole.

        Args:
            path: Used as given, whatever its suffix.
            half: Round the layers' weights and biases to fp16. Other arrays stay exact.

        Raises:
            ValueError: If a number is not finite as stored, so that the file could not be read.
        """
        arrays = {
            f"{name}/{key}": _as_stored(array, half, f"{name}/{key}", path)
            for name, section in self.sections.items()
            for key, array in section.arrays.items()
        }
        settings = {name: section.settings for name, section in self.sections.items()}
        content = to_json({"kind": self.kind, "task": self.task, "sections": settings})
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "latent_agents": content,
            "checksum": checksum(content, arrays),
        }
        with atomic_path(path) as draft:
            draft.write_bytes(save(arrays, metadata))

    @classmethod
    def read(cls, source: PathLike, kind: str | None = None) -> ModelFile:
        """Read a path or the name of a shipped model, which must hold ``kind`` if one is given."""
        path = locate(source)
        with _opened(path) as (file, metadata):
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if metadata.get("checksum") != checksum(metadata["latent_agents"], arrays):
            raise ModelFileError(f"{path} is damaged: its checksum is wrong. Copy it again.")
        with refusing_damage(path):
            content = json.loads(metadata["latent_agents"])
            if metadata["format_version"] == "1":
                from_format_1(content, arrays)
            if kind not in (None, content["kind"]):
                raise ModelFileError(
                    f"{source} holds a {content['kind']}, not a {kind}. Open it with la.load()."
                )
            sections = {name: Section(settings) for name, settings in content["sections"].items()}
            for full_key, array in arrays.items():
                if not np.isfinite(array).all():
                    raise ValueError(f"{full_key} is not finite")
                name, key = full_key.split("/", 1)
                sections[name].arrays[key] = array
            return cls(content["kind"], content["task"], sections)

    @staticmethod
    def kind_of(source: PathLike) -> str:
        """Return what a file says that it holds, from its header alone."""
        with _opened(locate(source)) as (_, metadata), refusing_damage(source):
            return str(json.loads(metadata["latent_agents"])["kind"])

    def section(self, name: str) -> Section:
        """Return a section, or say what the file holds instead."""
        if name not in self.sections:
            raise ModelFileError(
                f"This {self.kind} file has no {name!r} section, only {sorted(self.sections)}. "
                "Use a file saved after that part was trained."
            )
        return self.sections[name]


@contextmanager
def refusing_damage(source: PathLike) -> Iterator[None]:
    """Report what goes wrong while objects are built from a file's content as a fault of it."""
    try:
        yield
    except ModelFileError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise ModelFileError(
            f"{source} is damaged: {type(error).__name__}: {error}. Copy or save it again."
        ) from error


def _as_stored(array: Array, half: bool, name: str, path: PathLike) -> Array:
    rounded = half and name.endswith(("weight", "bias"))
    with np.errstate(over="ignore"):
        stored = np.asarray(array, np.float16 if rounded else None, order="C")
    if np.isfinite(stored).all():
        return stored
    if np.isfinite(array).all():
        raise ValueError(f"{name} is too large for fp16, so {path} is not written. Leave out half.")
    raise ValueError(
        f"{name} is not finite, so {path} is not written. If training diverged, go back to a "
        "checkpoint and lower the learning rate."
    )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[safe_open, dict[str, str]]]:
    """Yield an open file of a version that this release reads, and its metadata."""
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata)
            yield file, metadata
    except (SafetensorError, TypeError) as error:
        raise ModelFileError(
            f"{path} is cut short, damaged or not a latent-agents file ({error}). Use a file "
            "written by save(); a Stable-Baselines3 zip opens with its algorithm's load()."
        ) from error


def _check_version(path: Path, metadata: Mapping[str, str]) -> None:
    version = metadata.get("format_version", "")
    if "latent_agents" not in metadata or not version.isdecimal():
        raise ModelFileError(
            f"{path} is a safetensors file, but not one of latent-agents'. "
            "Use a file written by save()."
        )
    if int(version) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade latent-agents."
        )


def to_json(values: object) -> str:
    """Return values as JSON, with NumPy's numbers and arrays as plain ones."""
    return json.dumps(values, default=lambda value: value.tolist())


def checksum(content: str, arrays: Mapping[str, Array]) -> str:
    """Return the CRC-32 of a text, and of each array's name, type, shape and bytes."""
    crc = zlib.crc32(content.encode())
    for key, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{key}{array.dtype}{array.shape}".encode(), crc)
        crc = zlib.crc32(array.ravel().data, crc)
    return f"{crc:08x}"
