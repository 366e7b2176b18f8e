"""The mean of (x − mean)². A layer norm starts from the same moments."""

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...problem.reduction import Reduction
from ..composer import Composer
from ..methods import Method
from ..reductions import Aggregate
from ..values import Statistic, Tensor

# The elements of a short set may, by chance, lie so close together that a small error in the mean shows.
_LEAST_FOR_HALF_MEAN = 32
_LEAST_FOR_ONE_PASS = 8
_LARGEST_HALF = 65_504


def widened(steps: Composer, x: Tensor) -> Tensor:
    """x in a type from which its mean may simply be subtracted. Only fast math rounds a mean to half."""
    return steps.cast(x, steps.dtype if steps.reduction.fast_math and suits_half(steps) else DType.FLOAT)


def suits_half(steps: Composer) -> bool:
    """Whether the elements are worked on in half."""
    return steps.dtype is DType.HALF and steps.depth >= _LEAST_FOR_HALF_MEAN


def roughly_centred(steps: Composer, x: Tensor, halve: bool) -> tuple[Tensor, Statistic]:
    """Half x less its mean rounded to half, and what that rounding left of the mean, in float.

    The variance is the mean of the squared differences, less the square of the remainder. That cannot
    cancel: no element is nearer to the mean than the rounded mean is, so the square is at most the variance.
    With `halve`, x is first divided by 2, so that no difference overflows.
    """
    mean, rounded_mean = steps.reduce_in_both_types(Op.ADD, x, (0.5 if halve else 1) / steps.depth)
    differences = steps.apply(ElementOp.SUBTRACT, steps.times(x, 0.5) if halve else x, rounded_mean)
    return differences, steps.accumulate(mean, Op.ADD, rounded_mean, -1)


def centred(steps: Composer, x: Tensor) -> Tensor:
    """x − mean."""
    wide = widened(steps, x)
    return steps.apply(ElementOp.SUBTRACT, wide, steps.reduce(Op.ADD, x, wide.dtype, 1 / steps.depth))


def two_pass(steps: Composer, x: Tensor) -> Statistic:
    """Tiles share the mean, and then the squares of the differences from it."""
    if suits_half(steps) and not steps.reduction.fast_math:
        return in_half(steps, x)
    return steps.reduce(
        Op.SQUARE_ADD, centred(steps, x), steps.reduction.out_dtype, 1 / steps.depth, result=True
    )


def in_half(steps: Composer, x: Tensor) -> Statistic:
    """Centres on the rounded mean, and corrects for that."""
    # In a shorter set, a difference that overflows half means that the variance does too.
    halve = steps.depth > _LARGEST_HALF
    differences, remainder = roughly_centred(steps, x, halve)
    times = 4 if halve else 1
    power = steps.reduce(Op.SQUARE_ADD, differences, DType.HALF, times / steps.depth)
    return less_square(steps, power, remainder, times)


def less_square(steps: Composer, power: Statistic, mean: Statistic, times: int = 1) -> Statistic:
    """`power` less so many `times` the square of the mean. Rounding must not take it under 0."""
    if steps.choose("separate_updates"):
        square = steps.cast(steps.binary(Op.MUL, mean, mean), power.dtype, times)
        return steps.binary(ElementOp.SUBTRACT, steps.binary(Op.MAX, power, square), square)
    return steps.unary(ElementOp.ABS, steps.accumulate(power, Op.SQUARE_ADD, mean, -times))


def moments_in_one_pass(steps: Composer, x: Tensor, result: bool = False) -> tuple[Statistic, Statistic]:
    """The mean and the variance, from Σx and Σx², which travel together in float."""
    means = (Aggregate(op, DType.FLOAT, 1 / steps.depth) for op in (Op.ADD, Op.SQUARE_ADD))
    mean, power = steps.reduce_together(x, *means, result=result)
    return mean, less_square(steps, power, mean)


def moments_of_parts(steps: Composer, x: Tensor, result: bool = False) -> tuple[Statistic, Statistic]:
    """The mean and the variance, from the count, mean and Σ(x − mean)² of each tile's part of a set."""
    count, wide = steps.counts(x), widened(steps, x)
    own = steps.binary(ElementOp.DIVIDE, steps.reduce_on_tiles(Op.ADD, x, DType.FLOAT), count)
    within = steps.reduce_on_tiles(Op.SQUARE_ADD, steps.apply(ElementOp.SUBTRACT, wide, own), DType.FLOAT)
    counts, means, withins = steps.gather(count, own, within, result=result)
    mean = steps.reduce_on_tiles(Op.ADD, steps.binary(Op.MUL, counts, means), scale=1 / steps.depth)
    offsets = steps.apply(ElementOp.SUBTRACT, means, mean)
    betweens = steps.binary(Op.MUL, counts, steps.binary(Op.MUL, offsets, offsets))
    return mean, steps.reduce_on_tiles(Op.ADD, steps.binary(Op.ADD, withins, betweens), scale=1 / steps.depth)


def local_moments(steps: Composer, x: Tensor) -> Statistic:
    """Two passes on each tile, and a single exchange."""
    return moments_of_parts(steps, x, result=True)[1] if steps.splits_sets else two_pass(steps, x)


def _too_short(reduction: Reduction) -> str | None:
    if reduction.depth >= _LEAST_FOR_ONE_PASS:
        return None
    return f"one pass cancels on sets of fewer than {_LEAST_FOR_ONE_PASS} elements"


TWO_PASS = Method("two-pass", two_pass)
ONE_PASS = Method("one-pass", lambda steps, x: moments_in_one_pass(steps, x, result=True)[1], _too_short)
METHODS = (
    TWO_PASS,
    ONE_PASS,
    TWO_PASS.after_moving_ends(),
    Method("local-moments", local_moments),
)
