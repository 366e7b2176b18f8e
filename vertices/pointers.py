"""The layouts in which a vertex's state can hold a vector, and what each costs to decode."""

from .names import look_up

_UNPACK_CYCLES = {
    "Span": 0,
    "ShortSpan": 2,
    "OnePtr": 0,
    "ScaledPtr32": 2,
    "ScaledPtr64": 1,
    "ScaledPtr128": 1,
}
LAYOUTS = tuple(_UNPACK_CYCLES)
_SPELLINGS = {layout.lower(): layout for layout in LAYOUTS}


def parse_layout(name: str, value: object) -> str:
    """The layout that `value` names, in any letter case."""
    return look_up(name, value, LAYOUTS, _SPELLINGS)


def unpack_cycles(*layouts: str) -> int:
    """Cycles to decode one field in each of `layouts`."""
    return sum(_UNPACK_CYCLES[parse_layout("layout", layout)] for layout in layouts)
