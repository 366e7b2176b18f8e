"""The methods of Σ exp(x − max x) outside a softmax, as in a log-sum-exp or a cross-entropy."""

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...nodes import idioms
from ...nodes.kinds import Axes, Cast, Map, Node, Number, Reduce, Reshape, reduce, unary
from .forms import Forms
from .softmaxes import ONLINE, TWO_ROUNDS, OneRound, shift_of


def total(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for Σ exp(x − max x)."""
    if rounded or not (found := _summed_in(node)):
        return None
    source, axes = found
    two_rounds = forms.plainly_exact(node)
    in_half = forms.is_half(node.args[0])  # as fast math may have it
    if forms.is_half(source) and not in_half and _only_adds_its_logarithm(forms, node):
        # The square of exp(z / 2) is summed in float, and so underflows no sooner than it would matter there.
        roots = unary(ElementOp.EXP, idioms.shifted(forms.exact(source), axes) * 0.5)
        two_rounds = forms.by_type(found, reduce(Op.SQUARE_ADD, roots, axes, DType.FLOAT), two_rounds)
    online = OneRound.of(forms.exact(source) if in_half else forms.wide(source), axes)
    return forms.by_method(found, {TWO_ROUNDS: two_rounds, ONLINE: online.total})


def top(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for the maximum that such a sum subtracts. It goes by the sum's method."""
    match node:
        case Reduce(Op.MAX, (source,), axes) if not rounded:
            if idioms.sum_of_exponentials(source, axes) in forms.readers:
                x = forms.exact(source) if forms.graph.fast_math else forms.wide(source)
                ways = {TWO_ROUNDS: forms.plainly_exact(node), ONLINE: OneRound.of(x, axes).top}
                return forms.by_method((source, axes), ways)
    return None


def weighted_sum(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for Σ (x − max x) p of halves, which is Σ x p − max x Σ p.

    That spares the differences in float. The products are exact in float, and halves that differ at all do so
    by over 2⁻¹¹ of their size, so the two terms cannot cancel by much more than float has to spare.
    """
    if rounded or not (isinstance(node, Reduce) and node.op is Op.ADD and len(node.args) == 1):
        return None
    (product,) = node.args
    if not (isinstance(product, Map) and product.op is Op.MUL) or forms.is_half(product):
        return None
    for shifted, weights in (product.args, product.args[::-1]):
        found = shift_of(shifted)
        if not found or found[1] != node.axes or weights.shape != shifted.shape:
            continue
        if forms.is_half(found[0]) and forms.is_half(weights):
            products = reduce(Op.ADD, forms.wide(found[0]) * forms.wide(weights), node.axes, scale=node.scale)
            weight = reduce(Op.ADD, forms.exact(weights), node.axes, DType.FLOAT, node.scale)
            return forms.by_type(
                found, products - weight * forms.wide(shifted.args[1]), forms.plainly_exact(node)
            )
    return None


def _summed_in(node: Node) -> tuple[Node, Axes] | None:
    match node:
        case Reduce(Op.ADD, (Map(ElementOp.EXP, (shifted,)),)) if found := shift_of(shifted):
            return found if node is idioms.sum_of_exponentials(*found) else None
    return None


def _only_adds_its_logarithm(forms: Forms, node: Node) -> bool:
    """Whether the sum may be off by a half's rounding: its logarithm goes into a loss, and nowhere else.

    Subtracting a number or another such logarithm could cancel the part that is right.
    """
    graph = forms.graph
    if sum(_summed_in(one) is not None for one in graph.nodes) > 1:
        return False
    waiting = list(graph.readers[node])
    if not waiting or not all(isinstance(one, Map) and one.op is ElementOp.LOG for one in waiting):
        return False
    seen = set(waiting)
    while waiting:
        for reader in set(graph.readers[waiting.pop()]) - seen:
            if not _is_linear(reader) or reader.size > node.size:
                return False
            seen.add(reader)
            waiting.append(reader)
    return True


def _is_linear(node: Node) -> bool:
    match node:
        case Map(Op.ADD | ElementOp.SUBTRACT, (_, other)):
            return not isinstance(other, Number)
        case Map(Op.MUL, (_, Number())) | Reduce(Op.ADD) | Reshape() | Cast():
            return True
    return False
