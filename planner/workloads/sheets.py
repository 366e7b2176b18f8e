"""The rows under the header of a CSV file or a spreadsheet, as people save them: with any common separator,
titles above the header, blank rows, remarks, and the header repeated."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeAlias
from zipfile import BadZipFile, ZipFile

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 100

Namer: TypeAlias = Callable[[Sequence[str]], list[str | None]]
"""Gives the column that each cell of a header names, or `None`."""


@dataclass(frozen=True)
class SheetRow:
    """A row's cells, or what is wrong with it."""

    number: int
    """As a spreadsheet counts."""
    columns: Sequence[str] = ()
    cells: Sequence[Any] = ()
    error: str | None = None
    sheet: str = ""
    """The sheet's name, if several have rows."""


def csv_rows(text: str, namer: Namer, required: str) -> Iterator[SheetRow]:
    """The rows under the header that shows the most known columns, `required` among them."""

    def records(separator: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)

    headers = {separator: _find_header(records(separator), namer, required) for separator in _SEPARATORS}
    separator = max(headers, key=lambda each: headers[each][0])
    known, row = headers[separator]
    if not known:
        raise ValueError(
            f"no header row has a column named {required}" if text.strip() else "the file is empty"
        )
    yield from _rows(records(separator), row, namer, f"; quote values that have {separator!r}")


def workbook_rows(data: bytes, namer: Namer, notes: list[str], required: str) -> Iterator[SheetRow]:
    """The rows of every sheet that has such a header. The other sheets are named in `notes`."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names
        }
    except (CalamineError, OSError) as error:
        raise ValueError(f"not a spreadsheet, or a damaged one ({error})") from None
    texts = {name: [list(map(_as_text, row)) for row in rows] for name, rows in sheets.items() if rows}
    found = {name: _find_header(rows, namer, required) for name, rows in texts.items()}
    headers = {name: number for name, (known, number) in found.items() if known}
    if not headers:
        raise ValueError(f"no header row has a column named {required}")
    notes += [
        f"sheet {name!r} has no column named {required}, and is not read"
        for name in texts
        if name not in headers
    ]
    if cells := _error_cells(data):
        notes.append(f"cells that show an error such as #REF! count as empty: {', '.join(cells[:10])}")
    for name, header in headers.items():
        for row in _rows(texts[name], header, namer):
            yield replace(row, sheet=name) if len(headers) > 1 else row


def _error_cells(data: bytes) -> list[str]:
    """The addresses of an .xlsx file's cells that show an error, which the library gives as empty."""
    with suppress(BadZipFile), ZipFile(io.BytesIO(data)) as book:
        sheets = [book.read(name) for name in book.namelist() if name.startswith("xl/worksheets/sheet")]
        return [cell.decode() for sheet in sheets for cell in re.findall(rb'<c r="(\w+)"[^>]* t="e"', sheet)]
    return []


def _as_text(cell: object) -> str:
    """A number is written so that no reader can take its point for a mark between thousands."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = str(cell)
    return text + "0" if isinstance(cell, float) and abs(cell) >= 1 and text[-4:-3] == "." else text


def _find_header(records: Iterable[Sequence[str]], namer: Namer, required: str) -> tuple[int, int]:
    """How many known columns the best header has, and its row; zeros if there is none."""
    best = (0, 0)
    try:
        for row, cells in enumerate(islice(records, _ROWS_ABOVE_HEADER), 1):
            names = set(namer(cells)) - {None}
            if required in names and len(names) > best[0]:
                best = (len(names), row)
    except csv.Error:
        pass  # with the wrong separator, a stray quote swallows the rest of the file
    return best


def _rows(records: Iterable[Sequence[str]], row: int, namer: Namer, advice: str = "") -> Iterator[SheetRow]:
    records = islice(records, row - 1, None)
    header = [cell.strip() for cell in next(records)]
    while not header[-1]:
        header.pop()
    names = namer(header)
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
                yield SheetRow(row, error=f"a cell lies beyond the last column, {header[-1]}{advice}")
            elif len(cells) < len(header) and "\n" in cells[-1]:
                column = columns[len(cells) - 1]
                yield SheetRow(row, error=f"a quote opens in column {column} and swallows the rows below")
            else:
                yield SheetRow(row, columns, (cells + [""] * len(header))[: len(header)])
    except csv.Error as error:
        raise ValueError(f"row {row + 1}: {error}") from None
