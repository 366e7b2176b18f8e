"""With fast math, element-wise steps on halves stay in half where that suits data of moderate size.

A step stays in half if its values fit, and if no later step magnifies its rounding by much. Whether they fit
is judged for inputs of which any one reaches 256 while the others stay under 2.
"""

import math
from functools import lru_cache

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...nodes import idioms
from ...nodes.graph import Graph
from ...nodes.kinds import Cast, Constant, Input, Map, Node, Number, Reduce, Reshape
from .forms import Forms
from .norms import normalisation
from .softmaxes import shift_of, softmax_of

_LARGE, _USUAL = 256.0, 2.0
_MOST_IN_HALF = 2.0**14
_SPIKE = 8  # times the size that all the elements of a set may have
_MOST_OFFSET, _MOST_FACTOR = 16, 2.0**10  # of the numbers in a step
_MOST_INPUTS = 16  # that one step in half may depend on
_SHIFTS = (Op.ADD, ElementOp.SUBTRACT)
_STEADY = (*_SHIFTS, Op.MUL, Op.MAX, Op.MIN, ElementOp.ABS, ElementOp.SQUARE)

_Sizes = dict[Node | None, float]
"""How large a value gets if a certain input is large, and under `None` if none is."""


def idiom_in_half(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule by which later steps read a norm or a softmax of halves in its rounded form."""
    if rounded or not (forms.graph.fast_math and (normalisation(node) or softmax_of(node))):
        return None
    found = forms.by_rule(node, rounded=True) if node in _roundable(forms.graph) else None
    return found if found and found.dtype is DType.HALF else None


def in_half(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for any step on a half tensor. Before a half result, it need not fit."""
    if not (forms.graph.fast_math and isinstance(node, Map)) or normalisation(node):
        return None
    roundable = _roundable(forms.graph)
    x, other = node.args[0], node.args[-1]
    if not (rounded or node in roundable) or not _is_steady(node) or not _suits(node, other):
        return None
    if isinstance(other, Reduce) and idioms.mean_square(node, other.axes) in forms.readers:
        return None  # it is centred for a variance, whose methods choose its type
    is_statistic = other.size < node.size and other in roundable
    if forms.is_half(x) and (forms.is_half(other) or is_statistic or isinstance(other, Number)):
        return forms.in_half(node)
    return None


def _suits(node: Map, other: Node) -> bool:
    if not isinstance(other, Number):
        return True
    size = abs(other.value)
    return size <= _MOST_OFFSET if node.op is Op.ADD else 1 / _MOST_FACTOR <= size <= _MOST_FACTOR


def _is_steady(node: Map) -> bool:
    return node.op in _STEADY or (node.op is ElementOp.EXP and shift_of(node.args[0]) is not None)


@lru_cache(maxsize=16)
def _roundable(graph: Graph) -> frozenset[Node]:
    """The nodes that fit half, and whose rounding no later step magnifies."""
    sizes: dict[Node, _Sizes] = {}
    direct: dict[Node, frozenset[Node]] = {}  # the tensors that reach each node element by element
    for node in graph.nodes:
        sizes[node] = _sizes(node, [sizes[arg] for arg in node.args])
        if isinstance(node, Input | Reduce) or math.isinf(sizes[node][None]):
            direct[node] = frozenset([node])
        else:
            direct[node] = frozenset().union(*(direct[arg] for arg in node.args))
    # A float result as large as the input is asked for because half is not enough.
    exacting = {one for one in graph.results if one.dtype is not DType.HALF and one.size >= graph.lead.size}
    for node in reversed(graph.nodes):
        if node in exacting or not _passes_on_rounding(node, direct):
            exacting.update(node.args)
    fitting = {node for node in graph.nodes if max(sizes[node].values()) <= _MOST_IN_HALF}
    return frozenset(fitting - exacting)


def _passes_on_rounding(node: Node, direct: dict[Node, frozenset[Node]]) -> bool:
    """Whether a rounding of the node's arguments leaves its own error about as small."""
    match node:
        case Map(op, (one, other)) if op in _SHIFTS:
            return not (shift_of(node) or direct[one] & direct[other]) and _suits(node, other)
        case Map(ElementOp.SQRT | ElementOp.RSQRT | ElementOp.INVERSE | ElementOp.LOG, (radicand,)):
            total, offset = idioms.split_offset(radicand)
            return offset >= 0 and _is_positive_sum(total)
        case Map():
            return _is_steady(node)
        case Reduce(op):
            return op in (Op.ADD, Op.SQUARE_ADD, Op.MAX, Op.MIN)
    return isinstance(node, Cast | Reshape | Constant)


def _is_positive_sum(node: Node) -> bool:
    match node:
        case Reduce(Op.SQUARE_ADD) | Reduce(Op.ADD, (Map(ElementOp.EXP),)):
            return node.scale > 0
    return False


def _sizes(node: Node, args: list[_Sizes]) -> _Sizes:
    if isinstance(node, Input):
        return {None: _USUAL, node: _LARGE}
    large = {key for sizes in args for key in sizes} or {None}
    if len(large) > _MOST_INPUTS:
        return {None: math.inf}
    return {key: _size(node, [sizes.get(key, sizes[None]) for sizes in args]) for key in large}


def _size(node: Node, args: list[float]) -> float:
    """About the greatest magnitude of a node whose arguments have these."""
    if found := normalisation(node):
        return math.sqrt(math.prod(node.shape[axis] for axis in found[1]))
    match node:
        case Number(value) | Constant(_, value):
            return abs(value)
        case Map(Op.MUL) if softmax_of(node):
            return 1
        case Map(Op.MUL):
            return args[0] * args[1] if args[1] else 0
        case Map(Op.ADD | ElementOp.SUBTRACT):
            return sum(args)
        case Map(ElementOp.SQUARE):
            return args[0] * args[0]
        case Map(ElementOp.EXP, (shifted,)) if shift_of(shifted):
            return 1
        case Map(ElementOp.RSQRT, (Map(Op.ADD, (_, Number(epsilon))),)) if epsilon > 0:
            return 1 / math.sqrt(epsilon)
        case Reduce(Op.ADD, (summand,)):
            # The products of two tensors have both signs, and so mostly cancel.
            is_product = isinstance(summand, Map) and summand.op is Op.MUL and summand.args[1].size > 1
            growth = math.sqrt(node.depth) if is_product else node.depth
            return args[0] * abs(node.scale) * max(1, growth / _SPIKE)
        case Map(Op.MAX | Op.MIN | ElementOp.ABS) | Reduce(Op.MAX | Op.MIN) | Cast() | Reshape():
            return max(args)
    return math.inf
