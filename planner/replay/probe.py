"""Runs a schedule on random float64 data, to see that every input reaches its output exactly once.

Memory that was never written holds NaN. Beside each value is a mark that follows its precision.
"""

import math

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ..problem.reduction import Reduction
from ..steps.tables import Kind
from .arithmetic import COMBINE, IDENTITY, fold, scaled
from .arrays import Array
from .batches import JobBatch, memory_size, output_places, place_input, run
from .program import PreparedSchedule
from .rules import job_rows, output_rows

_UNTOUCHED, _COMPUTED, _FINAL = range(3)
_RELATIVE_ERROR, _LOG_ERROR = 1e-10, 1e-12

# A maximum can lose or repeat most of its inputs and still be right. A sum cannot.
_STAND_IN = {op: op for op in Op} | dict.fromkeys([Op.MAX, Op.MIN, Op.LOGICAL_AND, Op.LOGICAL_OR], Op.ADD)


def probe(program: PreparedSchedule) -> None:
    """Raises `CheckError` if a final value is used again, or if the result is not NumPy's."""
    problem, size = program.schedule.problem, memory_size(program)
    values, marks = np.full(size, np.nan), np.full(size, _UNTOUCHED, np.int8)
    places, results = output_places(program)
    with np.errstate(all="ignore"):
        x, old, expected = _experiment(problem)
        place_input(program, values, x)
        if old is not None:
            values[places], marks[places] = old[results], _COMPUTED
        for batch in run(program, [values, marks]):
            batch.write(marks, _marks(program, batch, marks))
            batch.write(values, _values(batch, values))
        found = values[places]
        slack = _LOG_ERROR if problem.op is Op.LOG_ADD else 0
        wrong = ~np.isclose(found, expected[results], _RELATIVE_ERROR, slack)
    if wrong.any():
        at, output = int(wrong.argmax()), program.schedule.output
        entry = np.searchsorted(np.cumsum(output["hi"] - output["lo"]), at, side="right")
        cause = (
            "depends on memory that was never written"
            if np.isnan(found[at])
            else "differs from NumPy's: an input is lost, repeated or misplaced, or a scale or update is off"
        )
        raise output_rows(program.schedule).error(int(entry), f"result {results[at]} in {{buffer}} {cause}")


def _experiment(problem: Reduction) -> tuple[Array, Array | None, Array]:
    """The input, the old output and the right result, flattened. No input is too small to be missed."""
    op, random = _STAND_IN[problem.op], np.random.default_rng(0)
    x = random.uniform(1, 2, problem.elements)
    if op is Op.MUL:  # factors on both sides of 1, whose product stays in range
        x = np.exp((2 * x - 3) / math.sqrt(max(1, problem.depth)))
    expected = scaled(op, fold(op, x.reshape(problem.shape), problem.axes).ravel(), problem.scale)
    if not problem.update:
        return x, None, expected
    old = scaled(op, random.uniform(1, 2, problem.outputs), problem.scale or None)  # as large as the new part
    return x, old, COMBINE[op](old, expected)


def _values(batch: JobBatch, values: Array) -> Array | float:
    op = _STAND_IN[batch.op]
    if batch.kind is Kind.FILL:
        return IDENTITY[op]
    if batch.kind is Kind.CAST:
        return batch.read(values)[:, 0]
    new = scaled(op, fold(op, batch.read(values), 1), batch.scale)
    return COMBINE[op](batch.old(values), new) if batch.update else new


def _marks(program: PreparedSchedule, batch: JobBatch, marks: Array) -> Array | int:
    """The marks of what a batch writes. A final value may only be copied."""
    if batch.kind is Kind.FILL:
        return _UNTOUCHED
    problem, read = program.schedule.problem, batch.read(marks)
    if batch.kind is Kind.CAST and batch.src is batch.dst:
        return read[:, 0]

    def forbid_final(used: Array, verb: str) -> None:
        if used.max() == _FINAL:
            rule = f"it {verb} a final value, one rounded outside the partials type {problem.partials_type}"
            broken = (used == _FINAL).reshape(len(used), -1).any(axis=1)
            job_rows(program.schedule, batch.step, batch.jobs).forbid(broken, rule)

    forbid_final(read, "converts" if batch.kind is Kind.CAST else "reduces")
    if batch.update:
        forbid_final(batch.old(marks), "updates")
    precise = batch.dst is problem.partials_type or (batch.dst, problem.partials_type) == (
        DType.FLOAT,
        DType.HALF,
    )
    if batch.kind is not Kind.CAST:
        truncated = batch.dst is DType.INT and (batch.scale or 0) % 1 != 0
        return _COMPUTED if precise and not truncated else _FINAL
    if precise:
        return read[:, 0]
    return np.where((read[:, 0] == _UNTOUCHED) & (batch.dst is problem.dtype), _UNTOUCHED, _FINAL)
