"""Runs a schedule on the user's data, in the types that the tiles would use."""

import numpy as np
from numpy.typing import ArrayLike

from ...vertices.dtypes import DType
from ..schedules.schedule import Schedule
from .arrays import Array
from .batches import actions, memory_size, output_places, place_input, run
from .program import prepare
from .values import NUMPY_TYPES, computed, converted

# Every element has a 32-bit cell, in the type that vertices accumulate in.
_CELLS = NUMPY_TYPES | {DType.HALF: np.float32, DType.BOOL: np.int32}
_EXACT_IN_FLOAT = 1 << 24  # float holds every whole number up to this
_SUM_ERROR = 2.0**-21  # eight roundings, for the vertices between an input and its result


def execute(schedule: Schedule, x: ArrayLike, old: ArrayLike | None = None) -> Array:
    """The result of running `schedule` on the tensor `x`; with `update`, `old` is the earlier output.

    A vertex accumulates half and float in float32, and rounds when it stores. Integers wrap at 32 bits.
    Where integers are summed in float, a result that only rounding keeps from a whole number becomes that.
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
        for batch in run(actions(program), [memory]):
            new = computed(batch, cells[batch.src], cells[batch.dst], batch.op)
            if batch.dst is problem.dtype is DType.INT and batch.src is DType.FLOAT:
                new = _whole_if_near(new, problem.scale or 1)
            batch.write(cells[batch.dst], converted(new, batch.dst))
        result = np.empty(problem.outputs, NUMPY_TYPES[problem.out_dtype])
        result[results] = cells[problem.out_dtype][places]
    return result.reshape(problem.out_shape)


def _whole_if_near(results: Array, scale: float) -> Array:
    """The results, without the error that truncating would turn into a whole unit. Short sums have none."""
    nearest = np.rint(results)
    rounded = np.abs(results) >= _EXACT_IN_FLOAT * abs(scale)
    return np.where(rounded & np.isclose(results, nearest, rtol=_SUM_ERROR, atol=0), nearest, results)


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
