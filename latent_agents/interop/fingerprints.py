"""A short text for any value, the same in every process for values that are built alike."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

import numpy as np


def fingerprint(value: object) -> str:
    """Return the value's type and a digest of its content, without any address in memory."""
    digest = hashlib.sha256("\0".join(_content(value, {})).encode()).hexdigest()[:12]
    return f"{type(value).__name__} {digest}"


def _content(value: object, seen: dict[int, object]) -> Iterator[str]:
    """Yield texts that spell a value out. ``seen`` holds those that it lies within."""
    if isinstance(value, str | bytes | int | float | complex | np.generic | os.PathLike | None):
        yield repr(value)
    elif isinstance(value, type | ModuleType):
        yield getattr(value, "__qualname__", value.__name__)
    elif hasattr(value, "__dlpack__") and (array := _numbers_of(value)) is not None:
        yield f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    elif id(value) not in seen:
        yield type(value).__qualname__
        for part in _parts(value):
            yield from _content(part, seen | {id(value): value})
        yield "end"


def _numbers_of(value: object) -> np.ndarray | None:
    """Return an array's or a tensor's numbers, unless it holds objects."""
    tensor = getattr(value, "detach", None)
    array = np.asarray(tensor().cpu().double() if tensor else value)
    return None if array.dtype.hasobject else array


def _parts(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return [*sorted(value.items(), key=lambda item: fingerprint(item[0]))]
    if isinstance(value, list | tuple):
        return [*value]
    if isinstance(value, FunctionType):
        if "<" not in value.__qualname__:  # Its name identifies it, even once it is edited.
            return [value.__qualname__]
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, held]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # Such as a lock or a connection. Its type is all that can be told.
        return []
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]
