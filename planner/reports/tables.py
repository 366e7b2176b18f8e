"""Values as cells of text, and tables of them for a terminal."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest

Table = tuple[list[str], list[list[object]]]
"""A header and its rows."""
BULLETS = ("- ", "+ ")
"""Where a cell that starts with one of these is wrapped, its further lines are indented."""
_NUMBER = re.compile(r"[-+]?[\d,.]+(e[-+]?\d+)?[x%]?|-|baseline|")


def cell(value: object) -> str:
    """A value as one line of printable text."""
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in str(value))


def numeric(column: Iterable[str]) -> bool:
    """Whether a column of cells should be set flush right."""
    return all(_NUMBER.fullmatch(text) for text in column)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], widest: int | None = None) -> str:
    """Aligned columns, numbers flush right. A cell longer than `widest` goes on in the lines below."""
    lines: list[Sequence[str]] = []
    for row in rows:
        parts = [_wrapped(cell(value), widest) if widest else [cell(value)] for value in row]
        lines += zip_longest(*parts, fillvalue="")
    columns = []
    for name, *cells in zip(header, *lines, strict=True):
        width, align = max(map(len, [name, *cells])), str.rjust if numeric(cells) else str.ljust
        columns.append([align(text, width) for text in [name, "-" * width, *cells]])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _wrapped(text: str, width: int) -> list[str]:
    indent = "  " if text.startswith(BULLETS) else ""
    return textwrap.wrap(text, width, subsequent_indent=indent)
