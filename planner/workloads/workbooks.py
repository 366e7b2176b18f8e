"""The rows of a spreadsheet file, with each cell as a person sees it."""

import io
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, repeat
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from .sheet_markup import Place, SheetMarkup, address, read_markup
from .sheets import Line, ListKind, SheetRow, from_header, table_rows

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

# zipfile raises RuntimeError for a password or an unknown compression, and KeyError stands for a lost part.
_DAMAGE = (CalamineError, BadZipFile, ParseError, zlib.error, OSError, EOFError, RuntimeError, KeyError)
_NAMED_IN_A_NOTE = 10
_UNSAVED = "has a formula and no saved value; recalculate and save the file in a spreadsheet program"


def workbook_rows(data: bytes, kind: ListKind, notes: list[str]) -> Iterator[SheetRow]:
    """The rows of every visible sheet that has a header. The other sheets are named in `notes`."""
    tables = {}
    try:
        for name, sheet, markup in _visible_sheets(data, notes):
            if lines := from_header(_lines(sheet, markup), kind):
                tables[name] = lines, markup
            elif sheet.end is not None:
                notes.append(f"sheet {name!r} has no column named {kind.required}, and is not read")
    except _DAMAGE as error:
        raise ValueError(f"not a spreadsheet, or a damaged one ({error})") from None
    if not tables:
        raise ValueError("; ".join([kind.no_header, *notes]))
    for name, (lines, markup) in tables.items():
        for row in table_rows(lines, kind, notes):
            if row.number - 1 in markup.hidden_rows:
                notes.append(f"sheet {name!r} has hidden rows, which are read like the others")
            yield replace(row, sheet=name) if len(tables) > 1 else row


def _visible_sheets(data: bytes, notes: list[str]) -> Iterator[tuple[str, CalamineSheet, SheetMarkup]]:
    markups = read_markup(data)
    for name, markup in markups.items():
        markup.require_small(name)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for entry in book.sheets_metadata:
        if entry.visible != SheetVisibleEnum.Visible:
            notes.append(f"sheet {entry.name!r} is hidden, and is not read")
            continue
        markup = markups.get(entry.name, SheetMarkup())
        try:
            sheet = book.get_sheet_by_name(entry.name, load_merged_cells=True)
            markup.merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            sheet = book.get_sheet_by_name(entry.name, load_merged_cells=False)
        markup.reach(*sheet.end or (0, 0))
        markup.require_small(entry.name)
        if entry.name not in markups and (cells := ", ".join(islice(_empty_texts(sheet), _NAMED_IN_A_NOTE))):
            notes.append(
                f"sheet {entry.name!r} has cells with empty text, or a formula and no saved value, "
                f"which count as empty: {cells}"
            )
        yield entry.name, sheet, markup


def _empty_texts(sheet: CalamineSheet) -> Iterator[str]:
    """The addresses of cells with empty text, which in a binary file is all that shows of a lacking value."""
    for row, values in enumerate(sheet.iter_rows(empty_as_none=True)):
        if sheet.start and "" in values:
            yield from (address(row, at) for at, value in enumerate(values, sheet.start[1]) if value == "")


def _lines(sheet: CalamineSheet, markup: SheetMarkup) -> Iterator[Line]:
    """The rows that hold something of their own. A merged value stands in each cell of its range."""
    waiting = sorted(markup.merged, reverse=True)
    ranges: list[tuple[Place, Place, str, str | None]] = []  # each with its first cell's text and fault
    for row, cells, faults in _filled_rows(sheet, markup):
        while waiting and waiting[-1][0][0] <= row:
            (top, left), last = waiting.pop()
            if top == row and left < len(cells):
                ranges.append(((top, left), last, cells[left], faults.get(left)))
        ranges = [each for each in ranges if each[1][0] >= row]
        merged: set[int] = set()
        from_above: set[int] = set()
        for (top, left), (_, right), text, fault in ranges:
            places = range(left, min(right + 1, len(cells)))
            cells[places.start : places.stop] = [text] * len(places)
            merged.update(places[1:])
            if fault:
                faults.update(dict.fromkeys(places, fault))
            if top < row:
                from_above.update(places)
        if faults or any(cell for place, cell in enumerate(cells) if place not in from_above):
            yield Line(row + 1, cells, merged, faults)


def _filled_rows(
    sheet: CalamineSheet, markup: SheetMarkup
) -> Iterator[tuple[int, list[str], dict[int, str]]]:
    """The index of each row that is not empty, its cells as text, and why some have no value."""
    unsaved = defaultdict(list)
    for row, column in markup.unsaved:
        unsaved[row].append(column)
    margin = sheet.start[1] if sheet.start else 0
    rows: Iterator[list[Any]] = chain(sheet.iter_rows(preserve_errors=True), repeat([]))
    for row, values in zip(range(markup.last_row + 1), rows, strict=False):
        if values.count("") == len(values) and row not in unsaved:
            continue
        cells = [""] * (markup.last_column + 1)
        faults = dict.fromkeys(unsaved.get(row, ()), _UNSAVED)
        for column, value in enumerate(values, margin):
            if isinstance(value, CellError):
                faults[column] = f"shows the error {value.value}"
            elif column not in faults:
                cells[column] = _as_text(value)
        yield row, cells, {column: f"cell {address(row, column)} {why}" for column, why in faults.items()}


def _as_text(cell: object) -> str:
    """A number is written so that no reader can take its point for a mark between thousands."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = str(cell).strip()
    return text + "0" if isinstance(cell, float) and abs(cell) >= 1 and text[-4:-3] == "." else text
