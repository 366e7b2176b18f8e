"""The units of planning that are sent to other processes. Each gives plain JSON data back."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ..layout.problem import make_problem
from ..problem.constraints import Constraints
from ..support.errors import NoPlanError
from .settings import Problem

Outcome: TypeAlias = dict[str, Any]
"""What was found, or else an `error`, its `status` and perhaps the `setting` at fault."""

NO_PLAN, BAD_INPUT, FAILED = "no plan", "bad input", "failed"
"""The statuses of a row without a plan. `failed` is the planner's own fault."""


@dataclass(frozen=True, eq=False)
class Task:
    """One problem to plan beside `popops`, or several to plan jointly."""

    problems: tuple[Problem, ...]
    joint: bool = False
    schedule: str | None = None
    """Where to save the joint schedule."""

    @cached_property
    def key(self) -> str:
        """The same text for equal tasks, in any process."""
        described = [self.joint, *(vars(problem) for problem in self.problems)]
        return hashlib.sha256(json.dumps(described, default=_describe).encode()).hexdigest()[:32]


def _describe(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.tolist()  # the repr of a long array leaves out its middle
    return repr(value)


def perform(task: Task) -> Outcome:
    """Plans a task. Whatever goes wrong is part of the outcome, so that other tasks go on."""
    try:
        found = _jointly(task.problems, task.schedule) if task.joint else _alone(task.problems[0])
        return dict(json.loads(json.dumps(found)))
    except NoPlanError as error:
        return {"status": NO_PLAN, "error": str(error)}
    except ValueError as error:
        return {"status": BAD_INPUT, "error": str(error), "setting": _at_fault(task.problems[0])}
    except OSError as error:
        if task.schedule is not None:
            raise
        return {
            "status": BAD_INPUT,
            "error": f"{error.filename}: {error.strerror}",
            "setting": _at_fault(task.problems[0]),
        }
    except Exception as error:
        return {"status": FAILED, "error": f"the planner failed: {error!r}"}


def _alone(problem: Problem) -> Outcome:
    from ..api.planning import compare

    arguments = {name: value for name, value in vars(problem).items() if name != "strategy"}
    plans = compare(**arguments, strategies=tuple(dict.fromkeys((problem.strategy, "popops"))))
    if plans[0].cycles is None:
        raise NoPlanError(plans[0].error)
    return {"plan": plans[0].to_dict(), "popops_cycles": plans[-1].cycles}


def _jointly(problems: tuple[Problem, ...], schedule: str | None) -> Outcome:
    from ..api.joint import plan_jointly

    joint = plan_jointly(
        [problem.reduction for problem in problems],
        problems[0].target,
        layouts=[problem.layout for problem in problems],
        out_layouts=[problem.out_layout for problem in problems],
        constraints=problems[0].constraints,
        time_limit=problems[0].time_limit,
    )
    if schedule is not None:
        joint.schedule().save(schedule)
    return {name: getattr(joint, name) for name in ("cycles", "lower_bound", "peak_bytes", "status")}


def _at_fault(problem: Problem) -> str:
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
