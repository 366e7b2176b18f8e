"""What all parts of one recipe's lowering share: the builder, and a record of the choices that they meet."""

from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import Kind, VertexOp
from ..builder.builder import Builder, Made
from ..builder.maps import mapped
from ..builder.placed import Placed
from ..layout.ranges import Ranges
from .decisions import Choices
from .gathering import spans_chips
from .slots import PADDING_AFTER, with_padding_filled, without_padding
from .tensors import Tensor

Given = ParamSpec("Given")


class Writer:
    """Adds the steps of one recipe to its `builder`.

    `met` has the `Choices` that mattered, and `futile` those that could only add work.
    """

    def __init__(self, builder: Builder, choices: Choices, has_gathers: bool) -> None:
        self.builder = builder
        self.choices = choices
        self.met: set[str] = set()
        self.futile: set[str] = set()
        self._has_gathers = has_gathers
        self._filled: dict[Tensor, Op] = {}

    def chosen(self, name: str) -> bool:
        """Whether this one of the `Choices` is set. It is noted as met."""
        self.met.add(name)
        return bool(getattr(self.choices, name))

    def add(
        self,
        steps: Callable[Concatenate[Builder, Given], tuple[Builder, Made]],
        *args: Given.args,
        **kwargs: Given.kwargs,
    ) -> Made:
        """Has `steps` add to the builder, and returns what it has made."""
        self.builder, made = steps(self.builder, *args, **kwargs)
        return made

    def map(
        self, kind: Kind, op: VertexOp | None, operands: Sequence[Placed], dtype: DType, constant: float = 0
    ) -> Placed:
        """Adds a vertex on each element, and returns what it makes."""
        return self.add(mapped, kind, op, operands, dtype, constant)

    def cast_to(self, value: Placed, dtype: DType) -> Placed:
        """The value in this type, after a cast if it has another."""
        return value if value.dtype is dtype else self.map(Kind.CAST, None, [value], dtype)

    def team(self, holders: Ranges) -> int:
        """The tiles that find their own statistics together: one, or all of a chip."""
        target = self.builder.target
        by_chip = self._has_gathers and spans_chips(holders, target) and self.chosen("by_chip")
        return target.tiles if by_chip else 1

    def in_slots(self, x: Tensor, op: VertexOp, result: Placed) -> Tensor:
        """What `op` has made of the elements of `x`, by running over its whole slots."""
        elements = without_padding(x, result)
        if identity := PADDING_AFTER.get((op, self._filled.get(x))):
            self._filled[elements] = identity
        return elements

    def identity_in(self, x: Tensor, op: Op) -> Op:
        """The operation whose identity pads the slots of `x`: that of the first reduction that asks."""
        if x not in self._filled:
            self._filled[x] = op
            self.builder = with_padding_filled(self.builder, x, op)
        return self._filled[x]
