"""The vertices that a schedule may use, one `VertexSpec` each, as PopLibs declares them.

`POPLIBS` is the list for strict targets. To add a vertex that reads like one of these, append a row:
kernels, lower bounds and replay find it through `Target.vertex_table`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from typing import Any, TypeAlias

from .dtypes import FLOATS, REDUCE_TYPES, DType
from .operations import TYPE_PAIRS, Op
from .tile import WORD_BYTES

COLUMN_BYTES = 8
"""A strided vertex's outputs and strides are whole columns of this size. Buffers start on one."""
NO_LIMIT = 1 << 40
"""The limit of a count that has none. No tile holds so many elements."""


class Kind(IntEnum):
    """How a vertex reads its operands. PopLibs' vertex of each kind has the kind's name in lower case."""

    STRIDED = 0
    CONTINUOUS = 1
    SINGLE = 2
    REGIONS = 3
    CAST = 4
    FILL = 5
    BINARY = 6
    UNARY = 7
    BROADCAST = 8
    VECTOR = 9
    ARG = 10

    @property
    def label(self) -> str:
        """The name in a file."""
        return self.name.lower()


REDUCING = (Kind.STRIDED, Kind.CONTINUOUS, Kind.SINGLE, Kind.REGIONS)
ELEMENTWISE = (Kind.BINARY, Kind.UNARY, Kind.BROADCAST, Kind.VECTOR)
WITH_ROWS = (Kind.BROADCAST, Kind.VECTOR)
"""The kinds that read and write several `rows` of `outputs` elements."""
ONE_OUTPUT = (Kind.SINGLE, Kind.ARG)
"""The kinds that reduce one run to one value."""
COMPOSITES_ONLY = (Kind.UNARY, Kind.BROADCAST, Kind.VECTOR, Kind.ARG)
"""The kinds that a plain reduction may not use."""
SCALING = (Kind.STRIDED, Kind.CONTINUOUS, Kind.REGIONS)
"""The kinds that can have a scale and an update."""


class ElementOp(StrEnum):
    """An element-wise operation that is no reduction's. Only composites use these."""

    SUBTRACT = "subtract"
    DIVIDE = "divide"
    ABS = "abs"
    EXP = "exp"
    LOG = "log"
    SQUARE = "square"
    SQRT = "sqrt"
    RSQRT = "rsqrt"
    INVERSE = "inverse"


VertexOp: TypeAlias = Op | ElementOp
Signature: TypeAlias = tuple[VertexOp | None, DType, DType]
"""An operation (`None` for a cast), the type read and the type written. A fill "reads" what it writes."""

UNARY_OPS = tuple(op for op in ElementOp if op not in (ElementOp.SUBTRACT, ElementOp.DIVIDE))


@dataclass(frozen=True)
class LinearCycles:
    """Worker cycles as `base + per_output × outputs + per_element × elements read`, rounded up."""

    base: float = 0
    per_output: float = 0
    per_element: float = 0


CycleRule: TypeAlias = LinearCycles | Callable[[int, int], float]
"""A user's cost. A function gets the outputs and the elements read, and returns worker cycles."""


@dataclass(frozen=True)
class Alignment:
    """The bytes on which a vertex's sources and its destination start. 1 means any element."""

    source: int = 1
    destination: int = 1
    scalar_destination: int | None = None
    """The destination's instead, in a regions vertex whose every region has one output."""


@dataclass(frozen=True)
class Lengths:
    """The `outputs` that a vertex takes: the multiples of `multiple`, up to `most`."""

    multiple: int = 1
    most: int = NO_LIMIT


@dataclass(frozen=True)
class VertexSpec:
    """One row of the vertex table."""

    name: str
    kind: Kind
    signatures: tuple[Signature, ...]
    """What it can compute. Empty for a vertex that the target has removed."""
    scaling_ops: tuple[Op, ...] = ()
    """The operations for which it may scale and update."""
    alignment: Alignment = Alignment()
    alignment_by_types: tuple[tuple[tuple[DType, DType], Alignment], ...] = ()
    """Exceptions to `alignment`, by the types read and written."""
    max_count: int = NO_LIMIT
    """The most outputs (for a strided vertex, columns), partials and rows."""
    cycles: CycleRule | None = None
    """`None` stands for the estimator of PopLibs' vertex of this kind."""
    max_slice: int = NO_LIMIT
    """The most elements in one slice of a regions vertex."""
    extra_start_cycles: int = 0
    """What the vertex's code takes to start, beyond what PopLibs' estimator charges."""
    lengths_by_op: tuple[tuple[VertexOp, Lengths], ...] = ()
    """The operations whose loops take only some lengths."""
    min_rows: int = 1


def reduce_signatures(ops: Iterable[Op], sources: Iterable[DType] = REDUCE_TYPES) -> tuple[Signature, ...]:
    """Each of `ops` with each of its pairs of types that reads one of `sources`."""
    return tuple((op, src, dst) for op in ops for src, dst in TYPE_PAIRS[op] if src in sources)


