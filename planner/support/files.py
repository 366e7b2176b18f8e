"""Reading and writing the user's files. A malformed file is a one-line `ValueError` that names it."""

import errno
import gc
import gzip
import json
import os
import re
import shutil
import tomllib
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from .errors import CheckError, NoPlanError
from .limits import MAX_SMALL_FILE_BYTES
from .overwrites import note_input, require_no_input
from .values import shown

FilePath: TypeAlias = str | os.PathLike[str]

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_LEVEL = 4  # higher levels take several times as long on a schedule, and save little
_LONGEST_MESSAGE = 400
_BETWEEN_VALUES = re.compile(r"(?:\s+|(?:#|//)[^\r\n]*)*")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def _name(path: object) -> str:
    """The path as text. `open` would take a number for a file descriptor, and close it."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name:
        raise ValueError(f"a file's name must be a path, not {shown(path)}")
    return name


def require_file(what: str, path: FilePath) -> None:
    """Raises `ValueError` unless there is something to read at `path`."""
    if os.path.isdir(path) or not os.path.exists(path):
        fault = "is a folder" if os.path.isdir(path) else "does not exist"
        raise ValueError(f"the {what} file {os.fspath(path)} {fault}")


def require_writable(path: FilePath) -> None:
    """Raises the `OSError` that writing would, as far as that can be told without writing."""
    name = _name(path)
    real = os.path.realpath(name)
    place = name if os.path.exists(name) and not os.path.isfile(name) else os.path.dirname(real)
    faults = {
        errno.EISDIR: os.path.isdir(name) or name.endswith(os.sep),
        errno.ENOENT: not os.path.exists(place),
        errno.ENOTDIR: os.path.isfile(place),
        errno.EACCES: not os.access(place, os.W_OK),
    }
    for code, found in faults.items():
        if found:
            raise OSError(code, os.strerror(code), name)


def write_atomically(path: FilePath, data: str | bytes) -> None:
    """Replaces the file whole or not at all. A name that ends in `.gz` is gzipped, with no time stamp."""
    name = _name(path)
    require_no_input(name, f"writing {name}")
    payload = data.encode() if isinstance(data, str) else data
    if name.lower().endswith(".gz"):
        payload = gzip.compress(payload, _GZIP_LEVEL, mtime=0)
    with naming_failures(name):
        if name.endswith(os.sep) or (os.path.exists(name) and not os.path.isfile(name)):
            with open(name, "wb") as file:  # a pipe or a device cannot be replaced
                file.write(payload)
        else:
            _replace(Path(os.path.realpath(name)), payload)


def _replace(path: Path, payload: bytes) -> None:
    scratch = path.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        with scratch.open("xb") as file:
            file.write(payload)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def naming_failures(path: FilePath) -> Iterator[None]:
    """Gives the file's name to an `OSError` inside the block. That of a full disk, for one, has none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, _name(path)) from None


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Turns whatever a file's content causes inside the block into one line that starts with its name."""
    name = _name(path)
    try:
        yield
    except NoPlanError as error:
        raise type(error)(f"{name}: {error}", error.conflict, error.nearest, error.limits_hit) from None
    except CheckError as error:
        raise CheckError(f"{name}: {error}") from None
    except RecursionError:
        raise ValueError(f"{name}: nested too deeply") from None
    except (ValueError, OverflowError) as error:
        cause = " ".join(str(error).splitlines())
        if isinstance(error, OverflowError) or "set_int_max_str_digits" in cause:
            cause = "a number is too large"
        if len(cause) > _LONGEST_MESSAGE:
            cause = f"{cause[: _LONGEST_MESSAGE // 2]} ... {cause[-_LONGEST_MESSAGE // 2 :]}"
        raise ValueError(f"{name}: {cause}") from None


@contextmanager
def collector_paused() -> Iterator[None]:
    """For making millions of small lists, which the cycle collector would scan again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _unzipped(path: FilePath, limit: int) -> bytes:
    too_large = ValueError(f"the file is over the limit of {limit:,} bytes")
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise too_large
        try:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            data = stream.read(limit + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"the gzip data is damaged or cut short ({error})") from None
    if len(data) > limit:
        raise too_large
    return data


def read_bytes(path: FilePath, limit: int = MAX_SMALL_FILE_BYTES) -> bytes:
    """The content of a file, gzipped or not, of at most `limit` bytes once unzipped."""
    note_input(_name(path))
    with naming(path), naming_failures(path):
        return _unzipped(path, limit)


def read_text(path: FilePath, limit: int = MAX_SMALL_FILE_BYTES) -> str:
    """The text of such a file, in UTF-8, UTF-16, UTF-32 or Windows-1252."""
    import chardet  # it is slow to load, and most commands read no text

    data = read_bytes(path, limit)
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=limit)["encoding"]
    with suppress(UnicodeDecodeError):
        if encoding is not None:
            return data.decode(encoding)
    raise ValueError(f"{_name(path)}: not UTF-8, UTF-16 or Windows-1252 text")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"not valid JSON: {name} is not a number")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        (key, _), *_ = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {shown(key)} stands twice in one object, and one would be lost")
    return values


def read_json(path: FilePath, limit: int = MAX_SMALL_FILE_BYTES) -> Any:
    """The value in a JSON file."""
    text = read_text(path, limit)
    with naming(path):
        return parse_json(text, refuse_repeats=limit <= MAX_SMALL_FILE_BYTES)  # too slow for a large schedule


def parse_json(text: str, refuse_repeats: bool = True) -> Any:
    """The value in JSON text. With `refuse_repeats`, a key may not stand twice in one object."""
    hook = _without_repeats if refuse_repeats else None
    with _parsing_json(text):
        return json.loads(text, parse_constant=_refuse_constant, object_pairs_hook=hook)


def json_values(text: str) -> list[Any]:
    """The values that follow each other in the text, as in JSON Lines. Remarks may stand between them.

    >>> json_values('{"a": 1}\\n# and then\\n{"a": 2}\\n')
    [{'a': 1}, {'a': 2}]
    """
    decoder = json.JSONDecoder(parse_constant=_refuse_constant, object_pairs_hook=_without_repeats)
    values: list[Any] = []
    end = 0
    with _parsing_json(text):
        while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
            value, end = decoder.raw_decode(text, gap.end())
            values.append(value)
    return values


@contextmanager
def _parsing_json(text: str) -> Iterator[None]:
    if not text or text.isspace():
        raise ValueError("the file is empty")
    try:
        with collector_paused():
            yield
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error}") from None


def read_toml(path: FilePath) -> dict[str, Any]:
    """The table in a TOML file."""
    text = read_text(path)
    with naming(path):
        return parse_toml(text)


def parse_toml(text: str) -> dict[str, Any]:
    """The table in TOML text."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"not valid TOML: {error}") from None
