"""Users' names and formulas as short, harmless text."""

from collections.abc import Sequence

_LONGEST_FORMULA = 48
_END_OF_A_NAME = 22


def printable(text: str) -> str:
    """`text` with line breaks, terminal escapes and other invisible characters spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str) -> str:
    """A formula or its inputs on one short line. The CSV file and the JSON have all of it."""
    line = "; ".join(filter(None, (part.strip(" \t;") for part in text.splitlines())))
    return line if len(line) <= _LONGEST_FORMULA else line[: _LONGEST_FORMULA - 3] + "..."


def some_names(names: Sequence[str], most: int = 1) -> str:
    """The first few names, and how many more there are.

    >>> some_names(["a", "b", "c"]), some_names(["a", "b"], most=2)
    ('a and 2 more', 'a, b')
    """
    listed = printable(", ".join(names[:most]))
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def short_names(names: Sequence[str]) -> str:
    """Like `some_names`, but a long name loses its middle. A node's layer and its kind are at the ends."""
    first = names[0]
    if len(first) > 2 * _END_OF_A_NAME + 3:
        first = f"{first[:_END_OF_A_NAME]}...{first[-_END_OF_A_NAME:]}"
    return some_names([first, *names[1:]])
