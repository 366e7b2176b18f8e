"""√(Σ x²). The sum stays in float, since it overflows half long before its root does."""

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ..composer import Composer
from ..methods import Method
from ..values import Statistic, Tensor


def squares(steps: Composer, x: Tensor) -> Statistic:
    """One reduction, and a root."""
    return steps.unary(ElementOp.SQRT, steps.reduce(Op.SQUARE_ADD, x, DType.FLOAT, result=True))


METHODS = (Method("squares", squares),)
