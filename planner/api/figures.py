"""What a search returns: a plan's decisions, and the figures that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...model.target import Target
from ..analysis import mappings
from ..analysis.bound import bound_scope
from ..analysis.naming import Subject, by_input, by_result, in_words, layout_text
from ..analysis.precision import Precision, precision_of, warnings_of
from ..analysis.stages import Stage, bottleneck, cycles_by_part, stages_of
from ..analysis.techniques import Technique, plan_techniques
from ..builder.program import Program
from ..lowering.decisions import Decisions
from ..search.incumbent import SearchResult


@dataclass(frozen=True, eq=False, repr=False)
class PlanFigures:
    """A plan without its files and reports. `Plan` adds those, and describes the fields.

    An explanation plans again, so the searches return this class, which knows nothing of explanations.
    """

    strategy: str
    status: str
    _bound: Callable[[], int]
    decisions: Decisions
    _program: Program
    estimate: int | None = None
    limits_hit: tuple[str, ...] = ()
    method: str | None = None
    _is_search_result: bool = False  # whether the full search of its problem, as posed, gives just this plan
    error: None = field(default=None, init=False)

    def _as_search_result(self) -> SearchResult | None:
        """What the full search of its problem would find, if that is known to be this plan."""
        if not self._is_search_result:
            return None
        return SearchResult(self.decisions, self._program, limits_hit=self.limits_hit)

    @property
    def reduction(self) -> Subject:
        """What the plan computes: a `Reduction` or a `Formula`."""
        return self._program.problem.subject

    @property
    def target(self) -> Target:
        """The machine that it is counted on."""
        return self._program.problem.target

    @property
    def layout(self) -> str:
        """Where the input starts, in words. For `free`, what the planner chose."""
        problem = self._program.problem
        return in_words(by_input(problem, [layout.name if layout else "free" for layout in problem.layouts]))

    @property
    def layout_text(self) -> str | None:
        """Where the input starts, as `--layout` takes it, even if it was free. A mapping gives `None`."""
        return layout_text(self._program.problem)

    @property
    def out_layout(self) -> str:
        """Where the result ends, in words."""
        problem = self._program.problem
        return in_words(by_result(problem, [destination.name for destination in problem.destinations]))

    @property
    def input_mapping(self) -> Any:
        """Each tile's `[lo, hi]` ranges of the input, in memory order. `layout` accepts it.

        For a formula, this and the other two mappings are dicts of such lists, by name.
        """
        return by_input(self._program.problem, mappings.input_mappings(self._program))

    @property
    def output_mapping(self) -> Any:
        """Each tile's `[lo, hi]` ranges of the result, in memory order. `out_layout` accepts it, and so does
        the next plan's `layout` unless the result has copies."""
        return by_result(self._program.problem, mappings.output_mappings(self._program))

    @property
    def next_layout(self) -> Any:
        """`output_mapping` with one copy of each element, which the next plan's `layout` always accepts."""
        return by_result(self._program.problem, mappings.output_mappings_without_copies(self._program))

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

    @cached_property
    def lower_bound(self) -> int:
        """Cycles that no schedule within `bound_scope` beats. They are worked out when first asked for."""
        return self._bound()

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
        return bottleneck(cycles_by_part(self.stages))

    @cached_property
    def precision(self) -> Precision:
        """The longest chain of roundings, and the error that it can cause."""
        return precision_of(self._program, self.rounds)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to distrust the result, such as half partials of a long sum."""
        return warnings_of(self._program)
