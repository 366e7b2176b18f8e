"""What the emitted `main` checks the device against: data, the reduction on the host, and a tolerance.

The data are a few small whole numbers times a power of two. Their sums and products are then exact or
nearly so in any order, and the tolerance can be tight enough for a lost input to show.
"""

import math
from collections.abc import Iterable

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ...problem.reduction import Reduction
from .literals import RANGES, identity, number

_LOG_ADD = "std::isinf({a}) ? {b} : std::max({a}, {b}) + std::log1p(std::exp(-std::fabs({a} - {b})))"
# How to take in x, the usual inputs, and the rare ones.
_OPS: dict[Op, tuple[str, tuple[int, ...], tuple[int, ...]]] = {
    Op.ADD: ("a + x", (-2, -1, 1, 2), (3, 5, 7)),
    Op.SQUARE_ADD: ("a + x * x", (-2, -1, 1, 2), (3, 5, 7)),
    Op.LOG_ADD: (_LOG_ADD.format(a="a", b="x"), (-12, -11, -10), (1, 2, 3)),
    Op.MUL: ("a * x", (-1, 1), (2, -2)),
    Op.MAX: ("std::max(a, x)", (-90, -80, -70), (-60, -7, 0, 11, 29, 50)),
    Op.MIN: ("std::min(a, x)", (90, 80, 70), (60, 7, 0, -11, -29, -50)),
    Op.LOGICAL_AND: ("double(a != 0 && x != 0)", (1,), (0,)),
    Op.LOGICAL_OR: ("double(a != 0 || x != 0)", (0,), (1,)),
}
_LARGEST_HALF_SUM = 8192


def trial_fields(problem: Reduction) -> dict[str, str]:
    """The fields of the C++ struct `Trial`, as source."""
    op, out, scale = problem.op, problem.out_dtype, abs(problem.scale or 1)
    combine, usual, rare = _OPS[op]
    if DType.UNSIGNED in (problem.dtype, out):
        lift = 100 if op in (Op.MAX, Op.MIN, Op.LOG_ADD) else 0
        usual, rare = (tuple(abs(value + lift) for value in values) for values in (usual, rare))

    # A sum of mixed signs grows with the root of its length. Halves must not overflow.
    power = 2 if op is Op.SQUARE_ADD else 1
    growth = 2.5 * problem.depth if power == 2 or min(usual) > 0 else 2 * math.sqrt(problem.depth)
    largest = growth * max(scale if out is DType.HALF else 0, 1 if problem.partials_type is DType.HALF else 0)
    unit = 1.0
    if op.accumulates and problem.dtype.floating and largest > _LARGEST_HALF_SUM:
        unit = 2.0 ** -min(math.ceil(math.log2(largest / _LARGEST_HALF_SUM) / power), 14)
    size = growth * unit**power * scale if op.accumulates else float(op is Op.LOG_ADD)

    # PopLibs' vertices take a log_add of halves in half, whatever they write.
    in_half = problem.partials_type is DType.HALF or (op is Op.LOG_ADD and problem.dtype is DType.HALF)
    rounding = 0.0 if not problem.partials_type.floating or not op.scales else 0.02 if in_half else 1e-5
    relative = rounding + {DType.HALF: 2e-3, DType.FLOAT: 1e-6}.get(out, 0)
    absolute = rounding * size
    if out is DType.HALF:
        absolute += 1e-7
    elif rounding > 0 and out in (DType.INT, DType.UNSIGNED):
        absolute += 1  # the last cast truncates
    old = " old" if problem.update else ""
    return {
        "reduced": _listed(str(axis in problem.axes).lower() for axis in range(len(problem.shape))),
        "identity": number(identity(op, problem.dtype, finite=False)),
        "combine": f"[](double a, double x) {{ return {combine}; }}",
        "finish": f"[](double a, double{old}) {{ {' '.join(_finish(problem))} }}",
        "usual": _listed(number(value * unit) for value in usual),
        "rare": _listed(number(value * unit) for value in rare),
        "relative": number(relative),
        "absolute": number(absolute),
        "largest": number(max(-RANGES[out][0], RANGES[out][1])),
    }


def _finish(problem: Reduction) -> list[str]:
    """Statements that scale `a`, update it and return it in the output's type."""
    logs, out = problem.op is Op.LOG_ADD, problem.out_dtype
    lines = [] if problem.scale is None else [f"a {'+' if logs else '*'}= {number(problem.scale)};"]
    if problem.update:
        lines.append(f"a = {_LOG_ADD.format(a='a', b='old')};" if logs else "a += old;")
    if out is DType.BOOL:
        return [*lines, "return double(a != 0);"]
    if out.floating:
        return [*lines, "return a;"]
    if problem.dtype.floating:
        return [*lines, f"a = std::max(a, {number(RANGES[out][0])});", "return a;"]
    return [*lines, f"return double({'int' if out is DType.INT else 'unsigned'}(std::int64_t(a)));"]


def _listed(items: Iterable[str]) -> str:
    return f"{{{', '.join(items)}}}"
