"""Values: what nodes compute, whatever their types and shapes.

A recipe has one value in several nodes, such as a mean in float and that mean rounded to half. A `Value`
stands for all of them, and equal values are one object.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from ...vertices.dtypes import DType
from .graph import in_order
from .kinds import (
    Arg,
    Blank,
    Cast,
    Constant,
    Count,
    Gather,
    Input,
    Map,
    Node,
    Number,
    Reduce,
    Reshape,
    Update,
)


@dataclass(eq=False)
class Value:
    """The first `node` that was found to compute a value, and the values of that node's arguments."""

    node: Node
    args: tuple["Value", ...]
    computed_in: set[DType] = field(default_factory=set)
    """The types in which nodes compute it. Casts do not count."""

    @property
    def number(self) -> float | None:
        """The number that all its elements are, if it is a constant."""
        return self.node.value if isinstance(self.node, Number | Constant) else None


class Values:
    """The value of each node that has been added."""

    def __init__(self) -> None:
        self.of: dict[Node, Value] = {}
        self._by_key: dict[Hashable, Value] = {}

    def add(self, results: Iterable[Node]) -> list[Value]:
        """Adds the nodes that these results need. Returns their values, each after its arguments."""
        nodes = in_order(results)
        for node in nodes:
            if node not in self.of:
                self.of[node] = self._value(node)
        return list(dict.fromkeys(self.of[node] for node in nodes))

    def _value(self, node: Node) -> Value:
        if isinstance(node, Reshape) or (isinstance(node, Cast) and node.scale == 1):
            return self.of[node.args[0]]
        args = tuple(self.of[arg] for arg in node.args)
        if isinstance(node, Gather):  # its other arguments only share its exchange
            args = args[:1]
        elif isinstance(node, Constant):  # its argument only gives it a place
            args = ()
        value = self._by_key.setdefault((_operation(node), args), Value(node, args))
        value.computed_in.add(node.dtype)
        return value


def _operation(node: Node) -> Hashable:
    """All that tells the node's value from another one of the same arguments."""
    match node:
        case Input(name):
            return name
        case Number(value) | Constant(_, value):
            return value
        case Map(op):
            return op, node.size
        case Cast() | Update():
            return getattr(node, "op", None), "times", node.scale
        case Reduce():
            return node.op, node.args[0].shape, node.axes, node.scale, node.on_tiles
        case Arg():
            return node.op, node.args[0].shape, node.axes
        case Count() | Gather():
            return type(node), node.shape, node.axes
    assert isinstance(node, Blank)
    return Blank
