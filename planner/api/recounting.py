"""Counts decisions again in other surroundings, which is far quicker than a search."""

from collections.abc import Sequence
from typing import Any

from ..builder.program import Program
from ..composites.decisions import CompositeDecisions
from ..composites.lower import build_composite
from ..layout.problem import Problem
from ..lowering.decisions import Decisions
from ..lowering.joint import in_turn, side_by_side
from ..lowering.lower import build
from ..search.incumbent import SearchResult, violations
from .plan_files import decisions_of, program_of


def found_again(
    problem: Problem, saved: Any, cycles: int, limits_hit: tuple[str, ...]
) -> SearchResult | None:
    """What an earlier search of this plain reduction found, built again from its `saved` decisions.

    It is `None` unless they give a legal plan of the same `cycles`.
    """
    decisions = decisions_of(saved, is_composite=False)
    program = build(problem, decisions)
    if program.cycles != cycles or violations(program):
        return None
    return SearchResult(decisions, program, limits_hit=limits_hit)


def recounted(members: Sequence[tuple[Problem, Decisions]]) -> int | None:
    """The cycles of one plan, or of several that run together, or `None` if the decisions do not suit."""
    try:
        programs = [_program(problem, decisions) for problem, decisions in members]
    except ValueError:
        return None
    if any(violations(program) for program in programs):
        return None
    if len(programs) == 1:
        return programs[0].cycles
    constraints = programs[0].problem.constraints
    joints = in_turn(programs), side_by_side(programs)
    return min((joint.cycles for joint in joints if joint.meets(constraints)), default=None)


def _program(problem: Problem, decisions: Decisions) -> Program:
    """What `program_of` gives. A plan's own reductions need not be vetted, unless they no longer fit."""
    if isinstance(decisions, CompositeDecisions):
        program = build_composite(problem, decisions, None)
        if program.fits:
            return program
    return program_of(problem, decisions)
