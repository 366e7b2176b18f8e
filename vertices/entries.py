"""An entry of the catalogue: what ties a PopLibs name, its params and its fields to an estimator."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from .counting import Estimate, listed, whole, wholes
from .names import unknown
from .pointers import parse_layout
from .tile import MK2, Tile
from .variants import BOTH, NO_PARAMS, Variants, choose

INTERLEAVED = "forceInterleaved"
"""The param, open to every vertex, that overrides the tile's `interleaved`."""


class FieldKind(Enum):
    """What a field holds."""

    NUMBER = "a number"
    LENGTH = "the length of a vector"
    NUMBERS = "a list of numbers"
    LENGTHS = "a list of region lengths"
    LISTS = "a list of lists of numbers"
    FLAG = "true or false"
    LAYOUT = "a layout"
    LAYOUTS = "two layouts, outer then inner"


def layout_pair(name: str, value: object) -> tuple[str, str]:
    """The outer and the inner layout of a field with regions."""
    layouts = [parse_layout(name, layout) for layout in listed(name, value)]
    if len(layouts) != 2:
        raise ValueError(f"{name} must be {FieldKind.LAYOUTS.value}, not {value!r}")
    return layouts[0], layouts[1]


_READERS: dict[FieldKind, Callable[[str, Any], Any]] = {
    FieldKind.NUMBER: whole,
    FieldKind.LENGTH: whole,
    FieldKind.NUMBERS: wholes,
    FieldKind.LENGTHS: wholes,
    FieldKind.LISTS: lambda name, value: [wholes(f"a list of {name}", row) for row in listed(name, value)],
    FieldKind.FLAG: lambda name, value: choose(name, value, BOTH),
    FieldKind.LAYOUT: parse_layout,
    FieldKind.LAYOUTS: layout_pair,
}


@dataclass(frozen=True)
class Field:
    """A piece of vertex state. The estimator gets it as `keyword`, or not at all if that is empty."""

    keyword: str
    kind: FieldKind = FieldKind.NUMBER
    optional: bool = False
    note: str = ""


LENGTH = Field("n", FieldKind.LENGTH)
REGIONS = Field("regions", FieldKind.LENGTHS)


@dataclass(frozen=True)
class Vertex:
    """A vertex or an estimation function, under its PopLibs name.

    `cost` takes the params, the fields and `tile` as keywords, and gives an `Estimate` or bare cycles.
    They are cycles of the tile if `whole_tile`, and otherwise of one worker. Flags in `optional` are
    false unless given.
    """

    name: str
    summary: str
    cost: Callable[..., Estimate | int] = field(repr=False)
    variants: Variants = field(default=NO_PARAMS, repr=False)
    fields: Mapping[str, Field] = field(default_factory=dict, repr=False)
    whole_tile: bool = False
    namespace: str = "popops"
    optional: tuple[str, ...] = ()

    @property
    def qualified_name(self) -> str:
        """The name with its namespace. Estimation functions have none."""
        return f"{self.namespace}::{self.name}" if self.namespace else self.name

    def estimate(self, params: Mapping[str, Any], fields: Mapping[str, Any], tile: Tile = MK2) -> Estimate:
        """Checks `params` and `fields`, and runs the estimator on them."""
        columns = self.variants.columns
        self._check_names("param", params, [*columns, INTERLEAVED], [*self.optional, INTERLEAVED])
        self._check_names("field", fields, self.fields, [n for n, f in self.fields.items() if f.optional])
        if INTERLEAVED in params:
            tile = replace(tile, interleaved=choose(INTERLEAVED, params[INTERLEAVED], BOTH))
        chosen = self.variants.match(self.name, *(params.get(name, False) for name in columns))
        keywords = dict(zip(columns.values(), chosen, strict=True))
        for name, value in fields.items():
            keywords[self.fields[name].keyword] = _READERS[self.fields[name].kind](name, value)
        keywords.pop("", None)
        result = self.cost(**keywords, tile=tile)
        return result if isinstance(result, Estimate) else Estimate(result)

    def _check_names(self, what: str, given: object, known: Iterable[str], optional: list[str]) -> None:
        if not isinstance(given, Mapping):
            raise ValueError(f"the {what}s of {self.name} must map names to values, not {given!r}")
        for name in given:
            if name not in known:
                problem = unknown(what, name, known) if known else f"it has no {what}s, so no {name!r}"
                raise ValueError(f"{self.name}: {problem}")
        if missing := [name for name in known if name not in given and name not in optional]:
            raise ValueError(f"{self.name} needs the {what}{'s' * (len(missing) > 1)} {', '.join(missing)}")


def constant(cycles: int) -> Callable[..., int]:
    """The estimator of a vertex that always costs the same."""
    return lambda **_: cycles
