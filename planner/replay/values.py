"""What each vertex computes, in whatever number type its memory has."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp, VertexOp
from ..schedules.steps import Kind
from .arrays import Array
from .batches import JobBatch

NUMPY_TYPES: dict[DType, Any] = {
    DType.HALF: np.float16,
    DType.FLOAT: np.float32,
    DType.INT: np.int32,
    DType.UNSIGNED: np.uint32,
    DType.BOOL: np.bool_,
}
COMBINE: dict[VertexOp, np.ufunc] = {
    Op.ADD: np.add,
    Op.SQUARE_ADD: np.add,
    Op.LOG_ADD: np.logaddexp,
    Op.MUL: np.multiply,
    Op.MAX: np.maximum,
    Op.MIN: np.minimum,
    Op.LOGICAL_AND: np.minimum,
    Op.LOGICAL_OR: np.maximum,
    ElementOp.SUBTRACT: np.subtract,
    ElementOp.DIVIDE: np.divide,
}
_UNARY: dict[VertexOp, Callable[[Array], Array]] = {
    ElementOp.ABS: np.abs,
    ElementOp.EXP: np.exp,
    ElementOp.LOG: np.log,
    ElementOp.SQUARE: np.square,
    ElementOp.SQRT: np.sqrt,
    ElementOp.RSQRT: lambda x: 1 / np.sqrt(x),
    ElementOp.INVERSE: lambda x: 1 / x,
}
_IDENTITY: dict[VertexOp, float] = {
    Op.LOG_ADD: -np.inf,
    Op.MUL: 1.0,
    Op.MAX: -np.inf,
    Op.MIN: np.inf,
    Op.LOGICAL_AND: 1.0,
}
_WRAP = 1 << 32


def computed(batch: JobBatch, source: Array, target: Array, op: VertexOp, exact: bool = False) -> Array:
    """What a batch writes, by job and output, if its operation is `op`. The caller rounds and stores it.

    `source` and `target` are the memory as it holds the types read and written. A broadcast's constant is
    rounded to the vertex's type, unless the run is `exact`.
    """
    if batch.kind is Kind.FILL:
        return np.array([_IDENTITY.get(op, 0.0)])
    read = batch.read(source)
    if batch.kind is Kind.CAST:
        return read[:, 0]
    if batch.kind is Kind.ARG:
        candidates = read[:, :, 0]
        best = (np.argmax if op is Op.MAX else np.argmin)(candidates, axis=1, keepdims=True)
        value = np.take_along_axis(candidates, best, axis=1)
        if not batch.writes_index:
            return value
        index = np.take_along_axis(batch.read_indices(target), best, axis=1)
        # In a run on floats NaN is memory that was never written, and it must show in the index too.
        return np.where(np.isnan(value), np.nan, index) if target.dtype.kind == "f" else index
    if batch.kind is Kind.UNARY:
        return _UNARY[op](read[:, 0])
    if batch.others is not None:
        return np.asarray(COMBINE[op](read[:, 0], batch.read_other(source)))
    if batch.kind is Kind.BROADCAST:
        constants = batch.jobs["constant"].astype(float if exact else NUMPY_TYPES[batch.dst])
        return np.asarray(COMBINE[op](read[:, 0], constants[:, None]))
    values = scaled(op, fold(op, read, 1), batch.scale)
    return COMBINE[op](batch.old(target), values) if batch.update else values


def fold(op: VertexOp, values: Array, axis: int | tuple[int, ...]) -> Array:
    """`values` reduced in their own type."""
    if op is Op.LOG_ADD:
        top = values.max(axis, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(top), top, 0)
        return np.asarray(np.log(np.exp(values - shift).sum(axis)) + shift.squeeze(axis))
    terms = values * values if op is Op.SQUARE_ADD else values
    # NumPy adds floats one by one unless they are neighbours, and the error would depend on the layout.
    wide = np.float64 if values.dtype == np.float32 and COMBINE[op] is np.add else values.dtype
    return np.asarray(COMBINE[op].reduce(terms, axis, wide), values.dtype)


def scaled(op: VertexOp, values: Array, scale: float | None) -> Array:
    """`values` after the scale, in their own type. An int is truncated towards zero."""
    if scale is None:
        return values
    if values.dtype.kind == "f":
        apply = np.add if op is Op.LOG_ADD else np.multiply
        return np.asarray(apply(values, np.float64(scale)), values.dtype)
    if scale % 1 == 0:
        return (values.astype(np.int64) * (int(scale) % _WRAP)).astype(values.dtype)
    product = values * scale
    nearest = np.rint(product)  # 49 × (1 / 49) is just under 1 in floats, and must not truncate to 0
    return converted(np.where(np.isclose(product, nearest, rtol=3e-16, atol=0), nearest, product), DType.INT)


def converted(values: Array, dtype: DType) -> Array:
    """A float becomes an integer by truncating and wrapping. Infinities give its extremes, NaN gives 0."""
    wanted = NUMPY_TYPES[dtype]
    if values.dtype.kind == "f" and dtype in (DType.INT, DType.UNSIGNED):
        extremes = np.iinfo(wanted)
        finite = np.nan_to_num(values.astype(float), nan=0, neginf=extremes.min, posinf=extremes.max)
        values = np.fmod(finite, _WRAP).astype(np.int64)
    return values.astype(wanted, copy=False)
