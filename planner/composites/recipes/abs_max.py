"""The greatest |x|."""

from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ..composer import Composer
from ..methods import Method
from ..reductions import Aggregate
from ..values import Statistic, Tensor


def absolute(steps: Composer, x: Tensor) -> Statistic:
    """By the `abs` vertex, which takes one element at a time."""
    return steps.reduce(Op.MAX, steps.unary(ElementOp.ABS, x), result=True)


def negate_max(steps: Composer, x: Tensor) -> Statistic:
    """|x| is max(x, −x), and both of those vertices take whole vectors."""
    return steps.reduce(Op.MAX, steps.binary(Op.MAX, x, steps.negative(x)), result=True)


def max_and_min(steps: Composer, x: Tensor) -> Statistic:
    """The greater of max x and −min x, which are reduced side by side. No element needs its magnitude."""
    highest, lowest = steps.reduce_together(
        x, Aggregate(Op.MAX, x.dtype), Aggregate(Op.MIN, x.dtype), result=True
    )
    return steps.binary(Op.MAX, highest, steps.negative(lowest))


METHODS = (Method("abs", absolute), Method("negate-max", negate_max), Method("max-and-min", max_and_min))
