"""What is to be computed, with no word on where or how."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, cast

from ...vertices.dtypes import DType, parse_dtype
from ...vertices.names import spelling, unknown
from ...vertices.operations import TYPE_PAIRS, Op, parse_op
from ..support.limits import MAX_ELEMENTS, MAX_INDICES, require_within
from ..support.values import checked_flag, shown
from .composite_ops import COMPOSITE_NAMES, DEFAULT_EPSILON, Composite
from .shape_text import parse_ints

_MEANS = {"mean": Op.ADD, "average": Op.ADD, "avg": Op.ADD, "mean_square": Op.SQUARE_ADD}


@dataclass(frozen=True, init=False)
class Reduction:
    """A tensor of `shape` and `dtype`, reduced over `axes` (`None` for all of them) with `op`.

    The result is multiplied by `scale` (for `log_add`, `scale` is added), combined with the old output if
    `update` is set, and stored as `out_dtype`. Intermediate results are held as `partials_type`.
    The operations `mean` and `mean_square` are `add` and `square_add` with a scale. A scale that changes
    nothing becomes `None`.

    `op` may also be a `Composite`, such as `softmax`. That takes half or float, and neither scales nor
    updates; `layer_norm` and `rms_norm` have an `epsilon`, 1e-5 unless it is given. A composite is as
    accurate as float arithmetic, unless `fast_math` allows the quicker methods that lose accuracy on some
    data. In a plain reduction, `fast_math` changes nothing. `argmax` and `argmin` take exactly one axis, and
    their result is int.

    >>> Reduction((4, 8), -1, "mean", dtype="fp16").scale
    0.125
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    op: Op | Any
    """A `Composite` if `composite` is set. The planner's core only sees plain reductions, and so an `Op`."""
    dtype: DType
    out_dtype: DType
    partials_type: DType
    scale: float | None
    update: bool
    epsilon: float | None = None
    fast_math: bool = False

    def __init__(
        self,
        shape: int | str | Iterable[int],
        axes: int | str | Iterable[int] | None,
        op: Op | str = Op.ADD,
        dtype: object = None,
        out_dtype: object = None,
        partials_type: object = None,
        scale: float | None = None,
        update: bool = False,
        epsilon: float | None = None,
        fast_math: bool = False,
    ) -> None:
        if dtype is None:
            raise ValueError("dtype is required: half, float, int, unsigned or bool")
        sizes, operation, src = _shape(shape), _operation(op), parse_dtype(dtype)
        values = {
            "shape": sizes,
            "axes": _axes(axes, sizes),
            "op": operation,
            "dtype": src,
            "out_dtype": _usual_result(operation, src) if out_dtype is None else parse_dtype(out_dtype),
            "update": checked_flag("update", update),
            "fast_math": checked_flag("fast_math", fast_math),
            "epsilon": _epsilon(operation, epsilon),
        }
        self.__dict__.update(values)
        scale = _number("scale", scale)
        if spelling(op) in _MEANS:
            if self.depth == 0:
                raise ValueError(f"the mean of nothing is undefined: shape {sizes} has an empty reduced axis")
            scale = (1.0 if scale is None else scale) / self.depth
        self.__dict__["scale"] = None if scale == neutral_scale(operation) else scale
        self.__dict__["partials_type"] = self._resolved_partials_type(partials_type)
        self._check_finish()
        if self.composite:
            self._check_composite()

    def _resolved_partials_type(self, asked: object) -> DType:
        """The type that was asked for, or else the one in which the result neither wraps nor loses bits."""
        op, dtype = self.op, self.dtype
        if self.composite:
            if not dtype.floating:
                raise ValueError(f"{op} cannot take {dtype}; it takes half, float")
            if asked is not None:
                parse_dtype(asked)
            return DType.FLOAT  # whatever was asked for: a composite's method chooses its own types
        readable = list(dict.fromkeys(src for src, _ in TYPE_PAIRS[op]))
        if dtype not in readable:
            raise ValueError(f"{op} cannot reduce {dtype}; it takes {', '.join(readable)}")
        grows = (DType.HALF, DType.FLOAT) in TYPE_PAIRS[op]  # a partial may be larger than any input
        if asked is None:
            # An int result of whole numbers wraps only if the true result does not fit. Any other may fit.
            whole_numbers = not (dtype.floating or self.out_dtype.floating or (self.scale or 0) % 1)
            return DType.FLOAT if grows and not whole_numbers else dtype
        # Where no vertex goes from the input's type to the partials', a cast does.
        allowed = [dtype]
        if dtype.floating:
            allowed = [DType.HALF, DType.FLOAT]
        elif grows:
            allowed.append(DType.FLOAT)
        partials = parse_dtype(asked)
        if partials not in allowed:
            raise ValueError(
                f"partials type {partials} cannot hold {op} of {dtype}; use {' or '.join(allowed)}"
            )
        return partials

    def _check_composite(self) -> None:
        if self.composite and self.composite.gives_indices:
            self._check_indices()
        elif not self.out_dtype.floating:
            raise ValueError(f"the result of {self.op} is half or float, not {self.out_dtype}")
        if not self.elements:
            raise ValueError(f"{self.op} needs some input, and shape {self.shape} has none")

    def _check_indices(self) -> None:
        if len(self.axes) != 1:
            raise ValueError(
                f"{self.op} takes exactly one axis, not {len(self.axes)}; "
                "to search several, give a shape in which they are one"
            )
        if self.out_dtype is not DType.INT:
            raise ValueError(f"the result of {self.op} is int, not {self.out_dtype}")
        require_within(f"elements along the axis of {self.op}", self.depth, MAX_INDICES)

    def _check_finish(self) -> None:
        if (self.composite or not self.op.scales) and (self.update or self.scale is not None):
            asked = "update" if self.update else "scale"
            raise ValueError(f"{self.op} cannot {asked}; only add, square_add and log_add can")
        if self.update and (self.partials_type, self.out_dtype) not in TYPE_PAIRS[self.op]:
            advice = ""
            if self.dtype is self.out_dtype is DType.INT:
                advice = "; use a float result, or int partials if the sum before its scale fits 32 bits"
            raise ValueError(
                f"no {self.op} vertex updates {self.out_dtype} from {self.partials_type}{advice}"
            )
        if self.partials_type is DType.INT and (self.scale or 0) % 1 and self.out_dtype is not DType.INT:
            raise ValueError(
                f"an int sum scaled by {self.scale:g} is rounded to int and cannot become {self.out_dtype}; "
                "use float partials"
            )

    @property
    def composite(self) -> Composite | None:
        """The operation if it is a composite, or `None` for a plain reduction."""
        return self.op if isinstance(self.op, Composite) else None

    @property
    def keeps_shape(self) -> bool:
        """Whether the result has the input's shape, as that of a softmax or a normalisation does."""
        return isinstance(self.op, Composite) and self.op.keeps_shape

    @property
    def elements(self) -> int:
        """Elements of the input."""
        return math.prod(self.shape)

    @property
    def depth(self) -> int:
        """Input elements that make one output."""
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def sets(self) -> int:
        """Groups of `depth` input elements that are reduced together: the columns of the matrix."""
        return math.prod(self.reduced_shape)

    @property
    def out_shape(self) -> tuple[int, ...]:
        """The shape of the result: without the reduced axes, unless the operation keeps the shape."""
        return self.shape if self.keeps_shape else self.reduced_shape

    @property
    def reduced_shape(self) -> tuple[int, ...]:
        """The shape without the reduced axes."""
        return tuple(size for axis, size in enumerate(self.shape) if axis not in self.axes)

    @property
    def outputs(self) -> int:
        """Elements of the result."""
        return math.prod(self.out_shape)

    def to_dict(self) -> dict[str, Any]:
        """The `problem` of a schedule or plan file; `Reduction(**it)` reads it back."""
        return {
            "shape": list(self.shape),
            "axes": list(self.axes),
            "op": str(self.op),
            "dtype": str(self.dtype),
            "out_dtype": str(self.out_dtype),
            "partials_type": str(self.partials_type),
            "scale": self.scale,
            "update": self.update,
            "fast_math": self.fast_math,
        } | ({} if self.epsilon is None else {"epsilon": self.epsilon})

    def __str__(self) -> str:
        shape, axes = "x".join(map(str, self.shape)) or "scalar", ",".join(map(str, self.axes))
        over = f"{'axes' if len(self.axes) > 1 else 'axis'} {axes}" if self.axes else "no axis"
        parts = [f"{self.op} of {self.dtype} {shape} over {over}"]
        if self.out_dtype is not _usual_result(self.op, self.dtype):
            parts.append(f"to {self.out_dtype}")
        if self.scale is not None:
            parts.append(f"scale {self.scale:g}")
        if self.epsilon not in (None, DEFAULT_EPSILON):
            parts.append(f"epsilon {self.epsilon:g}")
        if self.update:
            parts.append("update")
        if self.fast_math and self.composite:
            parts.append("fast math")
        return ", ".join(parts)


