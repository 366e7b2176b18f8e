"""Finds a plan's runners-up and what would help it, by counting and planning again with one thing changed.

Only the results of whole searches are used, so an explanation holds whatever a search does inside. The number
of searches depends on the problem, not on the clock, which keeps the text the same from run to run.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..analysis.bound import BoundParts, bound_parts
from ..analysis.explanation import Explanation, RunnerUp, WhatIf
from ..analysis.naming import layout_argument, out_layout_argument
from ..analysis.stages import cycles_by_part
from ..layout.problem import Problem
from ..strategies.registry import built_in, parse_strategy
from ..support.clock import time_limited
from ..support.errors import NoPlanError, OutOfTimeError
from . import alternatives
from .comparing import compared
from .figures import PlanFigures
from .improvements import Effect, Surroundings, improvements
from .recounting import recounted
from .searches import Planning, problem_of

_SEARCHES = 6
"""For the runners-up, and as many for the what-ifs. Larger problems than these get fewer in proportion."""
_USUAL_TILES, _USUAL_BOXES = 1500, 10_000
_USUAL_NODES = 30
_MOST_NODES = 200
"""A formula with more is not planned again, and its decisions are counted on only a few other targets."""
_FEW_TARGETS = 3
_SECONDS = 10.0
"""A last resort for problems that look small and are slow: the time limit of each search, and the processor
time after which none is begun."""


@dataclass
class _Searches:
    """Plans a problem again and again, with some `arguments` of `plan` changed, and notes what fails."""

    arguments: dict[str, Any]
    deadline: float
    impossible: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)

    def each(
        self, changes: Iterable[alternatives.Change], most: int, strategy: str
    ) -> dict[str, PlanFigures]:
        """The plans for the first `most` changes, by name."""
        found = {}
        for n, (name, change) in enumerate(changes):
            try:
                if n >= most or time.thread_time() > self.deadline:
                    raise OutOfTimeError("no time is left")
                planning = Planning(problem_of(**self.arguments | change), drafts_first=False)
                with time_limited(_SECONDS):
                    found[name] = planning.plan(parse_strategy(strategy))
                if found[name].status == "stopped":
                    self.untried.append(name)
            except OutOfTimeError:
                self.untried.append(name)
            except (NoPlanError, ValueError):
                self.impossible.append(name)
        return found

    def strategies(self, names: Sequence[str] | None, own: str) -> dict[str, PlanFigures]:
        """The plans of these strategies, or else of a composite's methods, by name. `own` is always tried."""
        found = {}
        planning = Planning(problem_of(**self.arguments), drafts_first=False)
        hopeless = planning.composite.hopeless if planning.composite else []
        skipped = [method for method in hopeless if method != own]  # they are the slowest to count
        self.untried += skipped
        for other in compared(planning, names, _SECONDS, but=skipped):
            name = other.method or other.strategy
            if isinstance(other, PlanFigures):
                found[name] = other
                if other.status == "stopped":
                    self.untried.append(name)
            else:
                self.impossible.append(name)
        return found


def explanation_of(plan: PlanFigures) -> Explanation:
    """The plan's runners-up, its bound in parts, and what would help it."""
    problem = plan._program.problem
    if not plan.stages:
        return Explanation((), BoundParts(), (), plan.cycles, (), ())
    arguments: dict[str, Any] = {
        "reduction": problem.subject,
        "target": problem.target,
        "layout": layout_argument(problem),
        "out_layout": out_layout_argument(problem),
        "constraints": problem.constraints,
        "effort": problem.effort,
    }
    size = _size(problem)
    most = int(_SEARCHES / size / (2 if plan.method else 1))  # a composite's search is several
    searches = _Searches(arguments, time.thread_time() + _SECONDS)

    names = _strategy_names(plan, problem)
    tried, searches.untried = names[: 2 + 2 * most], names[2 + 2 * most :]
    if plan.strategy == "best" and size > 2:  # too dear a way to learn that the plan is what it says
        tried = tried[1:]
    own = plan.method or plan.strategy
    if _nodes(problem) > _MOST_NODES:
        others = {}
        searches.untried.append("other methods")
    else:
        others = searches.strategies(tried or None, own)
    if own in others and (others[own].cycles, others[own].strategy) == (plan.cycles, plan.strategy):
        start = others.pop(own)
        strategy = start.strategy
    else:  # an edited plan, one from another target, or that of a user's strategy
        start, strategy = min([plan, *others.values()], key=lambda other: other.cycles), "best"
    if start.limits_hit or any(other.limits_hit for other in others.values() if other.strategy == "best"):
        most //= 2  # such searches are the slow ones
    others |= searches.each(alternatives.other_stages(plan, problem), most, "best")
    impossible = tuple(searches.impossible)  # a what-if without a plan is of no interest
    what_ifs = _what_ifs(start, problem, searches, most, strategy)
    bound = bound_parts(problem_of(**arguments))  # of the problem as asked, whose layout may be free
    return Explanation(
        _runners_up(plan, others), bound, what_ifs, start.cycles, impossible, tuple(searches.untried)
    )


