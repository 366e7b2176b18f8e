"""(x − mean) / √(variance + epsilon). Over other axes, it is batch, group or instance normalisation."""

from dataclasses import replace

from ....vertices.specs import ElementOp
from ..composer import Composer
from ..methods import Method
from ..values import Statistic, Tensor
from .rms_norm import inverse_root, normalised, scaled
from .variance import ONE_PASS, centred, moments_in_one_pass, moments_of_parts, widened


def two_pass(steps: Composer, x: Tensor) -> Tensor:
    """Tiles share the mean, and then the squares of the differences from it."""
    x = centred(steps, x)
    return normalised(steps, x, x.dtype)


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
