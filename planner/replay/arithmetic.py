"""Runs a schedule on the user's data, in the types that the tiles would use."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ..schedules.schedule import Schedule
from ..steps.tables import Kind
from .arrays import Array
from .batches import JobBatch, memory_size, output_places, place_input, run
from .program import prepare

NUMPY_TYPES: dict[DType, Any] = {
    DType.HALF: np.float16,
    DType.FLOAT: np.float32,
    DType.INT: np.int32,
    DType.UNSIGNED: np.uint32,
    DType.BOOL: np.bool_,
}
# Every element has a 32-bit cell, in the type that vertices accumulate in.
_CELLS = NUMPY_TYPES | {DType.HALF: np.float32, DType.BOOL: np.int32}

COMBINE: dict[Op, np.ufunc] = {
    Op.ADD: np.add,
    Op.SQUARE_ADD: np.add,
    Op.LOG_ADD: np.logaddexp,
    Op.MUL: np.multiply,
    Op.MAX: np.maximum,
    Op.MIN: np.minimum,
    Op.LOGICAL_AND: np.minimum,
    Op.LOGICAL_OR: np.maximum,
}
IDENTITY = dict.fromkeys(Op, 0.0) | {
    Op.LOG_ADD: -np.inf,
    Op.MUL: 1.0,
    Op.MAX: -np.inf,
    Op.MIN: np.inf,
    Op.LOGICAL_AND: 1.0,
}
_WRAP = 1 << 32


def execute(schedule: Schedule, x: ArrayLike, old: ArrayLike | None = None) -> Array:
    """The result of running `schedule` on the tensor `x`; with `update`, `old` is the earlier output.

    A vertex accumulates half and float in float32, and rounds when it stores. Integers wrap at 32 bits.
    """
    if not isinstance(schedule, Schedule):
        raise ValueError("only a single schedule can be executed; run each member of a joint one")
    problem = schedule.problem
    if problem.update != (old is not None):
        raise ValueError(
            "the reduction updates its output, so old is required"
            if problem.update
            else "old was given, but the reduction does not update its output"
        )
    with np.errstate(all="ignore"):
        values = _accept("x", x, problem.shape, problem.dtype)
        program = prepare(schedule, schedule.target)
        memory = np.zeros(memory_size(program), np.int32)
        cells = {dtype: memory.view(cell) for dtype, cell in _CELLS.items()}
        place_input(program, cells[problem.dtype], values)
        places, results = output_places(program)
        if old is not None:
            cells[problem.out_dtype][places] = _accept("old", old, problem.out_shape, problem.out_dtype)[
                results
            ]
        for batch in run(program, [memory]):
            batch.write(cells[batch.dst], _convert(_compute(batch, cells), batch.dst))
        result = np.empty(problem.outputs, NUMPY_TYPES[problem.out_dtype])
        result[results] = cells[problem.out_dtype][places]
    return result.reshape(problem.out_shape)


def _accept(name: str, given: ArrayLike, shape: tuple[int, ...], dtype: DType) -> Array:
    """The flattened values in their type. Floats are rounded to it; no other change is made silently."""
    try:
        values = np.asarray(given)
        if values.dtype == object and not any(isinstance(item, str | bytes | None) for item in values.flat):
            values = values.astype(float)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"{name} must be an array of real numbers with shape {shape}") from None
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {values.dtype}")
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has masked elements; fill them first")
    if values.shape != shape:
        raise ValueError(f"{name} has shape {values.shape}, but the reduction needs {shape}")
    flat = values.ravel()
    stored = flat.astype(NUMPY_TYPES[dtype], copy=False)
    if stored is not flat:
        lost = np.isinf(stored) & np.isfinite(flat) if dtype.floating else stored != flat
        for at in np.flatnonzero(lost)[:1]:
            index = tuple(map(int, np.unravel_index(at, shape)))
            raise ValueError(f"{name} has {flat[at]} at index {index}, which {dtype} cannot hold")
    return stored


def fold(op: Op, values: Array, axis: int | tuple[int, ...]) -> Array:
    """`values` reduced in their own type."""
    if op is Op.LOG_ADD:
        top = values.max(axis, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(top), top, 0)
        return np.asarray(np.log(np.exp(values - shift).sum(axis)) + shift.squeeze(axis))
    terms = values * values if op is Op.SQUARE_ADD else values
    return np.asarray(COMBINE[op].reduce(terms, axis, values.dtype))


def scaled(op: Op, values: Array, scale: float | None) -> Array:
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
    return _convert(np.where(np.isclose(product, nearest, rtol=3e-16, atol=0), nearest, product), DType.INT)


def _compute(batch: JobBatch, cells: dict[DType, Array]) -> Array:
    if batch.kind is Kind.FILL:
        return np.array([IDENTITY[batch.op]])
    partials = batch.read(cells[batch.src])
    if batch.kind is Kind.CAST:
        return partials[:, 0]
    values = scaled(batch.op, fold(batch.op, partials, 1), batch.scale)
    return COMBINE[batch.op](batch.old(cells[batch.dst]), values) if batch.update else values


def _convert(values: Array, dtype: DType) -> Array:
    """A float becomes an integer by truncating and wrapping. Infinities give its extremes, NaN gives 0."""
    wanted = NUMPY_TYPES[dtype]
    if values.dtype.kind == "f" and dtype in (DType.INT, DType.UNSIGNED):
        extremes = np.iinfo(wanted)
        finite = np.nan_to_num(values.astype(float), nan=0, neginf=extremes.min, posinf=extremes.max)
        values = np.fmod(finite, _WRAP).astype(np.int64)
    return values.astype(wanted, copy=False)
