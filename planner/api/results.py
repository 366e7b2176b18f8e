"""What planning returns."""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache, cached_property, partial
from typing import Any

from numpy.typing import ArrayLike, NDArray

from ...model.target import Target
from ..analysis import mappings
from ..analysis.activity import activity_of
from ..analysis.bound import bound_scope
from ..analysis.explanation import Explanation
from ..analysis.lineage import tree_of
from ..analysis.precision import Precision, precision_of, warnings_of
from ..analysis.stages import PARTS, Stage, cycles_by_part, stages_of
from ..analysis.summary import NoPlan, PlanSummary, entry_of
from ..analysis.techniques import Technique, plan_techniques
from ..layout.problem import Problem
from ..lowering.decisions import Decisions
from ..lowering.lower import to_schedule
from ..lowering.program import Program
from ..problem.reduction import Reduction
from ..reports.explanation import explanation_dict, explanation_text
from ..reports.notebook import comparison_html, plan_html
from ..reports.text import comparison_text, name_of, plan_text
from ..schedules.schedule import Schedule
from ..support.files import FilePath, write_atomically
from .plan_files import from_document, program_of, to_document, to_text

__all__ = ["Comparison", "NoPlan", "Plan"]

_NOT_IN_FILES = ("status", "lower_bound", "estimate", "limits_hit", "method")


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A way to compute a reduction. `cycles` is the exact count of its schedule, in model cycles.

    `status` is `complete` if the search ran to its end, and `stopped` if time ran out. No schedule in
    `bound_scope` beats `lower_bound`. `estimate` is a strategy's own idea of the cycles, if it has one.
    `limits_hit` names the effort limits that cut the search short. `method` is how a composite is computed,
    and `None` for a plain reduction.
    """

    strategy: str
    status: str
    lower_bound: int
    decisions: Decisions
    _program: Program
    estimate: int | None = None
    limits_hit: tuple[str, ...] = ()
    method: str | None = None
    error: None = field(default=None, init=False)

    @property
    def reduction(self) -> Reduction:
        """What the plan computes."""
        return self._program.problem.reduction

    @property
    def target(self) -> Target:
        """The machine that it is counted on."""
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
    def input_mapping(self) -> mappings.TileMapping:
        """Each tile's `[lo, hi]` ranges of the input, in memory order. `layout` accepts it."""
        return mappings.input_mapping(self._program)

    @property
    def output_mapping(self) -> mappings.TileMapping:
        """Each tile's `[lo, hi]` ranges of the result, in memory order. `out_layout` accepts it, and so does
        the next plan's `layout` unless the result has copies."""
        return mappings.output_mapping(self._program)

    @property
    def next_layout(self) -> mappings.TileMapping:
        """`output_mapping` with one copy of each element, which the next plan's `layout` always accepts."""
        return mappings.output_mapping_without_copies(self._program)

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
        return stages_of(self._program, self.decisions)

    @property
    def rounds(self) -> int:
        """How many times the stages run, each time for a share of the outputs. More rounds save memory."""
        return self.decisions.rounds

    @property
    def techniques(self) -> tuple[Technique, ...]:
        """The decisions that belong to no one stage, in plain words."""
        return plan_techniques(self.decisions)

    @property
    def fan_ins(self) -> tuple[int, ...]:
        """The reduction factors of one round's exchanges."""
        factors = tuple(stage.reduction_factor for stage in self.stages if stage.exchange)
        return factors[: max(1, len(factors) // self.rounds)]

    @property
    def bound_scope(self) -> str:
        """A sentence on the schedules that `lower_bound` ranges over."""
        return bound_scope(self._program.problem)

    @property
    def gap(self) -> float:
        """`cycles` over `lower_bound`: the most that a schedule within `bound_scope` could gain."""
        return max(self.cycles, 1) / max(self.lower_bound, 1)

    @property
    def limited_by(self) -> str:
        """What most of the cycles go to: `sync`, `exchange` or `compute`."""
        return max(reversed(PARTS), key=cycles_by_part(self.stages).__getitem__)

    @cached_property
    def precision(self) -> Precision:
        """The longest chain of roundings, and the error that it can cause."""
        return precision_of(self._program, self.rounds)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the result, such as half partials of a long sum."""
        return warnings_of(self._program)

    @cached_property
    def summary(self) -> PlanSummary:
        """The plan as plain data, from which every report is made."""
        on_request: dict[str, Any] = {
            "activity": partial(activity_of, self._program, self.stages),
            "tree": cache(partial(tree_of, self._program)),
            "explanation": cache(self._explanation),
        }
        names = [one.name for one in fields(PlanSummary) if one.name not in on_request]
        return PlanSummary(**{name: getattr(self, name) for name in names} | on_request)

    def explain(self) -> str:
        """In plain words: what each stage does, the runners-up and why they lost, where the cycles above the
        bound go, and what would help most. The first call plans the problem about a dozen times more."""
        return explanation_text(self.summary)

    def _explanation(self) -> Explanation:
        from .explaining import explanation_of  # it plans, and so imports this module

        return explanation_of(self, self._program.problem)

    def _program_for(self, problem: Problem) -> Program:
        """The same decisions, carried out for a changed problem."""
        return program_of(problem, self.decisions)

    def schedule(self) -> Schedule:
        """Every transfer and vertex. It is built on each call, and can be large."""
        return to_schedule(self._program)

    def run(self, x: ArrayLike, old: ArrayLike | None = None) -> NDArray[Any]:
        """Executes the schedule tile by tile on `x`, in the real types. `update` needs the `old` output."""
        from ..replay import execute

        return execute(self.schedule(), x, old)

    def save(self, path: FilePath) -> None:
        """Writes the problem and the decisions, which `load_plan` reads."""
        write_atomically(path, to_text(self._document(self._program.problem)))

    def to_dict(self, explain: bool = False) -> dict[str, Any]:
        """What `tilereduce plan --json` prints; with `explain`, also what `--explain` adds."""
        figures = "strategy status cycles lower_bound gap limited_by microseconds peak_bytes temp_bytes"
        figures += " estimate layout out_layout method bound_scope"
        return {name: getattr(self, name) for name in figures.split()} | {
            "limits_hit": list(self.limits_hit),
            "problem": self.reduction.to_dict(),
            "target": self.target.to_dict(saving=False),
            "rounds": self.rounds,
            "stages": [asdict(stage) for stage in self.stages],
            "techniques": [asdict(technique) for technique in self.techniques],
            "precision": asdict(self.precision),
            "warnings": list(self.warnings),
            **({"explanation": explanation_dict(self.summary)} if explain else {}),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the decisions, so that plans pass between processes. The target goes as it is, since a
        plan file cannot hold a vertex whose cycles are a Python function."""
        document = self._document(replace(self._program.problem, target=Target()))
        return _restored, (document, self.target, {name: getattr(self, name) for name in _NOT_IN_FILES})

    def _document(self, problem: Problem) -> dict[str, Any]:
        return to_document(problem, self.decisions, self.strategy, self.cycles, self.limits_hit)

    def __repr__(self) -> str:
        return f"<Plan {name_of(self.summary)}: {self.reduction}, {self.cycles} cycles, {self.status}>"

    def __str__(self) -> str:
        return plan_text(self.summary)

    def _repr_html_(self) -> str:
        return plan_html(self.summary)


def _restored(document: dict[str, Any], target: Target, values: dict[str, Any]) -> Plan:
    problem, decisions, strategy = from_document(document, target)
    return Plan(strategy=strategy, decisions=decisions, _program=program_of(problem, decisions), **values)


class Comparison(list[Plan | NoPlan]):
    """A plan for each strategy, or for each method of a composite: a list that prints as a table."""

    def __str__(self) -> str:
        return comparison_text([entry_of(plan) for plan in self])

    def _repr_html_(self) -> str:
        return comparison_html([entry_of(plan) for plan in self])
