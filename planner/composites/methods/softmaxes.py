"""The methods of exp(x) / Σ exp(x) and of its logarithm. Each first subtracts some maximum."""

from dataclasses import dataclass

import numpy as np

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...nodes import idioms
from ...nodes.kinds import Axes, Constant, Gather, Map, Node, Reduce, binary, cast, depth_of, reduce, unary
from .forms import Forms
from .method import Method

TWO_ROUNDS = Method("two-rounds", "Tiles share the maximum, and then the sum.", after_arranging=True)
ONLINE = Method(
    "online",
    "Each tile uses its own maximum, and corrects its part after a single exchange.",
    for_split_sets=True,
)
LOG_ADD = Method("log-add", "One reduction, by the slow `log_add` vertices.")

_LOWEST = {DType.HALF: float(np.finfo(np.float16).min), DType.FLOAT: float(np.finfo(np.float32).min)}
_LONGEST_HALF_SUM = 1 << 15  # so many exponentials, each at most 1, add up to a number that fits in half
LONGEST_IN_HALF = 1 << 18  # so many exponentials that underflow half lose under 1% of their sum


def shift_of(node: Node) -> tuple[Node, Axes] | None:
    """The x and the axes of a node that is x − max x."""
    match node:
        case Map(ElementOp.SUBTRACT, (x, Reduce(axes=axes) as top)) if top.args == (x,):
            return (x, axes) if node is idioms.shifted(x, axes) else None
    return None


def softmax_of(node: Node) -> tuple[Node, Axes] | None:
    """The x and the axes of a node that is a softmax."""
    match node:
        case Map(Op.MUL, (Map(ElementOp.EXP, (shifted,)), _)) if found := shift_of(shifted):
            return found if node is idioms.softmax(*found) else None
    return None


def softmax(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for exp(x) / Σ exp(x)."""
    if not (found := softmax_of(node)):
        return None
    source, axes = found
    x = _elements(forms, source, axes, rounded)
    exponentials = unary(ElementOp.EXP, idioms.shifted(x, axes))
    inverse = unary(ElementOp.INVERSE, _sum_of(exponentials, axes))
    own = OneRound.of(x, axes)
    ways = {
        TWO_ROUNDS: exponentials * cast(inverse, x.dtype),
        ONLINE: own.exponentials * cast(unary(ElementOp.INVERSE, own.relative_total), x.dtype),
        LOG_ADD: unary(ElementOp.EXP, _less_log_add(forms.exact(source), axes)),
    }
    return forms.by_method(("softmax", source, axes), ways)


def log_softmax(forms: Forms, node: Node, rounded: bool) -> Node | None:
    """The rule for x − log Σ exp(x)."""
    found = shift_of(node.args[0]) if isinstance(node, Map) else None
    if not found or node is not idioms.log_softmax(*found):
        return None
    source, axes = found
    x = _elements(forms, source, axes, rounded)
    shifted = idioms.shifted(x, axes)
    logarithm = unary(ElementOp.LOG, _sum_of(unary(ElementOp.EXP, shifted), axes))
    own = OneRound.of(x, axes)
    ways = {
        TWO_ROUNDS: shifted - cast(logarithm, x.dtype),
        ONLINE: own.shifted + cast(own.shift - unary(ElementOp.LOG, own.total), x.dtype),
        LOG_ADD: _less_log_add(forms.exact(source), axes),
    }
    return forms.by_method(("softmax", source, axes), ways)


def _elements(forms: Forms, source: Node, axes: Axes, rounded: bool) -> Node:
    """The input, in the type of its exponentials. In half each may lose 3e-8, which adds up in a long set."""
    short_enough = depth_of(source, axes) <= LONGEST_IN_HALF or forms.graph.fast_math
    return forms.exact(source) if rounded and short_enough else forms.wide(source)


def _sum_of(exponentials: Node, axes: Axes) -> Node:
    """Their sum. It is accumulated in float, and stored in their own type if it must fit."""
    fits = depth_of(exponentials, axes) <= _LONGEST_HALF_SUM
    return reduce(Op.ADD, exponentials, axes, exponentials.dtype if fits else DType.FLOAT)


def _less_log_add(x: Node, axes: Axes) -> Node:
    """x − log Σ exp(x), in float: half could not hold the logarithm closely enough."""
    return cast(x, DType.FLOAT) - reduce(Op.LOG_ADD, x, axes, DType.FLOAT)


@dataclass(frozen=True)
class OneRound:
    """The values of the online method, where m is a tile's own maximum and M is the set's."""

    shifted: Node
    """x − m"""
    exponentials: Node
    """exp(x − m)"""
    top: Node
    """M, in float"""
    shift: Node
    """m − M, in float"""
    total: Node
    """The set's Σ exp(x − M), in float"""
    relative_total: Node
    """The set's Σ exp(x − m), in float. It overflows only where the tile's share of that is under 10⁻³⁸."""

    @classmethod
    def of(cls, x: Node, axes: Axes) -> "OneRound":
        """The values for these sets."""
        own = reduce(Op.MAX, x, axes, on_tiles=True)
        own = binary(Op.MAX, own, Constant((own,), _LOWEST[x.dtype]))  # a tile's part may be all −inf
        exponentials = unary(ElementOp.EXP, x - own)
        maxima = Gather((cast(own, DType.FLOAT),), x.shape, axes)
        sums = Gather((reduce(Op.ADD, exponentials, axes, DType.FLOAT, on_tiles=True),), x.shape, axes)
        top = reduce(Op.MAX, maxima, axes, on_tiles=True)
        total = reduce(Op.ADD, sums * unary(ElementOp.EXP, maxima - top), axes, on_tiles=True)
        wide = cast(own, DType.FLOAT)
        relative_total = reduce(Op.ADD, sums * unary(ElementOp.EXP, maxima - wide), axes, on_tiles=True)
        return cls(x - own, exponentials, top, wide - top, total, relative_total)
