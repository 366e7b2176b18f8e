"""Lists of problems: CSV, spreadsheets, JSON, TOML, and rows in Python."""

import difflib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from ...vertices.counting import whole
from ..problem.reduction import Reduction
from ..support.files import FilePath, naming, read_bytes, read_json, read_text, read_toml
from ..support.limits import require_within
from ..support.overwrites import note_input
from .cells import whole_cell
from .documents import holds, rows_of
from .items import ITEM_COLUMNS, Item, Workload
from .results import OWN_COLUMNS
from .settings import SETTINGS, names_file, setting_names
from .sheets import SPREADSHEETS, SheetRow, csv_rows, workbook_rows

MAX_ROWS = 100_000
_MAX_COUNT = 1 << 40
_BLANKS = ("", "-", "n/a", "null")


def read_list(path: FilePath, header: str = "shape") -> Workload:
    """The problems in a file, whose rows have the column `header`. A bad row is an item with an `error`."""
    suffix, folder = Path(Path(path).name.lower().removesuffix(".gz")).suffix, Path(path).parent
    namer = partial(setting_names, others=(*ITEM_COLUMNS, header))
    notes: list[str] = []
    if suffix == ".numbers":
        raise ValueError(f"{path}: export the sheet as CSV or Excel first")
    if suffix in SPREADSHEETS:
        rows = workbook_rows(read_bytes(path), namer, notes, header)
        items: Iterator[Item] = (_doubting_shape(_sheet_item(row, folder), notes) for row in rows)
    elif suffix == ".toml" or _is_json(suffix, text := read_text(path)):
        document = read_toml(path) if suffix == ".toml" else read_json(path)
        items = _items(rows_of(document, header, notes), folder)
    else:
        items = (_sheet_item(row, folder) for row in csv_rows(text, namer, header))
    with naming(path):  # the rows are read only now
        return _workload(items, notes)


def from_rows(rows: Iterable[object]) -> Workload:
    """The workload of `Reduction`s, `Item`s, or mappings like the rows of a list."""
    return _workload(_items(rows, Path()), [])


def _is_json(suffix: str, text: str) -> bool:
    return suffix == ".json" or (suffix != ".csv" and text.lstrip()[:1] in ("[", "{"))


def _doubting_shape(item: Item, notes: list[str]) -> Item:
    """A spreadsheet turns the shape 64,512 into the number 64512, and keeps no trace of the comma."""
    if match := re.fullmatch("([1-9][0-9]{0,2})([1-9][0-9]{2})", item.settings.get("shape", "")):
        notes.append(f"row {item.row}: shape {match[0]} is one axis; for two, write {match[1]}x{match[2]}")
    return item


def _items(rows: Iterable[object], folder: Path) -> Iterator[Item]:
    for number, row in enumerate(rows, 1):
        if isinstance(row, Item):
            yield row
        elif isinstance(row, Reduction):
            yield Item(str(row), row.to_dict())
        elif isinstance(row, Mapping):
            yield _item(number, list(map(str, row)), list(row.values()), folder)
        else:
            yield _bad(number, f"expected shape, axes and so on by name, not {str(row)[:40]!r}")


def _sheet_item(row: SheetRow, folder: Path) -> Item:
    if row.error:
        return _bad(row.number, row.error)
    return _item(row.number, row.columns, row.cells, folder, row.sheet)


def _workload(found: Iterator[Item], notes: list[str]) -> Workload:
    items = tuple(islice(found, MAX_ROWS + 1))
    if not items:
        raise ValueError("the list has no rows")
    require_within("or more rows", len(items), MAX_ROWS)
    carried = {column: value for item in items for column, value in item.extras.items()}
    is_result = "total_cycles" in carried
    for column, value in carried.items():
        if is_result or column in OWN_COLUMNS:
            continue
        if holds(value, {"shape"}):
            notes.append(f"{column!r} lies inside a row, so it is only carried along and not planned")
        for near in difflib.get_close_matches(column.lower(), (*SETTINGS, "name", "count"), n=1, cutoff=0.8):
            notes.append(f"column {column!r} is only carried along; did you mean {near!r}?")
    return Workload(items, tuple(notes))


def _bad(row: int, message: str) -> Item:
    return Item(f"row {row}", error=f"row {row}: {message}", row=row)


def _item(row: int, columns: Sequence[str], cells: Sequence[Any], folder: Path, sheet: str = "") -> Item:
    settings, extras = {}, {"sheet": sheet} if sheet else {}
    for column, name, cell in zip(columns, _names(tuple(columns)), cells, strict=True):
        cell = cell.strip() if isinstance(cell, str) else cell
        if name is None:
            extras[column] = json.loads(json.dumps(cell, default=str), parse_constant=str)
        elif name in settings:
            return _bad(row, f"{name} is given twice")
        elif cell is not None and not (isinstance(cell, str) and cell.lower() in _BLANKS and name != "name"):
            settings[name] = _beside(folder, cell) if names_file(name, cell) else cell
    label, count, error = str(settings.pop("name", "")) or f"row {row}", 1, None
    try:
        count = whole("count", whole_cell(settings.pop("count", 1)))
        require_within("runs", count, _MAX_COUNT)
    except ValueError as cause:
        count, error = 1, f"row {row}, column count: {cause}"
    group = str(settings.pop("joint_group")) if "joint_group" in settings else None
    return Item(label, settings, count, extras, error, row, group=group)


@lru_cache(16)
def _names(columns: tuple[str, ...]) -> list[str | None]:
    return setting_names(columns, ITEM_COLUMNS)


def _beside(folder: Path, name: str) -> str:
    """The file that a cell names. It counts as an input even if its row has a fault, and it is never read."""
    path = str(folder / name) if "." in name or os.path.isfile(folder / name) else name
    note_input(path)
    return path
