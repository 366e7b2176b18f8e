"""Follows the tensors that may hold infinities, since a `Where` on those cannot become a mask.

A `Where` drops an element whatever it is. A formula multiplies it by 0 or adds a number to it, and an
infinity then gives NaN or stays. A model's inputs and the results of its other operators count as finite.
"""

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from ...formula.steps import Step
from ..nodes import Node
from .meanings import ABSORBING, extreme_chosen, is_arithmetic

_UNBOUNDED_OPS = frozenset({"exp", "log", "sqrt", "rsqrt", "inverse"})
"""The steps that may give an infinity or a NaN on finite data, besides a division by a tensor."""
_MOVING = frozenset(
    {"Compress", "Gather", "GatherElements", "GatherND", "Pad", "Slice", "Split", "Tile", "Trilu"}
    | {"DepthToSpace", "SpaceToDepth", "ReverseSequence", "ScatterElements", "ScatterND"}
)
"""The operators that no formula has, and that hand their elements on as they are."""
_CLAMPING = ("Clip", "Max", "Min")
_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


class Infinities:
    """Is shown the nodes of one graph in order."""

    def __init__(self) -> None:
        self._unbounded: set[str] = set()
        """The tensors that may hold any infinity or a NaN."""
        self._masked: set[str] = set()
        """The tensors that may hold minus infinity, or a number so low that it stands for that."""

    def forbid_mask(self, node: Node) -> bool:
        """Whether the node is a `Where` that a mask would get wrong."""
        if node.kind != "Where" or extreme_chosen(node):
            return False
        choices = node.proto.input[1:]
        if self._unbounded.intersection(choices):
            return True
        fills_with_minus_infinity = any((fill == -math.inf).all() for fill in _constants(node))
        return bool(self._masked.intersection(choices)) and not fills_with_minus_infinity

    def note(self, node: Node, steps: Sequence[Step] | None) -> None:
        """Notes what the node's outputs may hold. `steps` are its own, if a formula can compute it."""
        if steps is None and not (is_arithmetic(node) or node.kind in _MOVING):
            return
        outputs = [name for name in node.proto.output if node.scope.element_type(name) in _FLOATS]
        is_clamp = node.kind in _CLAMPING or extreme_chosen(node) is not None
        constants = [] if is_clamp else _constants(node)
        if (
            self._unbounded.intersection(node.proto.input)
            or any(map(_is_unbounded, steps or ()))
            or not all((constant < math.inf).all() for constant in constants)
        ):
            self._unbounded.update(outputs)
        if self._masked.intersection(node.proto.input) or any((each < ABSORBING).any() for each in constants):
            self._masked.update(outputs)


def _is_unbounded(step: Step) -> bool:
    return step.op in _UNBOUNDED_OPS or (step.op == "divide" and isinstance(step.args[1], str))


def _constants(node: Node) -> list[np.ndarray]:
    """The values of those of the node's floating-point inputs that are known."""
    scope = node.scope
    known = [name for name in node.proto.input if name in scope.values]
    return [np.asarray(scope.values[name], float) for name in known if scope.element_type(name) in _FLOATS]
