"""Records as CSV, and as cells for people to read. Users' text stays text in both."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..settings.cells import guarded
from ..settings.formulas import FORMULA_SETTINGS
from ..settings.table import SETTINGS
from .rows import OWN_COLUMNS, as_cell
from .words import LONGEST_LAYOUT, printable, shortened

Record: TypeAlias = Mapping[str, Any]
TextTable: TypeAlias = tuple[list[str], list[list[str]]]


def cell_text(column: str, value: Any) -> str:
    """A value in a form that the reader of lists takes back, and that no spreadsheet takes for a number."""
    if value is None:
        return ""
    if isinstance(value, list) and (column in ("shape", "axes") or "_shape:" in column):
        return (" " if column == "axes" else "x").join(map(str, value)) or "none"
    if isinstance(value, list) and column in ("fan_ins", "limits_hit"):
        return " ".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def csv_text(records: Sequence[Record]) -> str:
    """A header and a line per record. A cell that would not stay text gets an apostrophe in front."""
    columns = list(dict.fromkeys(column for record in records for column in record))
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(guarded, columns))
    writer.writerows([guarded(cell_text(c, record.get(c))) for c in columns] for record in records)
    return file.getvalue().encode(errors="backslashreplace").decode()


def _change_text(change: float | str) -> str:
    return change if isinstance(change, str) else f"{change:+.1%}"


_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "count": ("count", "{:,}".format),
    "cycles": ("cycles", "{:,}".format),
    "microseconds": ("us", "{:,.3f}".format),
    "lower_bound": ("bound", "{:,}".format),
    "gain": ("gain over popops", "{:.2f}x".format),
    "cycles_vs_baseline": ("vs baseline", _change_text),
    "time_vs_baseline": ("time vs baseline", _change_text),
    "joint_cycles": ("jointly", "{:,}".format),
    "share": ("share", "{:.1%}".format),
    "peak_bytes": ("peak bytes", "{:,}".format),
    "limited_by": ("bottleneck", str),
    "fan_ins": ("fan-ins", lambda factors: ", ".join(map(str, factors)) or "none"),
    "limits_hit": ("limits hit", ", ".join),
    "elementwise_cycles": ("element-wise (estimate)", "{:,}".format),
}


def text_table(records: Sequence[Record], columns: Sequence[str]) -> TextTable:
    """The headings of these columns, and their cells for each record."""

    def cell(column: str, value: Any) -> str:
        if column in _FIGURES:
            return "-" if value is None else _FIGURES[column][1](value)
        text = cell_text(column, value)
        if column in ("layout", "out_layout"):
            text = shortened(text, LONGEST_LAYOUT)
        return printable(shortened(text) if column in FORMULA_SETTINGS else text)

    header = [_FIGURES[column][0] if column in _FIGURES else printable(column) for column in columns]
    return header, [[cell(column, record.get(column)) for column in columns] for record in records]


def status_column(records: Sequence[Record]) -> list[str]:
    """The status is shown only if something is not complete."""
    return ["status"] if any(record["status"] != "complete" for record in records) else []


def carried_columns(columns: Iterable[str]) -> list[str]:
    """Those of a result's columns that came with the list, and mean nothing to the planner."""
    return [c for c in columns if c not in SETTINGS and c.removeprefix("input_") not in OWN_COLUMNS]


def label(values: Mapping[str, Any], whole: bool = False) -> str:
    """Settings in a few words. Unless they are to be `whole`, a long formula is cut short."""
    texts = {name: cell_text(name, as_cell(value)) for name, value in values.items()}
    texts |= {name: shortened(texts[name]) for name in FORMULA_SETTINGS if name in texts and not whole}
    return printable(", ".join(f"{name} {text}" for name, text in texts.items()))
