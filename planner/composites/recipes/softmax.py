"""exp(x) / Σ exp(x). Some maximum is subtracted first, so that no exponential overflows."""

import numpy as np

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ..composer import Composer
from ..methods import Method
from ..values import Statistic, Tensor

_LOWEST = {DType.HALF: float(np.finfo(np.float16).min), DType.FLOAT: float(np.finfo(np.float32).min)}
_SAFE_DEPTH = 1 << 15  # so many exponentials, each at most 1, add up to a number that fits in half
_LONGEST_IN_HALF = 1 << 18  # so many exponentials that underflow lose under 1% of their sum


def widened(steps: Composer, x: Tensor) -> Tensor:
    """x in the type of its exponentials. In half, each may lose 3e-8, and in a long set that adds up."""
    too_long = steps.depth > _LONGEST_IN_HALF and not steps.reduction.fast_math
    return steps.cast(x, DType.FLOAT if too_long else steps.dtype)


def shifted(steps: Composer, x: Tensor) -> Tensor:
    """x − max x."""
    x = widened(steps, x)
    return steps.apply(ElementOp.SUBTRACT, x, steps.reduce(Op.MAX, x))


def sum_of(steps: Composer, exponentials: Tensor) -> Statistic:
    """Their sum, which is accumulated in float."""
    return steps.reduce(Op.ADD, exponentials, None if steps.depth <= _SAFE_DEPTH else DType.FLOAT)


def two_rounds(steps: Composer, x: Tensor) -> Tensor:
    """Tiles share the maximum, and then the sum."""
    exponentials = steps.unary(ElementOp.EXP, shifted(steps, x))
    return steps.apply(Op.MUL, exponentials, steps.inverse(sum_of(steps, exponentials)))


def one_round(steps: Composer, x: Tensor) -> tuple[Tensor, Tensor, Statistic, Statistic]:
    """With m a tile's maximum and M the set's: x − m, exp(x − m), m − M, and the set's Σ exp(x − M)."""
    x = widened(steps, x)
    own = steps.reduce_on_tiles(Op.MAX, x)
    own = steps.binary(Op.MAX, own, steps.constant(own, _LOWEST[x.dtype]))  # a tile's part may be all −inf
    lowered = steps.apply(ElementOp.SUBTRACT, x, own)
    exponentials, own = steps.unary(ElementOp.EXP, lowered), steps.cast(own, DType.FLOAT)
    maxima, sums = steps.gather(own, steps.reduce_on_tiles(Op.ADD, exponentials, DType.FLOAT))
    top = steps.reduce_on_tiles(Op.MAX, maxima)
    weights = steps.unary(ElementOp.EXP, steps.apply(ElementOp.SUBTRACT, maxima, top))
    total = steps.reduce_on_tiles(Op.ADD, steps.binary(Op.MUL, sums, weights))
    return lowered, exponentials, steps.binary(ElementOp.SUBTRACT, own, top), total


def online(steps: Composer, x: Tensor) -> Tensor:
    """Each tile uses its own maximum, and rescales its part after a single exchange."""
    if not steps.splits_sets:
        return two_rounds(steps, x)
    _, exponentials, shift, total = one_round(steps, x)
    factor = steps.binary(ElementOp.DIVIDE, steps.unary(ElementOp.EXP, shift), total)
    return steps.apply(Op.MUL, exponentials, factor)


def less_log_add(steps: Composer, x: Tensor) -> Tensor:
    """x − log Σ exp(x), in float: half could not hold the logarithm closely enough."""
    logarithm = steps.reduce(Op.LOG_ADD, x, DType.FLOAT)
    return steps.apply(ElementOp.SUBTRACT, steps.cast(x, DType.FLOAT), logarithm)


def log_add(steps: Composer, x: Tensor) -> Tensor:
    """One reduction, by the slow `log_add` vertices."""
    return steps.unary(ElementOp.EXP, less_log_add(steps, x))


_TWO_ROUNDS = Method("two-rounds", two_rounds)
METHODS = (
    _TWO_ROUNDS,
    _TWO_ROUNDS.after_moving_ends(),
    Method("online", online),
    Method("log-add", log_add),
)
