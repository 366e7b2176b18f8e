"""Rewrites of a recipe that keep its method, and trade one kind of step for another.

Whether one pays depends on which workers are idle in which pass, so the search counts each exactly. A new
tuning is a rule, a row in `REWRITES`, and a field of `Choices`.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from ...model.target import Target
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp, Kind
from ..nodes.graph import in_order, reader_counts, rewritten, with_args
from ..nodes.idioms import split_offset
from ..nodes.kinds import Cast, Constant, Gather, Map, Node, Number, Reduce, Update, binary, cast, unary

Results = tuple[Node, ...]
"""A recipe, given by the nodes of its results."""


def with_late_scale(results: Results) -> Results:
    """1 / √(s × Σ + epsilon) is 1 / √(Σ + epsilon / s) times 1 / √s, which the cast to half can apply."""

    def rule(node: Node) -> Node | None:
        match node:
            case Cast((Map(ElementOp.RSQRT, (radicand,)),), DType.HALF, 1):
                total, epsilon = split_offset(radicand)
                if isinstance(total, Reduce) and total.scale != 1 and total.scale > 0:
                    factor = unary(ElementOp.RSQRT, replace(total, scale=1.0) + epsilon / total.scale)
                    return Cast((factor,), DType.HALF, total.scale**-0.5)
        return None

    return rewritten(results, rule)


def with_sums_finished_twice(results: Results) -> Results:
    """A float sum that is also wanted in half is finished in both types."""
    readers = reader_counts(results)
    twice = {
        node.args[0]
        for node in readers
        if isinstance(node, Cast) and node.dtype is DType.HALF and node.scale == 1
        if isinstance(node.args[0], Reduce) and not node.args[0].on_tiles and readers[node.args[0]] > 1
    }

    def rule(node: Node) -> Node | None:
        match node:
            case Cast((Reduce() as total,), DType.HALF, 1) if total in twice:
                return replace(total, dtype=DType.HALF)
        return None

    return rewritten(results, rule)


def with_separate_updates(results: Results) -> Results:
    """Each update becomes element-wise steps."""

    def less_square_plus_offset(node: Node) -> Node | None:
        """The offset is added while the square is taken, which saves a pass."""
        variance, offset = split_offset(node)
        match variance:
            case Map(ElementOp.ABS, (Update(Op.SQUARE_ADD, (power, root), scale),)) if scale < 0 < offset:
                square = _scaled(root * root, power.dtype, -scale)
                return binary(Op.MAX, (power + offset) - square, Constant((power,), offset))
        return None

    def less_square(node: Node) -> Node | None:
        match node:
            case Map(ElementOp.ABS, (Update(Op.SQUARE_ADD, (power, root), scale),)) if scale < 0:
                square = _scaled(root * root, power.dtype, -scale)
                return binary(Op.MAX, power, square) - square
        return None

    def update(node: Node) -> Node | None:
        return _separate(node) if isinstance(node, Update) else None

    return functools.reduce(rewritten, (less_square_plus_offset, less_square, update), results)


def _separate(update: Update) -> Node:
    total, term = (cast(arg, DType.FLOAT) for arg in update.args)
    if update.op is Op.SQUARE_ADD:
        term = unary(ElementOp.SQUARE, term)
    term = _scaled(term, DType.FLOAT, abs(update.scale))
    return cast(total + term if update.scale > 0 else total - term, update.dtype)


def _scaled(x: Node, dtype: DType, scale: float) -> Node:
    return cast(x, dtype) if scale == 1 else Cast((x,), dtype, scale)


def with_constant_vectors(results: Results) -> Results:
    """The quick binary vertex reads a statistic's constant from memory, where idle workers have put it."""
    sizes = [node.size for node in in_order(results) if not isinstance(node, Number)]
    largest = max(sizes)
    all_statistics = min(sizes) == largest  # each set is a single element

    def rule(node: Node) -> Node | None:
        if node.size >= largest and not all_statistics:
            return None
        match node:
            case Map(Op.ADD, (x, Number(offset))) if not isinstance(x, Constant):
                return x + Constant((x,), offset)
            case Map(Op.MUL, (x, Number(-1))):
                return Constant((x,), 0.0) - x
            case Map(ElementOp.ABS, (Update() as x,)):  # it only keeps a variance from falling under 0
                return binary(Op.MAX, x, Constant((x,), 0.0))
            case Map(ElementOp.INVERSE, (x,)):
                return Constant((x,), 1.0) / x
        return None

    return rewritten(results, rule)


REWRITES: dict[str, Callable[[Results], Results]] = {
    "late_scale": with_late_scale,
    "finish_twice": with_sums_finished_twice,
    "separate_updates": with_separate_updates,
    "constant_vectors": with_constant_vectors,
}
"""By their names in `Choices`, in the order in which they are applied."""


def with_tensors_apart(results: Results) -> Results:
    """A reduction of several tensors becomes one for each, and steps that join their results."""

    def rule(node: Node) -> Node | None:
        if not isinstance(node, Reduce) or len(node.args) == 1:
            return None
        dtype = node.dtype if node.op in (Op.MAX, Op.MIN) else DType.FLOAT
        totals: list[Node] = [replace(node, args=(arg,), dtype=dtype) for arg in node.args]
        return cast(functools.reduce(functools.partial(binary, node.op.later), totals), node.dtype)

    return rewritten(results, rule)


def with_gathers_together(results: Results) -> Results:
    """Gathers of the same sets share one exchange, if as many gathers come before each."""
    before: dict[Node, int] = {}
    together: dict[Hashable, list[Node]] = defaultdict(list)
    for node in in_order(results):
        counts = (before[arg] + 1 if isinstance(arg, Gather) else before[arg] for arg in node.args)
        before[node] = max(counts, default=0)
        if isinstance(node, Gather):
            together[node.shape, node.axes, before[node]].append(node.args[0])

    def args(node: Node) -> Sequence[Node]:
        if not isinstance(node, Gather):
            return node.args
        return list(dict.fromkeys([*node.args, *together[node.shape, node.axes, before[node]]]))

    new: dict[Node, Node] = {}
    for node in in_order(results, args):
        new[node] = with_args(node, (new[arg] for arg in args(node)))
    return tuple(new[result] for result in results)


def for_target(results: Sequence[Node], target: Target) -> Results:
    """The recipe without the updates and the scaling casts for which the target has no strided vertex."""

    def can_scale(op: Op, src: DType, dst: DType) -> bool:
        return bool(target.vertex_table.variants(Kind.STRIDED, op, src, dst, scale=True))

    def without_update(node: Node) -> Node | None:
        if isinstance(node, Update) and not can_scale(node.op, node.args[1].dtype, node.dtype):
            return _separate(node)
        return None

    def without_scale(node: Node) -> Node | None:
        if (
            isinstance(node, Cast)
            and node.scale != 1
            and not can_scale(Op.ADD, node.args[0].dtype, node.dtype)
        ):
            return cast(cast(node.args[0], DType.FLOAT) * node.scale, node.dtype)
        return None

    return rewritten(rewritten(results, without_update), without_scale)
