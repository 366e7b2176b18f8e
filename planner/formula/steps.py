"""The parts of a formula, and the shape and the value that each kind of step gives."""

import keyword
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ...vertices.dtypes import DType, parse_dtype
from ..problem.shape_text import parse_ints
from ..support.limits import MAX_ELEMENTS, MAX_INDICES, MAX_INPUTS, MAX_NAME_CHARACTERS, require_within
from ..support.values import shown

Shape = tuple[int, ...]

BINARY: dict[str, np.ufunc] = {
    "add": np.add,
    "subtract": np.subtract,
    "mul": np.multiply,
    "divide": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "square": np.square,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "inverse": np.reciprocal,
    "to_half": lambda x: x,  # It allows a rounding, and does not demand one.
}
REDUCTIONS: dict[str, np.ufunc] = {
    "reduce_add": np.add,
    "reduce_mul": np.multiply,
    "reduce_max": np.maximum,
    "reduce_min": np.minimum,
    "reduce_log_add": np.logaddexp,
}
INDICES: dict[str, Callable[..., Any]] = {"argmax": np.argmax, "argmin": np.argmin}
OPS = (*BINARY, *UNARY, *REDUCTIONS, *INDICES, "reshape")


@dataclass(frozen=True, init=False)
class Input:
    """The shape and the type of one of a formula's inputs. The type is half or float.

    >>> Input("512x768", "fp16") == Input((512, 768), np.float16)
    True
    """

    shape: Shape
    dtype: DType

    def __init__(self, shape: int | str | Iterable[int], dtype: object) -> None:
        vars(self).update(shape=checked_shape(shape), dtype=parse_dtype(dtype))
        if not self.dtype.floating:
            raise ValueError(f"a formula's input is half or float, not {self.dtype}")

    @property
    def elements(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype} {'x'.join(map(str, self.shape)) or 'scalar'}"


@dataclass(frozen=True)
class Step:
    """One node of a formula's file. Each argument is a number, or names an input or an earlier step."""

    name: str
    op: str
    args: tuple[str | float, ...]
    axes: tuple[int, ...] | None = None
    shape: Shape | None = None

    @property
    def is_named(self) -> bool:
        """Whether the user has named it. Any other step is called after its op, with a number."""
        stem, _, number = self.name.rpartition("_")
        return not (stem == self.op and number.isdigit())


@dataclass(frozen=True)
class Definition:
    """A formula's steps and results, as they come from a trace or a file."""

    steps: tuple[Step, ...]
    outputs: Mapping[str, DType]
    index_shapes: Mapping[str, Shape]
    """The shape of each index result that is not that of its step, since no step may reshape an index."""


def largest_of(inputs: Mapping[str, Input]) -> Input:
    """The first of the inputs that have the most elements."""
    return max(inputs.values(), key=lambda given: given.elements)


def checked_name(what: str, name: object) -> str:
    """The name, if a formula's text could use it for a variable."""
    if not isinstance(name, str) or not name.isidentifier() or not unicodedata.is_normalized("NFKC", name):
        raise ValueError(f"the name of {what} must be an identifier such as x or gain_2, not {shown(name)}")
    if keyword.iskeyword(name):
        raise ValueError(f"the name of {what} cannot be {name}, which is a keyword of Python")
    require_within(f"characters in the name {shown(name)}", len(name), MAX_NAME_CHARACTERS)
    return name


