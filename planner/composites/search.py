"""The search for a composite's plan: over its methods, their choices, and for a free layout a few blocks.

Planning a reduction takes far longer than anything else here. So each method is first *sketched*, with its
reductions done on each tile alone. Methods are tried in the order of their sketches, and not at all once a
sketch is well over the best plan. Reductions that cost alike are searched once, for all methods.
"""

import math
from collections.abc import Sequence
from dataclasses import fields, replace

from ..layout.problem import Problem
from ..lowering.decisions import UnsuitedError
from ..search.incumbent import SearchResult, violations
from ..support.clock import OutOfTime, check_clock
from ..support.errors import NoPlanError, OutOfTimeError
from .blocks import blocks_for, settled
from .candidates import Candidate
from .composer import TooSlowError
from .decisions import Choices, CompositeDecisions
from .lower import compose
from .methods import Method
from .recipes import methods_of
from .reducers import Allowance, Searches, Searching, Sketching

_SLACK = 1.15
"""A sketch is only roughly a lower bound, and choices still save something, but hardly more than this."""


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
        """The cycles from which a sketch or a first attempt is not followed up."""
        return math.inf if self.best is None else 0 if self.any_plan else self.best.program.cycles * _SLACK

    def run(self, methods: Sequence[Method]) -> None:
        problems = {block: settled(self.problem, block) for block in blocks_for(self.problem)}
        # A gather may be too large even to sketch, until there is a plan to hold it against.
        for gathers in (False, True):
            starts = [
                (problem, CompositeDecisions(method=method.name, block=block))
                for block, problem in problems.items()
                for method in methods
                if method.gathers == gathers
            ]
            sketches = [self.sketch(*start) if len(starts) > 1 or self.best else 0 for start in starts]
            for n in sorted(range(len(starts)), key=sketches.__getitem__):
                if sketches[n] < self.limit:
                    self.improve(*starts[n])

    def sketch(self, problem: Problem, decisions: CompositeDecisions) -> float:
        check_clock()
        try:
            steps = compose(problem, decisions, Sketching(self.limit)).steps
        except TooSlowError:
            return math.inf
        except UnsuitedError:  # other choices may suit
            return 0
        return steps.space.timeline.rough_cycles + steps.sketched * problem.target.sync_cycles

    def improve(self, problem: Problem, decisions: CompositeDecisions) -> None:
        """Changes one thing at a time, and keeps what helps: first for the constraints, then for speed."""
        current = self.attempt(problem, decisions, Allowance())
        if current is None:
            return
        current = self.repaired(problem, current)
        for name in (field.name for field in fields(Choices) if self.tuned):
            hopeful = current.program.cycles < self.limit * (2 if name == "pad_rows" else 1)
            if name in current.met and hopeful and (name != "lean" or "memory" in current.broken):
                flipped = replace(
                    current.decisions, choices=replace(current.decisions.choices, **{name: True})
                )
                if other := self.attempt(problem, flipped, current.allowance):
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
        reducer, name = Searching(self.searches, allowance, self.limit), decisions.method
        try:
            composition = compose(problem, decisions, reducer)
        except UnsuitedError as error:
            self.unsuited.setdefault(name, str(error))
            return None
        except NoPlanError as error:
            if isinstance(error, OutOfTimeError):
                raise
            self.broken.setdefault(name, "a reduction in it has no plan that meets the constraints")
            return None
        program, steps = composition.program(), composition.steps
        decisions = replace(decisions, reductions=tuple(steps.decided))
        found = Candidate(decisions, program, allowance, reducer.results, steps.met, violations(program))
        if found.broken:
            self.broken[name] = ", and ".join(found.broken.values())
        elif self.best is None or found.rank < self.best.rank:
            self.best = found
        return found
