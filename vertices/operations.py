"""The operations that a reduction can apply, and the types each has vertices for."""

from enum import StrEnum

from .dtypes import DType
from .names import look_up


class Op(StrEnum):
    """A reduction's operation."""

    ADD = "add"
    SQUARE_ADD = "square_add"
    LOG_ADD = "log_add"
    MUL = "mul"
    MAX = "max"
    MIN = "min"
    LOGICAL_AND = "logical_and"
    LOGICAL_OR = "logical_or"

    @property
    def accumulates(self) -> bool:
        """Whether the vertices use the tile's accumulators."""
        return self in (Op.ADD, Op.SQUARE_ADD)

    @property
    def scales(self) -> bool:
        """Whether a schedule may scale the result and update an old one."""
        return self in (Op.ADD, Op.SQUARE_ADD, Op.LOG_ADD)

    @property
    def later(self) -> "Op":
        """The operation that combines partial results: `square_add` squares only once."""
        return Op.ADD if self is Op.SQUARE_ADD else self


_FLOATING = tuple((src, dst) for src in (DType.HALF, DType.FLOAT) for dst in (DType.HALF, DType.FLOAT))
_ARITHMETIC = (*_FLOATING, (DType.INT, DType.INT))
_ORDERED = tuple((t, t) for t in (DType.HALF, DType.FLOAT, DType.INT, DType.UNSIGNED))
_LOGICAL = ((DType.BOOL, DType.BOOL),)

TYPE_PAIRS: dict[Op, tuple[tuple[DType, DType], ...]] = {
    Op.ADD: _ARITHMETIC,
    Op.SQUARE_ADD: _ARITHMETIC,
    Op.LOG_ADD: _FLOATING,
    Op.MUL: _ARITHMETIC,
    Op.MAX: _ORDERED,
    Op.MIN: _ORDERED,
    Op.LOGICAL_AND: _LOGICAL,
    Op.LOGICAL_OR: _LOGICAL,
}
"""Per operation, the (type read, type written) pairs that PopLibs has reduce vertices for."""

_SPELLINGS = {
    Op.ADD: "sum plus",
    Op.SQUARE_ADD: "squareadd sum_square sumsquare sum_squares sum_of_squares sumsq",
    Op.LOG_ADD: "logadd logsumexp log_sum_exp logaddexp",
    Op.MUL: "prod product multiply",
    Op.MAX: "maximum amax",
    Op.MIN: "minimum amin",
    Op.LOGICAL_AND: "all and logicaland",
    Op.LOGICAL_OR: "any or logicalor",
}
_ALIASES = {alias: op for op, aliases in _SPELLINGS.items() for alias in aliases.split()}


def parse_op(value: object) -> Op:
    """The operation that `value` names, in any letter case.

    >>> parse_op("LogSumExp")
    <Op.LOG_ADD: 'log_add'>
    """
    return look_up("operation", value, Op, _ALIASES)


def require_types(op: Op, src: DType, dst: DType) -> None:
    """Raises `ValueError` unless a reduce vertex for `op` reads `src` and writes `dst`."""
    if (src, dst) not in TYPE_PAIRS[op]:
        there = ", ".join(f"{a} to {b}" for a, b in TYPE_PAIRS[op])
        raise ValueError(f"{op} has no vertex from {src} to {dst}; it has {there}")
