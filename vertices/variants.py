"""The combinations of types, operations and flags that a vertex exists for."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from .dtypes import DType, parse_dtype
from .names import spelling, unknown
from .operations import Op, parse_op

BOTH = (False, True)

_SHORT_NAMES = {
    "0": "false",
    "1": "true",
    "abs": "absolute",
    "div": "divide",
    "exp": "exponent",
    "expm1": "exponent_minus_one",
    "log": "logarithm",
    "log1p": "logarithm_one_plus",
    "max": "maximum",
    "min": "minimum",
    "mul": "multiply",
    "neg": "negate",
    "pow": "power",
    "reciprocal": "inverse",
    "sub": "subtract",
}


def poplibs_name(option: Any) -> Any:
    """An option as PopLibs writes it: types in lower case, enumerations in upper case."""
    if isinstance(option, DType):
        return "unsigned_int" if option is DType.UNSIGNED else option.value
    return option.upper() if isinstance(option, str) else option


def show(option: Any) -> str:
    """An option as text."""
    return str(option).lower() if isinstance(option, bool) else str(poplibs_name(option))


def choose(what: str, value: object, options: Sequence[Any], where: str = "") -> Any:
    """The one of `options` that `value` spells, or a `ValueError` that lists them."""
    key = spelling(value)
    with suppress(ValueError):
        if isinstance(options[0], DType):
            key = parse_dtype(value, DType)
        elif isinstance(options[0], Op):
            key = parse_op(value)
    for option in options:
        if spelling(option) in (key, _SHORT_NAMES.get(key)):
            return option
    typed = str(value) if isinstance(value, str) else value
    error = unknown(what, typed, (show(option).lower() for option in options))
    raise ValueError(f"{where} has no {str(error).removeprefix('unknown ')}") if where else error


class Variants:
    """A table of what exists. A row has a cell per column; a tuple in a cell stands for each of its members.

    `columns` maps PopLibs' name for each template argument to the estimator's keyword for it, which is
    empty when the estimate does not depend on the argument.
    """

    def __init__(self, rows: Iterable[tuple[Any, ...]], /, **columns: str) -> None:
        self.columns = columns
        self.rows = [tuple(cell if isinstance(cell, tuple) else (cell,) for cell in row) for row in rows]
        self._matched: dict[tuple[str, ...], tuple[Any, ...]] = {}

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Every combination."""
        return itertools.chain.from_iterable(itertools.product(*row) for row in self.rows)

    def match(self, owner: str, *values: object) -> tuple[Any, ...]:
        """The combination that `values` spell, or a `ValueError` that lists what `owner` has instead."""
        key = tuple(map(repr, values))
        if key not in self._matched:
            rows, chosen = self.rows, dict[str, Any]()
            for column, (name, value) in enumerate(zip(self.columns, values, strict=True)):
                options = list(dict.fromkeys(option for row in rows for option in row[column]))
                so_far = ", ".join(f"{earlier} {show(option)}" for earlier, option in chosen.items())
                chosen[name] = choose(name, value, options, f"{owner} with {so_far}" if so_far else owner)
                rows = [row for row in rows if chosen[name] in row[column]]
            self._matched[key] = tuple(chosen.values())
        return self._matched[key]


NO_PARAMS = Variants([()])


def of_types(*types: DType, keyword: str = "dtype") -> Variants:
    """The table of a vertex whose one template argument is its type."""
    return Variants([(types,)], type=keyword)
