"""The search for a composite's plan: over its methods, their choices, and for a free layout a few blocks.

Planning a reduction takes far longer than anything else here. So each method is first *sketched*: its cycles
are guessed. Methods are tried in the order of their sketches, and not at all once a sketch is well over the
best plan. Reductions that cost alike are searched once, for all methods.
"""

import math
from collections.abc import Sequence
from dataclasses import fields, replace

from ..layout.problem import Problem
from ..lowering.unsuited import CANNOT_BUILD
from ..search.incumbent import SearchResult, violations
from ..support.clock import OutOfTime, check_clock
from ..support.errors import NoPlanError, OutOfTimeError
from .blocks import blocks_for, settled
from .candidates import Candidate
from .decisions import Choices, CompositeDecisions
from .lower import compose
from .methods import Method
from .recipes import methods_of
from .reducers import Allowance, Searches, SearchingReducer
from .sketches import sketch

_SLACK, _SLACK_PASSES = 1.05, 2
"""A sketch may be too high, and choices may still save something: about so much, and so many short passes."""
_SHORT_VERTEX = 30  # worker cycles


def search_composite(
    problem: Problem,
    searches: Searches | None = None,
    methods: Sequence[Method] | None = None,
    any_plan: bool = False,
    tuned: bool = True,
) -> SearchResult:
    """The quickest plan of the `methods`, which default to those that the constraints allow.

    With `any_plan` it is the first that is found. Unless `tuned`, methods keep their plain choices. Raises
    `OutOfTimeError` or `NoPlanError`; the latter has a `conflict` if no method suits the problem at all.
    """
    methods = methods or methods_of(problem.reduction, problem.constraints.method)
    if not _result_fits(problem):
        raise NoPlanError("the result alone does not fit beside the input")
    search, complete = _Search(problem, searches or Searches(), any_plan, tuned), True
    try:
        search.run(methods)
    except (OutOfTime, OutOfTimeError):
        complete = False
    if best := search.best:
        limits_hit = tuple(sorted({name for one in best.reductions for name in one.limits_hit}))
        complete = complete and all(one.complete for one in best.reductions)
        return SearchResult(best.decisions, best.program, complete, limits_hit)
    if not complete:
        raise OutOfTimeError("no plan was found in time; raise the time limit")
    reasons = search.unsuited | search.broken
    why = "; ".join(f"method {name}: {reason}" for name, reason in reasons.items()) or "no tile may work"
    raise NoPlanError(why, ("method",) if search.unsuited and not search.broken else ())


class _Search:
    """Keeps the `best` plan so far, and for methods without one the reason."""

    def __init__(self, problem: Problem, searches: Searches, any_plan: bool, tuned: bool) -> None:
        self.problem, self.searches, self.any_plan, self.tuned = problem, searches, any_plan, tuned
        self.best: Candidate | None = None
        self.unsuited: dict[str, str] = {}
        self.broken: dict[str, str] = {}

    @property
    def limit(self) -> float:
        """The cycles beyond which a sketch, or a plan before its choices, is not followed up."""
        if self.best is None or self.any_plan:
            return 0 if self.best else math.inf
        short_pass = int(self.problem.target.pass_cycles(_SHORT_VERTEX))
        return _SLACK * self.best.program.cycles + _SLACK_PASSES * short_pass

    def run(self, methods: Sequence[Method]) -> None:
        problems = {block: settled(self.problem, block) for block in blocks_for(self.problem)}
        starts = [(block, method) for block in problems for method in methods]
        guesses = [_guess(problems[block], method) if len(starts) > 1 else 0 for block, method in starts]
        firsts, hoped = [], 0.0
        for guess, (block, method) in sorted(zip(guesses, starts, strict=True), key=lambda pair: pair[0]):
            if guess > max(self.limit, _SLACK * hoped):  # the best plan's own sketch may be too high as well
                break
            decisions, before = CompositeDecisions(method=method.name, block=block), self.best
            if found := self.attempt(problems[block], decisions, Allowance()):
                firsts.append(self.repaired(problems[block], found))
            hoped = hoped if self.best is before or self.any_plan else guess
        for found in sorted(firsts, key=lambda one: one.rank) if self.tuned else ():
            self.tune(problems[found.decisions.block], found)

    def tune(self, problem: Problem, current: Candidate) -> None:
        """Tries one choice at a time, and keeps each that helps."""
        for name in (field.name for field in fields(Choices)):
            if current.program.cycles > self.limit:
                return
            if name in current.met and (name != "lean" or "memory" in current.broken):
                choices = replace(current.decisions.choices, **{name: True})
                if other := self.attempt(
                    problem, replace(current.decisions, choices=choices), current.allowance
                ):
                    current = min(current, other, key=lambda one: one.rank)

    def repaired(self, problem: Problem, current: Candidate) -> Candidate:
        """Takes the best remedy until the constraints are met, or none comes nearer to that."""
        while current.broken:
            nearby = (self.attempt(problem, *remedy) for remedy in current.remedies())
            nearest = min(filter(None, nearby), key=lambda one: one.rank, default=current)
            if nearest.distance >= current.distance:
                break
            current = nearest
        return current

    def attempt(
        self, problem: Problem, decisions: CompositeDecisions, allowance: Allowance
    ) -> Candidate | None:
        check_clock()
        reducer, name = SearchingReducer(self.searches, allowance), decisions.method
        try:
            program, steps = compose(problem, decisions, reducer)
        except CANNOT_BUILD as error:
            self.unsuited.setdefault(name, str(error))
            return None
        except NoPlanError as error:
            if isinstance(error, OutOfTimeError):
                raise
            self.broken.setdefault(name, "a reduction in it has no plan that meets the constraints")
            return None
        decisions = replace(decisions, reductions=tuple(steps.decided))
        found = Candidate(decisions, program, allowance, reducer.results, steps.met, violations(program))
        if found.broken:
            self.broken[name] = ", and ".join(found.broken.values())
        elif self.best is None or found.rank < self.best.rank:
            self.best = found
        return found


def _result_fits(problem: Problem) -> bool:
    """Whether each tile has room for a result that must end where its input was."""
    if problem.layout is None or problem.destination.name != "input":
        return True
    elements = problem.layout.elements(problem.target.total_tiles)
    return bool((elements * problem.reduction.out_dtype.size <= problem.room).all())


def _guess(problem: Problem, method: Method) -> float:
    """The method's sketch. One that has none is tried last, if nothing else has a plan, to learn why."""
    check_clock()
    try:
        return math.inf if method.objection(problem.reduction) else sketch(problem, method)
    except CANNOT_BUILD:
        return math.inf
