"""The rows under the header of a CSV file or a spreadsheet, as people save them: with any common separator,
titles above the header, blank rows, remarks, and further tables below the first."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from ..items.workload import ITEM_COLUMNS
from ..settings.cells import unguarded
from ..settings.formulas import FORMULA_SETTINGS
from ..settings.requests import setting_names

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_REMARK_MARK = re.compile(r"#(?!N/A$|[A-Z][A-Z/0]*[!?]$)|//|```")  # but not an error such as #REF!
_NUMBERING = re.compile(r"#[0-9]+")
_REMARK_LABEL = re.compile(r"(notes?|remarks?|comments?|sources?|todo)\s*:", re.IGNORECASE)
_SIZES = re.compile(r"(\w+\s*=\s*)?\d")
_WORD = re.compile(r"[^\W\d_]{3}")
_FILE_NAME = re.compile(r"\S+\.\w+")
_UNIT = re.compile(r"\(\D*\)|\[\D*\]|-|#")
_RULE = re.compile(r"[-=_:*.+|\s–—]*")


@dataclass(frozen=True)
class ListKind:
    """What the columns of a kind of list are called."""

    required: str = "shape"
    """The column by which a header is known."""
    own: tuple[str, ...] = ()
    """The columns that are read, besides those of every list."""

    @property
    def markers(self) -> tuple[str, ...]:
        """The columns of which a row fills one. A formula takes the place of a shape."""
        return ("shape", "formula") if self.required == "shape" else (self.required,)

    @property
    def no_header(self) -> str:
        """The message for a file without a header."""
        otherwise = ", or the columns formula and inputs" if "formula" in self.markers else ""
        return f"no header row has a column named {self.required}{otherwise}"

    def names(self, header: Sequence[str]) -> list[str | None]:
        """The column that each cell of a header names, or `None` for one that is only carried along."""
        return _names(tuple(header), self.own)


@lru_cache(16)
def _names(header: tuple[str, ...], own: tuple[str, ...]) -> list[str | None]:
    """Beside a shape, `formula` and `inputs` are read only as a pair: one alone may describe a reduction."""
    names = setting_names(header, (*ITEM_COLUMNS, *own))
    if "shape" in names and not all(name in names for name in FORMULA_SETTINGS):
        return [None if name in FORMULA_SETTINGS else name for name in names]
    return names


@dataclass(frozen=True)
class Line:
    """A row of a file as text, before its columns are known."""

    number: int
    """As a spreadsheet counts."""
    cells: Sequence[str]
    merged: Collection[int] = ()
    """The places of the cells that are merged with their left neighbour, and so repeat it."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why a cell that is empty here has no value, by its place."""
    has_open_quote: bool = False
    """Whether the last cell runs on to the end of the file."""

    def filled(self) -> dict[int, str]:
        """The cells that hold something, by their place. Merged cells count once."""
        return {place: cell for place, cell in enumerate(self.cells) if cell and place not in self.merged}


@dataclass(frozen=True)
class SheetRow:
    """A row's cells under their headings, and what is wrong with it."""

    number: int
    columns: Sequence[str] = ()
    cells: Sequence[Any] = ()
    error: str | None = None
    remark: bool = False
    """Whether it is taken for a remark, although it might have been meant as a row."""
    sheet: str = ""
    """The sheet's name, if several have rows."""


def csv_rows(text: str, kind: ListKind, notes: list[str]) -> Iterator[SheetRow]:
    """The rows of the text, split at the separator under which a header shows the most known columns."""

    def merit(separator: str) -> int:
        merits = [0]
        with suppress(ValueError):  # with the wrong separator, a stray quote swallows the rest of the file
            for line in islice(_csv_lines(text, separator), _LINES_ABOVE_HEADER):
                merits.append(_known_columns(line, kind))
        return max(merits)

    separator = max(_SEPARATORS, key=merit)
    if not text.strip():
        raise ValueError("the file is empty")
    if not merit(separator):
        raise ValueError(kind.no_header)
    lines = from_header(_csv_lines(text, separator), kind)
    yield from table_rows(lines or (), kind, notes, f"; quote values that have {separator!r}")


def _csv_lines(text: str, separator: str) -> Iterator[Line]:
    """The records that hold something. Only an open quote makes one reach the blank line that is added."""
    padded = text + "\n\n"
    file = io.StringIO(padded, newline="")
    number = 0
    try:
        for number, record in enumerate(csv.reader(file, delimiter=separator, skipinitialspace=True), 1):
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield Line(number, cells, has_open_quote=file.tell() == len(padded) and "\n" in cells[-1])
    except csv.Error as error:
        raise ValueError(f"row {number + 1}: {error}") from None


def from_header(lines: Iterator[Line], kind: ListKind) -> Iterator[Line] | None:
    """The lines from the first header on, or `None` if there is no header.

    A line with a single known column may be a title, and one behind a `#` an old header. Either counts only
    if there is nothing better.
    """

    def merit(line: Line) -> tuple[int, bool]:
        return min(_known_columns(line, kind), 2), not _is_commented_header(line)

    top = list(islice(lines, _LINES_ABOVE_HEADER))
    header = max(top, key=merit, default=None)
    if header is None or not _known_columns(header, kind):
        return None
    return chain(top[top.index(header) :], lines)


def _known_columns(line: Line, kind: ListKind) -> int:
    """How many known columns the line has as a header; none if it lacks the required one."""
    names = set(kind.names(line.cells)) - {None}
    has_formulas = "formula" in kind.markers and names.issuperset(FORMULA_SETTINGS)
    return len(names) if kind.required in names or has_formulas else 0


