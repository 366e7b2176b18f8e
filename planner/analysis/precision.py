"""How much of the result a plan's roundings can cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ...vertices.dtypes import LARGEST_HALF, DType
from ...vertices.operations import Op
from ...vertices.specs import REDUCING, ElementOp
from ..builder.program import Pass, Program
from ..kernels.calls import Calls
from ..problem.composite_ops import accuracy_lost
from ..problem.reduction import Reduction
from ..schedules.steps import OPS, Kind

_ROUNDOFF = {DType.HALF: 2.0**-11, DType.FLOAT: 2.0**-24}
_ACCUMULATOR_BITS = 128
_ROUNDINGS_IN_LOG_ADD = 4  # of one merge
_LARGEST_EXPONENT = 700  # of which the exponential is still a finite number
_RISKY_DEPTH = 32  # a chain this long of half roundings can cost over 1%
_EXACT_OPS = [OPS.index(op) for op in (Op.MAX, Op.MIN, ElementOp.ABS)]
_RELATIVE_TO = {
    Op.ADD: "the sum of the inputs' magnitudes",
    Op.SQUARE_ADD: "the result",
    Op.MUL: "the result",
    Op.LOG_ADD: "the largest magnitude among the inputs, the result and 1",
}


@dataclass(frozen=True)
class Precision:
    """At most `roundings` roundings lie between an input and its output. Unless a value overflows or
    underflows, they change the result by at most `error_bound` times `relative_to`.

    A composite has no `error_bound`: its differences and exponentials magnify errors as the data has it.
    """

    roundings: int
    error_bound: float | None
    relative_to: str


def precision_of(program: Program, rounds: int) -> Precision:
    """The precision of a program of so many rounds. Vertices compute in float, and round to store a half."""
    reduction = program.problem.reduction
    passes = program.passes[: math.ceil(len(program.passes) / rounds)]
    if program.problem.is_composite:
        return Precision(sum(_most_roundings(one.calls) for one in passes), None, "the result")
    if reduction.op in _RELATIVE_TO and reduction.partials_type.floating:
        chain = {DType.FLOAT: _float_roundings(reduction, passes), DType.HALF: _half_stores(program, passes)}
        counted = _counted_roundings(reduction, chain)
    else:
        chain = counted = _final_rounding(reduction)
    growth = sum(count * math.log1p(_ROUNDOFF[dtype]) for dtype, count in counted.items())
    error_bound = math.expm1(min(growth, _LARGEST_EXPONENT))
    return Precision(sum(chain.values()), error_bound, _RELATIVE_TO.get(reduction.op, "the result"))


def _float_roundings(reduction: Reduction, passes: Sequence[Pass]) -> int:
    """The longest chain of float operations from an input to its output."""
    fan_ins = (np.where(one.calls.kind == Kind.BINARY, 2, one.calls.partials).max() for one in passes)
    count = min(sum(int(fan_in) - 1 for fan_in in fan_ins), max(reduction.depth - 1, 0))
    squares = reduction.op is Op.SQUARE_ADD
    if squares:
        count += 1
    if reduction.scale is not None:
        count += 2
    if reduction.update:
        count += 1
    if not reduction.dtype.floating:  # an int may be rounded as it becomes a float, and then squared
        count += 2 if squares else 1
    return count


def _half_stores(program: Program, passes: Sequence[Pass]) -> int:
    """The passes that round a value to half. Fills and copies of halves do not."""
    is_half = np.array([dtype is DType.HALF for dtype in program.buffers])
    count = 0
    for calls in (one.calls for one in passes):
        exact = (calls.kind == Kind.FILL) | ((calls.kind == Kind.CAST) & is_half[calls.src])
        if is_half[calls.dst[~exact]].any():
            count += 1
    return count


def _counted_roundings(reduction: Reduction, chain: dict[DType, int]) -> dict[DType, int]:
    """The roundings in each type that the error is made of, given those of the longest chain."""
    if reduction.op is Op.LOG_ADD:
        return chain | {DType.FLOAT: _ROUNDINGS_IN_LOG_ADD * chain[DType.FLOAT]}
    if reduction.op is Op.MUL:  # every rounding counts in a product, not only those of one chain
        return {
            DType.FLOAT: reduction.depth * (1 if reduction.dtype.floating else 2),
            DType.HALF: reduction.depth if reduction.partials_type is DType.HALF else chain[DType.HALF],
        }
    return chain


def _final_rounding(reduction: Reduction) -> dict[DType, int]:
    """The roundings of a reduction whose arithmetic is exact. Only a cast from 32 bits can round."""
    source, result = reduction.dtype, reduction.out_dtype
    return {result: 1} if result.floating and result is not source and source.size == 4 else {}


def _most_roundings(calls: Calls) -> int:
    """The roundings in one pass of a composite: one for each value read, and two for a scale and a store."""
    exact = (calls.kind == Kind.FILL) | (np.isin(calls.op, _EXACT_OPS) & (calls.kind != Kind.CAST))
    each = np.where(np.isin(calls.kind, REDUCING), calls.partials + 2, 1)
    return int(each[~exact].max(initial=0))


def warnings_of(program: Program) -> tuple[str, ...]:
    """What the user should know before trusting the result."""
    problem = program.problem
    found = (
        None if problem.is_composite else _half_partials(problem.reduction),
        None if problem.is_composite else _scaled_int(problem.reduction),
        _wide_path(problem.target),
        _quick_method(problem.constraints.method),
    )
    return tuple(filter(None, found))


def _quick_method(method: str | None) -> str | None:
    loss = accuracy_lost(method)
    return loss and f"method {method} implies fast_math: {loss}"


def _wide_path(target: Target) -> str | None:
    if target.data_path_bits <= _ACCUMULATOR_BITS:
        return None
    return (
        f"a data path over {_ACCUMULATOR_BITS} bits gains little, since the accumulators hold 8 halves "
        "or 4 floats; the popops rule cuts pieces a whole vector wide, so it can even get slower"
    )


def _half_partials(reduction: Reduction) -> str | None:
    if (
        reduction.partials_type is not DType.HALF
        or reduction.op not in _RELATIVE_TO
        or reduction.depth <= _RISKY_DEPTH
    ):
        return None
    loss = f"half partials can lose the result: they keep 11 bits of {reduction.depth:,} inputs an output"
    if reduction.op.accumulates:
        terms = "squares" if reduction.op is Op.SQUARE_ADD else "inputs"
        loss += f", whose sum overflows once the {terms} average over {LARGEST_HALF / reduction.depth:.3g}"
    return f"{loss}; use float partials"


def _scaled_int(reduction: Reduction) -> str | None:
    scale = reduction.scale
    if reduction.partials_type.floating or scale is None or scale == math.trunc(scale):
        return None
    return (
        f"an int is scaled by the fraction {scale:g}, which PopLibs' vertices would truncate to "
        f"{math.trunc(scale)}; use a vertex of your own for this plan, or float partials"
    )
