"""The last steps before a half result, which may be done in half since nothing magnifies their rounding."""

from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...nodes.graph import in_order
from ...nodes.kinds import Input, Map, Node, Number
from .forms import Forms
from .norms import normalisation
from .softmaxes import softmax_of

_LEAST_NORMAL_HALF = 2.0**-14


def single_step(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for one step on exact halves. Its vertex rounds once, as a cast of the float would."""
    if not (rounded and forms.is_single_step(node)):
        return None
    return forms.by_type(node, forms.in_half(node), forms.exact(node))


def gain_and_bias(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for a half gain on a norm or a softmax, and for a half bias on a norm.

    Those values are within half's range whatever the data. A softmax gets no bias, since subtracting a label
    from a probability near 1 would cancel. Nor does a norm whose bias shares an input with its gain, since
    that bias may bring a product that has overflowed back into range.
    """
    if not (rounded and isinstance(node, Map) and forms.graph.has_half):
        return None
    for value, other in _operands(forms, node):
        is_gain = node.op is Op.MUL and (normalisation(value) or softmax_of(value))
        is_bias = node.op in (Op.ADD, ElementOp.SUBTRACT) and _is_scaled_norm(forms, value)
        if is_gain or (is_bias and not _shares_input_with_gain(forms, value, other)):
            half = other if isinstance(other, Number) else forms.exact(other)
            args = (forms.rounded(value), half) if value is node.args[0] else (half, forms.rounded(value))
            return forms.by_type(
                ("gain and bias", _norm_in(forms, value)), Map(node.op, args), forms.exact(node)
            )
    return None


def _operands(forms: Forms, node: Map) -> list[tuple[Node, Node]]:
    """Each operand of the step's own size, with the other one, if that is exact in half."""
    pairs = [node.args, node.args[::-1]] if len(node.args) == 2 else []
    return [
        (value, other) for value, other in pairs if value.size == node.size and _fits_half(forms, node, other)
    ]


def _fits_half(forms: Forms, node: Map, operand: Node) -> bool:
    if isinstance(operand, Number) and node.op is Op.MUL:
        return _LEAST_NORMAL_HALF <= abs(operand.value) <= 1 / _LEAST_NORMAL_HALF
    return forms.is_half(operand)


def _norm_in(forms: Forms, node: Node) -> Node:
    """The norm that the node multiplies by a gain, or else the node itself."""
    if isinstance(node, Map) and node.op is Op.MUL and not normalisation(node):
        return next((value for value, _ in _operands(forms, node) if normalisation(value)), node)
    return node


def _shares_input_with_gain(forms: Forms, scaled: Node, bias: Node) -> bool:
    norm = _norm_in(forms, scaled)
    if norm is scaled:
        return False
    behind_gain = set(in_order(arg for arg in scaled.args if arg is not norm))
    return any(isinstance(node, Input) and node in behind_gain for node in in_order([bias]))


def _is_scaled_norm(forms: Forms, node: Node) -> bool:
    return normalisation(_norm_in(forms, node)) is not None