def neutral_scale(op: object) -> float:
    """The scale that changes nothing: `log_add` adds its scale, and every other operation multiplies."""
    return 0.0 if op is Op.LOG_ADD else 1.0


def _usual_result(op: Op | Composite, dtype: DType) -> DType:
    """The result's type, unless another is asked for."""
    return DType.INT if isinstance(op, Composite) and op.gives_indices else dtype


def _operation(value: object) -> Op | Composite:
    name = spelling(value)
    try:
        return COMPOSITE_NAMES.get(name) or _MEANS.get(name) or parse_op(value)
    except ValueError:
        raise unknown("operation", value, map(str, [*Op, "mean", "mean_square", *Composite])) from None


def _epsilon(op: Op | Composite, value: object) -> float | None:
    epsilon = _number("epsilon", value)
    if not (isinstance(op, Composite) and op.takes_epsilon):
        if epsilon is not None:
            raise ValueError(f"{op} has no epsilon; only layer_norm and rms_norm have")
        return None
    if epsilon is not None and epsilon < 0:
        raise ValueError(f"epsilon cannot be negative: {epsilon:g}")
    return DEFAULT_EPSILON if epsilon is None else epsilon


def _shape(value: object) -> tuple[int, ...]:
    shape = parse_ints("shape", value)
    if any(size < 0 for size in shape):
        raise ValueError(f"shape {shape} has the negative size {min(shape)}")
    require_within("elements in the shape", math.prod(max(1, size) for size in shape), MAX_ELEMENTS)
    return shape


def _axes(value: object, shape: tuple[int, ...]) -> tuple[int, ...]:
    rank = len(shape)
    if value is None or (isinstance(value, str) and spelling(value) == "all"):
        return tuple(range(rank))
    axes: list[int] = []
    for axis in parse_ints("axes", value, ordered=False):
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} does not exist in shape {shape}, which has rank {rank}")
        if axis % rank in axes:
            counted_from_0 = f": it is axis {axis % rank}" if axis < 0 else ""
            raise ValueError(f"axis {axis} is repeated{counted_from_0}")
        axes.append(axis % rank)
    return tuple(sorted(axes))


def _number(what: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(cast(float, value)) < 1e300:
        raise ValueError(f"{what} must be a finite number, not {shown(value)}")
    return float(value)
