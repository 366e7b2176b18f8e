"""The graph of a formula."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import UNARY_OPS, ElementOp
from ..formula.formula import Formula
from ..formula.steps import BINARY, Step
from . import arithmetic
from .arithmetic import Operand
from .graph import Graph, in_order, reader_counts, with_args
from .kinds import Arg, Blank, Constant, Input, Map, Node, Reduce, Reshape, cast

_ON_NODES: dict[str, Callable[[Operand, Operand], Node]] = {
    "add": arithmetic.add,
    "subtract": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "divide": arithmetic.divide,
    "max": partial(arithmetic.extreme, Op.MAX),
    "min": partial(arithmetic.extreme, Op.MIN),
}
"""Each step of two operands, of which at least one is a node."""
_INDICES = {"argmax": Op.MAX, "argmin": Op.MIN}


def graph_of_formula(formula: Formula) -> Graph:
    """What the formula computes, in the form that the methods recognise."""
    inputs = tuple(Input(name, given.shape, given.dtype) for name, given in formula.inputs.items())
    values: dict[str, Operand] = {given.name: cast(given, DType.FLOAT) for given in inputs}
    for step in formula.steps:
        values[step.name] = _value(
            step, [values[arg] if isinstance(arg, str) else float(arg) for arg in step.args]
        )
    results = [cast(_in_memory(values[name]), dtype) for name, dtype in formula.outputs.items()]
    joined = _with_joined_reductions(results)
    names: dict[Node, str] = {}
    for step in formula.steps:
        if step.is_named and isinstance(node := values[step.name], Node) and node in joined:
            names.setdefault(joined[node], step.name)
    joined_results = tuple(joined[result] for result in results)
    return Graph(inputs, joined_results, formula.fast_math, tuple(formula.outputs), names)


def _value(step: Step, args: Sequence[Operand]) -> Operand:
    if step.op in BINARY:
        if any(isinstance(arg, Node) for arg in args):
            return _ON_NODES[step.op](*args)
        with np.errstate(all="ignore"):
            return float(BINARY[step.op](*args))
    x = _in_memory(args[0])
    if step.op in UNARY_OPS:
        return arithmetic.unary(ElementOp(step.op), x)
    if step.op == "to_half":
        return cast(cast(x, DType.HALF), DType.FLOAT)
    if step.op == "reshape":
        assert step.shape is not None
        return arithmetic.reshape(x, step.shape)
    assert step.axes is not None
    axes = tuple(sorted(step.axes))
    if step.op in _INDICES:
        return Arg(_INDICES[step.op], (x,), axes)
    return arithmetic.reduce(Op(step.op.removeprefix("reduce_")), x, axes)


def _in_memory(value: Operand) -> Node:
    return value if isinstance(value, Node) else Constant((Blank((), DType.FLOAT),), value)


def _with_joined_reductions(results: Sequence[Node]) -> dict[Node, Node]:
    """Each node anew, where a sum of whole tensors' sums is one reduction of all, and so for extremes."""
    readers = reader_counts(results)
    new: dict[Node, Node] = {}
    lone: dict[Node, Reduce] = {}  # the reductions to one number that nothing else reads
    for node in in_order(results):
        new[node] = with_args(node, (new[arg] for arg in node.args))
        total = new[node] if isinstance(node, Reduce) else None
        if isinstance(node, Reshape):
            total = lone.get(node.args[0])
        elif isinstance(node, Map) and len(node.args) == 2 and all(arg in lone for arg in node.args):
            total = _joined(node, *(lone[arg] for arg in node.args))
            new[node] = arithmetic.reshape(total, node.shape) if total else new[node]
        if isinstance(total, Reduce) and total.size == 1 and readers[node] == 1:
            lone[node] = total
    return new


def _joined(step: Map, one: Reduce, other: Reduce) -> Reduce | None:
    if (one.op, one.scale) != (other.op, other.scale) or step.op is not one.op.later:
        return None
    first, second = _flat_args(one), _flat_args(other)
    if not set(second).isdisjoint(first):  # a reduction's exchanges take it that no element is read twice
        return None
    return Reduce(one.op, (*first, *second), (0,), DType.FLOAT, one.scale)


def _flat_args(total: Reduce) -> tuple[Node, ...]:
    return total.args if len(total.args) > 1 else (arithmetic.reshape(total.args[0], (total.args[0].size,)),)
