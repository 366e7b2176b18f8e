"""What planning returns."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike, NDArray

from ...model.target import Target
from ..analysis.precision import Precision, precision_of, warnings_of
from ..analysis.stages import Stage, stages_of
from ..lowering.decisions import Decisions
from ..lowering.lower import build, to_schedule
from ..lowering.program import Program
from ..problem.reduction import Reduction
from ..schedules.schedule import Schedule
from ..support.files import FilePath, write_atomically
from .plan_files import from_document, to_document, to_text

PARTS = ("sync", "exchange", "compute")


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A way to compute a reduction. `cycles` is the exact count of its schedule, in model cycles.

    `status` is `complete` if the search ran to its end, and `stopped` if time ran out. No legal schedule at
    all beats `lower_bound`. `estimate` is a strategy's own idea of the cycles, if it has one.
    """

    strategy: str
    status: str
    lower_bound: int
    decisions: Decisions
    _program: Program
    estimate: int | None = None
    error: None = field(default=None, init=False)

    @property
    def reduction(self) -> Reduction:
        """What the plan computes."""
        return self._program.problem.reduction

    @property
    def target(self) -> Target:
        """The chip that it is counted on."""
        return self._program.problem.target

    @property
    def layout(self) -> str:
        """Where the input starts, in words. For `free`, what the planner chose."""
        layout = self._program.problem.layout
        return layout.name if layout else "free"

    @property
    def out_layout(self) -> str:
        """Where the result ends, in words."""
        return self._program.problem.destination.name

    @property
    def cycles(self) -> int:
        """The count of the schedule."""
        return self._program.cycles

    @property
    def microseconds(self) -> float:
        """The cycles at the target's clock."""
        return self.target.microseconds(self.cycles)

    @property
    def peak_bytes(self) -> int:
        """The most that is ever live on one tile."""
        return self._program.peak_bytes

    @property
    def temp_bytes(self) -> int:
        """The most that is ever live on one tile beyond its input."""
        return int(self._program.temporary_bytes.max())

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The stages, whose cycles add up to `cycles`."""
        return stages_of(self._program)

    @property
    def gap(self) -> float:
        """`cycles` over `lower_bound`: the most that any other schedule could gain."""
        return max(self.cycles, 1) / max(self.lower_bound, 1)

    @property
    def limited_by(self) -> str:
        """What most of the cycles go to: `sync`, `exchange` or `compute`."""
        return max(reversed(PARTS), key=lambda part: sum(getattr(stage, part) for stage in self.stages))

    @cached_property
    def precision(self) -> Precision:
        """The longest chain of roundings, and the error that it can cause."""
        return precision_of(self._program, self.decisions.rounds)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the result, such as half partials of a long sum."""
        return warnings_of(self._program)

    def schedule(self) -> Schedule:
        """Every transfer and vertex. It is built on each call, and can be large."""
        return to_schedule(self._program)

    def run(self, x: ArrayLike, old: ArrayLike | None = None) -> NDArray[Any]:
        """Executes the schedule tile by tile on `x`, in the real types. `update` needs the `old` output."""
        from ..replay import execute

        return execute(self.schedule(), x, old)

    def save(self, path: FilePath) -> None:
        """Writes the problem and the decisions, which `load_plan` reads."""
        write_atomically(
            path, to_text(to_document(self._program.problem, self.decisions, self.strategy, self.cycles))
        )

    def to_dict(self) -> dict[str, Any]:
        """What `tilereduce plan --json` prints."""
        figures = "strategy status cycles lower_bound gap limited_by microseconds peak_bytes temp_bytes"
        figures += " estimate layout out_layout"
        return {name: getattr(self, name) for name in figures.split()} | {
            "problem": self.reduction.to_dict(),
            "target": self.target.to_dict(),
            "rounds": self.decisions.rounds,
            "stages": [asdict(stage) for stage in self.stages],
            "precision": asdict(self.precision),
            "warnings": list(self.warnings),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the decisions, so that plans pass between processes."""
        document = to_document(self._program.problem, self.decisions, self.strategy, self.cycles)
        return _restored, (document, self.status, self.lower_bound, self.estimate)

    def __repr__(self) -> str:
        return f"<Plan {self.strategy}: {self.reduction}, {self.cycles} cycles, {self.status}>"

    def __str__(self) -> str:
        from ..reports.text import plan_text

        return plan_text(self)

    def _repr_html_(self) -> str:
        from ..reports.notebook import plan_html

        return plan_html(self)


def _restored(document: dict[str, Any], status: str, bound: int, estimate: int | None) -> Plan:
    problem, decisions, strategy = from_document(document)
    return Plan(strategy, status, bound, decisions, build(problem, decisions), estimate)


@dataclass(frozen=True)
class NoPlan:
    """A strategy's place in a comparison when it has no plan, and the reason."""

    strategy: str
    error: str
    lower_bound: int
    status: str = "no plan"
    cycles: None = None
    peak_bytes: None = None
    stages: tuple[Stage, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """What `tilereduce compare --json` prints for it."""
        return asdict(self) | {"stages": []}


class Comparison(list[Plan | NoPlan]):
    """A plan for each strategy: a list that prints as a table."""

    def __str__(self) -> str:
        from ..reports.text import comparison_text

        return comparison_text(self)

    def _repr_html_(self) -> str:
        from ..reports.notebook import comparison_html

        return comparison_html(self)
