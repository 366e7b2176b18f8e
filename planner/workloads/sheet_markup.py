"""What the XML of an .xlsx or .ods file says about its sheets, and calamine does not tell.

That is how far a sheet's cells reach, which must be known before calamine makes room for all between them;
which formulas have no saved value; which rows are hidden; and, in an .ods file, which cells are merged.
Rows and columns count from 0.
"""

import io
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import IO, TypeAlias
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile, is_zipfile

from ..support.limits import require_within

MAX_CELLS = 10_000_000
"""In the rectangle from A1 to a sheet's last row and column."""
MAX_UNPACKED_BYTES = 1 << 28

Place: TypeAlias = tuple[int, int]
"""A row and a column."""

_ADDRESS = re.compile(r"([A-Za-z]{1,3})([0-9]+)")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class SheetMarkup:
    """What is known of one sheet."""

    last_row: int = 0
    last_column: int = 0
    unsaved: list[Place] = field(default_factory=list)
    """The cells with a formula and no saved value."""
    hidden_rows: set[int] = field(default_factory=set)
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    """The first and the last cell of each merged range."""

    def reach(self, row: int, column: int) -> None:
        """Records that a cell there holds something."""
        self.last_row = max(self.last_row, row)
        self.last_column = max(self.last_column, column)

    @property
    def cells(self) -> int:
        """How many cells lie between A1 and the last row and column."""
        return (self.last_row + 1) * (self.last_column + 1)

    def require_small(self, sheet: str) -> None:
        """Raises `ValueError` if the sheet reaches too far."""
        if self.cells > MAX_CELLS:
            raise ValueError(
                f"sheet {sheet!r} reaches to {address(self.last_row, self.last_column)}, over the limit of "
                f"{MAX_CELLS:,} cells; delete any stray cells below and beside the table"
            )


def address(row: int, column: int) -> str:
    """The cell as a spreadsheet calls it.

    >>> address(0, 0), address(9, 27)
    ('A1', 'AB10')
    """
    letters = ""
    while column >= 0:
        letters = chr(ord("A") + column % 26) + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"


def read_markup(data: bytes) -> dict[str, SheetMarkup]:
    """Each sheet's markup by its name. The binary formats, .xls and .xlsb, have none."""
    if not (data.startswith(b"PK") and is_zipfile(io.BytesIO(data))):
        return {}
    with ZipFile(io.BytesIO(data)) as book:
        require_within("unpacked bytes", sum(part.file_size for part in book.infolist()), MAX_UNPACKED_BYTES)
        parts = {name.lower().replace("\\", "/"): name for name in book.namelist()}
        if "content.xml" in parts:
            with book.open(parts["content.xml"]) as file:
                return dict(_ods_sheets(file))
        return dict(_xlsx_sheets(book, parts)) if "xl/workbook.xml" in parts else {}


def _xlsx_sheets(book: ZipFile, parts: dict[str, str]) -> Iterator[tuple[str, SheetMarkup]]:
    workbook = fromstring(book.read(parts["xl/workbook.xml"]))
    relations = fromstring(book.read(parts["xl/_rels/workbook.xml.rels"]))
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    # A program that writes formulas without working them out asks for that to be done on opening.
    is_uncalculated = any(_is_set(each, "fullCalcOnLoad") for each in workbook.iterfind("{*}calcPr"))
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        identifier = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        path = posixpath.normpath(posixpath.join("/xl", targets.get(identifier, ""))).lstrip("/").lower()
        if path in parts:
            with book.open(parts[path]) as file:
                yield sheet.get("name", ""), _xlsx_sheet(file, is_uncalculated)


def _xlsx_sheet(file: IO[bytes], is_uncalculated: bool) -> SheetMarkup:
    markup, row = SheetMarkup(), -1
    for _, element in iterparse(file):
        if not element.tag.endswith("}row"):
            continue
        namespace = element.tag.removesuffix("row")
        row = int(element.get("r", row + 2)) - 1
        if _is_set(element, "hidden"):
            markup.hidden_rows.add(row)
        place = (row, -1)
        for cell in element:
            match = _ADDRESS.fullmatch(cell.get("r", ""))
            place = (int(match[2]) - 1, _column(match[1])) if match else (row, place[1] + 1)
            if len(cell):
                markup.reach(*place)
                if cell.find(namespace + "f") is not None and _lacks_value(cell, namespace, is_uncalculated):
                    markup.unsaved.append(place)
        element.clear()
    return markup


def _lacks_value(cell: Element, namespace: str, is_uncalculated: bool) -> bool:
    """Empty text is a value. The 0 that some programs save for every formula is none."""
    value = cell.findtext(namespace + "v")
    if value is None:
        return cell.find(namespace + "is") is None
    if value == "":
        return cell.get("t") != "str"
    return value == "0" and is_uncalculated


def _is_set(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("1", "true")


@cache
def _column(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def _ods_sheets(file: IO[bytes]) -> Iterator[tuple[str, SheetMarkup]]:
    markup, row = SheetMarkup(), 0
    for _, element in iterparse(file):
        if element.tag == _TABLE + "table-row":
            rows = range(row, row + _count(element, "rows-repeated"))
            _add_ods_row(markup, element, rows)
            row = rows.stop
            element.clear()
        elif element.tag == _TABLE + "table":
            yield element.get(_TABLE + "name", ""), markup
            markup, row = SheetMarkup(), 0


def _add_ods_row(markup: SheetMarkup, element: Element, rows: range) -> None:
    """One element stands for a run of equal rows, and each of its children for a run of equal cells."""
    columns = range(0)
    for cell in element:
        columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
        has_value = _VALUE_TYPE in cell.attrib or len(cell) > 0
        if not (has_value or _TABLE + "formula" in cell.attrib):
            continue
        markup.reach(rows.stop - 1, columns.stop - 1)
        if markup.cells > MAX_CELLS:
            return
        if element.get(_TABLE + "visibility", "visible") != "visible":
            markup.hidden_rows.update(rows)
        if not has_value:
            markup.unsaved += [(row, column) for row in rows for column in columns]
        height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if height * width > 1:
            markup.merged += [
                ((row, column), (row + height - 1, column + width - 1)) for row in rows for column in columns
            ]


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
