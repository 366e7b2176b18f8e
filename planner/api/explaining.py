"""Finds a plan's runners-up and what would help it, by counting and planning again with one thing changed.

Only the results of whole searches are used, so an explanation holds whatever a search does inside. The number
of searches depends on the problem, not on the clock, which keeps the text the same from run to run.
"""

import time
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..analysis.bound import BoundParts, bound_parts
from ..analysis.explanation import Explanation, RunnerUp, WhatIf
from ..analysis.naming import layout_argument, out_layout_argument
from ..analysis.stages import cycles_by_part
from ..layout.problem import Problem
from ..search.incumbent import SearchResult
from ..strategies.registry import built_in, parse_strategy
from ..support.clock import time_limited
from ..support.errors import NoPlanError, OutOfTimeError
from .alternatives import Change, other_stages
from .comparing import compared
from .figures import PlanFigures
from .improvements import FIELD_CHANGES, Effect, Improvement, Surroundings, improvements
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
    """Runs the searches for the explanation of `plan`, and notes what they find.

    Each kind gets at `most` so many searches, and none begins after the `deadline`. Only the figures of a
    runner-up are kept, since its program can take hundreds of megabytes.
    """

    plan: PlanFigures
    most: int
    deadline: float
    runners_up: list[RunnerUp] = field(default_factory=list)
    impossible: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    far_behind: list[str] = field(default_factory=list)
    """The rivals that would still lose with their largest part halved, and so on any one cheaper target."""

    @property
    def problem(self) -> Problem:
        """The plan's problem."""
        return self.plan._program.problem

    def each(
        self, changes: Iterable[Change], strategy: str, skipped_methods: Container[str] = ()
    ) -> Iterator[tuple[str, PlanFigures | None]]:
        """The name of each change that is tried, and the strategy's plan after it, if there is one."""
        for n, (name, arguments) in enumerate(changes):
            if n >= self.most or time.thread_time() > self.deadline:
                self.untried.append(name)
                continue
            try:
                with time_limited(_SECONDS):
                    found = self._planned(_posed_again(self.problem, arguments), strategy, skipped_methods)
            except OutOfTimeError:
                self.untried.append(name)
                continue
            except (NoPlanError, ValueError):
                found = None
            if found and found.status == "stopped":
                self.untried.append(name)
            yield name, found

    def _planned(self, planning: Planning, strategy: str, skipped_methods: Container[str]) -> PlanFigures:
        """The plan of a changed problem. A composite's search leaves out what is known already."""
        if planning.composite and strategy == "best":
            planning.composite.rule_out(skipped_methods)
            if planning.problem.layout is None and self._is_best_of_even_spread():
                found = planning.composite.best_in_blocks()
                if found and (found.program.cycles <= self.plan.cycles or not found.complete):
                    return planning.as_plan("best", found)
                return self.plan
        return planning.plan(parse_strategy(strategy))

    def _is_best_of_even_spread(self) -> bool:
        """Whether the plan is what a search with a free layout finds for an input that is spread evenly."""
        problem = self.problem
        is_linear = len(problem.layouts) == 1 and layout_argument(problem) == "linear"
        return is_linear and self.plan._is_search_result and problem.constraints.use_tiles is None

    def note(self, name: str, other: PlanFigures | None) -> None:
        """Notes an alternative's plan as a runner-up, or that it has none."""
        if other is None:
            self.impossible.append(name)
        else:
            self.runners_up.append(_runner_up(self.plan, name, other))

    def compare(self) -> tuple[PlanFigures, str]:
        """Notes the plans of the other strategies or methods.

        Returns the plan from which the what-ifs start, and the strategy that they are planned with.
        """
        plan = self.plan
        rivals = self._rivals()
        own_name = plan.method or plan.strategy
        own = rivals.get(own_name)
        if own and (own.cycles, own.strategy) == (plan.cycles, plan.strategy):
            del rivals[own_name]
            start = own
            strategy = own.strategy
        else:  # an edited plan, one from another target, or that of a user's strategy
            start = min([plan, *filter(None, rivals.values())], key=lambda other: other.cycles)
            strategy = "best"
        for name, other in rivals.items():
            self.note(name, other)
            if (
                other
                and other.cycles - max(cycles_by_part(other.stages).values(), default=0) / 2 > start.cycles
            ):
                self.far_behind.append(name)
        if start.limits_hit or any(
            one and one.strategy == "best" and one.limits_hit for one in rivals.values()
        ):
            self.most //= 2  # such searches are the slow ones
        return start, strategy

    def _rivals(self) -> dict[str, PlanFigures | None]:
        """The plans of the built-in strategies, or of a composite's methods. The plan's own is among them."""
        plan = self.plan
        if _nodes(self.problem) > _MOST_NODES:
            self.untried.append("other methods")
            return {}
        planning = _posed_again(self.problem, {}, plan._as_search_result())
        if planning.composite:
            # The methods that cannot win are also the slowest to count.
            skipped = [method for method in planning.composite.hopeless if method != plan.method]
            rows = compared(planning, None, _SECONDS, skipped_methods=skipped)
        else:
            names = _strategy_names(plan, self.problem)
            tried = names[: 2 + 2 * self.most]
            skipped = names[len(tried) :]
            if plan.strategy == "best" and _size(self.problem) > 2:
                tried.remove("best")  # it would be too dear a way to learn that the plan is what it says
            rows = compared(planning, tried, _SECONDS)
        self.untried += skipped
        found = {row.method or row.strategy: row if isinstance(row, PlanFigures) else None for row in rows}
        self.untried += [name for name, other in found.items() if other and other.status == "stopped"]
        return found


