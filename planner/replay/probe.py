"""Runs a schedule on random float64 data, to see that it computes its result in exact arithmetic.

For a plain reduction, that shows that every input has its right weight in its output. Memory that was never
written holds NaN. Beside each value is a mark that follows its precision.
"""

import hashlib
import math
from collections.abc import Iterable

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import REDUCING, VertexOp
from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from ..schedules.steps import Kind
from .arrays import Array, Flags
from .batches import Copies, JobBatch, memory_size, output_places, place_input, run
from .blame import job_rows, output_rows
from .definitions import composite_of
from .jobs import PassJobs
from .program import PreparedSchedule
from .values import COMBINE, computed, fold, scaled

_UNTOUCHED, _COMPUTED, _FINAL = range(3)
_RELATIVE_ERROR, _LOG_ERROR = 1e-10, 1e-12

# A maximum can lose or repeat most of its inputs and still be right. A sum cannot.
_STAND_IN: dict[VertexOp, VertexOp] = dict.fromkeys([Op.MAX, Op.MIN, Op.LOGICAL_AND, Op.LOGICAL_OR], Op.ADD)


def probe(program: PreparedSchedule, todo: Iterable[Copies | JobBatch]) -> None:
    """Raises `CheckError` if a final value is used again, or if the result is not NumPy's."""
    problem, size = program.schedule.problem, memory_size(program)
    values, marks = np.full(size, np.nan), np.full(size, _UNTOUCHED, np.int8)
    places, results = output_places(program)
    stand_in = {} if problem.composite else _STAND_IN
    experiment = _composite_experiment if problem.composite else _experiment
    x, old, expected, slack = experiment(problem, _random_for(program))
    place_input(program, values, x)
    if old is not None:
        values[places], marks[places] = old[results], _COMPUTED
    for batch in run(todo, [values, marks]):
        batch.write(marks, _marks(program, batch, marks))
        batch.write(values, computed(batch, values, values, stand_in.get(batch.op, batch.op), exact=True))
    found = values[places]
    wrong = ~np.isclose(
        found, expected[results], _RELATIVE_ERROR, np.broadcast_to(slack, expected.shape)[results]
    )
    if wrong.any() and np.isnan(found[wrong.argmax()]):
        undefined = ", or on an undefined value" if problem.composite else ""
        forbid_results(program, wrong, "depends on memory that was never written" + undefined)
    causes = "a step is missing or wrong" if problem.composite else "a scale or update is off"
    forbid_results(
        program, wrong, f"differs from NumPy's: an input is lost, repeated or misplaced, or {causes}"
    )


def forbid_results(program: PreparedSchedule, wrong: Flags, cause: str) -> None:
    """Raises `CheckError` for the first of `output_places` that is `wrong`."""
    if wrong.any():
        at, output = int(wrong.argmax()), program.schedule.output
        entry = np.searchsorted(np.cumsum(output["hi"] - output["lo"]), at, side="right")
        result = output_places(program)[1][at]
        raise output_rows(program.schedule).error(int(entry), f"result {result} in {{buffer}} {cause}")


def _random_for(program: PreparedSchedule) -> np.random.Generator:
    """Data depends on the schedule's scales and constants, so that those cannot be made to fit it."""
    digest = hashlib.sha256()
    for step in program.steps:
        if isinstance(step, PassJobs):
            numbers = np.concatenate([step.jobs["scale"], step.jobs["constant"]])
            digest.update(numbers[~np.isnan(numbers)].tobytes())
    return np.random.default_rng(int.from_bytes(digest.digest()))


Experiment = tuple[Array, Array | None, Array, Array | float]
"""The input, the old output, the right result and the absolute error allowed in it, all flattened."""


def _experiment(problem: Reduction, random: np.random.Generator) -> Experiment:
    """No input is too small to be missed."""
    op, x = _STAND_IN.get(problem.op, problem.op), random.uniform(1, 2, problem.elements)
    if op is Op.MUL:  # factors on both sides of 1, whose product stays in range
        x = np.exp((2 * x - 3) / math.sqrt(max(1, problem.depth)))
    expected = scaled(op, fold(op, x.reshape(problem.shape), problem.axes).ravel(), problem.scale)
    slack = _LOG_ERROR if op is Op.LOG_ADD else 0
    if not problem.update:
        return x, None, expected, slack
    old = scaled(op, random.uniform(1, 2, problem.outputs), problem.scale or None)  # as large as the new part
    return x, old, COMBINE[op](old, expected), slack


def _composite_experiment(problem: Reduction, random: np.random.Generator) -> Experiment:
    """Inputs of both signs. All results but a softmax's may come close to zero by cancelling."""
    x = random.uniform(-1, 1, problem.elements)
    x = (x + np.copysign(1, x)).reshape(problem.shape)
    slack: Array | float = 0 if problem.op is Composite.SOFTMAX else _RELATIVE_ERROR
    if problem.op is Composite.LAYER_NORM:  # a short row may have almost equal values, which magnifies errors
        spread = x.var(problem.axes, keepdims=True) + problem.epsilon
        slack = np.broadcast_to(_RELATIVE_ERROR + 1e-14 / spread, problem.shape).ravel()
    return x.ravel(), None, composite_of(problem, x).ravel(), slack


def _marks(program: PreparedSchedule, batch: JobBatch, marks: Array) -> Array | int:
    """The marks of what a batch writes. A final value may only be copied."""
    if batch.kind is Kind.FILL:
        return _UNTOUCHED
    problem, read = program.schedule.problem, batch.read(marks)
    if batch.kind is Kind.CAST and batch.src is batch.dst:
        return read[:, 0]
    working = problem.dtype if problem.composite else problem.partials_type

    def forbid_final(used: Array, verb: str) -> None:
        if used.max() == _FINAL:
            role = "input's" if problem.composite else "partials"
            rule = f"it {verb} a final value, one rounded outside the {role} type {working}"
            broken = (used == _FINAL).reshape(len(used), -1).any(axis=1)
            job_rows(program.schedule, batch.step, batch.jobs).forbid(broken, rule)

    forbid_final(
        read, "converts" if batch.kind is Kind.CAST else "reduces" if batch.kind in REDUCING else "uses"
    )
    if batch.others is not None:
        forbid_final(batch.read_other(marks), "uses")
    if batch.update:
        forbid_final(batch.old(marks), "updates")
    precise = batch.dst is working or (batch.dst, working) == (DType.FLOAT, DType.HALF)
    if batch.kind is not Kind.CAST:
        truncated = batch.dst is DType.INT and (batch.scale or 0) % 1 != 0
        return _COMPUTED if precise and not truncated else _FINAL
    if precise:
        return read[:, 0]
    return np.where((read[:, 0] == _UNTOUCHED) & (batch.dst is problem.dtype), _UNTOUCHED, _FINAL)
