"""Σ |x|."""

from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ..composer import Composer
from ..methods import Method
from ..values import Statistic, Tensor


def absolute(steps: Composer, x: Tensor) -> Statistic:
    """By the `abs` vertex, which takes one element at a time."""
    return steps.reduce(Op.ADD, steps.unary(ElementOp.ABS, x), steps.reduction.out_dtype, result=True)


def negate_max(steps: Composer, x: Tensor) -> Statistic:
    """|x| is max(x, −x), and both of those vertices take whole vectors."""
    magnitudes = steps.binary(Op.MAX, x, steps.negative(x))
    return steps.reduce(Op.ADD, magnitudes, steps.reduction.out_dtype, result=True)


_NEGATE_MAX = Method("negate-max", negate_max)
METHODS = (Method("abs", absolute), _NEGATE_MAX, _NEGATE_MAX.after_moving_ends())
