"""(x − mean) / √(variance + epsilon). Over other axes, it is batch, group or instance normalisation."""

from dataclasses import replace

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ..composer import Composer
from ..methods import Method
from ..values import Statistic, Tensor
from .rms_norm import inverse_root, normalised, scaled
from .variance import (
    ONE_PASS,
    centred,
    moments_in_one_pass,
    moments_of_parts,
    roughly_centred,
    suits_half,
    widened,
)

_LEAST_EPSILON_IN_HALF = 2.0**-28  # under it, dividing by its root would show the least step of a half


def two_pass(steps: Composer, x: Tensor) -> Tensor:
    """Tiles share the mean, and then the squares of the differences from it."""
    epsilon = steps.reduction.epsilon or 0
    if suits_half(steps) and not steps.reduction.fast_math and epsilon >= _LEAST_EPSILON_IN_HALF:
        return in_half(steps, x, epsilon)
    x = centred(steps, x)
    return normalised(steps, x, x.dtype)


def in_half(steps: Composer, x: Tensor, epsilon: float) -> Tensor:
    """Subtracts the mean in two parts, each a half. It works on x / 2, which quarters the variance."""
    differences, remainder = roughly_centred(steps, x, halve=True)
    square = steps.unary(ElementOp.SQUARE, remainder)
    power = steps.reduce(Op.SQUARE_ADD, differences, DType.FLOAT, 1 / steps.depth)
    power = steps.binary(Op.MAX, power, square)  # or rounding could leave the variance of flat data under 0
    power = steps.binary(ElementOp.SUBTRACT, power, steps.plus(square, -epsilon / 4))
    remainder, factor = steps.spread(DType.HALF, remainder, steps.unary(ElementOp.RSQRT, power))
    return steps.apply(Op.MUL, steps.apply(ElementOp.SUBTRACT, differences, remainder), factor)


def standardised(steps: Composer, x: Tensor, mean: Statistic, variance: Statistic) -> Tensor:
    """The result, given both moments."""
    x = widened(steps, x)
    mean, *factors = steps.spread(x.dtype, mean, *inverse_root(steps, variance, x.dtype))
    return scaled(steps, steps.apply(ElementOp.SUBTRACT, x, mean), factors)


def one_pass(steps: Composer, x: Tensor) -> Tensor:
    """Σx and Σx² travel together."""
    return standardised(steps, x, *moments_in_one_pass(steps, x))


def local_moments(steps: Composer, x: Tensor) -> Tensor:
    """Two passes on each tile, and a single exchange."""
    return standardised(steps, x, *moments_of_parts(steps, x)) if steps.splits_sets else two_pass(steps, x)


_PLAIN = Method("two-pass", two_pass), replace(ONE_PASS, recipe=one_pass)
METHODS = (
    *_PLAIN,
    *(method.after_moving_ends() for method in _PLAIN),
    Method("local-moments", local_moments),
)
