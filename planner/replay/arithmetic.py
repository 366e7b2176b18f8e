"""Runs a schedule on the user's data, in the types that the tiles would use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...vertices.dtypes import DType
from ...vertices.names import unknown
from ..formula.formula import Formula
from ..schedules.data import MappedTensor
from ..schedules.schedule import Schedule
from .arrays import Array
from .batches import actions, input_runs, memory_size, output_places, place_input, run
from .program import PreparedSchedule, prepare
from .values import NUMPY_TYPES, computed, converted

# Every element has a 32-bit cell, in the type that vertices accumulate in.
_CELLS = NUMPY_TYPES | {DType.HALF: np.float32, DType.BOOL: np.int32}
_EXACT_IN_FLOAT = 1 << 24  # float holds every whole number up to this
_SUM_ERROR = 2.0**-21  # eight roundings, for the vertices between an input and its result


def execute(
    schedule: Schedule,
    /,
    x: ArrayLike | Mapping[str, ArrayLike] | None = None,
    old: ArrayLike | None = None,
    **arrays: ArrayLike,
) -> Any:
    """The result of running `schedule` on the tensor `x`; with `update`, `old` is the earlier output.

    A formula takes its inputs by name, as keywords or as one dict, and gives a dict of its results.

    A vertex accumulates half and float in float32, and rounds when it stores. Integers wrap at 32 bits.
    Where integers are summed in float, a result that only rounding keeps from a whole number becomes that.
    """
    if not isinstance(schedule, Schedule):
        raise ValueError("only a single schedule can be executed; run each member of a joint one")
    problem = schedule.problem
    if isinstance(problem, Formula):
        results = _results(schedule, _inputs_by_name(problem, x, old, arrays), None)
        return dict(zip(problem.outputs, results, strict=True))
    if arrays or isinstance(x, Mapping):
        raise ValueError("a reduction takes one array, x; only a formula takes arrays by name")
    if problem.update != (old is not None):
        raise ValueError(
            "the reduction updates its output, so old is required"
            if problem.update
            else "old was given, but the reduction does not update its output"
        )
    return _results(schedule, [x], old)[0]


def _inputs_by_name(formula: Formula, x: object, old: object, keywords: Mapping[str, object]) -> list[Any]:
    """The array for each input, from the arguments of `execute`. An input may be named `x` or `old` too."""
    arrays = dict(keywords)
    if old is not None:
        arrays["old"] = old
    if isinstance(x, Mapping):
        if twice := x.keys() & arrays.keys():
            raise ValueError(f"the input {min(twice)!r} is given twice")
        arrays |= x
    elif x is not None:
        arrays["x"] = x
    for name in arrays:
        if name not in formula.inputs:
            raise unknown("input", name, formula.inputs)
    if missing := [name for name in formula.inputs if name not in arrays]:
        others = f", nor for {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise ValueError(f"no array was given for the input {missing[0]!r}{others}")
    return [arrays[name] for name in formula.inputs]


def _results(schedule: Schedule, inputs: Sequence[Any], old: ArrayLike | None) -> list[Array]:
    plain = schedule.plain
    with np.errstate(all="ignore"):
        values = [
            _accept(given.name or "x", x, given) for x, given in zip(inputs, schedule.inputs, strict=True)
        ]
        program = prepare(schedule, schedule.target)
        memory = np.zeros(memory_size(program), np.int32)
        cells = {dtype: memory.view(cell) for dtype, cell in _CELLS.items()}
        # A formula's inputs are half or float, which have the same cells.
        place_input(input_runs(program), cells[schedule.inputs[0].dtype], values)
        if old is not None:
            (result,) = schedule.results
            places, elements = output_places(program, result)
            cells[result.dtype][places] = _accept("old", old, result)[elements]
        for batch in run(actions(program), [memory]):
            new = computed(batch, cells[batch.src], cells[batch.dst], batch.op)
            if plain and batch.dst is plain.dtype is DType.INT and batch.src is DType.FLOAT:
                new = _whole_if_near(new, plain.scale or 1)
            batch.write(cells[batch.dst], converted(new, batch.dst))
        return [_gathered(program, result, cells[result.dtype]) for result in schedule.results]


def _gathered(program: PreparedSchedule, result: MappedTensor, cells: Array) -> Array:
    places, elements = output_places(program, result)
    values = np.empty(result.size, NUMPY_TYPES[result.dtype])
    values[elements] = cells[places]
    return values.reshape(result.shape)


def _whole_if_near(results: Array, scale: float) -> Array:
    """Rounds each result that is nearly whole, since truncating it might lose a unit.

    Only a sum that is too large for float to hold exactly has such an error. A smaller one stays as it is.
    """
    nearest = np.rint(results)
    rounded = np.abs(results) >= _EXACT_IN_FLOAT * abs(scale)
    return np.where(rounded & np.isclose(results, nearest, rtol=_SUM_ERROR, atol=0), nearest, results)


def _accept(name: str, given: ArrayLike, tensor: MappedTensor) -> Array:
    """The flattened values in their type. Floats are rounded to it; no other change is made silently."""
    shape, dtype = tensor.shape, tensor.dtype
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
        problem = "reduction" if tensor.name is None else "formula"
        raise ValueError(f"{name} has shape {values.shape}, but the {problem} needs {shape}")
    flat = values.ravel()
    stored = flat.astype(NUMPY_TYPES[dtype], copy=False)
    if stored is not flat:
        lost = np.isinf(stored) & np.isfinite(flat) if dtype.floating else stored != flat
        if lost.any():
            at = lost.argmax()
            index = tuple(map(int, np.unravel_index(at, shape)))
            raise ValueError(f"{name} has {flat[at]} at index {index}, which {dtype} cannot hold")
    return stored
