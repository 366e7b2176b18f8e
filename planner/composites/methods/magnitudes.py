"""The methods of |x|, and of the greatest |x|."""

from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...nodes.kinds import Map, Node, Reduce, binary, reduce, unary
from .forms import Forms
from .method import Method

ABS = Method("abs", "By the `abs` vertex, which takes one element at a time.")
NEGATE_MAX = Method(
    "negate-max", "|x| is max(x, −x), and both of those vertices take whole vectors.", after_arranging=True
)
MAX_AND_MIN = Method(
    "max-and-min",
    "The greater of max x and −min x, which are reduced side by side. No element needs its magnitude.",
)


def magnitude(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for |x|. One method serves all magnitudes in a graph."""
    match node:
        case Map(ElementOp.ABS, (source,)) if not rounded:
            return forms.by_method(ABS, _magnitudes(forms.exact(source)))
    return None


def greatest_magnitude(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for max |x|."""
    match node:
        case Reduce(Op.MAX, (Map(ElementOp.ABS, (source,)),), axes) if not rounded:
            x = forms.exact(source)
            ways = {method: reduce(Op.MAX, way, axes) for method, way in _magnitudes(x).items()}
            ways[MAX_AND_MIN] = binary(Op.MAX, reduce(Op.MAX, x, axes), reduce(Op.MIN, x, axes) * -1)
            return forms.by_method(node, ways)
    return None


def _magnitudes(x: Node) -> dict[Method, Node]:
    return {ABS: unary(ElementOp.ABS, x), NEGATE_MAX: binary(Op.MAX, x, x * -1)}
