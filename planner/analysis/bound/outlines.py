"""The steps that a schedule cannot do without, read off the recipes of a graph.

An *outline* is a recipe without its types, and without all that another schedule might fold into a neighbour:
casts, arithmetic with a number, an inverse that a division could replace. This is softmax in two rounds:

    x ── max ── subtract ── exp ── add ── multiply        a chain: the first reduction, and what waits for it
         max, add; subtract, exp, multiply                the steps: merges of sets, and element-wise work

Leaving a step out only weakens a bound. So wherever a step's cost is in doubt, it is left out.
"""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from operator import and_, or_
from typing import NamedTuple, TypeAlias

from ....vertices.operations import Op
from ....vertices.specs import ElementOp, Kind, VertexOp
from ...composites.methods import recipes_of
from ...nodes import kinds
from ...nodes.graph import Graph, in_order, rewritten
from ...nodes.kinds import Arg, Axes, Either, Input, Map, Node, Reduce, Shape, Update, depth_of

Ops: TypeAlias = tuple[VertexOp, ...]
"""Operations of which any one will do."""

_SUM: Ops = (Op.ADD, Op.SQUARE_ADD)
_EXTREME: Ops = (Op.MAX, Op.MIN)
_SHIFT: Ops = (Op.ADD, ElementOp.SUBTRACT)
_SQUARE: Ops = (Op.MUL, Op.SQUARE_ADD, ElementOp.SQUARE)
_ROOT: Ops = (ElementOp.SQRT, ElementOp.RSQRT)
_RATIO: Ops = (Op.MUL, ElementOp.DIVIDE)

_MERGED_BY: dict[VertexOp, Ops] = {op: alike for alike in (_SUM, _EXTREME) for op in alike}
_MAPPED_BY: dict[VertexOp, Ops] = {
    **{op: alike for alike in (_EXTREME, _SHIFT, _ROOT, _RATIO) for op in alike},
    ElementOp.SQUARE: _SQUARE,
    ElementOp.ABS: (ElementOp.ABS, *_EXTREME),
}
"""What may stand in for an operation, in a reduction and in an element-wise step."""

_MOST_OUTLINES = 32  # of one graph; of a choice beyond these, only what all its options share is kept
_MOST_NODES = 10_000  # of all outlines together, unless there are only a few
_FEW_OUTLINES = 4
_MOST_CHAINS = 4  # of one outline, since each is bounded like a whole plain reduction


@dataclass(frozen=True)
class Step:
    """Vertices of `ops` write at least so many `values`. In a reduction, each merges `depth` elements.

    Its work on the elements of the inputs in `beside` stays on their tiles, unless there is an exchange.
    """

    ops: Ops
    values: int
    depth: int = 1
    beside: frozenset[Input] = frozenset()
    kind: Kind | None = None
    """The only kind of vertex that will do, if there is one."""


@dataclass(frozen=True)
class Trees:
    """A reduction by `ops` that merges a value for each element of `source`, seen with this `shape`."""

    source: Input
    shape: Shape
    axes: Axes
    ops: Ops
    kind: Kind | None = None

    @property
    def depth(self) -> int:
        """The elements in a set."""
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def sets(self) -> int:
        """The number of trees."""
        return self.source.size // self.depth


@dataclass(frozen=True)
class Chain:
    """The `first` reduction of an input, and the steps that each of its values goes through `after` it.

    They end in the graph's result of the number `result`. If the chain `keeps_sets`, that has a value for
    each set or for each element, in their order, and each needs the value of its own set.
    """

    first: Trees
    after: tuple[Step, ...]
    result: int
    keeps_sets: bool


@dataclass(frozen=True)
class Outline:
    """All `steps` of a recipe, of which no two share a vertex, and its longest `chains`."""

    steps: tuple[Step, ...]
    chains: tuple[Chain, ...]
    longest: tuple[Step, ...]
    """The most steps of which each waits for the one before."""


@lru_cache(maxsize=16)
def outlines_of(graph: Graph) -> tuple[Outline, ...]:
    """Every recipe of the graph, by any method and with any tuning, has the steps of one of these."""
    recipes = recipes_of(graph, splits_sets=True)
    return tuple(dict.fromkeys(_Reading(results).outline() for results in _settled(recipes)))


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


class _Onward(NamedTuple):
    """A node's way to a result: the `steps` on it, and the `reader` that comes next, unless it ends here."""

    steps: int
    reader: Node | None
    result: int


