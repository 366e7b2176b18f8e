"""The tasks of a batch or a sweep: problems planned alone or jointly, and decisions counted again.

An outcome holds what was found, or else an `error`, its `status` and perhaps the `setting` at fault.
"""

import errno
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..analysis.stages import PARTS
from ..layout.posing import make_problem
from ..problem.constraints import Constraints
from ..settings.requests import Request
from ..settings.strategies import as_argument
from ..support.clock import time_limited
from ..support.digests import digest
from ..support.errors import NoPlanError
from .journal import Outcome
from .running import FAILED

NO_PLAN, BAD_INPUT = "no plan", "bad input"
"""The statuses of a row without a plan, besides `FAILED`, which is the planner's own fault."""
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class BestAlone:
    """What a complete search has found for a problem by itself. `decisions` are as a plan file has them."""

    decisions: Mapping[str, Any]
    cycles: int
    limits_hit: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class PlanningTask:
    """One problem to plan beside `popops`, or several to plan jointly."""

    problems: tuple[Request, ...]
    joint: bool = False
    schedule: str | None = None
    """Where to save the joint schedule."""
    keeps_plan: bool = False
    """Whether the outcome has the text of the plan's file, under `file`."""
    beside_popops: bool = True
    """Whether the outcome has `popops_cycles`."""
    diagnoses: bool = True
    """Whether an error says what would have a plan. Finding that takes many searches."""
    bests: Mapping[int, BestAlone] = field(default_factory=dict, compare=False)
    """The best plans of a joint plan's members, by place. They spare searches, and change no outcome."""

    @cached_property
    def key(self) -> str:
        """The same text for equal tasks, in any process."""
        return digest(self)

    def perform(self) -> Outcome:
        """Plans. Whatever goes wrong, but for a failed write, is in the outcome, so other tasks go on."""
        try:
            if self.joint:
                return _jointly(self.problems, self.bests, self.schedule)
            return _alone(self.problems[0], self.keeps_plan, self.beside_popops, self.diagnoses)
        except NoPlanError as error:
            return {"status": NO_PLAN, "error": str(error)}
        except ValueError as error:
            return {"status": BAD_INPUT, "error": str(error), "setting": _at_fault(self.problems[0])}
        except OSError as error:
            if self.schedule is not None or error.errno in _FULL_DISK:
                raise
            message = f"{error.filename}: {error.strerror}"
            return {"status": BAD_INPUT, "error": message, "setting": _at_fault(self.problems[0])}
        except Exception as error:
            return {"status": FAILED, "error": f"the planner failed: {error!r}"}

    def is_final(self, outcome: Outcome) -> bool:
        """A plan is. That there is none is final only if no clock was running."""
        if self.schedule is not None or outcome.get("status") == BAD_INPUT:
            return False
        lacks_a_plan = "error" in outcome or ("popops_cycles" in outcome and outcome["popops_cycles"] is None)
        return not lacks_a_plan or self.problems[0].time_limit is None


@dataclass(frozen=True, eq=False)
class RecountingTask:
    """Counts the `decisions` of problems that run together, or of one, under each of some `changes`.

    A change is the arguments of `plan` that it replaces. The outcome has the `cycles` of each, or `None`.
    It has none at all unless the decisions give `cycles` as they are: a joint plan may have found others.
    """

    problems: tuple[Request, ...]
    decisions: tuple[Mapping[str, Any], ...]
    cycles: int
    changes: tuple[Mapping[str, Any], ...]

    @cached_property
    def key(self) -> str:
        """The same text for equal tasks, in any process."""
        return digest(self)

    def perform(self) -> Outcome:
        """Counts. A fault is in the outcome, and the changes are then left to a search."""
        try:
            if len(self.problems) > 1 and self._count({}) != self.cycles:
                return {"cycles": []}
            return {"cycles": [self._count(change) for change in self.changes]}
        except Exception as error:
            return {"status": FAILED, "error": f"the planner failed: {error!r}"}

    def is_final(self, outcome: Outcome) -> bool:
        """A count depends on no clock."""
        return True

    def _count(self, change: Mapping[str, Any]) -> int | None:
        from ..api.plan_files import decisions_of
        from ..api.recounting import recounted

        members = []
        for given, decisions in zip(self.problems, self.decisions, strict=True):
            one = replace(given, **change)
            try:
                problem = make_problem(one.reduction, one.target, one.layout, one.out_layout, one.constraints)
            except (ValueError, NoPlanError):
                return None
            members.append((problem, decisions_of(decisions, problem.is_composite)))
        return recounted(members)


def _alone(problem: Request, keeps_plan: bool, beside_popops: bool, diagnoses: bool) -> Outcome:
    from ..api.plan_files import saved_decisions
    from ..api.planning import compare
    from ..api.results import NoPlan

    arguments = {name: value for name, value in vars(problem).items() if name != "strategy"}
    if not diagnoses:
        arguments["effort"] = replace(problem.effort, diagnosis=1)
    strategies: Any = dict.fromkeys([as_argument(problem.strategy), *(["popops"] if beside_popops else [])])
    plans = compare(**arguments, strategies=tuple(strategies))
    if isinstance(plan := plans[0], NoPlan):
        raise NoPlanError(plan.error)
    outcome: Outcome = {
        "plan": plan.to_dict(),
        "fan_ins": plan.fan_ins,
        "decisions": saved_decisions(plan.decisions),
    }
    if beside_popops:
        outcome["popops_cycles"] = next((each.cycles for each in plans if each.strategy == "popops"), None)
    layouts = problem.layout.values() if isinstance(problem.layout, Mapping) else [problem.layout]
    if any(isinstance(layout, str) and layout == "free" for layout in layouts):
        outcome["chosen_layout"] = plan.layout_text
    if keeps_plan:
        with TemporaryDirectory() as folder:
            plan.save(path := Path(folder, "plan.json"))
            outcome["file"] = path.read_text(encoding="utf-8")
    return outcome


def _jointly(requests: tuple[Request, ...], bests: Mapping[int, BestAlone], schedule: str | None) -> Outcome:
    from ..api.joint import member_problems, plan_together
    from ..api.recounting import found_again

    first = requests[0]
    members = [(one.reduction, one.layout, one.out_layout) for one in requests]
    problems = member_problems(members, first.target, first.constraints, first.effort)
    known = {}
    for place, best in bests.items():
        if found := found_again(problems[place], best.decisions, best.cycles, best.limits_hit):
            known[problems[place]] = found
    with time_limited(first.time_limit):
        joint = plan_together(problems, known)
    if schedule is not None:
        joint.schedule().save(schedule)
    figures = {name: getattr(joint, name) for name in ("cycles", "lower_bound", "peak_bytes", "status")}
    return figures | {"parts": {part: sum(getattr(stage, part) for stage in joint.stages) for part in PARTS}}


def _at_fault(problem: Request) -> str:
    """The first of the problem's surroundings that the planner refuses."""
    given: dict[str, Any] = {"layout": "free", "out_layout": "free", "constraints": Constraints()}
    trials = [("layout", "layout", problem.layout), ("out_layout", "out_layout", problem.out_layout)]
    trials += [
        (name, "constraints", Constraints(**{name: value}))
        for name, value in problem.constraints.given().items()
    ]
    for setting, argument, value in trials:
        try:
            make_problem(problem.reduction, problem.target, **{**given, argument: value})
        except (ValueError, OSError):
            return setting
    return "strategy" if problem.strategy != "best" else ""
