"""Runs a schedule on random float64 data, to see that it computes its result in exact arithmetic.

For a plain reduction, that shows that every input has its right weight in its output. Memory that was never
written holds NaN. Beside each value is a mark that follows its precision.
"""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import REDUCING, VertexOp
from ..formula.formula import Formula
from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from ..schedules.data import MappedTensor
from ..schedules.schedule import Schedule
from ..schedules.steps import Kind
from .arrays import Array, Flags
from .batches import Copies, JobBatch, input_runs, memory_size, output_places, place_input, run
from .blame import job_rows, output_rows
from .definitions import composite_of, results_of, shaken_results
from .hard_data import usual_data
from .jobs import PassJobs
from .program import PreparedSchedule
from .values import COMBINE, computed, fold, scaled

_UNTOUCHED, _COMPUTED, _FINAL = range(3)
_RELATIVE_ERROR, _LOG_ERROR = 1e-10, 1e-12
_SHARE_OF_FLOAT_ERROR = 1e-4  # far under float's errors, and far over those of float64

# A maximum can lose or repeat most of its inputs and still be right. A sum cannot.
_STAND_IN: dict[VertexOp, VertexOp] = dict.fromkeys([Op.MAX, Op.MIN, Op.LOGICAL_AND, Op.LOGICAL_OR], Op.ADD)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Inputs, and for each result the right values and the absolute error allowed in them, flattened."""

    inputs: list[Array]
    expected: list[Array]
    slack: list[Array | float]
    old: Array | None = None
    """What the output holds at the start, if the problem updates it."""


def probe(program: PreparedSchedule, todo: Iterable[Copies | JobBatch]) -> None:
    """Raises `CheckError` if a final value is used again, or if a result is not NumPy's."""
    schedule, size = program.schedule, memory_size(program)
    values, marks = np.full(size, np.nan), np.full(size, _UNTOUCHED, np.int8)
    stand_in = _STAND_IN if schedule.plain else {}
    experiment = _experiment(schedule.problem, _random_for(program))
    place_input(input_runs(program), values, experiment.inputs)
    if experiment.old is not None:
        places, elements = output_places(program, schedule.results[0])
        values[places], marks[places] = experiment.old[elements], _COMPUTED
    working = _working_type(schedule)
    for batch in run(todo, [values, marks]):
        batch.write(marks, _marks(schedule, working, batch, marks))
        batch.write(values, computed(batch, values, values, stand_in.get(batch.op, batch.op), exact=True))
    for result, expected, slack in zip(schedule.results, experiment.expected, experiment.slack, strict=True):
        places, elements = output_places(program, result)
        found = values[places]
        allowed = np.broadcast_to(slack, expected.shape)[elements]
        wrong = ~np.isclose(found, expected[elements], _RELATIVE_ERROR, allowed)
        if wrong.any() and np.isnan(found[wrong.argmax()]):
            undefined = "" if schedule.plain else ", or on an undefined value"
            forbid_results(program, result, wrong, "depends on memory that was never written" + undefined)
        causes = "a scale or update is off" if schedule.plain else "a step is missing or wrong"
        cause = f"differs from NumPy's: an input is lost, repeated or misplaced, or {causes}"
        forbid_results(program, result, wrong, cause)


def forbid_results(program: PreparedSchedule, result: MappedTensor, wrong: Flags, cause: str) -> None:
    """Raises `CheckError` for the first of the result's `output_places` that is `wrong`."""
    if wrong.any():
        at, output = int(wrong.argmax()), result.mapping
        entry = np.searchsorted(np.cumsum(output["hi"] - output["lo"]), at, side="right")
        element = output_places(program, result)[1][at]
        rows = output_rows(program.schedule, result)
        raise rows.error(int(entry), f"result {element} in {{buffer}} {{cause}}", cause=cause)


def _random_for(program: PreparedSchedule) -> np.random.Generator:
    """Data depends on the schedule's scales and constants, so that those cannot be made to fit it."""
    digest = hashlib.sha256()
    for step in program.steps:
        if isinstance(step, PassJobs):
            numbers = np.concatenate([step.jobs["scale"], step.jobs["constant"]])
            digest.update(numbers[~np.isnan(numbers)].tobytes())
    return np.random.default_rng(int.from_bytes(digest.digest()))


def _experiment(problem: Reduction | Formula, random: np.random.Generator) -> Experiment:
    if isinstance(problem, Formula):
        return _formula_experiment(problem, random)
    return (_composite_experiment if problem.composite else _plain_experiment)(problem, random)


