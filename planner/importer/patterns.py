"""Finds the softmaxes and normalisations that an exporter wrote out in pieces.

A pattern is written like the formula, and is matched backwards from the tensor that holds its result:

    _op("Div", _op("Sub", _input, mean), _op("Sqrt", _op("Add", variance, _epsilon)))

Every mention of the input must be the same tensor, and every reduction must run over the same axes. Casts
between floating-point types are looked through.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

from onnx import TensorProto

from ..problem.reduction import Reduction
from . import axes
from .nodes import Node, Scope, Shape

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)


@dataclass(frozen=True)
class Match:
    """What is known of a composite operation so far, and in the end all of it."""

    scope: Scope
    op: str
    input: str | None = None
    shape: Shape = ()
    axes: tuple[int, ...] | None = None
    reductions: frozenset[Node] = frozenset()
    """The nodes whose rows it replaces."""
    epsilon: float = 0.0
    affine: tuple[str, ...] = ()
    """`multiply` for a gain, and `add` for a bias."""


Pattern: TypeAlias = Callable[[str, Match], Iterator[Match]]
"""Gives each way in which a tensor fits, with what that adds to the match."""


def _source(name: str, scope: Scope, through: Sequence[str] = ("Cast", "CastLike", "Identity")) -> str:
    seen = {name}  # a damaged graph may have a cycle
    while (node := scope.producers.get(name)) and node.kind in through and node.has(0):
        if scope.element_type(node.proto.input[0]) not in _FLOATS or node.proto.input[0] in seen:
            break
        seen.add(name := node.proto.input[0])
    return name


def _op(kind: str, *operands: Pattern) -> Pattern:
    def pattern(name: str, match: Match) -> Iterator[Match]:
        node = match.scope.producers.get(_source(name, match.scope))
        if node is None or node.kind != kind or len(names := list(node.proto.input)) != len(operands):
            return
        for order in (names, names[::-1]) if kind in ("Add", "Mul", "Max") else (names,):
            found = [match]
            for operand, each in zip(operands, order, strict=True):
                found = [further for so_far in found for further in operand(each, so_far)]
            yield from found

    return pattern


def _either(*patterns: Pattern) -> Pattern:
    return lambda name, match: (found for pattern in patterns for found in pattern(name, match))


def _input(name: str, match: Match) -> Iterator[Match]:
    if match.input in (None, source := _source(name, match.scope)):
        yield replace(match, input=source)


def _scalar(name: str, match: Match) -> float:
    value = match.scope.values.get(name)
    is_number = value is not None and value.size == 1 and value.dtype.kind not in "OSUc"
    return float(value.item()) if value is not None and is_number else math.nan


def _number(wanted: float) -> Pattern:
    return lambda name, match: iter([match] * (_scalar(name, match) == wanted))


def _epsilon(name: str, match: Match) -> Iterator[Match]:
    if 0 <= (value := _scalar(name, match)) < math.inf:
        yield replace(match, epsilon=value)


def _parameter(step: str) -> Pattern:
    """A gain or a bias: a tensor that is broadcast to the input's shape."""

    def pattern(name: str, match: Match) -> Iterator[Match]:
        shape = match.scope.shape(name)
        if shape is not None and (len(shape) < len(match.shape) or math.prod(shape) < math.prod(match.shape)):
            yield replace(match, affine=tuple(dict.fromkeys((*match.affine, step))))

    return pattern


def _reduced(kind: str, operand: Pattern) -> Pattern:
    """A reduction whose result lines up with its input, by `keepdims` or by being reshaped."""

    def pattern(name: str, match: Match) -> Iterator[Match]:
        scope = match.scope
        name = _source(name, scope, ("Cast", "Identity", "Expand"))
        node = scope.producers.get(_source(name, scope, ("Cast", "Identity", "Reshape", "Unsqueeze")))
        if node is None or node.kind != kind or (result := scope.shape(name)) is None:
            return
        with suppress(ValueError, TypeError, LookupError):  # then the node's own row gives the reason
            plain = Reduction(*axes.listed(node), dtype="float")
            kept = tuple(1 if axis in plain.axes else size for axis, size in enumerate(plain.shape))
            if (1,) * (len(kept) - len(result)) + result == kept and match.axes in (None, plain.axes):
                found = replace(
                    match, shape=plain.shape, axes=plain.axes, reductions=match.reductions | {node}
                )
                yield from operand(node.proto.input[0], found)

    return pattern


def _square(operand: Pattern) -> Pattern:
    return _either(_op("Pow", operand, _number(2)), _op("Mul", operand, operand))


def _inverse(operand: Pattern) -> Pattern:
    return _either(_op("Reciprocal", operand), _op("Div", _number(1), operand))


def _normalised(above: Pattern, spread: Pattern) -> Pattern:
    """`above` over the root of `spread` and epsilon, perhaps with a gain, and then perhaps with a bias."""
    padded = _either(_op("Add", spread, _epsilon), spread)
    factor = _either(_inverse(_op("Sqrt", padded)), _op("Pow", padded, _number(-0.5)))
    bare = _either(_op("Div", above, _op("Sqrt", padded)), _op("Mul", above, factor))
    scaled = _either(_op("Mul", bare, _GAIN), _op("Mul", above, _op("Mul", factor, _GAIN)), bare)
    return _either(_op("Add", scaled, _BIAS), scaled)


def _folded(variance: Pattern) -> Pattern:
    """TensorFlow's form: x × factor + (bias − mean × factor), where the factor holds the gain."""
    factor = _op("Mul", _inverse(_op("Sqrt", _op("Add", variance, _epsilon))), _GAIN)
    return _op("Add", _op("Mul", _input, factor), _op("Sub", _BIAS, _op("Mul", _MEAN, factor)))


_GAIN, _BIAS = _parameter("multiply"), _parameter("add")
_MEAN, _MEAN_SQUARE = _reduced("ReduceMean", _input), _reduced("ReduceMean", _square(_input))
_CENTRED = _op("Sub", _input, _MEAN)
_ONE_PASS = _op("Sub", _MEAN_SQUARE, _square(_MEAN))
_VARIANCE = _either(_reduced("ReduceMean", _square(_CENTRED)), _ONE_PASS, _op("Max", _ONE_PASS, _number(0)))
_SHIFTED = _either(_op("Sub", _input, _reduced("ReduceMax", _input)), _input)
_EXP = _op("Exp", _SHIFTED)
_SUM = _reduced("ReduceSum", _EXP)
# A layer norm is also an RMS norm of the centred input, so it must be tried first.
_COMPOSITES = {
    "layer_norm": _either(_normalised(_CENTRED, _VARIANCE), _folded(_VARIANCE)),
    "rms_norm": _normalised(_input, _MEAN_SQUARE),
    "softmax": _either(_op("Div", _EXP, _SUM), _op("Mul", _EXP, _inverse(_SUM))),
    "log_softmax": _op("Sub", _SHIFTED, _op("Log", _SUM)),
}


def find_composites(nodes: Sequence[Node]) -> list[Match]:
    """The composites among `nodes`. The last node is tried first, so that a gain and a bias are included."""
    found, taken = [], set[Node]()
    for node in reversed(nodes):
        if node.kind not in ("Add", "Sub", "Mul", "Div") or not node.proto.output or not node.scope.runs:
            continue
        result = node.proto.output[0]
        for op, pattern in _COMPOSITES.items():
            for match in pattern(result, Match(node.scope, op)):
                if not match.reductions & taken and node.scope.shape(result) == match.shape:
                    found.append(match)
                    taken |= match.reductions
    return found
