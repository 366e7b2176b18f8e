"""Follows the tensors that may not be finite, since a `Where` on those cannot become a plain mask.

A `Where` drops an element whatever it is. A mask multiplies it by 0 or adds a number to it, and an infinity
then gives NaN or stays. Clamping drops an infinity too, but no step of a formula drops a NaN.

A model's inputs may hold minus infinity, as logarithms of probabilities and masked scores do. Its stored
weights, and the results of operators such as matrix products, count as finite.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...formula.steps import Step
from ..nodes import FLOAT_TYPES, Node, Scope
from .meanings import ABSORBING, extreme_chosen, is_arithmetic

_UNBOUNDED_OPS = frozenset({"exp", "log", "sqrt", "rsqrt", "inverse"})
"""The steps that may give an infinity or a NaN on finite data, besides a division by a tensor."""
_MOVING = frozenset(
    {"Compress", "Gather", "GatherElements", "GatherND", "Pad", "Slice", "Split", "Tile", "Trilu"}
    | {"DepthToSpace", "SpaceToDepth", "ReverseSequence", "ScatterElements", "ScatterND"}
)
"""The operators that no formula has, and that hand their elements on as they are."""
_CLAMPING = ("Clip", "Max", "Min")


class Infinities:
    """What the tensors of one graph may hold. It is shown the nodes in order."""

    def __init__(self, scope: Scope) -> None:
        self._unbounded = {name for name, maker in scope.producers.items() if maker.scope is not scope}
        """The tensors that may hold any infinity or a NaN. A branch or a body knows nothing of outer ones."""
        self._masked = set(scope.inputs)
        """The tensors that may hold minus infinity, or a number so low that it stands for that."""

    def may_drop_nan(self, node: Node) -> bool:
        """Whether the node is a `Where` whose tensor may hold a NaN."""
        return not self._unbounded.isdisjoint(_choices(node))

    def may_drop_infinity(self, node: Node) -> bool:
        """Whether the node is a `Where` whose tensor may hold an infinity."""
        return not self._masked.isdisjoint(_choices(node))

    def note(self, node: Node, steps: Sequence[Step] | None) -> None:
        """Notes what the node's outputs may hold. `steps` are its own, if a formula can compute it."""
        if steps is None and not (is_arithmetic(node) or node.kind in _MOVING):
            return
        outputs = [name for name in node.proto.output if node.scope.element_type(name) in FLOAT_TYPES]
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


def _choices(node: Node) -> Sequence[str]:
    """The values between which a `Where` chooses, unless it only takes the greater or the lesser."""
    return node.proto.input[1:] if node.kind == "Where" and not extreme_chosen(node) else ()


def _is_unbounded(step: Step) -> bool:
    return step.op in _UNBOUNDED_OPS or (step.op == "divide" and isinstance(step.args[1], str))


def _constants(node: Node) -> list[np.ndarray]:
    """The values of those of the node's floating-point inputs that are known."""
    scope = node.scope
    known = [name for name in node.proto.input if name in scope.values]
    return [
        np.asarray(scope.values[name], float) for name in known if scope.element_type(name) in FLOAT_TYPES
    ]
