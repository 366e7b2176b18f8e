"""Element types, by their Poplar names."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property

from .names import look_up, spelling


class DType(StrEnum):
    """An element type. Reductions take the first five; the catalogue knows them all."""

    HALF = "half"
    FLOAT = "float"
    INT = "int"
    UNSIGNED = "unsigned"
    BOOL = "bool"
    QUARTER = "quarter"
    CHAR = "char"
    SIGNED_CHAR = "signed_char"
    UNSIGNED_CHAR = "unsigned_char"
    SHORT = "short"
    UNSIGNED_SHORT = "unsigned_short"
    LONGLONG = "longlong"
    UNSIGNED_LONGLONG = "unsigned_longlong"

    @cached_property
    def size(self) -> int:
        """Bytes in one element."""
        return _SIZES[self]

    @property
    def floating(self) -> bool:
        """Whether this is half or float, the types with vector arithmetic."""
        return self in (DType.HALF, DType.FLOAT)

    @property
    def counts_flops(self) -> bool:
        """Whether work on this type is credited with flops."""
        return self.floating or self is DType.QUARTER


_SIZES = {
    DType.HALF: 2,
    DType.FLOAT: 4,
    DType.INT: 4,
    DType.UNSIGNED: 4,
    DType.BOOL: 1,
    DType.QUARTER: 1,
    DType.CHAR: 1,
    DType.SIGNED_CHAR: 1,
    DType.UNSIGNED_CHAR: 1,
    DType.SHORT: 2,
    DType.UNSIGNED_SHORT: 2,
    DType.LONGLONG: 8,
    DType.UNSIGNED_LONGLONG: 8,
}

LARGEST_HALF = 65_504
BFLOAT16_NAMES = ("bf16", "bfloat16", "bfloat")

REDUCE_TYPES = (DType.HALF, DType.FLOAT, DType.INT, DType.UNSIGNED, DType.BOOL)
FLOATS = (DType.HALF, DType.FLOAT)
INTS = (DType.INT, DType.UNSIGNED)
CHARS = (DType.CHAR, DType.SIGNED_CHAR, DType.UNSIGNED_CHAR)
LONGS = (DType.LONGLONG, DType.UNSIGNED_LONGLONG)

_SPELLINGS = {
    DType.HALF: "float16 fp16 f16",
    DType.FLOAT: "float32 fp32 f32 single",
    DType.INT: "int32 i32 s32 integer",
    DType.UNSIGNED: "uint32 u32 uint unsigned_int",
    DType.BOOL: "bool_ boolean",
    DType.QUARTER: "float8 fp8 f8",
    DType.SIGNED_CHAR: "int8 i8",
    DType.UNSIGNED_CHAR: "uint8 u8",
    DType.SHORT: "int16 i16",
    DType.UNSIGNED_SHORT: "uint16 u16",
    DType.LONGLONG: "int64 i64 long_long",
    DType.UNSIGNED_LONGLONG: "uint64 u64 unsigned_long_long",
}
_ALIASES = {alias: dtype for dtype, aliases in _SPELLINGS.items() for alias in aliases.split()}


def parse_dtype(value: object, among: Iterable[DType] = REDUCE_TYPES) -> DType:
    """The type that `value` names: a `DType`, a string in any case, or a NumPy or Python type.

    >>> parse_dtype("FP16")
    <DType.HALF: 'half'>
    """
    name = value.__name__ if isinstance(value, type) else str(value)
    for prefix in ("np.", "numpy.", "torch."):
        name = name.removeprefix(prefix)
    if spelling(name) in BFLOAT16_NAMES:
        raise ValueError(
            f"no vertex has the type {name}; use half, which has the same size, but no numbers above "
            f"{LARGEST_HALF:,}"
        )
    return look_up("type", name, among, _ALIASES)
