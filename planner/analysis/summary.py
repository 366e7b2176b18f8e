"""A plan as plain data: all that the reports know of it.

`Plan.summary` fills one in. A report never sees decisions or programs, so the planner can change without it.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Protocol

from ...model.target import Target
from .activity import Activity
from .explanation import Explanation
from .lineage import Tree
from .naming import Subject
from .precision import Precision
from .stages import Stage
from .techniques import Technique


@dataclass(frozen=True, eq=False)
class PlanSummary:
    """The figures that `Plan` has under the same names, and functions for the parts that take work."""

    reduction: Subject
    target: Target
    layout: str
    out_layout: str
    strategy: str
    method: str | None
    status: str
    limits_hit: tuple[str, ...]
    cycles: int
    microseconds: float
    estimate: int | None
    lower_bound: int
    bound_scope: str
    gap: float
    limited_by: str
    peak_bytes: int
    temp_bytes: int
    rounds: int
    fan_ins: tuple[int, ...]
    stages: tuple[Stage, ...]
    techniques: tuple[Technique, ...]
    precision: Precision
    warnings: tuple[str, ...]
    activity: Callable[[], Activity]
    method_meaning: Callable[[], str]
    tree: Callable[[], Tree]
    explanation: Callable[[], Explanation]


@dataclass(frozen=True)
class NoPlan:
    """The place in a comparison of a strategy, or of a composite's method, that has no plan; and why."""

    strategy: str
    error: str
    lower_bound: int
    status: str = "no plan"
    cycles: None = None
    peak_bytes: None = None
    stages: tuple[Stage, ...] = ()
    method: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `tilereduce compare --json` prints for it."""
        return asdict(self) | {"stages": []}


Entry = PlanSummary | NoPlan
"""A row of a comparison."""


class Summarised(Protocol):
    """A `Plan`, as the reports see it."""

    @property
    def summary(self) -> PlanSummary:
        """The plan as plain data."""


def summary_of(plan: Summarised) -> PlanSummary:
    """The summary of what a user passed as a plan."""
    if isinstance(summary := getattr(plan, "summary", None), PlanSummary):
        return summary
    raise ValueError(
        f"pass the Plan that plan() or load_plan() returned, not a {type(plan).__name__}: "
        "only a Plan knows its stages, its strategy and its lower bound"
    )


def entry_of(plan: Summarised | NoPlan) -> Entry:
    """The row of a comparison for a plan, or for the lack of one."""
    return plan if isinstance(plan, NoPlan) else summary_of(plan)