def _plain_experiment(problem: Reduction, random: np.random.Generator) -> Experiment:
    """No input is too small to be missed."""
    op, x = _STAND_IN.get(problem.op, problem.op), random.uniform(1, 2, problem.elements)
    if op is Op.MUL:  # factors on both sides of 1, whose product stays in range
        x = np.exp((2 * x - 3) / math.sqrt(max(1, problem.depth)))
    expected = scaled(op, fold(op, x.reshape(problem.shape), problem.axes).ravel(), problem.scale)
    slack = _LOG_ERROR if op is Op.LOG_ADD else 0
    if not problem.update:
        return Experiment([x], [expected], [slack])
    old = scaled(op, random.uniform(1, 2, problem.outputs), problem.scale or None)  # as large as the new part
    return Experiment([x], [COMBINE[op](old, expected)], [slack], old)


def _composite_experiment(problem: Reduction, random: np.random.Generator) -> Experiment:
    """Inputs of both signs. All results but a softmax's may come close to zero by cancelling."""
    x = random.uniform(-1, 1, problem.elements)
    x = (x + np.copysign(1, x)).reshape(problem.shape)
    slack: Array | float = 0 if problem.op is Composite.SOFTMAX else _RELATIVE_ERROR
    if problem.op is Composite.LAYER_NORM:  # a short row may have almost equal values, which magnifies errors
        spread = x.var(problem.axes, keepdims=True) + problem.epsilon
        slack = np.broadcast_to(_RELATIVE_ERROR + 1e-14 / spread, problem.shape).ravel()
    return Experiment([x], [composite_of(problem, x).ravel()], [slack])


def _formula_experiment(formula: Formula, random: np.random.Generator) -> Experiment:
    """A result that cancels keeps the rounding errors of its terms, so it is allowed more."""
    inputs = usual_data(formula, random)
    expected = results_of(formula, inputs)
    shaken = shaken_results(formula, inputs)
    slack: list[Array | float] = []
    for number, right in enumerate(expected):
        if right.dtype.kind == "i":
            slack.append(0)
            continue
        moved = max(np.nan_to_num(np.abs(each[number] - right), posinf=0).max() for each in shaken)
        slack.append(_RELATIVE_ERROR * np.abs(right).max() + _SHARE_OF_FLOAT_ERROR * moved)
    return Experiment(inputs, expected, slack)


def _working_type(schedule: Schedule) -> DType:
    """The narrowest type in which a value may be used again."""
    if schedule.plain:
        return schedule.plain.partials_type
    return DType.HALF if any(given.dtype is DType.HALF for given in schedule.inputs) else DType.FLOAT


def _marks(schedule: Schedule, working: DType, batch: JobBatch, marks: Array) -> Array | int:
    """The marks of what a batch writes. A final value may only be copied."""
    if batch.kind is Kind.FILL:
        return _UNTOUCHED
    if batch.writes_index:
        return _COMPUTED
    read = batch.read(marks)
    if batch.kind is Kind.CAST and batch.src is batch.dst:
        return read[:, 0]

    def forbid_final(used: Array, verb: str) -> None:
        if used.max() == _FINAL:
            role = "partials" if schedule.plain else "input's"
            rule = f"it {verb} a final value, one rounded outside the {role} type {working}"
            broken = (used == _FINAL).reshape(len(used), -1).any(axis=1)
            job_rows(schedule, batch.step, batch.jobs).forbid(broken, rule)

    forbid_final(
        read, "converts" if batch.kind is Kind.CAST else "reduces" if batch.kind in REDUCING else "uses"
    )
    if batch.others is not None and batch.kind is not Kind.ARG:
        forbid_final(batch.read_other(marks), "uses")
    if batch.update:
        forbid_final(batch.old(marks), "updates")
    precise = batch.dst is working or (batch.dst, working) == (DType.FLOAT, DType.HALF)
    if batch.kind is not Kind.CAST:
        truncated = batch.dst is DType.INT and (batch.scale or 0) % 1 != 0
        return _COMPUTED if precise and not truncated else _FINAL
    if precise:
        return read[:, 0]
    is_raw_type = any(batch.dst is given.dtype for given in schedule.inputs)
    return np.where((read[:, 0] == _UNTOUCHED) & is_raw_type, _UNTOUCHED, _FINAL)
