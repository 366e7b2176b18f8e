"""The kinds of node, and the functions that make them.

Equal nodes are one object. An expression that is written twice is therefore computed once, and `is` compares
two whole expressions. Shapes broadcast as in NumPy, and a reduction keeps its axes, with size 1.

>>> x = Input("x", (4, 8), DType.FLOAT)
>>> x - reduce(Op.MAX, x, (1,)) is x - reduce(Op.MAX, x, (1,))
True
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp, VertexOp

Shape = tuple[int, ...]
Axes = tuple[int, ...]

_NODES: "WeakValueDictionary[Hashable, Any]" = WeakValueDictionary()


class _Interned(type):
    """Returns the node that exists already, where an equal one is asked for."""

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        node = super().__call__(*args, **keywords)
        return _NODES.setdefault((cls, *(getattr(node, field.name) for field in fields(node))), node)


class Node(metaclass=_Interned):
    """A value of some `shape` and `dtype`, which is computed from its `args`."""

    args: tuple["Node", ...]
    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    def _derive(self, **values: object) -> None:
        vars(self).update(values)

    def __add__(self, other: "Node | float") -> "Node":
        return self if other == 0 else binary(Op.ADD, self, other)

    def __sub__(self, other: "Node") -> "Node":
        return binary(ElementOp.SUBTRACT, self, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return self if other == 1 else binary(Op.MUL, self, other)

    def __truediv__(self, other: "Node") -> "Node":
        return binary(ElementOp.DIVIDE, self, other)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype} {self.shape}>"


@dataclass(frozen=True, eq=False, repr=False)
class Input(Node):
    """A tensor that is given."""

    name: str
    shape: Shape
    dtype: DType

    def __post_init__(self) -> None:
        self._derive(args=())


@dataclass(frozen=True, eq=False, repr=False)
class Number(Node):
    """A number that is added or multiplied by. It is part of the vertex, and takes no memory."""

    value: float

    def __post_init__(self) -> None:
        self._derive(args=(), shape=(), dtype=DType.FLOAT)


@dataclass(frozen=True, eq=False, repr=False)
class Blank(Node):
    """The place of a value that is like no other. It has no elements of its own to read."""

    shape: Shape
    dtype: DType

    def __post_init__(self) -> None:
        self._derive(args=())


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Node):
    """A number in memory, once for each element of its argument and on the same tiles."""

    args: tuple[Node]
    value: float

    def __post_init__(self) -> None:
        self._derive(shape=self.args[0].shape, dtype=self.args[0].dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Map(Node):
    """`op` of each element of one value, or of two values of one type.

    Only the second may be smaller than the result or be a `Number`, and then `op` adds, subtracts or
    multiplies.
    """

    op: VertexOp
    args: tuple[Node, ...]

    def __post_init__(self) -> None:
        self._derive(shape=np.broadcast_shapes(*(arg.shape for arg in self.args)), dtype=self.args[0].dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Cast(Node):
    """A value times `scale`, rounded once to `dtype`."""

    args: tuple[Node]
    dtype: DType
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._derive(shape=self.args[0].shape)


@dataclass(frozen=True, eq=False, repr=False)
class Reshape(Node):
    """The same elements in the same order, with another shape. It costs nothing."""

    args: tuple[Node]
    shape: Shape

    def __post_init__(self) -> None:
        self._derive(dtype=self.args[0].dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Node):
    """`op` of each set, times `scale`, stored as `dtype`. A set is the elements that differ only on `axes`.

    Several arguments are vectors, and are one set between them. With `on_tiles`, each tile reduces its own
    part of a set, so that tiles have different values for it.
    """

    op: Op
    args: tuple[Node, ...]
    axes: Axes
    dtype: DType
    scale: float = 1.0
    on_tiles: bool = False

    def __post_init__(self) -> None:
        self._derive(shape=reduced_shape(self.args[0].shape, self.axes))

    @property
    def depth(self) -> int:
        """The elements in a set."""
        return sum(depth_of(arg, self.axes) for arg in self.args)


@dataclass(frozen=True, eq=False, repr=False)
class Arg(Node):
    """The index, along the one axis in `axes`, of the first extreme of each set. `op` is `max` or `min`."""

    op: Op
    args: tuple[Node]
    axes: Axes

    def __post_init__(self) -> None:
        self._derive(shape=reduced_shape(self.args[0].shape, self.axes), dtype=DType.INT)


@dataclass(frozen=True, eq=False, repr=False)
class Count(Node):
    """How many elements of each set a tile has, in float."""

    args: tuple[Node]
    axes: Axes

    def __post_init__(self) -> None:
        self._derive(shape=reduced_shape(self.args[0].shape, self.axes), dtype=DType.FLOAT)


@dataclass(frozen=True, eq=False, repr=False)
class Gather(Node):
    """Brings together the floats that tiles have found for their own parts of each set.

    It stands in for the tensor of `shape` whose sets those were, and has an element for each part. A
    reduction `on_tiles` then merges them. Any further arguments travel in the same exchange, for gathers of
    their own.
    """

    args: tuple[Node, ...]
    shape: Shape
    axes: Axes

    def __post_init__(self) -> None:
        self._derive(dtype=DType.FLOAT)


@dataclass(frozen=True, eq=False, repr=False)
class Update(Node):
    """The first argument plus `scale` times the second, or with `square_add` its square, in one vertex."""

    op: Op
    args: tuple[Node, Node]
    scale: float

    def __post_init__(self) -> None:
        self._derive(shape=self.args[0].shape, dtype=self.args[0].dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Either(Node):
    """Ways to compute one value, a label for each. Nodes with the same `choice` take the same label."""

    choice: Hashable
    labels: tuple[str, ...]
    args: tuple[Node, ...]

    def __post_init__(self) -> None:
        self._derive(shape=self.args[0].shape, dtype=self.args[0].dtype)


def reduced_shape(shape: Shape, axes: Axes) -> Shape:
    """The shape with size 1 on these axes."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def depth_of(x: Node, axes: Axes) -> int:
    """The elements in one set of `x`."""
    return math.prod(x.shape[axis] for axis in axes)


def broadcast_axes(whole: Shape, part: Shape) -> Axes:
    """The axes of `whole` along which a value of the shape `part` is repeated."""
    padded = (1,) * (len(whole) - len(part)) + part
    return tuple(axis for axis, size in enumerate(whole) if size != padded[axis])


def unary(op: ElementOp, x: Node) -> Node:
    """`op` of each element."""
    return Map(op, (x,))


def binary(op: VertexOp, x: Node, other: Node | float) -> Node:
    """`op` of each element and a number, or the element that `other` has for it."""
    if not isinstance(other, Node):
        return Map(op, (x, Number(float(other))))
    assert isinstance(other, Number) or x.dtype is other.dtype
    return Map(op, (x, other))


def cast(x: Node, dtype: DType) -> Node:
    """The value as `dtype`. A half that was widened is simply that half again."""
    if x.dtype is dtype:
        return x
    if isinstance(x, Cast) and x.scale == 1 and x.args[0].dtype is dtype is DType.HALF:
        return x.args[0]
    return Cast((x,), dtype)


def reduce(
    op: Op, x: Node, axes: Axes, dtype: DType | None = None, scale: float = 1, on_tiles: bool = False
) -> Node:
    """`op` of each set, in the type of `x` unless another is given."""
    return Reduce(op, (x,), axes, dtype or x.dtype, float(scale), on_tiles)
