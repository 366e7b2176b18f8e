"""The tasks of a batch or a sweep: one problem planned beside `popops`, or several planned jointly.

An outcome holds what was found, or else an `error`, its `status` and perhaps the `setting` at fault.
"""

import errno
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from ..layout.posing import make_problem
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..settings.requests import Request
from ..settings.strategies import as_argument
from ..support.digests import digest
from ..support.errors import NoPlanError
from .journal import Outcome
from .running import FAILED

NO_PLAN, BAD_INPUT = "no plan", "bad input"
"""The statuses of a row without a plan, besides `FAILED`, which is the planner's own fault."""
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True, eq=False)
class PlanningTask:
    """One problem to plan beside `popops`, or several to plan jointly."""

    problems: tuple[Request, ...]
    joint: bool = False
    schedule: str | None = None
    """Where to save the joint schedule."""
    keeps_plan: bool = False
    """Whether the outcome has the text of the plan's file, under `file`."""

    @cached_property
    def key(self) -> str:
        """The same text for equal tasks, in any process."""
        return digest(self)

    def perform(self) -> Outcome:
        """Plans. Whatever goes wrong, but for a failed write, is in the outcome, so other tasks go on."""
        try:
            if self.joint:
                return _jointly(self.problems, self.schedule)
            return _alone(self.problems[0], self.keeps_plan)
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
        lacks_a_plan = "error" in outcome or (not self.joint and outcome["popops_cycles"] is None)
        return not lacks_a_plan or self.problems[0].time_limit is None


def _alone(problem: Request, keeps_plan: bool) -> Outcome:
    from ..api.planning import compare
    from ..api.results import NoPlan

    arguments = {name: value for name, value in vars(problem).items() if name != "strategy"}
    strategies: Any = dict.fromkeys((as_argument(problem.strategy), "popops"))
    plans = compare(**arguments, strategies=tuple(strategies))
    if isinstance(plan := plans[0], NoPlan):
        raise NoPlanError(plan.error)
    popops = next((each.cycles for each in plans if each.strategy == "popops"), None)
    outcome: Outcome = {"plan": plan.to_dict(), "popops_cycles": popops, "fan_ins": plan.fan_ins}
    layouts = problem.layout.values() if isinstance(problem.layout, Mapping) else [problem.layout]
    if any(isinstance(layout, str) and layout == "free" for layout in layouts):
        outcome["chosen_layout"] = plan.layout_text
    if keeps_plan:
        with TemporaryDirectory() as folder:
            plan.save(path := Path(folder, "plan.json"))
            outcome["file"] = path.read_text(encoding="utf-8")
    return outcome


def _jointly(problems: tuple[Request, ...], schedule: str | None) -> Outcome:
    from ..api.joint import plan_jointly

    joint = plan_jointly(
        [cast(Reduction, problem.reduction) for problem in problems],  # a formula runs alone
        problems[0].target,
        layouts=[problem.layout for problem in problems],
        out_layouts=[problem.out_layout for problem in problems],
        constraints=problems[0].constraints,
        time_limit=problems[0].time_limit,
    )
    if schedule is not None:
        joint.schedule().save(schedule)
    return {name: getattr(joint, name) for name in ("cycles", "lower_bound", "peak_bytes", "status")}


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
