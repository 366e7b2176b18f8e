"""Reads shapes and axes as people write them."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any, cast

from ..support.limits import MAX_RANK, require_within
from ..support.values import items_of, shown

_SEPARATOR = re.compile(r"\s*[,;x×*]\s*|\s+", re.IGNORECASE)
# A group with a leading zero, or one of the spaces that only locales put between digits.
_THOUSANDS = re.compile(r"[0-9][, ]0[0-9]{2}(?![0-9])|[0-9][\u00a0\u2009\u202f][0-9]{3}(?![0-9])")
_BRACKETS = ("()", "[]", "{}")


def parse_ints(what: str, value: object, ordered: bool = True) -> tuple[int, ...]:
    """A whole number per axis from an int, a sequence, or text such as `4,8`, `4x8`, `(4, 8)` or `{4,8}`."""
    items: Iterable[Any] | None
    text = ""
    if isinstance(value, str):
        text = value.strip()
        if text[:1] + text[-1:] in _BRACKETS:
            text = text[1:-1].strip()
        words = _SEPARATOR.split(text := text.removesuffix(",").strip()) if text else []
        items = [int(word) if re.fullmatch(r"[+-]?[0-9]{1,30}", word) else word for word in words]
    else:
        items = items_of(what, value, MAX_RANK, ordered)
    numbers = [value] if items is None else list(items)
    if not all(isinstance(item, Integral) and not isinstance(item, bool) for item in numbers):
        raise ValueError(f"{what} must be whole numbers such as 4,3136,8, not {shown(value)}")
    require_within(f"entries in {what}", len(numbers), MAX_RANK)
    separators = {re.sub("[X×*]", "x", found.strip()) for found in _SEPARATOR.findall(text)}
    if len(separators) > 1 or _THOUSANDS.search(text):
        raise ValueError(
            f"{what} {shown(value)} is ambiguous; write numbers without thousands separators, "
            "and with one kind of separator between them"
        )
    whole = tuple(int(cast(Integral, item)) for item in numbers)
    if any(abs(number) >= 10**30 for number in whole):
        raise ValueError(f"{what} has a number that is too large")
    return whole
