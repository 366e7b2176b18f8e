"""Short texts that are equal when values, files or the planner's code are, in any process."""

import hashlib
import inspect
import json
import os
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

from .files import FilePath

_THIS_RUN = os.urandom(16).hex()
_PACKAGES = ("vertices", "exchange", "model", "planner")
_LIBRARIES = ("ortools", "numpy")  # those that can change a plan


def digest(*values: object) -> str:
    """A digest of JSON data, dataclasses and arrays, by content.

    What a function computes cannot be told from outside, so it equals only itself, and only in this run.

    >>> digest({"shape": (4, 8)}) == digest({"shape": np.array([4, 8])}) != digest({"shape": (8, 4)})
    True
    """
    return hashlib.sha256(json.dumps(values, default=_as_data).encode()).hexdigest()[:32]


def _as_data(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Set):
        return sorted(value)
    if isinstance(value, range | slice | os.PathLike):
        return repr(value)
    if is_dataclass(value) and not callable(value):
        return [
            type(value).__name__,
            *(getattr(value, field.name) for field in fields(value) if field.compare),
        ]
    return [_THIS_RUN, id(value)]


def file_digest(path: FilePath) -> str:
    """A digest of a file's bytes."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def source_digest(function: object) -> str:
    """A digest of the file that defines a function, but not of what that imports.

    A closure, a decorated function or an object may hold any state, and so is taken for new in each run.
    """
    with suppress(TypeError, OSError):
        if inspect.isfunction(function) and not function.__closure__ and "<" not in function.__qualname__:
            return digest(function.__qualname__, file_digest(inspect.getfile(function)))
    return digest(function)


@cache
def planner_digest() -> str:
    """A digest of the planner's source and of its libraries' versions."""
    from importlib.metadata import version  # it is slow to load

    folders = [Path(import_module(f"...{name}", __package__).__path__[0]) for name in _PACKAGES]
    sources = [file_digest(path) for folder in folders for path in sorted(folder.rglob("*.py"))]
    return digest(sources, [version(name) for name in _LIBRARIES])
