"""Arithmetic on nodes that always gives the same form for the same expression, however it was spelt.

`x / np.sqrt(v)`, `x * v**-0.5` and `(1 / np.sqrt(v)) * x` all become x × rsqrt(v). The idioms are in that
form, and it has only steps that a vertex can do: a smaller operand comes second, and is added, subtracted or
multiplied by. An operand here is a float node or a number.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp
from . import kinds
from .kinds import Axes, Blank, Constant, Map, Node, Number, Reduce, Reshape, Shape, binary

Operand = Node | float
_SUMS = (Op.ADD, Op.SQUARE_ADD)


def add(one: Operand, other: Operand) -> Node:
    """one + other."""
    x, other = _larger_first(one, other)
    return _with_number(x, lambda inner: inner + other) if isinstance(other, float) else x + other


def subtract(one: Operand, other: Operand) -> Node:
    """one − other."""
    if isinstance(other, float):
        return add(one, -other)
    if isinstance(one, Node) and one.size == _size_of_both(one, other):
        return one - other
    return add(multiply(other, -1.0), one)


def multiply(one: Operand, other: Operand) -> Node:
    """one × other."""
    if one is other and isinstance(one, Node):
        return unary(ElementOp.SQUARE, one)
    x, other = _larger_first(one, other)
    return _with_number(x, lambda inner: _scaled(inner, other)) if isinstance(other, float) else x * other


def divide(one: Operand, other: Operand) -> Node:
    """one / other. A statistic is inverted, and then multiplied by."""
    if isinstance(other, float):
        with np.errstate(divide="ignore"):
            return multiply(one, float(1 / np.float64(other)))
    is_root = isinstance(other, Map) and other.op is ElementOp.SQRT
    if isinstance(one, Node) and one.size == other.size == _size_of_both(one, other):
        return one * unary(ElementOp.INVERSE, other) if is_root or isinstance(other, Reduce) else one / other
    return multiply(one, unary(ElementOp.INVERSE, other))


def extreme(op: Op, one: Operand, other: Operand) -> Node:
    """The greater or the lesser. Only the binary vertex has those, so both operands get the full size."""
    x, other = _larger_first(one, other)
    if isinstance(other, float):
        return binary(op, x, Constant((x,), other))
    return binary(op, x, other if other.size == x.size else Constant((x,), 0.0) + other)


def unary(op: ElementOp, x: Node) -> Node:
    """`op` of each element."""
    match op, x:
        case _, Reshape((inner,), shape):
            return reshape(unary(op, inner), shape)
        case ElementOp.INVERSE, Map(ElementOp.SQRT, (radicand,)):
            return kinds.unary(ElementOp.RSQRT, radicand)
        case ElementOp.SQUARE, Map(ElementOp.SQRT, (Reduce(Op.SQUARE_ADD) as total,)) if total.scale > 0:
            return total
        case ElementOp.SQUARE, Map(ElementOp.ABS, (inner,)):
            return kinds.unary(op, inner)
    return kinds.unary(op, x)


def reduce(op: Op, x: Node, axes: Axes) -> Node:
    """`op` over the axes, which stay with size 1."""
    match op, x:
        case Op.ADD, Map(ElementOp.SQUARE, (root,)):
            return kinds.reduce(Op.SQUARE_ADD, root, axes)
        case Op.ADD, Reshape((Map(ElementOp.SQUARE, (root,)),), shape):
            return kinds.reduce(Op.SQUARE_ADD, reshape(root, shape), axes)
        case Op.ADD, Map(Op.MUL, (inner, Number(factor))) if _is_scale(factor):
            return _scaled(reduce(op, inner, axes), factor)
    return kinds.reduce(op, x, axes)


def reshape(x: Node, shape: Shape) -> Node:
    """The same elements with another shape."""
    inner = x.args[0] if isinstance(x, Reshape) else x
    return inner if inner.shape == shape else Reshape((inner,), shape)


def _with_number(x: Node, step: Callable[[Node], Node]) -> Node:
    """A step with a number goes before any reshape, where it may join a reduction."""
    return reshape(step(x.args[0]), x.shape) if isinstance(x, Reshape) else step(x)


def _scaled(x: Node, factor: float) -> Node:
    match x:
        case Reduce(op) if op in _SUMS and _is_scale(x.scale * factor):
            return replace(x, scale=x.scale * factor)
        case Map(Op.MUL, (inner, Number(first))) if _is_scale(first * factor):
            return inner * (first * factor)
    return x * factor


def _is_scale(number: float) -> bool:
    """Whether a vertex may apply the number at any point of a sum, with no overflow or underflow of note."""
    return 2.0**-60 < abs(number) < 2.0**30


def _size_of_both(one: Node, other: Node) -> int:
    return math.prod(np.broadcast_shapes(one.shape, other.shape))


def _larger_first(one: Operand, other: Operand) -> tuple[Node, Operand]:
    """The operands of a step that commutes, with the first as large as the result."""
    if not isinstance(one, Node) or (isinstance(other, Node) and other.size > one.size):
        one, other = other, one
    assert isinstance(one, Node)
    if isinstance(other, Node) and one.size < _size_of_both(one, other):  # as of a column and a row
        one = Constant((Blank(np.broadcast_shapes(one.shape, other.shape), DType.FLOAT),), 0.0) + one
    return one, other