class _Reading:
    """What an outline needs to know of each node of a recipe."""

    def __init__(self, results: Sequence[Node]) -> None:
        self._results = results
        self._operands = _operands_of(in_order(results))
        self._gathered: set[Node] = set()
        """The nodes with an element for each tile's part of a set, and so with fewer than their shape."""
        self._carried: dict[Node, frozenset[Input]] = {}
        """The inputs of which each element goes into its own element of the node, or into its tile's part."""
        self._reduced: dict[Node, frozenset[Input]] = {}
        """The inputs that have been through a whole reduction on the way to the node."""
        for node in self._operands:
            self._read(node)
        self._nodes = in_order(results, self._operands.__getitem__)

    def _read(self, node: Node) -> None:
        operands = self._operands[node]
        of_gathered = any(operand in self._gathered for operand in operands)
        if isinstance(node, kinds.Gather) or (of_gathered and not isinstance(node, Reduce | Either)):
            self._gathered.add(node)
        reduced = frozenset[Input]().union(*(self._reduced[operand] for operand in operands))
        changes_size = isinstance(node, Reduce | Arg | kinds.Gather)
        carried = frozenset[Input]().union(
            *(self._carried[operand] for operand in operands if changes_size or operand.size == node.size)
        )
        if isinstance(node, Input):
            carried = frozenset([node])
        elif isinstance(node, Either):
            carried = frozenset.intersection(*(self._carried[option] for option in node.args))
        elif self._merges_sets(node):
            reduced |= carried
            carried = frozenset()
        self._carried[node] = carried
        self._reduced[node] = reduced

    def _merges_sets(self, node: Node) -> bool:
        """Whether the node ends a reduction of whole sets.

        Where tiles reduce their own parts and these are gathered, the last reduction stands for both.
        """
        if isinstance(node, Arg):
            return True
        return isinstance(node, Reduce) and (not node.on_tiles or node.args[0] in self._gathered)

    def outline(self) -> Outline:
        """The recipe's outline."""
        steps: dict[Hashable, Step] = {}
        for node in self._nodes:
            if isinstance(node, Reduce):
                # Reductions that differ only in how they finish may share their merges.
                for arg in node.args:
                    if step := self._step(node, arg):
                        steps[node.op, arg, node.axes] = step
            elif isinstance(node, Map | Update | Arg) and (step := self._step(node, node.args[-1])):
                steps[node] = step
        if any(step.kind is Kind.ARG for step in steps.values()):
            # An arg vertex also writes the extreme itself, so other extremes may need no vertex of their own.
            steps = {key: step for key, step in steps.items() if step.kind or step.ops != _EXTREME}
        farthest = max(self._nodes, key=lambda node: self._onward[node].steps)
        return Outline(tuple(steps.values()), self._chains(), self._steps_on(self._path(farthest)))

    def _step(self, node: Node, operand: Node) -> Step | None:
        """The step that the operand goes through in the node, if it must be one."""
        if isinstance(node, Reduce | Arg):
            depth = depth_of(operand, node.axes)
            if depth == 1 or not self._merges_sets(node):
                return None
            kind = Kind.ARG if isinstance(node, Arg) else None
            return Step(_MERGED_BY.get(node.op, (node.op,)), node.size, depth, self._carried[operand], kind)
        if ops := _element_wise_ops(node, operand):
            step = Step(ops, node.size, beside=self._carried[node])
            return replace(step, values=0) if node in self._gathered else step
        return None

    @cached_property
    def _onward(self) -> dict[Node, _Onward]:
        """For each node, the way to a result that has the most steps."""
        onward = {result: _Onward(0, None, number) for number, result in enumerate(self._results)}
        for node in reversed(self._nodes):
            for operand in self._operands[node]:
                steps = onward[node].steps + (1 if self._step(node, operand) else 0)
                if operand not in onward or steps > onward[operand].steps:
                    onward[operand] = _Onward(steps, node, onward[node].result)
        return onward

    def _path(self, node: Node) -> list[Node]:
        path = [node]
        while reader := self._onward[path[-1]].reader:
            path.append(reader)
        return path

    def _steps_on(self, path: Sequence[Node]) -> tuple[Step, ...]:
        steps = (self._step(reader, operand) for operand, reader in itertools.pairwise(path))
        return tuple(filter(None, steps))

    def _chains(self) -> tuple[Chain, ...]:
        """The ways to a result from first reductions: those of the largest inputs, and the longest."""
        firsts = [(trees, node) for node in self._nodes for trees in self._first_trees(node)]
        firsts.sort(key=lambda first: (-first[0].source.size, -self._onward[first[1]].steps))
        chains: dict[Chain, None] = {}
        for trees, node in firsts:
            if len(chains) == _MOST_CHAINS:
                break
            path = self._path(node)
            chains[
                Chain(trees, self._steps_on(path), self._onward[node].result, _keeps_sets(path, trees))
            ] = None
        return tuple(chains)

    def _first_trees(self, node: Node) -> Iterator[Trees]:
        if isinstance(node, Reduce | Arg):
            for arg in node.args:
                if step := self._step(node, arg):
                    for source in sorted(step.beside - self._reduced[arg], key=lambda one: one.name):
                        yield Trees(source, arg.shape, node.axes, step.ops, step.kind)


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


def _element_wise_ops(node: Node, operand: Node) -> Ops:
    """The operations that can do to the operand what the node does, or none if that may take no vertex."""
    match node:
        case Update(Op.SQUARE_ADD, (_, term)):
            return _SQUARE if operand is term else ()
        case Update():
            return _SHIFT
        case Map(Op.MAX | Op.MIN, (kinds.Cast((Input(),)) | Input(), kinds.Constant())):  # as in a ReLU
            return _EXTREME
        case Map(Op.ADD, (kinds.Constant(), _)):  # it only repeats a value, as an exchange could
            return ()
        case Map(ElementOp.INVERSE) | Map(_, (_, kinds.Number() | kinds.Constant())):
            return ()
        case Map(ElementOp.ABS, (Update(),)):  # it only guards against rounding
            return ()
        case Map(Op.MUL, (one, other)) if one is other:
            return _SQUARE
        case Map(op):
            return _MAPPED_BY.get(op, (op,))
    return ()


def _keeps_sets(path: Sequence[Node], trees: Trees) -> bool:
    """Whether the value of each set stays with that set, along a path from the reduction to a result."""
    if any(isinstance(node, Either) for node in path):
        return False
    if all(node.size == trees.sets for node in path):
        return True
    shaped = itertools.dropwhile(lambda node: isinstance(node, kinds.Reshape | kinds.Cast), reversed(path))
    return all(
        node.shape in (trees.shape, path[0].shape)
        and not (isinstance(node, Reduce | Arg) and node.axes != trees.axes)
        for node in shaped
    )
