"""Sums of squares, and dividing by their root. The sum is in float, since it overflows half early."""

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...nodes import idioms
from ...nodes.kinds import Axes, Map, Node, Reduce, cast, depth_of, reduce, unary
from .forms import Forms
from .method import Method

SQUARES = Method("squares", "One sum of squares, in float.", after_arranging=True)

_LEAST_HALF_EPSILON = 65_504.0**-2  # below it, 1 / √epsilon overflows half


def sum_of_squares(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for Σ x², which has a single method."""
    if rounded or not (isinstance(node, Reduce) and node.op is Op.SQUARE_ADD):
        return None
    return forms.by_method(SQUARES, {SQUARES: forms.plainly_exact(node)})


def normalisation(node: Node) -> tuple[Node, Axes, float] | None:
    """The x, the axes and the epsilon of a node that is x / √(mean of x² + epsilon)."""
    match node:
        case Map(Op.MUL, (x, Map(ElementOp.RSQRT, (radicand,)))):
            power, epsilon = idioms.split_offset(radicand)
            if isinstance(power, Reduce) and epsilon >= 0 and power.args == (x,):
                return (x, power.axes, epsilon) if node is idioms.normalised(x, power.axes, epsilon) else None
    return None


def rms_norm(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for half x / √(mean of x² + epsilon), which multiplies in half."""
    if not rounded or not (found := normalisation(node)):
        return None
    source, axes, epsilon = found
    root_fits = epsilon >= _LEAST_HALF_EPSILON**2 or forms.graph.fast_math
    if not (root_fits and forms.is_half(source)):
        return None
    return forms.by_method(SQUARES, {SQUARES: normalised_in_half(forms.exact(source), axes, epsilon)})


def normalised_in_half(x: Node, axes: Axes, epsilon: float) -> Node:
    """Half x over its root mean square."""
    return over_root(x, reduce(Op.SQUARE_ADD, x, axes, DType.FLOAT, 1 / depth_of(x, axes)), epsilon)


def over_root(x: Node, power: Node, epsilon: float) -> Node:
    """Half x / √(`power` + epsilon). A factor that may overflow half is applied as its root, twice."""
    factor = unary(ElementOp.RSQRT, power + epsilon)
    if epsilon >= _LEAST_HALF_EPSILON:
        return x * cast(factor, DType.HALF)
    root = cast(unary(ElementOp.SQRT, factor), DType.HALF)
    return x * root * root
