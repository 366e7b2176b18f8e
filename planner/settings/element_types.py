"""Element types as lists and flags give them. They may name bfloat16, which the processor lacks."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...vertices.dtypes import BFLOAT16_NAMES, DType
from .cells import word_cell

BFLOAT16_NOTE = "bfloat16 is planned as half, which has the same size, but no numbers above 65,504"

_BFLOAT16 = re.compile(rf"\b(?:\w+\.)?(?:{'|'.join(BFLOAT16_NAMES)})\b", re.IGNORECASE)
_NAME_TYPES = ("dtype", "out_dtype", "partials_type", "inputs")


def type_cell(value: object) -> object:
    """The name of a type, with half for bfloat16.

    >>> [type_cell(name) for name in ("BF16", "torch.bfloat16", "float")]
    ['half', 'half', 'float']
    """
    word = word_cell(value)
    return str(DType.HALF) if _BFLOAT16.fullmatch(str(word)) else word


def notes_on_types(rows: Iterable[Mapping[str, Any]]) -> tuple[str, ...]:
    """A note if any of these settings, as the user gave them, name bfloat16."""
    given = (str(settings[name]) for settings in rows for name in _NAME_TYPES if name in settings)
    return (BFLOAT16_NOTE,) if any(map(_BFLOAT16.search, given)) else ()
