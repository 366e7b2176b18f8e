"""The usual expressions, each in the one form in which the methods recognise it."""

from ...vertices.operations import Op
from ...vertices.specs import ElementOp
from .kinds import Axes, Map, Node, Number, depth_of, reduce, unary


def mean(x: Node, axes: Axes) -> Node:
    """The mean of each set."""
    return reduce(Op.ADD, x, axes, scale=1 / depth_of(x, axes))


def mean_square(x: Node, axes: Axes) -> Node:
    """The mean of each set's squares."""
    return reduce(Op.SQUARE_ADD, x, axes, scale=1 / depth_of(x, axes))


def centred(x: Node, axes: Axes) -> Node:
    """x − mean."""
    return x - mean(x, axes)


def normalised(x: Node, axes: Axes, epsilon: float) -> Node:
    """x / √(mean of x² + epsilon)."""
    return x * unary(ElementOp.RSQRT, mean_square(x, axes) + epsilon)


def shifted(x: Node, axes: Axes) -> Node:
    """x − max x, of which no exponential overflows."""
    return x - reduce(Op.MAX, x, axes)


def sum_of_exponentials(x: Node, axes: Axes) -> Node:
    """Σ exp(x − max x)."""
    return reduce(Op.ADD, unary(ElementOp.EXP, shifted(x, axes)), axes)


def softmax(x: Node, axes: Axes) -> Node:
    """exp(x) / Σ exp(x)."""
    return unary(ElementOp.EXP, shifted(x, axes)) * unary(ElementOp.INVERSE, sum_of_exponentials(x, axes))


def log_softmax(x: Node, axes: Axes) -> Node:
    """x − log Σ exp(x)."""
    return shifted(x, axes) - unary(ElementOp.LOG, sum_of_exponentials(x, axes))


def split_offset(node: Node) -> tuple[Node, float]:
    """The node as a value plus a number, which may be 0."""
    match node:
        case Map(Op.ADD, (value, Number(offset))):
            return value, offset
    return node, 0.0
