"""A trace of a model's nodes. It takes its inputs as they are met, and records equal steps once."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, reduce

from ....vertices.dtypes import DType
from ...formula.stand_ins import StandIn
from ...formula.steps import Input, Shape, Step, require_same_size
from ...formula.traces import Tensor, Trace
from ...items.model_tensors import ModelTensor

_JOINED = "joined"
"""The op of tensors that are laid end to end. No formula has it, so it must be reduced to one number."""
_COMBINING = {"reduce_add": "add", "reduce_mul": "mul", "reduce_max": "max", "reduce_min": "min"}
_COMMUTING = frozenset(_COMBINING.values())
_NEUTRAL = {"add": 0, "subtract": 0, "mul": 1, "divide": 1}
_checked_input = lru_cache(maxsize=256)(Input)


class ModelTrace(Trace):
    """Steps and inputs by their keys. The same nodes on tensors of the same shapes give the same keys."""

    def __init__(self) -> None:
        self.inputs: dict[str, Input] = {}
        super().__init__(self.inputs)
        self.steps = self._steps
        self.shapes = self._shapes
        self.sources: dict[str, ModelTensor] = {}
        """The tensor of each input, unless it exists only inside an operator."""
        self._keys: dict[Step | ModelTensor | None, str] = {}

    def input(self, source: ModelTensor | None, shape: Shape, dtype: DType) -> StandIn:
        """The input that is this tensor of the model."""
        if source is None or source not in self._keys:
            key = f"input {len(self.inputs)}"
            self.inputs[key] = _checked_input(shape, dtype)
            self.shapes[key] = shape
            self._keys[source] = key
            if source is not None:
                self.sources[key] = source
        return self.value(self._keys[source])

    def value(self, key: str) -> StandIn:
        """The stand-in for an input or a step."""
        is_index = key in self.steps and self.steps[key].op.startswith("arg")
        return StandIn(Tensor(self, key, self.shapes[key], DType.INT if is_index else DType.FLOAT))

    def joined(self, pieces: Iterable[StandIn], shape: Shape) -> StandIn:
        """A tensor that has the elements of all the pieces, in no certain order."""
        return self.value(self._join([self.unshaped(key_of(piece)) for piece in pieces], shape))

    def add(self, step: Step) -> str:
        """Records the step, and returns the key of its value."""
        return self._add(replace(step, name=""))

    def size(self, arg: str | float) -> int:
        """The elements of an input or a step. A number has none."""
        return math.prod(self.shapes[arg]) if isinstance(arg, str) else 0

    def is_joined(self, key: str) -> bool:
        """Whether the value is made of pieces, and so cannot be a result."""
        return self.op(key) == _JOINED

    def op(self, arg: str | float) -> str | None:
        """The op of a step; `None` for an input or a number."""
        return self.steps[arg].op if isinstance(arg, str) and arg in self.steps else None

    def unshaped(self, key: str) -> str:
        """The value that a reshape is of, or else the value itself."""
        return str(self.steps[key].args[0]) if self.op(key) == "reshape" else key

    def is_mask(self, arg: str | float) -> bool:
        """Whether it is an input that stands for a tensor of booleans."""
        source = self.sources.get(self.unshaped(arg)) if isinstance(arg, str) else None
        return source is not None and source.mask_values is not None

    def is_parameter(self, arg: str | float, step: Step) -> bool:
        """Whether the step broadcasts this argument, as it would a number, a gain or a bias."""
        if not isinstance(arg, str):
            return True
        return self.size(arg) < self.size(step.name) or len(self.shapes[arg]) < len(self.shapes[step.name])

    def is_affine(self, step: Step) -> bool:
        """Whether the step only reshapes, adds, masks, or scales by a parameter."""
        if step.op in ("mul", "divide"):
            return self.is_parameter(step.args[1], step) or self.is_mask(step.args[1])
        if step.op in ("max", "min"):
            return self.is_mask(step.args[1])
        return step.op in ("reshape", "add", "subtract")

    def behind(self, keys: Iterable[str], until: str | None = None) -> list[str]:
        """The keys and all that they are computed from, arguments first, but nothing past `until`."""
        order: dict[str, None] = {}
        waiting = [(key, False) for key in reversed(list(keys))]
        while waiting:
            key, is_ready = waiting.pop()
            if is_ready or key == until or key not in self.steps:
                order.setdefault(key)
            elif key not in order:
                waiting.append((key, True))
                waiting += [(arg, False) for arg in reversed(self.steps[key].args) if isinstance(arg, str)]
        return list(order)

    def _add(self, step: Step) -> str:
        if any(self.op(arg) == _JOINED for arg in step.args):
            return self._on_pieces(step)
        step = self._in_usual_form(step)
        if self._changes_nothing(step):
            return str(step.args[0])
        if step not in self._keys:
            self._keys[step] = super()._add(step)
        return self._keys[step]

    def _in_usual_form(self, step: Step) -> Step:
        first = step.args[0]
        if step.op == "reshape":
            return replace(step, args=(self.unshaped(str(first)),))
        if step.op == "mul" and first == step.args[1]:
            return replace(step, op="square", args=(first,))
        if step.op in _COMMUTING:
            return replace(step, args=tuple(sorted(step.args, key=self._precedence)))
        return step

    def _precedence(self, arg: str | float) -> tuple[int, ...]:
        """The larger operand comes first, and of two alike the one that was computed."""
        rank = len(self.shapes[arg]) if isinstance(arg, str) else 0
        return -self.size(arg), -rank, self.is_mask(arg), self.op(arg) is None

    def _changes_nothing(self, step: Step) -> bool:
        first = str(step.args[0])
        if step.op == "reshape":
            return step.shape == self.shapes[first]
        if step.op == "abs":
            return self.op(self.unshaped(first)) in ("abs", "sqrt", "square")
        return step.op in _NEUTRAL and step.args[1] == _NEUTRAL[step.op]

    def _join(self, pieces: Iterable[str], shape: Shape) -> str:
        key = f"#{len(self.steps)}"
        self.steps[key] = Step(key, _JOINED, tuple(pieces))
        self.shapes[key] = shape
        return key

    def _on_pieces(self, step: Step) -> str:
        """A step on a joined tensor is that step on each of its pieces."""
        whole, *others = (arg for arg in step.args if isinstance(arg, str))
        shape = self.shapes[whole]
        kept = [size for axis, size in enumerate(shape) if axis not in (step.axes or ())]
        if others or (step.axes is not None and (step.op not in _COMBINING or math.prod(kept) > 1)):
            raise ValueError("tensors that are laid end to end can only be reduced to one number")
        pieces = [str(piece) for piece in self.steps[whole].args]
        if step.shape is not None:
            require_same_size(shape, step.shape)
            return self._join(pieces, step.shape)
        if step.axes is None:
            each = [tuple(piece if arg == whole else arg for arg in step.args) for piece in pieces]
            return self._join([self._add(replace(step, args=args)) for args in each], shape)
        totals = [self._total(step.op, piece) for piece in pieces]
        total = reduce(self._binary(_COMBINING[step.op]), totals)
        return self._add(Step("", "reshape", (total,), shape=(1,) * len(shape)))

    def _total(self, op: str, key: str) -> str:
        """The reduction of a whole tensor, as a scalar."""
        if self.size(key) > 1:
            key = self._add(Step("", op, (key,), axes=tuple(range(len(self.shapes[key])))))
        return self._add(Step("", "reshape", (key,), shape=()))

    def _binary(self, op: str) -> Callable[[str, str], str]:
        return lambda one, other: self._add(Step("", op, (one, other)))


def key_of(value: StandIn) -> str:
    """The key of a stand-in's input or step."""
    return str(value.tensor.source)
