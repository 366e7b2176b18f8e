"""The forms of each node of a graph: the recipes that compute it, and their types.

A node has two. Its *exact* form is as good as float arithmetic, so that any other node may read it. That is
in half only where half loses nothing, as for the maximum of halves. Its *rounded* form is a half that is good
to a few of its last places, which is enough for a half result. Where a half result is a single step on
halves, later nodes read that half, as they would in NumPy.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import ElementOp
from ...nodes.graph import Graph, reader_counts, with_args
from ...nodes.kinds import Cast, Constant, Either, Map, Node, Number, Reduce, Reshape, cast
from .method import Method, MethodChoice, TypeChoice

Rule = Callable[["Forms", Node, bool], Node | None]
"""Gives a node's exact form, or if the flag is set its rounded form; or `None` if it does not know it."""

_SELECTING = (Op.MAX, Op.MIN, ElementOp.ABS)
"""The operations whose result has the magnitude of an argument, and so needs no rounding."""


class Forms:
    """Finds the forms of a graph's nodes, by the `rules` where one applies."""

    def __init__(self, graph: Graph, splits_sets: bool, rules: Sequence[Rule]) -> None:
        self.graph = graph
        self.splits_sets = splits_sets
        self.readers = reader_counts(graph.results)
        self._rules = rules
        self._half_results = {node.args[0] for node in graph.results if _is_rounding(node)}
        self._exact: dict[Node, Node] = {}
        self._rounded: dict[Node, Node] = {}
        for node in graph.nodes:  # in this order, no call has to go deep
            self.exact(node)

    def result(self, node: Node) -> Node:
        """The recipe of one of the graph's results."""
        if _is_rounding(node):
            return self.rounded(node.args[0])
        return cast(self.exact(node), node.dtype)

    def exact(self, node: Node) -> Node:
        """The node's exact form."""
        if node not in self._exact:
            if node in self._half_results and self.is_single_step(node):
                self._exact[node] = self.in_half(node)
            else:
                self._exact[node] = self.by_rule(node, rounded=False) or self.plainly_exact(node)
        return self._exact[node]

    def wide(self, node: Node) -> Node:
        """The node's exact form, in float."""
        return cast(self.exact(node), DType.FLOAT)

    def rounded(self, node: Node) -> Node:
        """The node's rounded form."""
        if node not in self._rounded:
            form = self.exact(node)
            if form.dtype is not DType.HALF:
                form = self.by_rule(node, rounded=True) or self._plainly_rounded(node)
            self._rounded[node] = cast(form, DType.HALF)
        return self._rounded[node]

    def found_for(self, node: Node) -> list[Node]:
        """Those forms of the node that some other has asked for."""
        return [forms[node] for forms in (self._exact, self._rounded) if node in forms]

    def by_method(
        self, site: Hashable, ways: Mapping[Method, Node], objections: Mapping[Method, str] | None = None
    ) -> Node:
        """The choice between these ways to one value, of which the first is the textbook's."""
        objections = objections or {}
        textbook = next(iter(ways.values()))
        offered = {
            method.name: textbook
            if method.for_split_sets and not self.splits_sets
            else cast(way, textbook.dtype)
            for method, way in ways.items()
            if method not in objections
        }
        reasons = tuple((method.name, reason) for method, reason in objections.items())
        return Either(MethodChoice(site, tuple(ways), reasons), tuple(offered), tuple(offered.values()))

    def by_type(self, site: Hashable, in_half: Node, in_float: Node) -> Node:
        """The choice between two ways to one value, which work on the elements in half and in float."""
        return Either(TypeChoice(site), ("half", "float"), (in_half, cast(in_float, in_half.dtype)))

    def by_rule(self, node: Node, rounded: bool) -> Node | None:
        """The form that the first rule which recognises the node gives it."""
        return next(filter(None, (rule(self, node, rounded) for rule in self._rules)), None)

    def plainly_exact(self, node: Node) -> Node:
        """The exact form that does just what the node says."""
        match node:
            case Cast((x,), DType.HALF) if self.graph.has_half:
                return self.rounded(x)
            case Cast((x,)):
                return self.exact(x)
            case Map(op, args) if op in _SELECTING and all(map(self.is_half, args)):
                return Map(op, tuple(map(self.exact, args)))
            case Map(Op.MUL, (x, Number(-1))) if self.is_half(x):
                return self.exact(x) * -1
            case Map(Op.ADD, (Constant((like,), 0), x)) if self.is_half(x) and self.graph.has_half:
                return Constant((cast(self.exact(like), DType.HALF),), 0.0) + self.exact(x)
            case Map(op, args):
                return Map(op, tuple(map(self.wide, args)))
            case Constant((like,), value) if value != _as_half(value):
                return Constant((self.wide(like),), value)
            case Reduce():
                return self._reduced(node)
        return with_args(node, map(self.exact, node.args))

    def _reduced(self, node: Reduce) -> Node:
        """A reduce vertex reads half and adds in float. Tensors of two types are reduced apart."""
        by_type: dict[DType, list[Node]] = {}
        for form in map(self.exact, node.args):
            by_type.setdefault(form.dtype, []).append(form)
        selects = node.op in _SELECTING and len(by_type) == 1
        first, *other = (
            Reduce(node.op, tuple(forms), node.axes, dtype if selects else DType.FLOAT, node.scale)
            for dtype, forms in by_type.items()
        )
        return Map(node.op.later, (first, *other)) if other else first

    def _plainly_rounded(self, node: Node) -> Node:
        exact = self.exact(node)
        if isinstance(node, Reshape):
            return Reshape((self.rounded(node.args[0]),), node.shape)
        if (
            isinstance(node, Reduce)
            and isinstance(exact, Reduce)
            and exact.op not in _SELECTING
            and self.readers[node] == 1
        ):
            return Reduce(exact.op, exact.args, exact.axes, DType.HALF, exact.scale)
        return exact

    def is_single_step(self, node: Node) -> bool:
        """Whether the node is one element-wise step on values that half holds exactly."""
        return isinstance(node, Map) and node.op not in _SELECTING and all(map(self.is_half, node.args))

    def in_half(self, node: Node) -> Node:
        """An element-wise step on the rounded forms of its arguments."""
        return with_args(node, (arg if isinstance(arg, Number) else self.rounded(arg) for arg in node.args))

    def is_half(self, node: Node) -> bool:
        """Whether half holds the node exactly."""
        if isinstance(node, Number):
            return node.value == _as_half(node.value)
        return self.exact(node).dtype is DType.HALF


def _is_rounding(node: Node) -> bool:
    return isinstance(node, Cast) and node.dtype is DType.HALF


def _as_half(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float16(number))