def one_type_signatures(ops: Iterable[VertexOp]) -> tuple[Signature, ...]:
    """Each of `ops` with each of its types, read and written alike."""
    types = {op: [a for a, b in TYPE_PAIRS[op] if a is b] if isinstance(op, Op) else FLOATS for op in ops}
    return tuple((op, dtype, dtype) for op, its in types.items() for dtype in its)


_SUMS = (Op.ADD, Op.SQUARE_ADD)
_SCALING = (*_SUMS, Op.LOG_ADD)
_QUICK = (*_SCALING, Op.MAX, Op.MIN)
_BINARY = (Op.ADD, Op.MUL, Op.MAX, Op.MIN, Op.LOGICAL_AND, Op.LOGICAL_OR)
_16_BITS = 0xFFFF

POPLIBS = (
    VertexSpec(
        "strided",
        Kind.STRIDED,
        reduce_signatures(_QUICK, FLOATS),
        _SCALING,
        Alignment(COLUMN_BYTES, WORD_BYTES),
        max_count=_16_BITS,
    ),
    VertexSpec(
        "continuous",
        Kind.CONTINUOUS,
        reduce_signatures(_QUICK),
        _SCALING,
        Alignment(8, 4),
        max_count=_16_BITS,
    ),
    VertexSpec("single", Kind.SINGLE, reduce_signatures(_SUMS), (), Alignment(8), max_count=_16_BITS),
    # PopLibs' regions vertex would multiply a log_add by its scale, where the scale is to be added.
    VertexSpec("regions", Kind.REGIONS, reduce_signatures(Op), _SUMS, Alignment(8, 8, 4)),
    VertexSpec(
        "cast",
        Kind.CAST,
        tuple((None, src, dst) for src in REDUCE_TYPES for dst in REDUCE_TYPES),
        alignment_by_types=(
            ((DType.HALF, DType.FLOAT), Alignment(8, 8)),
            ((DType.FLOAT, DType.HALF), Alignment(8, 4)),
        ),
    ),
    VertexSpec("fill", Kind.FILL, tuple((op, dtype, dtype) for op in Op for dtype in REDUCE_TYPES)),
    VertexSpec(
        "binary",
        Kind.BINARY,
        one_type_signatures((*_BINARY, ElementOp.SUBTRACT, ElementOp.DIVIDE)),
        alignment=Alignment(8, 8),
    ),
    VertexSpec("unary", Kind.UNARY, one_type_signatures(UNARY_OPS), alignment=Alignment(8, 8)),
    VertexSpec(
        "broadcast",
        Kind.BROADCAST,
        tuple((op, dtype, dtype) for op in (Op.ADD, ElementOp.SUBTRACT, Op.MUL) for dtype in FLOATS),
        alignment=Alignment(8, 8),
        max_count=_16_BITS,
    ),
    # These are the counts that PopLibs' pipelined loops take. Its other loops are several times slower.
    VertexSpec(
        "vector",
        Kind.VECTOR,
        tuple((op, DType.HALF, DType.HALF) for op in (Op.ADD, ElementOp.SUBTRACT, Op.MUL)),
        alignment=Alignment(8, 8),
        max_count=4095,
        lengths_by_op=(
            (Op.ADD, Lengths(8, 2048)),
            (ElementOp.SUBTRACT, Lengths(8, 2048)),
            (Op.MUL, Lengths(4, 2044)),
        ),
        min_rows=2,
    ),
    # The types are those of the values. The indices are ints, and values that come with indices are floats.
    VertexSpec(
        "arg",
        Kind.ARG,
        tuple((op, dtype, DType.FLOAT) for op in (Op.MAX, Op.MIN) for dtype in FLOATS),
        max_count=_16_BITS,
    ),
)
"""The first rows stand in the order of `Kind`."""


CALIBRATIONS: dict[str, dict[str, Any]] = {
    # Only float input has assembly. Any other type runs a scalar C++ loop, which the estimator ignores.
    "single": {"signatures": reduce_signatures(_SUMS, [DType.FLOAT])},
    # The estimator starts at 5 cycles. With 29, it gives two adds that were timed on hardware exactly.
    "binary": {"extra_start_cycles": 24},
    # The length of a slice is a field of 14 bits.
    "regions": {"max_slice": (1 << 14) - 1},
}
"""The fields that a calibrated target changes in a row, where PopLibs' estimate is far under its own code."""


def relaxed(spec: VertexSpec) -> VertexSpec:
    """The row for a target that is not strict: only a strided vertex needs alignment, and log_add scales."""
    if spec.kind is Kind.STRIDED:
        return spec
    scaling_ops = _SCALING if spec.scaling_ops else ()
    return replace(spec, scaling_ops=scaling_ops, alignment=Alignment(), alignment_by_types=())
