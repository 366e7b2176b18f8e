"""Values that may be the name of a file: targets, layouts, and limits for each tile."""

import os
from typing import Any

from ...model.target import PRESETS
from ...vertices.names import spelling
from ..layout.specs import is_named
from ..problem.constraints import Constraints
from ..support.files import naming, read_json
from .cells import per_tile_cell


def names_file(setting: str | None, value: object) -> bool:
    """Whether the value stands for a file, and not for a preset, a layout or a number."""
    if not isinstance(value, str):
        return False
    if setting == "target":
        return spelling(value) not in PRESETS
    if setting == "max_temp_bytes":
        return value.lower().endswith((".json", ".gz"))
    return setting in ("layout", "out_layout") and not is_named(value, output=setting == "out_layout")


def layout_cell(setting: str, value: Any) -> object:
    """A mapping file is read here: its content belongs in the task's key, and the task may run elsewhere."""
    if isinstance(value, os.PathLike) or names_file(setting, value):
        return read_json(value) if os.path.exists(value) and not os.path.isdir(value) else value
    return value.strip().lower() if isinstance(value, str) else value


def temp_bytes_cell(value: Any) -> object:
    """A limit for all tiles, or one for each tile, in brackets or in a JSON file."""
    return read_json(value) if names_file("max_temp_bytes", value) else per_tile_cell(value)


def temp_bytes_flag(text: str) -> object:
    """The same in a flag, where commas stand between the tiles and never between thousands."""
    try:
        numbers = [int(word) for word in text.split(",")]
    except ValueError:
        if not os.path.exists(text):
            raise ValueError(
                f"--max-temp-bytes must be a number, one per tile, or a JSON file, not {text!r}"
            ) from None
        values = read_json(text)
        with naming(text):
            return Constraints(max_temp_bytes=values).max_temp_bytes
    return numbers[0] if len(numbers) == 1 else numbers
