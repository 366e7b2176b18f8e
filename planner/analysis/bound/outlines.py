"""The steps that a schedule cannot do without, read off the recipes of a graph.

An *outline* is a recipe without its types, and without all that another schedule might fold into a neighbour:
casts, arithmetic with a number, an inverse that a division could replace. This is softmax in two rounds:

    x ── max ── subtract ── exp ── add ── multiply        a chain: the first reduction, and what waits for it
         max, add; subtract, exp, multiply                the steps: merges of sets, and element-wise work

Leaving a step out only weakens a bound. So wherever a step's cost is in doubt, it is left out.
"""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from ....vertices.operations import Op
from ....vertices.specs import ElementOp, Kind
from ...nodes import kinds
from ...nodes.graph import Graph
from ...nodes.kinds import Arg, Axes, Either, Input, Map, Node, Reduce, Shape, Update, depth_of
from .courses import Course, courses_of
from .readings import EXTREME, SHIFT, SQUARE, Ops, Reading, mapped_by, merged_by, readings_of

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
    courses: tuple[Course, ...]


@lru_cache(maxsize=16)
def outlines_of(graph: Graph, any_accuracy: bool) -> tuple[Outline, ...]:
    """Every recipe of the graph has the steps of one of these, if it is accurate or with `any_accuracy`."""
    return tuple(dict.fromkeys(_Outliner(reading).outline() for reading in readings_of(graph, any_accuracy)))


class _Onward(NamedTuple):
    """A node's way to a result: the `steps` on it, and the `reader` that comes next, unless it ends here."""

    steps: int
    reader: Node | None
    result: int


class _Outliner:
    """Finds the outline of a recipe."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def outline(self) -> Outline:
        """The recipe's outline."""
        steps: dict[Hashable, Step] = {}
        for node in self._reading.nodes:
            if isinstance(node, Reduce):
                # Reductions that differ only in how they finish may share their merges.
                for arg in node.args:
                    if step := self._step(node, arg):
                        steps[node.op, arg, node.axes] = step
            elif isinstance(node, Map | Update | Arg) and (step := self._step(node, node.args[-1])):
                steps[node] = step
        if any(step.kind is Kind.ARG for step in steps.values()):
            # An arg vertex also writes the extreme itself, so other extremes may need no vertex of their own.
            steps = {key: step for key, step in steps.items() if step.kind or step.ops != EXTREME}
        farthest = max(self._reading.nodes, key=lambda node: self._onward[node].steps)
        longest = self._steps_on(self._path(farthest))
        return Outline(tuple(steps.values()), self._chains(), longest, courses_of(self._reading))

    def _step(self, node: Node, operand: Node) -> Step | None:
        """The step that the operand goes through in the node, if it must be one."""
        if isinstance(node, Reduce | Arg):
            depth = depth_of(operand, node.axes)
            if depth == 1 or not self._reading.merges_sets(node):
                return None
            kind = Kind.ARG if isinstance(node, Arg) else None
            return Step(merged_by(node.op), node.size, depth, self._reading.carried[operand], kind)
        if ops := _element_wise_ops(node, operand):
            step = Step(ops, node.size, beside=self._reading.carried[node])
            return replace(step, values=0) if node in self._reading.gathered else step
        return None

    @cached_property
    def _onward(self) -> dict[Node, _Onward]:
        """For each node, the way to a result that has the most steps."""
        onward = {result: _Onward(0, None, number) for number, result in enumerate(self._reading.results)}
        for node in reversed(self._reading.nodes):
            for operand in self._reading.operands[node]:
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
        firsts = [(trees, node) for node in self._reading.nodes for trees in self._first_trees(node)]
        firsts.sort(key=lambda first: (-first[0].source.size, -self._onward[first[1]].steps))
        chains: dict[Chain, None] = {}
        for trees, node in firsts:
            if len(chains) == _MOST_CHAINS:
                break
            path = self._path(node)
            chain = Chain(trees, self._steps_on(path), self._onward[node].result, _keeps_sets(path, trees))
            chains[chain] = None
        return tuple(chains)

    def _first_trees(self, node: Node) -> Iterator[Trees]:
        if isinstance(node, Reduce | Arg):
            for arg in node.args:
                if step := self._step(node, arg):
                    for source in sorted(step.beside - self._reading.reduced[arg], key=lambda one: one.name):
                        yield Trees(source, arg.shape, node.axes, step.ops, step.kind)


def _element_wise_ops(node: Node, operand: Node) -> Ops:
    """The operations that can do to the operand what the node does, or none if that may take no vertex."""
    match node:
        case Update(Op.SQUARE_ADD, (_, term)):
            return SQUARE if operand is term else ()
        case Update():
            return SHIFT
        case Map(Op.MAX | Op.MIN, (kinds.Cast((Input(),)) | Input(), kinds.Constant())):  # as in a ReLU
            return EXTREME
        case Map(Op.ADD, (kinds.Constant(), _)):  # it only repeats a value, as an exchange could
            return ()
        case Map(ElementOp.INVERSE) | Map(_, (_, kinds.Number() | kinds.Constant())):
            return ()
        case Map(ElementOp.ABS, (Update(),)):  # it only guards against rounding
            return ()
        case Map(Op.MUL, (one, other)) if one is other:
            return SQUARE
        case Map(op):
            return mapped_by(op)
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