def checked_number(value: object) -> float:
    """The value as a float, if it is a finite number."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"a formula computes on tensors and numbers, not on {shown(value)}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise ValueError(f"a formula's numbers must be finite, not {shown(value)}")
    return number


def checked_shape(value: object) -> Shape:
    """The shape of a tensor that has some elements, and not too many."""
    shape = parse_ints("shape", value)
    if any(size < 1 for size in shape):
        raise ValueError(f"shape {shape} has the size {min(shape)}; a formula's sizes are at least 1")
    require_within("elements in the shape", math.prod(shape), MAX_ELEMENTS)
    return shape


def checked_axes(value: object, rank: int) -> tuple[int, ...]:
    """The axes, counted from 0 and in order. `None` is all of them."""
    if value is None:
        return tuple(range(rank))
    axes = parse_ints("axis", value, ordered=False)
    for axis in axes:
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} does not exist in a tensor of rank {rank}")
    distinct = {axis % rank for axis in axes}
    if len(distinct) < len(axes):
        raise ValueError(f"an axis is repeated in {axes}")
    return tuple(sorted(distinct))


def checked_inputs(inputs: object) -> dict[str, Input]:
    """The inputs by name. Each may also be a shape and a type, as a pair, in a dict, or of an array."""
    if not isinstance(inputs, Mapping) or not inputs:
        raise ValueError(f"inputs must be a dict such as {{'x': Input((4, 8), 'half')}}, not {shown(inputs)}")
    require_within("inputs", len(inputs), MAX_INPUTS)
    checked = {}
    for name, given in inputs.items():
        checked_name("an input", name)
        try:
            checked[name] = _input(given)
        except ValueError as error:
            raise ValueError(f"input {name}: {error}") from None
    return checked


def _input(given: Any) -> Input:
    if hasattr(given, "shape") and hasattr(given, "dtype"):
        return Input(given.shape, given.dtype)
    if isinstance(given, Mapping) and set(given) == {"shape", "dtype"}:
        return Input(**given)
    if isinstance(given, tuple | list) and len(given) == 2 and not isinstance(given[1], int):
        return Input(*given)
    raise ValueError(f"it needs a shape and a dtype, as in Input((4, 8), 'half'), not {shown(given)}")


def checked_result_type(name: str, asked: object, is_index: bool) -> DType:
    """The type of a result: int for an index, and else half or float."""
    try:
        dtype = parse_dtype(asked)
    except ValueError as error:
        raise ValueError(f"result {name}: {error}") from None
    if is_index and dtype is not DType.INT:
        raise ValueError(f"result {name} is an index, and so int, not {dtype}")
    if not is_index and not dtype.floating:
        raise ValueError(f"result {name} is half or float, not {dtype}")
    return dtype


def shape_of_step(step: Step, shapes: Mapping[str, Shape]) -> Shape:
    """The shape of the step's value, given those of the inputs and the earlier steps."""
    first, *others = (shapes[arg] if isinstance(arg, str) else () for arg in step.args)
    if step.axes is not None:
        if step.op in INDICES:
            require_within(f"elements along the axis of {step.op}", first[step.axes[0]], MAX_INDICES)
        return tuple(1 if axis in step.axes else size for axis, size in enumerate(first))
    if step.shape is not None:
        require_same_size(first, step.shape)
        return step.shape
    return _broadcast(first, others[0]) if others else first


def require_same_size(old: Shape, new: Shape) -> None:
    """Raises `ValueError` unless a tensor can be reshaped from the one shape to the other."""
    if math.prod(old) != math.prod(new):
        raise ValueError(f"cannot reshape {old} to {new}")


def _broadcast(one: Shape, other: Shape) -> Shape:
    rank = max(len(one), len(other))
    pairs = list(zip((1,) * (rank - len(one)) + one, (1,) * (rank - len(other)) + other, strict=True))
    if any(min(pair) not in (1, max(pair)) for pair in pairs):
        raise ValueError(f"the shapes {one} and {other} do not broadcast")
    shape = tuple(map(max, pairs))
    require_within(f"elements in the broadcast of {one} and {other}", math.prod(shape), MAX_ELEMENTS)
    return shape


def value_of_step(step: Step, args: Sequence[Any]) -> Any:
    """What NumPy gives for the step on these arrays."""
    if step.op in REDUCTIONS:
        return REDUCTIONS[step.op].reduce(args[0], axis=step.axes, keepdims=True)
    if step.op in INDICES:
        assert step.axes
        return INDICES[step.op](args[0], axis=step.axes[0], keepdims=True)
    if step.shape is not None:
        return np.reshape(args[0], step.shape)
    return BINARY[step.op](*args) if step.op in BINARY else UNARY[step.op](*args)


def needed_names(steps: Sequence[Step], results: Iterable[str]) -> set[str]:
    """The names of the results, and of the steps and inputs from which they are computed."""
    needed = set(results)
    for step in reversed(steps):
        if step.name in needed:
            needed.update(arg for arg in step.args if isinstance(arg, str))
    return needed
