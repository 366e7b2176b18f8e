"""What planning returns."""

from dataclasses import asdict, dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Any, Self

from ...model.target import Target
from ..analysis.activity import activity_of
from ..analysis.lineage import tree_of
from ..analysis.summary import NoPlan, PlanSummary, entry_of
from ..composites.recipes import method_meaning
from ..layout.problem import Problem
from ..lowering.lower import to_schedule
from ..reports.explanation import explanation_dict, explanation_text
from ..reports.notebook import comparison_html, plan_html
from ..reports.text import comparison_text, name_of, plan_text, title_of
from ..schedules.schedule import Schedule
from ..support.files import FilePath, write_atomically
from .explaining import explanation_of
from .figures import PlanFigures
from .plan_files import from_document, program_of, to_document, to_text
from .searches import lazy_bound

__all__ = ["Comparison", "NoPlan", "Plan"]

_FIGURES = (
    *("strategy", "status", "cycles", "lower_bound", "gap", "limited_by", "microseconds", "peak_bytes"),
    *("temp_bytes", "estimate", "layout", "out_layout", "method", "bound_scope"),
)
"""The attributes that `to_dict` takes as they are."""
_NOT_IN_FILES = ("status", "estimate", "limits_hit", "method", "_is_search_result")
"""The fields that a pickle has beside the content of a plan file."""


@dataclass(frozen=True, eq=False, repr=False)
class Plan(PlanFigures):
    """A way to compute a reduction or a formula. `cycles` is its schedule's exact count, in model cycles.

    `status` is `complete` if the search ran to its end, and `stopped` if time ran out. No schedule in
    `bound_scope` beats `lower_bound`. `estimate` is a strategy's own idea of the cycles, if it has one.
    `limits_hit` names the effort limits that cut the search short. `method` is how a composite or a formula
    is computed, and `None` for a plain reduction.
    """

    @classmethod
    def of(cls, found: PlanFigures) -> Self:
        """The plan that a search found."""
        return cls(**{one.name: getattr(found, one.name) for one in fields(found) if one.init})

    @cached_property
    def summary(self) -> PlanSummary:
        """The plan as plain data, from which every report is made."""
        on_request: dict[str, Any] = {
            "activity": partial(activity_of, self._program, self.stages),
            "method_meaning": self._method_meaning,
            "tree": cache(partial(tree_of, self._program)),
            "explanation": cache(partial(explanation_of, self)),
        }
        names = [one.name for one in fields(PlanSummary) if one.name not in on_request]
        return PlanSummary(**{name: getattr(self, name) for name in names} | on_request)

    def explain(self) -> str:
        """In plain words: what each stage does, the runners-up and why they lost, where the cycles above the
        bound go, and what would help most. The first call plans the problem about a dozen times more."""
        return explanation_text(self.summary)

    def schedule(self) -> Schedule:
        """Every transfer and vertex. It is built on each call, and can be large."""
        return to_schedule(self._program)

    def run(self, /, *arrays: Any, **named: Any) -> Any:
        """Executes the schedule tile by tile, in the real types.

        A reduction takes `x`, and with `update` the `old` output, and returns an array. A formula takes its
        inputs by name, and returns a dict of its results.
        """
        from ..replay import execute

        return execute(self.schedule(), *arrays, **named)

    def save(self, path: FilePath) -> None:
        """Writes the problem and the decisions, which `load_plan` reads."""
        write_atomically(path, to_text(self._document(self._program.problem)))

    def to_dict(self, explain: bool = False) -> dict[str, Any]:
        """What `tilereduce plan --json` prints; with `explain`, also what `--explain` adds."""
        return {name: getattr(self, name) for name in _FIGURES} | {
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
        """Pickles the decisions, so that plans pass between processes.

        The target goes as it is, since a plan file cannot hold a vertex whose cycles are a Python function.
        The lower bound goes along only if it has been worked out.
        """
        document = self._document(replace(self._program.problem, target=Target()))
        values = {name: getattr(self, name) for name in _NOT_IN_FILES}
        return _restored, (document, self.target, vars(self).get("lower_bound"), values)

    def _method_meaning(self) -> str:
        problem = self._program.problem
        return method_meaning(problem.graph, self.method) if self.method and problem.is_composite else ""

    def _document(self, problem: Problem) -> dict[str, Any]:
        return to_document(problem, self.decisions, self.strategy, self.cycles, self.limits_hit)

    def __repr__(self) -> str:
        return (
            f"<Plan {name_of(self.summary)}: {title_of(self.summary)}, {self.cycles} cycles, {self.status}>"
        )

    def __str__(self) -> str:
        return plan_text(self.summary)

    def _repr_html_(self) -> str:
        return plan_html(self.summary)


def _restored(document: dict[str, Any], target: Target, bound: int | None, values: dict[str, Any]) -> Plan:
    problem, decisions, strategy = from_document(document, target)
    program = program_of(problem, decisions)
    find_bound = lazy_bound(problem) if bound is None else lambda: bound
    return Plan(strategy=strategy, _bound=find_bound, decisions=decisions, _program=program, **values)


class Comparison(list[Plan | NoPlan]):
    """A plan for each strategy, or for each method of a composite: a list that prints as a table."""

    def __str__(self) -> str:
        return comparison_text([entry_of(plan) for plan in self])

    def _repr_html_(self) -> str:
        return comparison_html([entry_of(plan) for plan in self])
