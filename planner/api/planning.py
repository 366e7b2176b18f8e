"""The functions that users call to plan one reduction or formula."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...vertices.counting import whole
from ..analysis.bound import lower_bound_of
from ..analysis.naming import Subject, kind_of_subject
from ..graph.domains import UNLIMITED, PlanDomains
from ..graph.growth import explore
from ..graph.space import SearchSpace
from ..problem.constraints import Constraints
from ..problem.effort import DEFAULT_EFFORT, EffortSpec
from ..problem.targets import TargetSpec
from ..search.incumbent import SearchResult, violations
from ..solver.domains import domains_of
from ..starts.selection import Selection
from ..strategies.base import StrategyFunction
from ..strategies.registry import parse_strategy
from ..support.clock import time_limited
from ..support.errors import NoPlanError, OutOfTimeError
from ..support.files import FilePath, naming, read_json
from .ceilings import Ceilings
from .comparing import compared
from .plan_files import from_document, program_of, saved_limits
from .results import Comparison, NoPlan, Plan
from .searches import Planning, problem_of

if TYPE_CHECKING:
    import networkx as nx

NO_CONSTRAINTS = Constraints()
_FRONT_PLANS = 41  # the most on a Pareto front


def plan(
    reduction: Subject,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = None,
    strategy: str | StrategyFunction = "best",
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
    effort: EffortSpec = DEFAULT_EFFORT,
) -> Plan:
    """The plan with the fewest cycles, or the plan of a named strategy or of a function.

    Raises `ValueError` for bad input, and `NoPlanError` if there is no plan or none is found in time.

    >>> from tilereduce.planner import Reduction
    >>> best = plan(Reduction((1472, 64), 0, "add", "float"), layout="partials")
    >>> best.status, best.lower_bound <= best.cycles == best.schedule().cycles
    ('complete', True)
    """
    rule = parse_strategy(strategy)
    planning = Planning(problem_of(reduction, target, layout, out_layout, constraints, effort))
    with time_limited(time_limit):
        return Plan.of(planning.plan(rule))


def compare(
    reduction: Subject,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = None,
    strategies: Iterable[str | StrategyFunction] | None = None,
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
    effort: EffortSpec = DEFAULT_EFFORT,
) -> Comparison:
    """A plan for each strategy, or a `NoPlan` with the reason. Each has `time_limit` to itself.

    The default is every strategy that suits the target. With the layout `free`, all use the layout that
    `best` chose. A user's strategy that fails gets a `NoPlan` too. For a composite or a formula, the
    default is a row for each of its methods instead, the quickest first.
    """
    planning = Planning(problem_of(reduction, target, layout, out_layout, constraints, effort))
    rows = compared(planning, strategies, time_limit)
    return Comparison(row if isinstance(row, NoPlan) else Plan.of(row) for row in rows)


def plan_separately(
    reduction: Subject,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = None,
    effort: EffortSpec = DEFAULT_EFFORT,
) -> Plan:
    """The baseline for a composite or a formula: its steps planned one after another."""
    planning = Planning(problem_of(reduction, target, layout, out_layout, NO_CONSTRAINTS, effort))
    if planning.composite is None:
        raise ValueError(
            f"{planning.problem.reduction.op} is a single reduction, and has no parts to plan separately"
        )
    return Plan.of(planning.as_plan("separate", planning.composite.separately()))


def pareto_front(
    reduction: Subject,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = None,
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
    effort: EffortSpec = DEFAULT_EFFORT,
) -> list[Plan]:
    """Plans from the quickest to the smallest, none of them both slower and larger than another.

    Each is the quickest under a ceiling on peak bytes, which falls by a tenth of the temporaries at a time.
    A front ends after 41 plans.
    """
    problem = problem_of(reduction, target, layout, out_layout, constraints, effort)
    planning = Planning(problem)
    with time_limited(time_limit):
        front = [planning.plan()]
        ceilings = Ceilings(problem)
        try:
            while len(front) < _FRONT_PLANS and (found := ceilings.smaller_than(front[-1])):
                front = [one for one in front if one.cycles < found.program.cycles]
                front.append(planning.as_plan("best", found))
        except OutOfTimeError:
            front[-1] = replace(front[-1], status="stopped")
    return [Plan.of(found) for found in front]


def lower_bound(
    reduction: Subject, target: TargetSpec = "mk2", layout: Any = "linear", out_layout: Any = None
) -> int:
    """Cycles that no legal schedule of a plain reduction can beat. It takes no search.

    The bound of a composite or a formula holds only for schedules that have its steps, as written or as one
    of its methods rewrites them.
    """
    return lower_bound_of(problem_of(reduction, target, layout, out_layout, NO_CONSTRAINTS))


def stage_graph(
    reduction: Subject,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = None,
    constraints: Constraints = NO_CONSTRAINTS,
    limit: int | None = None,
    effort: EffortSpec = DEFAULT_EFFORT,
) -> "nx.MultiDiGraph[Any]":
    """The stages that lie on paths of at most `limit` cycles, which defaults to the best plan's.

    Paths from "start" to "end" are plans of one round and one group; an edge's weight is its `cycles`.
    """
    problem = problem_of(reduction, target, layout, out_layout, constraints, effort)
    if problem.is_composite:
        raise ValueError(f"stage_graph takes plain reductions, and {kind_of_subject(problem)}")
    if not problem.reduction.elements:
        raise ValueError("a reduction without elements has no stages")
    planning = Planning(problem)
    no_stages = PlanDomains(most_stages=-1)  # for constraints that contradict each other
    space = SearchSpace(problem, domains_of(problem) or no_stages)
    limit = min(planning.plan().cycles if limit is None else whole("limit", limit), UNLIMITED)
    return explore(space, Selection(planning.starts, space, limit).prefixes(), limit).to_networkx()


def load_plan(path: FilePath, target: TargetSpec | None = None, **overrides: Any) -> Plan:
    """Counts a saved plan's decisions again, on its own target or on `target`, with fields overridden.

    Raises `NoPlanError` if they no longer meet the memory or the constraints.
    """
    document = read_json(path)
    with naming(path):
        problem, decisions, strategy = from_document(document, target, **overrides)
        program = program_of(problem, decisions)
        limits_hit = saved_limits(document, program.cycles)
    if broken := violations(program):
        raise NoPlanError(f"the saved plan does not fit: {'; '.join(broken.values())}", tuple(broken))
    found = SearchResult(decisions, program, limits_hit=limits_hit)
    return Plan.of(Planning(problem).as_plan(strategy, found))
