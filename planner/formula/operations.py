"""NumPy's functions, each as the steps that it records. The parameters have NumPy's names and order.

To support another function, write it in terms of those here, and add it to `FUNCTIONS`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ...vertices.dtypes import DType, parse_dtype
from ..problem.shape_text import parse_ints
from ..support.limits import MAX_EXPONENT
from ..support.values import shown
from .steps import BINARY, UNARY, checked_axes, checked_number, checked_shape, require_same_size
from .traces import Tensor

Operand = Tensor | float


def _operand(value: object) -> Operand:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, np.ndarray | list | tuple):
        raise ValueError("a formula cannot use an array constant, a list or asarray; make the array an input")
    return checked_number(value)


def _elementwise(op: str, *args: object) -> Any:
    """The step of that op, or its value if all the arguments are numbers."""
    operands = [_operand(arg) for arg in args]
    if op == "divide" and operands[1] == 0:
        raise ValueError("the formula divides by the number 0")
    for operand in operands:
        if isinstance(operand, Tensor):
            return operand.trace.record(op, *operands)
    with np.errstate(all="ignore"):
        return checked_number(float((BINARY[op] if op in BINARY else UNARY[op])(*operands)))


def _unary(op: str, x: object, /) -> Any:
    return _elementwise(op, x)


def _binary(op: str, x1: object, x2: object, /) -> Any:
    return _elementwise(op, x1, x2)


def _extreme(op: str, x1: object, x2: object, /) -> Any:
    """The greater or the lesser. An infinite bound that changes nothing needs no step."""
    neutral = -math.inf if op == "max" else math.inf
    for bound, other in ((x1, x2), (x2, x1)):
        if isinstance(bound, Real | np.ndarray) and getattr(bound, "ndim", 0) == 0 and bound == neutral:
            return _operand(other)
    return _elementwise(op, x1, x2)


def _clip(a: object, a_min: object = None, a_max: object = None, *, min: Any = None, max: Any = None) -> Any:
    for op, bound in (("max", a_min), ("max", min), ("min", a_max), ("min", max)):
        if bound is not None:
            a = _extreme(op, a, bound)
    return a


def _power(x1: object, x2: object, /) -> Any:
    """A power by squaring and multiplying. exp(x2 × log x1) would fail on a negative base."""
    base, exponent = _operand(x1), _operand(x2)
    if isinstance(exponent, Tensor):
        raise ValueError(
            "the exponent of a power (**) must be a number; for a positive base, use exp and log"
        )
    if not isinstance(base, Tensor):
        with np.errstate(all="ignore"):
            return checked_number(float(np.power(base, exponent)))
    if exponent % 0.5 or abs(exponent) > MAX_EXPONENT:
        raise ValueError(
            f"the exponent of a power (**) must be a multiple of 0.5 between -{MAX_EXPONENT} and "
            f"{MAX_EXPONENT}, not {exponent:g}; for a positive base, use exp and log"
        )
    if exponent == 0:
        return _elementwise("add", _elementwise("mul", base, 0), 1)
    if exponent % 1 == 0:
        return _whole_power(base if exponent > 0 else _elementwise("inverse", base), int(abs(exponent)))
    if exponent < 0:
        return _whole_power(_elementwise("rsqrt", base), int(-2 * exponent))
    root = _elementwise("sqrt", base)
    return root if exponent == 0.5 else _elementwise("mul", _whole_power(base, int(exponent)), root)


def _whole_power(base: Tensor, exponent: int) -> Tensor:
    power = base
    for bit in f"{exponent:b}"[1:]:
        power = _elementwise("square", power)
        if bit == "1":
            power = _elementwise("mul", power, base)
    return power


def _tensor(value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise ValueError(f"a reduction or a reshape needs a tensor, not {shown(value)}")
    return value


def _astype(x: object, dtype: Any, *, copy: bool = True) -> Any:
    """Half allows a rounding. A wider type changes nothing, since arithmetic is as good as float anyway."""
    if dtype in (float, np.float64, "float64", "double"):
        dtype = DType.FLOAT
    try:
        wanted = parse_dtype(dtype)
    except ValueError:
        wanted = None
    if wanted is None or not wanted.floating:
        raise ValueError(f"astype in a formula takes half or float, not {shown(dtype)}")
    operand = _operand(x)
    if not isinstance(operand, Tensor):
        with np.errstate(over="ignore"):
            return checked_number(np.float16(operand) if wanted is DType.HALF else operand)
    if operand.dtype is DType.INT:
        raise ValueError("astype cannot take the index from argmax or argmin; it can only be a result")
    return replace(_elementwise("to_half", operand) if wanted is DType.HALF else operand, dtype=wanted)


def _reshape(a: object, shape: object) -> Tensor:
    x = _tensor(a)
    sizes = parse_ints("shape", shape)
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        if math.prod(x.shape) % known:
            raise ValueError(f"cannot reshape {x.shape} to {sizes}")
        sizes = tuple(math.prod(x.shape) // known if size == -1 else size for size in sizes)
    sizes = checked_shape(sizes)
    if x.dtype is DType.INT:
        require_same_size(x.shape, sizes)
        return replace(x, shape=sizes)
    return x.trace.record("reshape", x, shape=sizes)


def _without_axes(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return _reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes]) if axes else x


def _expand_dims(a: object, axis: object) -> Tensor:
    shape = list(_tensor(a).shape)
    for new in checked_axes(axis, len(shape) + len(parse_ints("axis", axis))):
        shape.insert(new, 1)
    return _reshape(a, shape)


def _squeeze(a: object, axis: object = None) -> Tensor:
    x = _tensor(a)
    ones = tuple(number for number, size in enumerate(x.shape) if size == 1)
    axes = ones if axis is None else checked_axes(axis, len(x.shape))
    if not set(axes) <= set(ones):
        raise ValueError(f"squeeze takes only axes of size 1, not axis {axis} of shape {x.shape}")
    return _without_axes(x, axes)


def _subscript(a: object, key: object) -> Tensor:
    """`a[key]`, where the key only adds axes, as in `x[..., None]` and `x[:, None, :]`."""
    x = _tensor(a)
    entries = list(key) if isinstance(key, tuple) else [key]
    for entry in entries:
        is_whole_axis = isinstance(entry, slice) and entry.start is entry.stop is entry.step is None
        if not (entry is None or entry is Ellipsis or is_whole_axis):
            raise ValueError(
                "a formula cannot use indexing or slicing; a subscript takes only :, ... and None"
            )
    skipped = len(x.shape) - sum(isinstance(entry, slice) for entry in entries)
    if skipped < 0 or entries.count(Ellipsis) > 1:
        raise ValueError(f"the subscript has too many entries for shape {x.shape}")
    if Ellipsis not in entries:
        entries.append(Ellipsis)
    at = entries.index(Ellipsis)
    entries[at : at + 1] = [slice(None)] * skipped
    sizes = iter(x.shape)
    return _reshape(x, [1 if entry is None else next(sizes) for entry in entries])


def _reduced_axes(a: object, axis: object) -> tuple[int, ...]:
    if isinstance(axis, Tensor):
        raise ValueError(
            "an axis cannot be a tensor; for the extremes of two tensors, use maximum or minimum"
        )
    return checked_axes(axis, len(_tensor(a).shape))


def _finished(total: Tensor, axes: tuple[int, ...], keepdims: object, dtype: object = None) -> Tensor:
    """A statistic, in the type and the shape that were asked for."""
    if keepdims not in (True, False):
        raise ValueError(f"keepdims must be True or False, not {shown(keepdims)}")
    if dtype is not None:
        total = _astype(total, dtype)
    return total if keepdims else _without_axes(total, axes)


def _reduce(
    op: str, a: Any, axis: object = None, *, dtype: object = None, keepdims: object = False
) -> Tensor:
    axes = _reduced_axes(a, axis)
    return _finished(a.trace.record(op, a, axes=axes), axes, keepdims, dtype)


def _index(op: str, a: Any, axis: object = None, *, keepdims: object = False) -> Tensor:
    axes = _reduced_axes(a, axis)
    if axis is None and len(axes) != 1:
        flat = a.trace.record(op, _reshape(a, -1), axes=(0,))
        return _finished(_reshape(flat, (1,) * len(axes)), axes, keepdims)
    if len(axes) != 1:
        raise ValueError(f"{op} is over one axis, not {len(axes)}")
    return _finished(a.trace.record(op, a, axes=axes), axes, keepdims)


def _average(x: Tensor, axes: tuple[int, ...], ddof: object = 0) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    divisor = count - checked_number(ddof)
    if divisor <= 0:
        raise ValueError(f"ddof must be less than the {count} elements of a set, not {ddof}")
    return _elementwise("divide", x.trace.record("reduce_add", x, axes=axes), divisor)


def _mean(a: Any, axis: object = None, dtype: object = None, *, keepdims: object = False) -> Tensor:
    axes = _reduced_axes(a, axis)
    return _finished(_average(a, axes), axes, keepdims, dtype)


def _variance(x: Tensor, axes: tuple[int, ...], ddof: object) -> Any:
    centred = _elementwise("subtract", x, _average(x, axes))
    return _average(_elementwise("square", centred), axes, ddof)


def _var(
    a: Any, axis: object = None, dtype: object = None, *, ddof: object = 0, keepdims: object = False
) -> Tensor:
    axes = _reduced_axes(a, axis)
    return _finished(_variance(a, axes, ddof), axes, keepdims, dtype)


def _std(
    a: Any, axis: object = None, dtype: object = None, *, ddof: object = 0, keepdims: object = False
) -> Tensor:
    axes = _reduced_axes(a, axis)
    return _finished(_elementwise("sqrt", _variance(a, axes, ddof)), axes, keepdims, dtype)


def _norm(x: Any, ord: object = None, axis: object = None, keepdims: object = False) -> Tensor:
    """The root of the sum of squares. NumPy's order 2 is that for a vector, but not for a matrix."""
    axes = _reduced_axes(x, axis)
    if ord is not None and (ord, len(axes)) not in ((2, 1), ("fro", 2)):
        raise ValueError(f"linalg.norm in a formula is the root of a sum of squares, not ord={shown(ord)}")
    total = x.trace.record("reduce_add", _elementwise("square", x), axes=axes)
    return _finished(_elementwise("sqrt", total), axes, keepdims)


