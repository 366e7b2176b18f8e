"""Keeps a command from writing over a file that it reads, or from writing one file twice.

Inside `protecting_inputs()`, each file that is read is noted as an input, and each that is to be written is
claimed as an output. Whichever of the two comes second raises `ValueError`. A command claims its outputs
before it starts, so a clash shows when the input is read, before any search.

Files are compared by what they are, not by name, so links and other spellings of a path are found out.
"""

import os
import stat
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(frozen=True)
class _Files:
    inputs: dict[Hashable, str] = field(default_factory=dict)
    """The name under which each file was read."""
    outputs: dict[Hashable, str] = field(default_factory=dict)
    """The flag that asked for each file."""


_FILES: ContextVar[_Files] = ContextVar("files")


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Keeps track of inputs and outputs inside the block. An inner block shares the outer one's."""
    token = _FILES.set(_FILES.get(_Files()))
    try:
        yield
    finally:
        _FILES.reset(token)


def note_input(path: str | os.PathLike[str]) -> None:
    """Records that `path` is read. The readers in `files` call this; so must any other."""
    files, name = _FILES.get(_Files()), os.fspath(path)
    if os.path.isfile(name) and (identity := _identity(name)):
        files.inputs.setdefault(identity, name)
        if identity in files.outputs:
            raise ValueError(f"{files.outputs[identity]} would overwrite the input {name}; name another file")


def claim_output(flag: str, path: str | os.PathLike[str]) -> None:
    """Records that `flag`, such as `--csv`, will write `path`."""
    require_no_input(path, flag)
    if identity := _identity(path):
        first = _FILES.get(_Files()).outputs.setdefault(identity, flag)
        if first != flag:
            raise ValueError(f"{first} and {flag} both name the file {os.fspath(path)}")


def require_no_input(path: str | os.PathLike[str], writer: str) -> None:
    """Raises `ValueError` if `path` is a file that has been read."""
    if name := _FILES.get(_Files()).inputs.get(_identity(path)):
        raise ValueError(f"{writer} would overwrite the input {name}; name another file")


def _identity(path: str | os.PathLike[str]) -> Hashable:
    """What all names of one file share, or `None` for a pipe or a device, which writing does not destroy."""
    try:
        status = os.stat(os.path.realpath(path) if not os.path.exists(path) else path)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
