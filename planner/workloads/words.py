"""Users' names and formulas as short, harmless text."""

from collections.abc import Iterable, Sequence

from ..support.wording import first_few

LONGEST_LAYOUT = 200
"""A layout is there to be copied, so only that of a formula with very many inputs is cut short."""
_LONGEST_FORMULA = 48
_END_OF_A_NAME = 22


def printable(text: str) -> str:
    """`text` with line breaks, terminal escapes and other invisible characters spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def one_line(formula: str) -> str:
    """A formula or its inputs, with semicolons in place of line breaks."""
    return "; ".join(filter(None, (part.strip(" \t;") for part in formula.splitlines())))


def shortened(text: str, longest: int = _LONGEST_FORMULA) -> str:
    """A formula, its inputs or their layouts on one short line. The CSV file and the JSON have all of it."""
    line = one_line(text)
    return line if len(line) <= longest else line[: longest - 3] + "..."


def paragraphs(parts: Iterable[str]) -> str:
    """The parts that are not empty, with a blank line between them."""
    return "\n\n".join(part.rstrip("\n") for part in parts if part)


def some_names(names: Sequence[str], most: int = 1) -> str:
    """The first few of the user's names, made printable, and how many more there are."""
    return printable(first_few(names, most))


def short_names(names: Sequence[str]) -> str:
    """Like `some_names`, but a long name loses its middle. A node's layer and its kind are at the ends."""
    first = names[0]
    if len(first) > 2 * _END_OF_A_NAME + 3:
        first = f"{first[:_END_OF_A_NAME]}...{first[-_END_OF_A_NAME:]}"
    return some_names([first, *names[1:]])