def _ufunc_reduce(
    op: str, array: object, axis: object = 0, dtype: object = None, *, keepdims: object = False
) -> Tensor:
    return _reduce(op, array, axis, dtype=dtype, keepdims=keepdims)


def _size(a: object, axis: object = None) -> int:
    return math.prod(_tensor(a).shape[number] for number in _reduced_axes(a, axis))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": partial(_binary, "add"),
    "subtract": partial(_binary, "subtract"),
    "multiply": partial(_binary, "mul"),
    "divide": partial(_binary, "divide"),
    "true_divide": partial(_binary, "divide"),
    "maximum": partial(_extreme, "max"),
    "minimum": partial(_extreme, "min"),
    "clip": _clip,
    "power": _power,
    "pow": _power,
    "negative": lambda x, /: _elementwise("mul", x, -1),
    "positive": lambda x, /: _operand(x),
    "copy": lambda a: _operand(a),
    "abs": partial(_unary, "abs"),
    "absolute": partial(_unary, "abs"),
    "fabs": partial(_unary, "abs"),
    "exp": partial(_unary, "exp"),
    "log": partial(_unary, "log"),
    "square": partial(_unary, "square"),
    "sqrt": partial(_unary, "sqrt"),
    "rsqrt": partial(_unary, "rsqrt"),
    "reciprocal": partial(_unary, "inverse"),
    "astype": _astype,
    "float16": lambda x, /: _astype(x, DType.HALF),
    "half": lambda x, /: _astype(x, DType.HALF),
    "float32": lambda x, /: _astype(x, DType.FLOAT),
    "float64": lambda x, /: _astype(x, DType.FLOAT),
    "reshape": _reshape,
    "ravel": lambda a: _reshape(a, -1),
    "flatten": lambda a: _reshape(a, -1),
    "expand_dims": _expand_dims,
    "squeeze": _squeeze,
    "[]": _subscript,
    "sum": partial(_reduce, "reduce_add"),
    "prod": partial(_reduce, "reduce_mul"),
    "max": partial(_reduce, "reduce_max"),
    "amax": partial(_reduce, "reduce_max"),
    "min": partial(_reduce, "reduce_min"),
    "amin": partial(_reduce, "reduce_min"),
    "argmax": partial(_index, "argmax"),
    "argmin": partial(_index, "argmin"),
    "mean": _mean,
    "var": _var,
    "std": _std,
    "linalg.norm": _norm,
    "add.reduce": partial(_ufunc_reduce, "reduce_add"),
    "multiply.reduce": partial(_ufunc_reduce, "reduce_mul"),
    "maximum.reduce": partial(_ufunc_reduce, "reduce_max"),
    "minimum.reduce": partial(_ufunc_reduce, "reduce_min"),
    "logaddexp.reduce": partial(_ufunc_reduce, "reduce_log_add"),
    "shape": lambda a: _tensor(a).shape,
    "ndim": lambda a: len(_tensor(a).shape),
    "size": _size,
}
"""Each function by its name in NumPy. Only text can call `rsqrt`, which NumPy lacks."""
