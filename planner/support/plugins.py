"""Loads a user's function from its name: `module:function` or `file.py:function`.

Loading runs the user's code. So a name may come from the command line or from a caller, and never from a
list, a plan file or any other data.
"""

import hashlib
import importlib
import importlib.util
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from ...vertices.names import unknown
from .errors import StrategyError
from .overwrites import note_input

_NOT_THE_USERS = sys.stdlib_module_names | {"tilereduce"}
_LOADING = threading.RLock()


def names_function(text: str) -> bool:
    """Whether `text` is meant to name code. A file without a function is, so that the error can say so.

    >>> [names_function(text) for text in ("popops", "rivals.py:ring", "my.rivals:ring", "rivals.py")]
    [False, True, True, True]
    """
    return ":" in text or text.endswith(".py")


def load_function(spec: str) -> Callable[..., Any]:
    """The function that `spec` names. Raises `ValueError` with the cause if there is none.

    A file runs once in a process, and may import its neighbours. A module is looked for among the installed
    packages, and then in the current folder. What either prints while it loads goes to standard error.

    >>> load_function("math:sqrt")(9)
    3.0
    """
    source, _, name = spec.strip().rpartition(":")
    is_file = source.endswith(".py")
    words = name.split(".") + ([] if is_file else source.split("."))
    if not all(word.isidentifier() for word in words):
        raise ValueError(f"{spec!r} names no function; write module:function or file.py:function")
    if is_file and not os.path.isfile(source):
        raise ValueError(f"cannot load {spec}: there is no file {source}")
    try:
        with _LOADING, redirect_stdout(sys.stderr):
            module = _run_file(Path(source).resolve()) if is_file else _import(source)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {spec}: {describe_error(error)}") from error
    note_input(getattr(module, "__file__", None) or "")
    try:
        function: Callable[..., Any] = attrgetter(name)(module)
    except AttributeError:
        known = [key for key, value in vars(module).items() if _is_public_function(key, value, module)]
        cause = unknown("function", name, known) if known else f"it has no function {name!r}"
        raise ValueError(f"cannot load {spec}: {cause}") from None
    if not callable(function):
        raise ValueError(f"cannot load {spec}: {name} is of type {type(function).__name__}, not a function")
    return function


def describe_error(error: BaseException) -> str:
    """One line on what went wrong in a user's code, with the last place outside this package."""
    if isinstance(error, StrategyError):
        return error.cause
    text = " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_USERS
    ]
    return text + "".join(places[-1:])


def _is_public_function(name: str, value: object, module: ModuleType) -> bool:
    return callable(value) and name[0] != "_" and getattr(value, "__module__", None) == module.__name__


def _search_last(folder: str) -> None:
    """Lets imports find modules in `folder`, without hiding any that is installed."""
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()


def _import(name: str) -> ModuleType:
    _search_last(os.getcwd())
    return importlib.import_module(name)


def _run_file(path: Path) -> ModuleType:
    # Files of one name in two folders are two modules, and neither replaces an installed one.
    name = f"{path.stem}_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}".replace(".", "_")
    if name not in sys.modules:
        _search_last(str(path.parent))
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)  # dataclasses look their module up here
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
