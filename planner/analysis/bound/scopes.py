"""Says in a sentence which schedules a lower bound ranges over."""

from collections.abc import Sequence

from ...formula.formula import Formula
from ...layout.problem import Problem

_IN_LOCKSTEP = (
    "in types no narrower than the planner may use at this accuracy, and its tiles go through "
    "those steps together. Its vertices and placement are free."
)


def bound_scope(problem: Problem) -> str:
    """A sentence that says which schedules the bound ranges over."""
    if isinstance(problem.subject, Formula):
        return (
            "No schedule for this target and these layouts takes fewer cycles if it has the formula's "
            f"steps, as written or as one of the planner's methods rewrites them, {_IN_LOCKSTEP}"
        )
    if problem.is_composite:
        return (
            "No schedule for this target and these layouts takes fewer cycles if it follows a usual formula "
            f"for {problem.reduction.op}: it has the steps of one of the planner's methods, {_IN_LOCKSTEP}"
        )
    return "No legal schedule for this target and these layouts takes fewer cycles."


def joint_bound_scope(problems: Sequence[Problem]) -> str:
    """A sentence that says which joint schedules `joint_lower_bound` ranges over."""
    if any(isinstance(problem.subject, Formula) for problem in problems):
        return (
            "No joint schedule for this target and these layouts takes fewer cycles if each of its formulas "
            "and composites is within the scope of its own bound."
        )
    if any(problem.is_composite for problem in problems):
        return (
            "No joint schedule for this target and these layouts takes fewer cycles if each of its "
            "composites follows a usual formula, within the scope of its own bound."
        )
    return "No legal joint schedule for this target and these layouts takes fewer cycles."
