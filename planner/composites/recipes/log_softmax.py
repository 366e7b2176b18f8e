"""x − log Σ exp(x), by the methods of a softmax."""

from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ..composer import Composer
from ..methods import Method
from ..values import Tensor
from .softmax import less_log_add, one_round, shifted, sum_of


def two_rounds(steps: Composer, x: Tensor) -> Tensor:
    """Tiles share the maximum, and then the sum."""
    x = shifted(steps, x)
    total = sum_of(steps, steps.unary(ElementOp.EXP, x))
    return steps.apply(ElementOp.SUBTRACT, x, steps.unary(ElementOp.LOG, total))


def online(steps: Composer, x: Tensor) -> Tensor:
    """Each tile uses its own maximum, and corrects its part after a single exchange."""
    if not steps.splits_sets:
        return two_rounds(steps, x)
    lowered, _, shift, total = one_round(steps, x)
    return steps.apply(
        Op.ADD, lowered, steps.binary(ElementOp.SUBTRACT, shift, steps.unary(ElementOp.LOG, total))
    )


_TWO_ROUNDS = Method("two-rounds", two_rounds)
METHODS = (
    _TWO_ROUNDS,
    _TWO_ROUNDS.after_moving_ends(),
    Method("online", online),
    Method("log-add", less_log_add),
)
