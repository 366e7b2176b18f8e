"""Tells several workloads from the rows of one, and names them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..items.workload import Workload
from ..settings.requests import setting_names
from .reading import is_model


def by_name_if_several(given: Any) -> dict[str, Any] | None:
    """The workloads of a list or of a dict, or `None` if what is given is one workload, or its rows.

    In a list, a file goes by its name, or by its whole path if another has that name too.

    >>> list(by_name_if_several(["old/a.csv", "new/a.csv", "models/b.onnx", [{"shape": 8, "axes": 0}]]))
    ['old/a.csv', 'new/a.csv', 'b.onnx', 'workload 4']
    """
    if isinstance(given, Mapping):
        were_read = all(isinstance(value, Workload) for value in given.values())
        is_row = any(setting_names(given)) and not were_read
        if not given or is_row or not all(map(_is_workload, given.values())):
            return None
        return {str(name): source for name, source in given.items()}
    if not isinstance(given, list | tuple) or not given or not all(map(_is_workload, given)):
        return None
    short_names = [Path(source).name for source in given if isinstance(source, str | os.PathLike)]
    named = {}
    for number, source in enumerate(given, 1):
        name = f"workload {number}"
        if isinstance(source, str | os.PathLike):
            name = Path(source).name if short_names.count(Path(source).name) == 1 else os.fspath(source)
        if name in named:
            raise ValueError(f"the workload {name} is given twice")
        named[name] = source
    return named


def _is_workload(value: object) -> bool:
    return isinstance(value, str | os.PathLike | Workload | list | tuple) or is_model(value)
