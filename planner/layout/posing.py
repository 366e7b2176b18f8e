"""Checks the arguments of `plan` against each other, and makes a problem of them."""

from dataclasses import replace
from typing import Any

from ...model.target import Target
from ..formula.formula import Formula
from ..problem.composite_ops import accuracy_lost
from ..problem.constraints import Constraints
from ..problem.effort import DEFAULT_EFFORT, Effort, EffortSpec, effort_of
from ..problem.reduction import Reduction
from ..support.errors import DoesNotFitError
from .formula_problem import formula_problem
from .problem import Destination, Problem, require_chip_holds
from .specs import destination_of, layout_of, other_layout, word_of


def make_problem(
    subject: Reduction | Formula,
    target: Target,
    layout: Any,
    out_layout: Any,
    constraints: Constraints,
    effort: EffortSpec = DEFAULT_EFFORT,
) -> Problem:
    """The problem, with its layouts resolved. Asking for a method that needs `fast_math` implies it."""
    if not isinstance(subject, Reduction | Formula):
        raise ValueError(f"the reduction must be a Reduction or a Formula, not {type(subject).__name__}")
    effort = effort_of(effort)
    _require_suited(constraints, target)
    fast_math = subject.fast_math or bool(accuracy_lost(constraints.method))
    if isinstance(subject, Formula):
        if fast_math != subject.fast_math:
            subject = Formula.from_dict(subject.to_dict() | {"fast_math": True})
        return formula_problem(subject, target, layout, out_layout, constraints, effort)
    if constraints.method and not subject.composite:
        raise ValueError(f"only composites have a method, and {subject.op} is a plain reduction")
    if fast_math != subject.fast_math:
        subject = replace(subject, fast_math=True)
    return _reduction_problem(subject, target, layout, out_layout, constraints, effort)


def _reduction_problem(
    reduction: Reduction,
    target: Target,
    layout: Any,
    out_layout: Any,
    constraints: Constraints,
    effort: Effort,
) -> Problem:
    """Resolves the two layouts of a plain reduction or a composite."""
    require_chip_holds(reduction, target)
    destination = _destination(out_layout, reduction, target)
    resolved = layout_of(layout, reduction, target, wanted=destination.ranges)
    problem = Problem(reduction, target, resolved, destination, constraints, effort=effort)
    if resolved and (most := int(problem.input_bytes.max())) > target.bytes_per_tile:
        raise DoesNotFitError(
            f"layout {resolved.name} puts {most:,} bytes on tile {problem.input_bytes.argmax()}, which has "
            f"{target.bytes_per_tile:,}; {other_layout(reduction, target)}",
            ("layout",),
        )
    return problem


def _destination(spec: Any, reduction: Reduction, target: Target) -> Destination:
    if spec is None:
        spec = "input" if reduction.keeps_shape else "free"
    if word_of(spec) == "input" and not reduction.keeps_shape:
        raise ValueError(
            f"output layout input needs a result of the input's shape, which {reduction.op} does not have; "
            "consumers puts each output on the tiles that held its inputs"
        )
    return destination_of(spec, reduction.out_shape, reduction.out_dtype, target)


def _require_suited(constraints: Constraints, target: Target) -> None:
    if not isinstance(constraints, Constraints):
        raise ValueError(f"the constraints must be a Constraints, not {type(constraints).__name__}")
    if constraints.use_tiles and constraints.use_tiles[-1] >= target.total_tiles:
        raise ValueError(
            f"use_tiles has tile {constraints.use_tiles[-1]}, but the last tile is {target.total_tiles - 1}"
        )
    if isinstance(limits := constraints.max_temp_bytes, tuple) and len(limits) != target.total_tiles:
        raise ValueError(
            f"max_temp_bytes has {len(limits)} numbers, but the target has {target.total_tiles} tiles"
        )