def explanation_of(plan: PlanFigures) -> Explanation:
    """The plan's runners-up, its bound in parts, and what would help it."""
    if not plan.stages:
        return Explanation((), BoundParts(), (), plan.cycles, (), ())
    problem = plan._program.problem
    most = int(_SEARCHES / _size(problem) / (2 if plan.method else 1))  # a composite's search is several
    searches = _Searches(plan, most, time.thread_time() + _SECONDS)
    start, strategy = searches.compare()
    for name, other in searches.each(other_stages(plan, problem), "best"):
        searches.note(name, other)
    what_ifs = _what_ifs(start, searches, strategy)
    return Explanation(
        runners_up=_distinct(searches.runners_up),
        bound=bound_parts(_posed_again(problem, {}).problem),  # as it was asked, its layout may be free
        what_ifs=what_ifs,
        baseline=start.cycles,
        impossible=tuple(searches.impossible),
        untried=tuple(searches.untried),
    )


def _posed_again(problem: Problem, changes: Mapping[str, Any], best: SearchResult | None = None) -> Planning:
    """The searches of the problem as it was asked, with some arguments of `plan` changed."""
    arguments = {
        "reduction": problem.subject,
        "target": problem.target,
        "layout": layout_argument(problem),
        "out_layout": out_layout_argument(problem),
        "constraints": problem.constraints,
        "effort": replace(problem.effort, diagnosis=1),  # an explanation does not say why there is no plan
    }
    return Planning(problem_of(**arguments | dict(changes)), best, drafts_first=False)


def _nodes(problem: Problem) -> int:
    return len(problem.graph.nodes) if problem.is_composite else 1


def _size(problem: Problem) -> float:
    """About how many usual searches one search of the problem is worth."""
    boxes = max(len(layout.boxes) for layout in problem.layouts if layout)
    tiles = problem.target.total_tiles
    return max(1, tiles / _USUAL_TILES, boxes / _USUAL_BOXES, _nodes(problem) / _USUAL_NODES)


def _strategy_names(plan: PlanFigures, problem: Problem) -> list[str]:
    """`best`, the plan's own and those made for its target, and then the others."""
    usual = built_in(problem.target.replace(chips=1))
    names = ["best", *built_in(problem.target)]
    return sorted(names, key=lambda name: name in usual and name != plan.strategy)


def _runner_up(plan: PlanFigures, name: str, other: PlanFigures) -> RunnerUp:
    own = cycles_by_part(plan.stages)
    differences = {part: cycles - own[part] for part, cycles in cycles_by_part(other.stages).items()}
    lost_on = max(differences, key=differences.__getitem__) if other.cycles > plan.cycles else None
    return RunnerUp((name,), other.cycles, other.fan_ins, differences, lost_on)


def _distinct(runners_up: Iterable[RunnerUp]) -> tuple[RunnerUp, ...]:
    """One runner-up for each different plan, with all its names, and the quickest first."""
    found: dict[object, RunnerUp] = {}
    for one in sorted(runners_up, key=lambda one: one.cycles):
        key = (one.fan_ins, *one.differences.values())
        found[key] = replace(one, names=found[key].names + one.names) if key in found else one
    return tuple(found.values())


def _what_ifs(plan: PlanFigures, searches: _Searches, strategy: str) -> tuple[WhatIf, ...]:
    """Counts the decisions on each cheaper target, which is quick; then searches where that may gain most."""
    problem = searches.problem
    changes = {change.name: change for change in improvements(_surroundings(plan, problem))}
    cheaper = [name for name, change in changes.items() if change.effect is Effect.CHEAPER]
    others = [name for name in changes if name not in cheaper]
    if _nodes(problem) > _MOST_NODES:
        searches.untried += cheaper[_FEW_TARGETS:]
        cheaper = cheaper[:_FEW_TARGETS]
    found: dict[str, WhatIf] = {}
    for name in cheaper:
        if (cycles := _recount(plan, problem, changes[name])) is not None:
            found[name] = WhatIf("target", name, cycles, planned_again=False)
    promising = sorted(cheaper, key=lambda name: found[name].cycles if name in found else plan.cycles)
    for names, skipped_methods in ((others, []), (promising[: searches.most // 3], searches.far_behind)):
        tried = [(name, changes[name].arguments) for name in names]
        for name, other in searches.each(tried, strategy, skipped_methods):
            if other and (name not in found or other.cycles <= found[name].cycles):
                layout = other.layout_text if changes[name].setting == "layout" else None
                found[name] = WhatIf(
                    changes[name].kind, name, other.cycles, planned_again=True, layout=layout
                )
    return tuple(sorted(found.values(), key=lambda what_if: what_if.cycles))


def _recount(plan: PlanFigures, problem: Problem, change: Improvement) -> int | None:
    """The cycles of the plan's decisions on a cheaper target, or `None` if they do not suit it."""
    changed = replace(problem, **change.arguments)
    if FIELD_CHANGES[change.setting].keeps_steps:
        return replace(plan._program, problem=changed).cycles
    return recounted([(changed, plan.decisions)])


def _surroundings(plan: PlanFigures, problem: Problem) -> Surroundings:
    layout = layout_argument(problem) if problem.reduction.elements else "free"  # there is nothing to lay out
    out_layout = out_layout_argument(problem)
    return Surroundings(problem.target, problem.constraints, layout, out_layout, plan.peak_bytes, plan.rounds)
