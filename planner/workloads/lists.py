"""Lists of problems, in CSV, JSON or TOML."""

import csv
import difflib
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from ...vertices.counting import whole
from ..problem.reduction import Reduction
from ..support.files import FilePath, naming, read_json, read_text, read_toml
from ..support.limits import require_within
from .cells import whole_cell
from .items import Item, Workload
from .settings import SETTINGS, setting_names

MAX_ROWS = 100_000
_MAX_COUNT = 1 << 40
_OWN = ("name", "count")
_FILES = ("target", "layout", "out_layout")
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 100
_BLANKS = ("", "-", "n/a", "null")


def read_list(path: FilePath) -> Workload:
    """The problems in a CSV, JSON or TOML file. A bad row becomes an item with an `error`."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise ValueError(f"{path}: save the sheet as CSV first")
    text, folder = read_text(path), Path(path).parent
    is_json = suffix == ".json" or (suffix not in (".csv", ".toml") and text.lstrip()[:1] in ("[", "{"))
    document = read_json(path) if is_json else read_toml(path) if suffix == ".toml" else None
    with naming(path):
        if is_json or document is not None:
            return from_rows(_rows_of(document), folder)
        return _workload(_csv_items(text, folder))


def from_rows(rows: Iterable[object], folder: Path = Path()) -> Workload:
    """The workload of `Reduction`s, `Item`s, or mappings like the rows of a list."""

    def item(number: int, row: object) -> Item:
        if isinstance(row, Item):
            return row
        if isinstance(row, Reduction):
            return Item(str(row), row.to_dict())
        if not isinstance(row, Mapping):
            return _bad(number, f"expected shape, axes and so on by name, not {str(row)[:40]!r}")
        return _item(number, list(map(str, row)), setting_names(row, _OWN), list(row.values()), folder)

    return _workload(item(number, row) for number, row in enumerate(rows, 1))


def _workload(found: Iterator[Item]) -> Workload:
    items = tuple(islice(found, MAX_ROWS + 1))
    if not items:
        raise ValueError("the list has no rows")
    require_within("or more rows", len(items), MAX_ROWS)
    notes = []
    for column in dict.fromkeys(column for item in items for column in item.extras):
        for near in difflib.get_close_matches(column.lower(), (*SETTINGS, *_OWN), n=1, cutoff=0.8):
            notes.append(f"column {column!r} is only carried along; did you mean {near!r}?")
    return Workload(items, tuple(notes))


def _bad(row: int, message: str) -> Item:
    return Item(f"row {row}", error=f"row {row}: {message}", row=row)


def _item(
    row: int, columns: Sequence[str], names: Sequence[str | None], cells: Sequence[Any], folder: Path
) -> Item:
    settings, extras = {}, {}
    for column, name, cell in zip(columns, names, cells, strict=True):
        cell = cell.strip() if isinstance(cell, str) else cell
        if name is None:
            extras[column] = json.loads(json.dumps(cell, default=str), parse_constant=str)
        elif name in settings:
            return _bad(row, f"{name} is given twice")
        elif name in _FILES and isinstance(cell, str) and "." in cell:
            settings[name] = str(folder / cell)
        elif cell is not None and not (isinstance(cell, str) and cell.lower() in _BLANKS and name != "name"):
            settings[name] = cell
    label, count, error = str(settings.pop("name", "")) or f"row {row}", 1, None
    try:
        count = whole("count", whole_cell(settings.pop("count", 1)))
        require_within("runs", count, _MAX_COUNT)
    except ValueError as cause:
        count, error = 1, f"row {row}, column count: {cause}"
    return Item(label, settings, count, extras, error, row)


def _rows_of(document: object) -> list[Any]:
    """A list of rows; or a table with one such list, or a table per name, and settings for all beside it."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise ValueError("expected a list of problems")
    rows, common = [], {}
    for (key, value), name in zip(document.items(), setting_names(document, _OWN), strict=True):
        if name is not None:
            common[name] = value
        elif key.lower() == "defaults" and isinstance(value, dict):
            common |= _renamed(value)
        elif isinstance(value, list) and any(isinstance(row, dict) for row in value):
            rows += value
        elif isinstance(value, dict) and any(setting_names(value)):
            rows.append({"name": key, **_renamed(value)})
        else:
            common[key] = value
    if not rows and "shape" in common:
        return [common]
    return [common | _renamed(row) if isinstance(row, dict) else row for row in rows]


def _renamed(row: Mapping[str, Any]) -> dict[str, Any]:
    names = setting_names(row, _OWN)
    return {
        name if name and names.count(name) == 1 else key: row[key]
        for name, key in zip(names, row, strict=True)
    }


def _records(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _find_header(text: str) -> tuple[str, int]:
    """The separator and the row that show the most known column names, `shape` among them."""
    best, most = None, 0
    for separator in _SEPARATORS:
        try:
            for row, cells in enumerate(islice(_records(text, separator), _ROWS_ABOVE_HEADER), 1):
                names = set(setting_names(cells, _OWN)) - {None}
                if "shape" in names and len(names) > most:
                    best, most = (separator, row), len(names)
        except csv.Error:
            continue  # with the wrong separator, a stray quote swallows the rest of the file
    if best is None:
        raise ValueError("no header row has a column named shape" if text.strip() else "the file is empty")
    return best


def _csv_items(text: str, folder: Path) -> Iterator[Item]:
    separator, row = _find_header(text)
    records = islice(_records(text, separator), row - 1, None)
    header = [cell.strip() for cell in next(records)]
    while not header[-1]:
        header.pop()
    names = setting_names(header, _OWN)
    for name in names:
        if name is not None and names.count(name) > 1:
            raise ValueError(f"row {row} has two columns for {name}")
    columns = [
        cell if cell and header.index(cell) == place else f"{cell or 'column'} {place + 1}"
        for place, cell in enumerate(header)
    ]
    try:
        for record in records:
            row += 1
            cells = [cell.strip() for cell in record]
            filled = [cell for cell in cells if cell]
            if not filled or cells[: len(header)] == header or (len(filled) == 1 and filled[0][0] == "#"):
                continue
            if any(cells[len(header) :]):
                yield _bad(
                    row,
                    f"a cell lies beyond the last column, {header[-1]}; quote values that have {separator!r}",
                )
            elif len(cells) < len(header) and "\n" in cells[-1]:
                yield _bad(
                    row, f"a quote opens in column {columns[len(cells) - 1]} and swallows the rows below"
                )
            else:
                kept = [cell for cell, _ in zip_longest(cells[: len(header)], header, fillvalue="")]
                yield _item(row, columns, names, kept, folder)
    except csv.Error as error:
        raise ValueError(f"row {row + 1}: {error}") from None
