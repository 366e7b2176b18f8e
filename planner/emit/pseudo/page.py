"""Lays statements out as lines: shared loops are written once, long calls wrap, and tables go to the end."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field

from .expressions import INLINE_TABLE, TABLE, Expression
from .nests import Nest
from .statements import DEFAULTS, Statement

WIDTH = 120
_INDENT = "    "
_SIGNS = str.maketrans({"−": "-", "×": "*", "²": "**2"})
_PAGE = 140  # lines up to which tables are wrapped; the rest are data for a program, on a line each


def in_ascii(text: str) -> str:
    """The text on one line, with Python's signs for arithmetic and an escape for any other odd character."""
    text = text.translate(_SIGNS)
    return "".join(one if " " <= one <= "~" else ascii(one)[1:-1] for one in text)


def comment(text: str, indent: str = "", hanging: str = "") -> list[str]:
    """`text` as lines of comment."""
    lead = f"{indent}# "
    return textwrap.wrap(
        in_ascii(text), WIDTH, initial_indent=lead, subsequent_indent=lead + hanging, break_on_hyphens=False
    )


@dataclass
class Page:
    """The lines so far, and the name of each table that they use, by the table's text."""

    lines: list[str] = field(default_factory=list)
    tables: dict[str, str] = field(default_factory=dict)

    def function(self, name: str, remark: str, before: list[str], statements: Iterable[Statement]) -> None:
        """Adds a function with a remark, the lines `before`, and the statements in their loops."""
        pairs = [(statement, nest) for statement in statements for nest in statement.nests]
        body: list[str] = []
        used: dict[str, None] = {}
        self._block([(nest.lines, statement, nest) for statement, nest in pairs], _INDENT, body, used)
        if used:
            tables = "tables" if len(used) > 1 else "table"
            remark += f" No pattern fits all of this: see the {tables} {', '.join(used)}."
        self.lines += ["", *comment(remark), *before, f"def {name}():", *(body or [f"{_INDENT}pass"])]

    def text(self) -> str:
        """The lines and then the tables."""
        room = max(0, _PAGE - len(self.lines) - len(self.tables))  # lines, which the shortest tables get
        wrapped = {}
        for table, name in sorted(self.tables.items(), key=lambda item: len(item[0])):
            rows = _wrapped(f"{name} = {table}") if len(table) < (room + 1) * WIDTH * 2 else []
            if 0 < len(rows) <= room + 1:
                wrapped[name] = rows
                room -= len(rows) - 1
        lines = [row for name in self.tables.values() for row in wrapped.get(name, ())]
        long = [f"{name} = {_tight(table)}" for table, name in self.tables.items() if name not in wrapped]
        if long:
            lines += ["# These are too long to read, and take one line each.", *long]
        if lines:
            lines = ["", "# Tables", *lines]
        return "\n".join([*self.lines, *lines, ""])

    def _block(
        self,
        items: list[tuple[tuple[str, ...], Statement, Nest]],
        indent: str,
        body: list[str],
        used: dict[str, None],
    ) -> None:
        """Writes items that lie in the same loops; each comes with the headers that it still needs."""
        inside: dict[str, list[tuple[tuple[str, ...], Statement, Nest]]] = {}
        for headers, statement, nest in items:
            if headers:
                inside.setdefault(headers[0], []).append((headers[1:], statement, nest))
            else:
                body += self._call(statement, nest, indent, used)
        for header, inner in inside.items():
            body.append(indent + self._named(header, used))
            self._block(inner, indent + _INDENT if header.endswith(":") else indent, body, used)

    def _call(self, statement: Statement, nest: Nest, indent: str, used: dict[str, None]) -> list[str]:
        values = {name: self._named(str(value), used) for name, value in nest.values.items()}
        unsaid = {f"{k}={{{k}}}" for k, usual in DEFAULTS.items() if nest.values.get(k) == Expression(usual)}
        arguments = [argument.format(**values) for argument in statement.arguments if argument not in unsaid]
        lines = [f"{indent}{statement.function.format(**values)}({arguments[0]}"]
        for argument in arguments[1:]:
            if len(lines[-1]) + len(argument) + 3 <= WIDTH:
                lines[-1] += f", {argument}"
            else:
                lines[-1:] = [f"{lines[-1]},", indent + _INDENT + argument]
        remark = f"  # {statement.remark}" if statement.remark else ""
        return [*lines[:-1], f"{lines[-1]}){remark}"]

    def _named(self, text: str, used: dict[str, None]) -> str:
        """`text` with its long tables replaced by names."""

        def name(match: re.Match[str]) -> str:
            if len(match[1]) <= INLINE_TABLE:
                return match[1]
            found = self.tables.setdefault(match[1], f"T{len(self.tables) + 1}")
            used[found] = None
            return found

        return TABLE.sub(name, text)


def _tight(table: str) -> str:
    return table.replace(" ", "")


def _wrapped(line: str) -> list[str]:
    """Lines that break between the inner lists of a table, if it has any, or else between its entries."""
    name, table = line.split(" = ")
    pieces = _tight(table)
    for end in ("],", "),", ","):
        if end in pieces and max(map(len, pieces.split(end))) < WIDTH - 12:
            pieces = pieces.replace(end, f"{end} ")
            break
    return textwrap.wrap(
        f"{name} = {pieces}", WIDTH, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False
    )