def _nodes(problem: Problem) -> int:
    return len(problem.graph.nodes) if problem.is_composite else 1


def _size(problem: Problem) -> float:
    """About how many usual searches one search of the problem is worth."""
    boxes = max(len(layout.boxes) for layout in problem.layouts if layout)
    tiles = problem.target.total_tiles
    return max(1, tiles / _USUAL_TILES, boxes / _USUAL_BOXES, _nodes(problem) / _USUAL_NODES)


def _strategy_names(plan: PlanFigures, problem: Problem) -> list[str]:
    """`best`, the plan's own and those made for its target, and then the others. A composite has none."""
    usual = built_in(problem.target.replace(chips=1))
    names = [] if plan.method else ["best", *built_in(problem.target)]
    return sorted(names, key=lambda name: name in usual and name != plan.strategy)


def _runners_up(plan: PlanFigures, others: dict[str, PlanFigures]) -> tuple[RunnerUp, ...]:
    """One for each different plan."""
    own, found = cycles_by_part(plan.stages), dict[object, RunnerUp]()
    for name, other in sorted(others.items(), key=lambda item: item[1].cycles):
        differences = {part: cycles - own[part] for part, cycles in cycles_by_part(other.stages).items()}
        lost_on = max(differences, key=differences.__getitem__) if other.cycles > plan.cycles else None
        key = (other.fan_ins, *differences.values())
        names = (*found[key].names, name) if key in found else (name,)
        found[key] = RunnerUp(names, other.cycles, other.fan_ins, differences, lost_on)
    return tuple(found.values())


def _what_ifs(
    plan: PlanFigures, problem: Problem, searches: _Searches, most: int, strategy: str
) -> tuple[WhatIf, ...]:
    """Counts the decisions on each cheaper target, which is quick; then searches where that may gain most."""
    changes = {change.name: change for change in improvements(_surroundings(plan, problem))}
    cheaper = [name for name, change in changes.items() if change.effect is Effect.CHEAPER]
    others = [name for name in changes if name not in cheaper]
    if _nodes(problem) > _MOST_NODES:
        searches.untried += cheaper[_FEW_TARGETS:]
        cheaper = cheaper[:_FEW_TARGETS]
    found: dict[str, WhatIf] = {}
    for name in cheaper:
        if (cycles := recounted([(replace(problem, **changes[name].arguments), plan.decisions)])) is not None:
            found[name] = WhatIf("target", name, cycles, planned_again=False)
    promising = sorted(cheaper, key=lambda name: found[name].cycles if name in found else plan.cycles)
    for names in (others, promising[: most // 3]):
        planned = searches.each(((name, changes[name].arguments) for name in names), most, strategy)
        for name, other in planned.items():
            if name not in found or other.cycles <= found[name].cycles:
                layout = other.layout_text if changes[name].setting == "layout" else None
                found[name] = WhatIf(
                    changes[name].kind, name, other.cycles, planned_again=True, layout=layout
                )
    return tuple(sorted(found.values(), key=lambda what_if: what_if.cycles))


def _surroundings(plan: PlanFigures, problem: Problem) -> Surroundings:
    layout = layout_argument(problem) if problem.reduction.elements else "free"  # there is nothing to lay out
    out_layout = out_layout_argument(problem)
    return Surroundings(problem.target, problem.constraints, layout, out_layout, plan.peak_bytes, plan.rounds)
