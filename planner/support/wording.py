"""Counts and lists in the words of messages and reports."""

from collections.abc import Sequence


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A number and its noun.

    >>> counted(1, "tile"), counted(1472, "tile"), counted(0, "vertex", "vertices")
    ('1 tile', '1,472 tiles', '0 vertices')
    """
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    """The first `most` names, and how many more there are.

    >>> first_few(["a", "b", "c"], 1), first_few(["a", "b"], 2)
    ('a and 2 more', 'a, b')
    """
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed
