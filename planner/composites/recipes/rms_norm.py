"""x / √(mean of x² + epsilon). The squares are summed in float, since half would overflow."""

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ..composer import Composer
from ..methods import Method
from ..values import Statistic, Tensor

_LEAST_HALF_EPSILON = 65_504.0**-2  # below it, 1 / √epsilon overflows half


def inverse_root(steps: Composer, power: Statistic, dtype: DType, times: int = 1) -> list[Statistic]:
    """Factors whose product is 1 / √(`power` / `times` + epsilon): one, or two if it may overflow half."""
    epsilon = steps.reduction.epsilon or 0
    factor, copies = steps.unary(ElementOp.RSQRT, steps.plus(power, times * epsilon)), 1
    if dtype is DType.HALF and epsilon < _LEAST_HALF_EPSILON:
        factor, copies = steps.unary(ElementOp.SQRT, factor), 2
    return [factor if times == 1 else steps.cast(factor, dtype, times ** (0.5 / copies))] * copies


def scaled(steps: Composer, x: Tensor, factors: list[Statistic]) -> Tensor:
    """x times each of the factors."""
    for factor in factors:
        x = steps.apply(Op.MUL, x, factor)
    return x


def normalised(steps: Composer, x: Tensor, dtype: DType) -> Tensor:
    """x over its root mean square, in `dtype`."""
    times = steps.depth if dtype is DType.HALF and steps.choose("late_scale") else 1
    power = steps.reduce(Op.SQUARE_ADD, x, DType.FLOAT, times / steps.depth)
    return scaled(steps, steps.cast(x, dtype), steps.spread(dtype, *inverse_root(steps, power, dtype, times)))


def squares(steps: Composer, x: Tensor) -> Tensor:
    """One sum of squares, in float."""
    root_fits = (steps.reduction.epsilon or 0) >= _LEAST_HALF_EPSILON**2 or steps.reduction.fast_math
    return normalised(steps, x, steps.dtype if root_fits else DType.FLOAT)


_SQUARES = Method("squares", squares)
METHODS = (_SQUARES, _SQUARES.after_moving_ends())