def _is_commented_header(line: Line) -> bool:
    """A lone `#` is the heading of a column of numbers."""
    first = next(filter(None, line.cells), "")
    return first != "#" and bool(_REMARK_MARK.match(first))


def table_rows(
    lines: Iterable[Line], kind: ListKind, notes: list[str], advice: str = ""
) -> Iterator[SheetRow]:
    """The rows under the header that is the first of `lines`. A later header holds for the rows below it."""
    table = None
    for line in lines:
        if table is None or table.ends_at(line):
            table = _Table(line, kind, notes, advice)
        elif row := table.row(line):
            yield row


class _Table:
    """A header, which makes rows of the lines below it."""

    def __init__(self, header: Line, kind: ListKind, notes: list[str], advice: str) -> None:
        if header.faults:
            raise ValueError(f"row {header.number}: {next(iter(header.faults.values()))}")
        self._header, self._kind, self._notes, self._advice = header, kind, notes, advice
        filled = header.filled()
        self._first = min(filled)
        self._width = max([*filled, *(place for place in header.merged if header.cells[place])]) + 1
        self._spans: list[list[int]] = []  # the places under each heading, of which a merged one has several
        for place in range(self._width):
            if place in header.merged:
                self._spans[-1].append(place)
            else:
                self._spans.append([place])
        headings = [unguarded(header.cells[span[0]]) for span in self._spans]
        self._names = kind.names(headings)
        for name in self._names:
            if name is not None and self._names.count(name) > 1:
                raise ValueError(f"row {header.number} has two columns for {name}")
        self._columns = [
            heading if heading and headings.index(heading) == place else f"{heading or 'column'} {place + 1}"
            for place, heading in enumerate(headings)
        ]
        self._name_at = {
            place: name for span, name in zip(self._spans, self._names, strict=True) for place in span
        }
        needed = (kind.required, "inputs") if "formula" in kind.markers else (kind.required,)
        self._with_digits = [place for place, name in self._name_at.items() if name in needed]

    def ends_at(self, line: Line) -> bool:
        """Whether the line is a header too."""
        if line.cells == self._header.cells:
            return True
        if set(self._kind.markers).isdisjoint(map(str.lower, line.cells)) or _is_commented_header(line):
            return False
        return _known_columns(line, self._kind) > 1 and not any(cell[:1].isdigit() for cell in line.cells)

    def row(self, line: Line) -> SheetRow | None:
        """The line as a row, or `None` if it plainly is none."""
        filled = line.filled()
        if line.has_open_quote or (len(line.cells) < self._width and "\n" in line.cells[-1]):
            column = self._columns[min(len(line.cells), len(self._columns)) - 1]
            return SheetRow(
                line.number, error=f"a quote opens in column {column} and swallows the rows below"
            )
        fault = next((text for place, text in line.faults.items() if self._name_at.get(place)), None)
        if self._is_marked_as_remark(filled):
            sizes = "".join(filled.get(place, "") for place in self._with_digits)
            looks_like_a_row = len(filled) > 1 and any(map(str.isdigit, sizes))
            return SheetRow(line.number, remark=True) if looks_like_a_row else None
        if fault is None:
            if all(_RULE.fullmatch(cell) for cell in filled.values()):
                return None
            if self._is_prose(filled):
                return SheetRow(line.number, remark=True)
        if any(place >= self._width for place in filled):
            error = f"a cell lies beyond the last column, {self._columns[-1]}{self._advice}"
            return SheetRow(line.number, error=error)
        if fault is None and line.faults:
            self._notes.append("cells that show an error or lack a saved value are carried along as empty")
        cells = []
        for span, column, name in zip(self._spans, self._columns, self._names, strict=True):
            texts = [filled[place] for place in span[1:] if place in filled]
            if span[0] < len(line.cells) and line.cells[span[0]]:
                texts.insert(0, line.cells[span[0]])
            if len(texts) > 1 and name is not None:
                fault = f"the merged heading {column} has {len(texts)} cells under it; put them into one"
            cells.append(unguarded(" ".join(texts)))
        margin = 0 if any(cells[: self._first]) else self._first  # empty columns to the left of the table
        return SheetRow(line.number, self._columns[margin:], cells[margin:], fault)

    def _is_marked_as_remark(self, filled: Mapping[int, str]) -> bool:
        """A mark counts at the start of the line. But `#3` as a name, or in a carried column, is a number."""
        if not filled:
            return False
        place, cell = next(iter(filled.items()))
        if len(filled) > 1:
            is_numbering = _NUMBERING.fullmatch(cell) and self._name_at.get(place) in (None, "name")
            if is_numbering or place > self._first:
                return False
        return bool(_REMARK_MARK.match(cell))

    def _is_prose(self, filled: Mapping[int, str]) -> bool:
        """Whether the cells are a row of units, a footnote, or words alone as in a section's title."""
        place, cell = next(iter(filled.items()))
        if all(map(_UNIT.fullmatch, filled.values())):
            return True
        has_sizes = any(_SIZES.match(filled.get(at, "")) for at in self._with_digits)
        if _REMARK_LABEL.match(cell) and not has_sizes:
            return True
        is_aside = self._name_at.get(place) in (None, "name") or (place == self._first < self._width - 1)
        return len(filled) == 1 and is_aside and bool(_WORD.search(cell)) and not _FILE_NAME.fullmatch(cell)
