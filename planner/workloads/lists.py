"""Lists of problems: CSV, spreadsheets, JSON, JSON Lines, TOML, and rows in Python."""

import difflib
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...vertices.counting import whole
from ..formula.formula import Formula
from ..items.workload import DESCRIBING_COLUMNS, Item, Workload
from ..problem.reduction import Reduction
from ..settings.by_name import ByName, by_name
from ..settings.cells import is_blank, whole_cell
from ..settings.element_types import notes_on_types
from ..settings.file_cells import names_file
from ..settings.formulas import FORMULA_SETTINGS
from ..settings.requests import setting_names
from ..settings.table import SETTINGS
from ..support.files import FilePath, json_values, naming, read_bytes, read_text, read_toml
from ..support.limits import require_within
from ..support.overwrites import note_input
from ..support.wording import first_few
from .documents import holds, rows_of
from .rows import OWN_COLUMNS
from .sheets import ListKind, SheetRow, csv_rows
from .totals import Totals
from .workbooks import SPREADSHEETS, workbook_rows

MAX_ROWS = 100_000
PROBLEMS = ListKind()
_MAX_COUNT = 1 << 40
_NAMED_IN_A_NOTE = 10


def read_list(path: FilePath, kind: ListKind = PROBLEMS) -> Workload:
    """The problems in a file. A bad row is an item with an `error`."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    notes: list[str] = []
    rows: Iterator[SheetRow | Item]
    if suffix == ".numbers":
        raise ValueError(f"{path}: export the sheet as CSV or Excel first")
    if suffix in SPREADSHEETS:
        rows = workbook_rows(read_bytes(path), kind, notes)
    elif suffix == ".toml":
        rows = _numbered(rows_of(read_toml(path), kind.markers, notes))
    elif _is_json(suffix, text := read_text(path)):
        rows = _numbered(_json_rows(text, kind, notes))
    else:
        rows = csv_rows(text, kind, notes)
    with naming(path):  # the rows are read only now
        items = _items(rows, kind, Path(path).parent, notes)
    if suffix in SPREADSHEETS:
        notes += _doubts_about_shapes(items)
    return _workload(items, notes)


def from_rows(rows: Iterable[object], kind: ListKind = PROBLEMS) -> Workload:
    """The workload of `Reduction`s, `Formula`s, `Item`s, or mappings like the rows of a list."""
    notes: list[str] = []
    return _workload(_items(_numbered(rows), kind, Path(), notes), notes)


def _is_json(suffix: str, text: str) -> bool:
    is_named_so = suffix in (".json", ".jsonl", ".ndjson")
    return is_named_so or (suffix not in (".csv", ".tsv") and text.lstrip()[:1] in ("[", "{"))


def _json_rows(text: str, kind: ListKind, notes: list[str]) -> Iterator[object]:
    """A single value is a document, and several are a row each."""
    values = json_values(text)
    yield from rows_of(values[0] if len(values) == 1 else values, kind.markers, notes)


def _doubts_about_shapes(items: Iterable[Item]) -> Iterator[str]:
    """A spreadsheet turns the shape 64,512 into the number 64512, and keeps no trace of the comma."""
    for item in items:
        if match := re.fullmatch("([1-9][0-9]{0,2})([1-9][0-9]{2})", item.settings.get("shape", "")):
            yield f"row {item.row}: shape {match[0]} is one axis; for two, write {match[1]}x{match[2]}"


def _numbered(rows: Iterable[object]) -> Iterator[SheetRow | Item]:
    for number, row in enumerate(rows, 1):
        if isinstance(row, Item):
            yield row
        elif isinstance(row, Reduction):
            yield Item(str(row), row.to_dict())
        elif isinstance(row, Formula):
            yield Item(
                str(row), {"formula": row, "out_dtype": ByName(row.outputs), "fast_math": row.fast_math}
            )
        elif isinstance(row, Mapping):
            yield SheetRow(number, list(map(str, row)), list(row.values()))
        else:
            yield SheetRow(number, error=f"expected shape, axes and so on by name, not {str(row)[:40]!r}")


def _items(rows: Iterable[SheetRow | Item], kind: ListKind, folder: Path, notes: list[str]) -> list[Item]:
    """An item for each row but the remarks and the totals, which are named in `notes`."""
    items: list[Item] = []
    totals: dict[str, Totals] = defaultdict(Totals)
    left_out: dict[str, list[SheetRow]] = defaultdict(list)
    for count, row in enumerate(rows, 1):
        require_within("or more rows", count, MAX_ROWS)
        if isinstance(row, Item):
            items.append(row)
        elif row.remark:
            left_out["a remark"].append(row)
        elif totals[row.sheet].is_total(kind.names(row.columns), row.cells, has_fault=bool(row.error)):
            left_out["a total of other rows"].append(row)
        else:
            items.append(_item(row, kind, folder))
    notes += [f"left out as {what}: {_places(some)}" for what, some in left_out.items()]
    if not items:
        raise ValueError("; ".join(["the list has no rows", *notes[-1:]]))
    return items


def _places(rows: Sequence[SheetRow]) -> str:
    named = [f"row {row.number} of sheet {row.sheet!r}" if row.sheet else f"row {row.number}" for row in rows]
    return first_few(named, _NAMED_IN_A_NOTE)


def _workload(items: Sequence[Item], notes: list[str]) -> Workload:
    carried = {column: value for item in items for column, value in item.extras.items()}
    is_result = "total_cycles" in carried
    for column, value in carried.items():
        if is_result or column in OWN_COLUMNS:
            continue
        if holds(value, {"shape"}):
            notes.append(f"{column!r} lies inside a row, so it is only carried along and not planned")
        if setting_names([column])[0] in FORMULA_SETTINGS:
            notes.append(f"column {column!r} is only carried along; a formula needs both formula and inputs")
            continue
        for near in difflib.get_close_matches(column.lower(), (*SETTINGS, "name", "count"), n=1, cutoff=0.8):
            notes.append(f"column {column!r} is only carried along; did you mean {near!r}?")
    notes += notes_on_types(item.settings for item in items)
    return Workload(tuple(items), tuple(dict.fromkeys(notes)))


def _item(row: SheetRow, kind: ListKind, folder: Path) -> Item:
    """The columns that are the kind's own are among the extras, under their real names."""
    place = f"row {row.number}"
    settings: dict[str, Any] = {}
    extras: dict[str, Any] = {"sheet": row.sheet} if row.sheet else {}
    if row.error:
        return Item(place, extras=extras, error=f"{place}: {row.error}", row=row.number)
    for column, name, cell in zip(row.columns, kind.names(row.columns), row.cells, strict=True):
        cell = cell.strip() if isinstance(cell, str) else cell
        if name is None and type(cell) is str:
            extras[column] = cell
        elif name is None:
            extras[column] = json.loads(json.dumps(cell, default=str), parse_constant=str)
        elif name in settings:
            return Item(place, error=f"{place}: {name} is given twice", row=row.number)
        elif not is_blank(cell) or (name == "name" and cell is not None):
            settings[name] = _with_paths(folder, name, cell)
    extras |= {name: settings.pop(name) for name in kind.own if name in settings}
    if "formula" in settings and "total_cycles" in extras:  # it is an earlier result, for a model
        settings = {name: value for name, value in settings.items() if name not in DESCRIBING_COLUMNS}
    label, error = str(settings.pop("name", "")) or place, None
    try:
        count = whole("count", whole_cell(settings.pop("count", 1)))
        require_within("runs", count, _MAX_COUNT)
    except ValueError as cause:
        count, error = 1, f"{place}, column count: {cause}"
    group = None
    if "joint_group" in settings:  # an accent may be stored in two ways that look alike
        group = unicodedata.normalize("NFC", str(settings.pop("joint_group")))
    return Item(label, settings, count, extras, error, row.number, group=group)


def _with_paths(folder: Path, setting: str, cell: object) -> object:
    """The cell, with the path of each file that it names."""
    is_file = isinstance(cell, str) and names_file(setting, cell) and os.path.isfile(folder / cell)
    if setting in SETTINGS and SETTINGS[setting].by_name and not is_file:
        try:
            cell = by_name(cell)
        except ValueError:  # it is reported with the row's other faults
            return cell
    if isinstance(cell, ByName):
        return cell.changed(partial(_with_paths, folder, setting))
    return _beside(folder, cell) if isinstance(cell, str) and names_file(setting, cell) else cell


def _beside(folder: Path, name: str) -> str:
    """The file that a cell names. It counts as an input even if its row has a fault, and it is never read."""
    path = str(folder / name) if "." in name or os.path.isfile(folder / name) else name
    note_input(path)
    return path
