"""The recipes of a graph, one by one, and what each node of a recipe has to do with the inputs."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_, or_
from typing import TypeAlias

from ....vertices.operations import Op
from ....vertices.specs import ElementOp, VertexOp
from ...composites.methods import recipes_of
from ...nodes import kinds
from ...nodes.graph import Graph, in_order, rewritten
from ...nodes.kinds import Arg, Either, Input, Node, Reduce
from ...problem.composite_ops import accuracy_lost

Ops: TypeAlias = tuple[VertexOp, ...]
"""Operations of which any one will do."""

SUM: Ops = (Op.ADD, Op.SQUARE_ADD)
EXTREME: Ops = (Op.MAX, Op.MIN)
SHIFT: Ops = (Op.ADD, ElementOp.SUBTRACT)
SQUARE: Ops = (Op.MUL, Op.SQUARE_ADD, ElementOp.SQUARE)
_ROOT: Ops = (ElementOp.SQRT, ElementOp.RSQRT)
_RATIO: Ops = (Op.MUL, ElementOp.DIVIDE)

_MERGED_BY: dict[VertexOp, Ops] = {op: alike for alike in (SUM, EXTREME) for op in alike}
_MAPPED_BY: dict[VertexOp, Ops] = {
    **{op: alike for alike in (EXTREME, SHIFT, _ROOT, _RATIO) for op in alike},
    ElementOp.SQUARE: SQUARE,
    ElementOp.ABS: (ElementOp.ABS, *EXTREME),
}
"""What may stand in for an operation, in a reduction and in an element-wise step."""

_MOST_OUTLINES = 32  # of one graph; of a choice beyond these, only what all its options share is kept
_MOST_NODES = 10_000  # of all outlines together, unless there are only a few
_FEW_OUTLINES = 4


def merged_by(op: VertexOp) -> Ops:
    """The operations that may stand in for this one in a reduction."""
    return _MERGED_BY.get(op, (op,))


def mapped_by(op: VertexOp) -> Ops:
    """The operations that may stand in for this one in an element-wise step."""
    return _MAPPED_BY.get(op, (op,))


def readings_of(graph: Graph, any_accuracy: bool) -> Iterator["Reading"]:
    """The graph's recipes. Only with `any_accuracy` do they include methods that are worse than float."""
    recipes = recipes_of(graph, splits_sets=True)
    return map(Reading, _settled(recipes if any_accuracy else rewritten(recipes, _accurate_options)))


def _accurate_options(node: Node) -> Node | None:
    if not isinstance(node, Either):
        return None
    kept = {label: way for label, way in zip(node.labels, node.args, strict=True) if not accuracy_lost(label)}
    return replace(node, labels=tuple(kept), args=tuple(kept.values()))


def _settled(recipes: Sequence[Node]) -> Iterator[tuple[Node, ...]]:
    """The recipes with each combination of labels, for as many choices as `_MOST_OUTLINES` allows."""
    labels: dict[Hashable, tuple[str, ...]] = {}
    nodes = in_order(recipes)
    most = min(_MOST_OUTLINES, max(_FEW_OUTLINES, _MOST_NODES // len(nodes)))
    for node in nodes:
        combinations = math.prod(map(len, labels.values()))
        if isinstance(node, Either) and combinations * len(node.labels) <= most:
            labels.setdefault(node.choice, node.labels)
    for combination in itertools.product(*labels.values()):
        yield _with_labels(recipes, dict(zip(labels, combination, strict=True)))


def _with_labels(recipes: Sequence[Node], picked: Mapping[Hashable, str]) -> tuple[Node, ...]:
    def rule(node: Node) -> Node | None:
        if isinstance(node, Either) and node.choice in picked:
            return node.args[node.labels.index(picked[node.choice])]
        return None

    return rewritten(recipes, rule)


class Reading:
    """What the bound needs to know of each node of a recipe."""

    def __init__(self, results: Sequence[Node]) -> None:
        self.results = results
        self.operands = _operands_of(in_order(results))
        self.gathered: set[Node] = set()
        """The nodes with an element for each tile's part of a set, and so with fewer than their shape."""
        self.carried: dict[Node, frozenset[Input]] = {}
        """The inputs of which each element goes into its own element of the node, or into its tile's part."""
        self.reduced: dict[Node, frozenset[Input]] = {}
        """The inputs that have been through a whole reduction on the way to the node."""
        for node in self.operands:
            self._read(node)
        self.nodes = in_order(results, self.operands.__getitem__)

    def _read(self, node: Node) -> None:
        operands = self.operands[node]
        of_gathered = any(operand in self.gathered for operand in operands)
        if isinstance(node, kinds.Gather) or (of_gathered and not isinstance(node, Reduce | Either)):
            self.gathered.add(node)
        reduced = frozenset[Input]().union(*(self.reduced[operand] for operand in operands))
        changes_size = isinstance(node, Reduce | Arg | kinds.Gather)
        carried = frozenset[Input]().union(
            *(self.carried[operand] for operand in operands if changes_size or operand.size == node.size)
        )
        if isinstance(node, Input):
            carried = frozenset([node])
        elif isinstance(node, Either):
            carried = frozenset.intersection(*(self.carried[option] for option in node.args))
        elif self.merges_sets(node):
            reduced |= carried
            carried = frozenset()
        self.carried[node] = carried
        self.reduced[node] = reduced

    def merges_sets(self, node: Node) -> bool:
        """Whether the node ends a reduction of whole sets.

        Where tiles reduce their own parts and these are gathered, the last reduction stands for both.
        """
        if isinstance(node, Arg):
            return True
        return isinstance(node, Reduce) and (not node.on_tiles or node.args[0] in self.gathered)


def _operands_of(nodes: Sequence[Node]) -> dict[Node, Sequence[Node]]:
    """The nodes whose values each node needs. An `Either` needs those that all its options need."""
    operands: dict[Node, Sequence[Node]] = {}
    needs: dict[Node, int] = {}  # a bit for the node itself, and for each that it needs, however indirectly
    for number, node in enumerate(nodes):
        if isinstance(node, Either):
            shared = reduce(and_, (needs[option] for option in node.args))
            latest = []
            while shared:
                latest.append(nodes[shared.bit_length() - 1])
                shared &= ~needs[latest[-1]]
            operands[node] = latest
        else:
            reads_values = not isinstance(node, kinds.Constant | kinds.Count)
            operands[node] = node.args if reads_values else ()
        needs[node] = reduce(or_, (needs[operand] for operand in operands[node]), 1 << number)
    return operands
