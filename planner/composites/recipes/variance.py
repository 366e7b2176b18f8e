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


def widened(steps: Composer, x: Tensor) -> Tensor:
    """x in the type in which its mean may be subtracted."""
    return steps.cast(x, steps.dtype if steps.depth >= _LEAST_FOR_HALF_MEAN else DType.FLOAT)


def centred(steps: Composer, x: Tensor) -> Tensor:
    """x − mean."""
    wide = widened(steps, x)
    return steps.apply(ElementOp.SUBTRACT, wide, steps.reduce(Op.ADD, x, wide.dtype, 1 / steps.depth))


def two_pass(steps: Composer, x: Tensor) -> Statistic:
    """Tiles share the mean, and then the squares of the differences from it."""
    return steps.reduce(
        Op.SQUARE_ADD, centred(steps, x), steps.reduction.out_dtype, 1 / steps.depth, result=True
    )


def moments_in_one_pass(steps: Composer, x: Tensor, result: bool = False) -> tuple[Statistic, Statistic]:
    """The mean and the variance, from Σx and Σx², which travel together in float."""
    means = (Aggregate(op, DType.FLOAT, 1 / steps.depth) for op in (Op.ADD, Op.SQUARE_ADD))
    mean, power = steps.reduce_together(x, *means, result=result)
    square = steps.binary(Op.MUL, mean, mean)
    power = steps.binary(Op.MAX, power, square)  # or rounding could make the variance of flat data negative
    return mean, steps.binary(ElementOp.SUBTRACT, power, square)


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


def _cancels(reduction: Reduction) -> str | None:
    if reduction.dtype is DType.HALF:
        return None
    return (
        "it cancels on float input that is far off centre: "
        "the variance keeps no digit once the mean is some 4,000 standard deviations"
    )


TWO_PASS = Method("two-pass", two_pass)
ONE_PASS = Method(
    "one-pass", lambda steps, x: moments_in_one_pass(steps, x, result=True)[1], _too_short, _cancels
)
METHODS = (
    TWO_PASS,
    ONE_PASS,
    TWO_PASS.after_moving_ends(),
    Method("local-moments", local_moments),
)
