"""The functions that users call to plan one reduction."""

import time
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

from ...vertices.counting import listed, whole
from ..analysis.bound import lower_bound_of
from ..analysis.conflicts import explain
from ..graph.growth import explore
from ..graph.prefixes import PrefixCache
from ..graph.space import UNLIMITED, SearchSpace
from ..layout.problem import Problem, make_problem
from ..lowering.lower import build
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..problem.targets import TargetSpec, resolve_target
from ..search.best import Outcome, search_best, search_strategy, settle
from ..search.walks import violations
from ..strategies.rules import STRATEGIES, Strategy, StrategyFunction, parse_strategy
from ..support.errors import NoPlanError, OutOfTimeError
from ..support.files import FilePath, naming, read_json
from .plan_files import from_document
from .results import Comparison, NoPlan, Plan

if TYPE_CHECKING:
    import networkx as nx

NO_CONSTRAINTS = Constraints()
_FRONT_STEPS = 40


def deadline_of(time_limit: float | None) -> float | None:
    """When a search that starts now must stop."""
    if time_limit is None:
        return None
    if isinstance(time_limit, bool) or not isinstance(time_limit, Real) or not cast(float, time_limit) >= 0:
        raise ValueError(f"the time limit must be a number of seconds, not {time_limit!r}")
    import ortools.sat.python.cp_model  # noqa: F401  # loading the solver is not searching

    return time.monotonic() + min(cast(float, time_limit), 1e9)


class Planning:
    """The searches for one problem, which share their starts, their best plan and their bound."""

    def __init__(self, problem: Problem, deadline: float | None) -> None:
        self.problem, self.deadline, self.starts = problem, deadline, PrefixCache(problem)
        self.bound = lower_bound_of(problem)
        self._best: Outcome | NoPlanError | None = None

    def best(self) -> Outcome:
        """The outcome of the full search. Raises `NoPlanError` if it has no plan."""
        if self._best is None:
            self._best = outcome = search_best(self.starts, self.deadline)
            if not outcome.found:
                late = OutOfTimeError("no plan was found in time; raise the time limit")
                self._best = explain(self.problem, self.deadline) if outcome.complete else late
        if isinstance(self._best, NoPlanError):
            raise self._best
        return self._best

    def plan(self, strategy: Strategy | None = None) -> Plan:
        """The strategy's plan, or the best."""
        if strategy is None:
            return self.result("best", self.best())
        starts, block = settle(self.starts, None if self.problem.layout else self.best().found)
        return self.result(strategy.name, search_strategy(strategy, starts, block, self.deadline))

    def result(self, name: str, outcome: Outcome) -> Plan:
        """The outcome as a plan."""
        if (found := outcome.found) is None:
            raise explain(self.problem, self.deadline)
        status = "complete" if outcome.complete else "stopped"
        return Plan(name, status, self.bound, found.decisions, found.program, outcome.estimate)


def plan(
    reduction: Reduction,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = "free",
    strategy: str | StrategyFunction = "best",
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
) -> Plan:
    """The plan with the fewest cycles, or the plan of a named strategy or of a function.

    Raises `ValueError` for bad input, and `NoPlanError` if there is no plan or none is found in time.

    >>> best = plan(Reduction((1472, 64), 0, "add", "float"), layout="partials")
    >>> best.cycles, [stage.reduction_factor for stage in best.stages]
    (939, [74, 20])
    """
    rule, deadline = parse_strategy(strategy), deadline_of(time_limit)
    return Planning(_setting(reduction, target, layout, out_layout, constraints), deadline).plan(rule)


def compare(
    reduction: Reduction,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = "free",
    strategies: Iterable[str | StrategyFunction] = STRATEGIES,
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
) -> Comparison:
    """A plan for each strategy, or a `NoPlan` with the reason. Each has `time_limit` to itself.

    With the layout `free`, all use the layout that `best` chose.
    """
    names = [strategies] if isinstance(strategies, str) else listed("the strategies", strategies)
    if not (space := [parse_strategy(name) for name in names]):
        raise ValueError("there are no strategies to compare")
    planning, plans = (
        Planning(_setting(reduction, target, layout, out_layout, constraints), None),
        Comparison(),
    )
    for rule in space:
        planning.deadline = deadline_of(time_limit)
        try:
            plans.append(planning.plan(rule))
        except NoPlanError as error:
            plans.append(NoPlan(rule.name if rule else "best", str(error), planning.bound))
    return plans


def pareto_front(
    reduction: Reduction,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = "free",
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
) -> list[Plan]:
    """Plans from the quickest to the smallest, none of them both slower and larger than another.

    Each is the quickest under a ceiling on peak bytes, which falls by a tenth of the temporaries at a time.
    """
    problem = _setting(reduction, target, layout, out_layout, constraints)
    planning = Planning(problem, deadline_of(time_limit))
    front = [planning.plan()]
    for _ in range(_FRONT_STEPS):
        last = front[-1]
        for step in dict.fromkeys([max(1, last.temp_bytes // 10), 1]):
            outcome = search_best(
                PrefixCache(replace(problem, ceiling=last.peak_bytes - step)), planning.deadline
            )
            if outcome.found or not outcome.complete:
                break
        if outcome.found:
            found = planning.result("best", outcome)
            front = [one for one in front if one.cycles < found.cycles] + [found]
        if not outcome.complete:
            return [*front[:-1], replace(front[-1], status="stopped")]
        if not outcome.found or not last.peak_bytes:
            break
    return front


def lower_bound(
    reduction: Reduction, target: TargetSpec = "mk2", layout: Any = "linear", out_layout: Any = "free"
) -> int:
    """Cycles that no legal schedule can beat. It takes no search."""
    return lower_bound_of(_setting(reduction, target, layout, out_layout, NO_CONSTRAINTS))


def stage_graph(
    reduction: Reduction,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = "free",
    constraints: Constraints = NO_CONSTRAINTS,
    limit: int | None = None,
) -> "nx.MultiDiGraph[Any]":
    """The stages that lie on paths of at most `limit` cycles, which defaults to the best plan's.

    Paths from "start" to "end" are plans of one round and one group; an edge's weight is its `cycles`.
    """
    problem = _setting(reduction, target, layout, out_layout, constraints)
    if not reduction.elements:
        raise ValueError("a reduction without elements has no stages")
    planning, space = Planning(problem, None), SearchSpace(problem)
    limit = min(planning.plan().cycles if limit is None else whole("limit", limit), UNLIMITED)
    return explore(space, planning.starts.within(space, limit, memory_pruned=False), limit).to_networkx()


def load_plan(path: FilePath, target: TargetSpec | None = None, **overrides: Any) -> Plan:
    """Counts a saved plan's decisions again, on its own target or on `target`, with fields overridden.

    Raises `NoPlanError` if they no longer meet the memory or the constraints.
    """
    document = read_json(path)
    with naming(path):
        problem, decisions, strategy = from_document(document, target, **overrides)
        program = build(problem, decisions)
    if broken := violations(program):
        raise NoPlanError(f"the saved plan does not fit: {'; '.join(broken.values())}", tuple(broken))
    return Plan(strategy, "complete", lower_bound_of(problem), decisions, program)


def _setting(
    reduction: Reduction, target: TargetSpec, layout: Any, out_layout: Any, constraints: Constraints
) -> Problem:
    return make_problem(reduction, resolve_target(target), layout, out_layout, constraints)
