"""What `bench` returns: the results as objects, JSON data, CSV rows, text and a page."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ..formula.formula import Formula
from ..reports.page import fragment, page
from ..settings.formulas import formula_cells
from ..workloads.tables import csv_text
from .scores import ProblemResult, Score, by_family, overall
from .suite import Suite
from .views import as_html, as_text, layout_text, title


@dataclass(frozen=True, eq=False, repr=False)
class BenchResult:
    """The attempts of all planners on the problems of a suite. It prints as tables."""

    suite: Suite
    problems: tuple[ProblemResult, ...]

    @cached_property
    def planners(self) -> list[Score]:
        """Each planner's score on all problems; `best` is first."""
        return overall(self.problems)

    @cached_property
    def families(self) -> dict[str, list[Score]]:
        """The same for the problems of each family."""
        return by_family(self.problems)

    def to_dict(self) -> dict[str, Any]:
        """What `tilereduce bench --json` prints."""
        planners = [
            asdict(score) | {"families": {family: asdict(some[n]) for family, some in self.families.items()}}
            for n, score in enumerate(self.planners)
        ]
        problems = [
            result.problem.description()
            | {"lower_bound": result.lower_bound}
            | {"results": {planner: result.figures(planner) for planner in result.attempts}}
            for result in self.problems
        ]
        suite = {"name": self.suite.name, "version": self.suite.version}
        return {"suite": suite, "planners": planners, "problems": problems}

    def to_csv(self) -> str:
        """A row for each planner on each problem."""
        records = []
        for result in self.problems:
            described = result.problem.description()
            reduction, target = described.pop("problem"), described.pop("target")
            if isinstance(result.problem.reduction, Formula):
                reduction = formula_cells(result.problem.reduction)
            described |= {key: layout_text(described[key]) for key in ("layout", "out_layout")}
            described |= reduction | {"tiles": target["tiles"], "chips": target["chips"]}
            for planner in result.attempts:
                figures = result.figures(planner)
                figures["limits_hit"] = " ".join(figures["limits_hit"])
                records.append(described | {"lower_bound": result.lower_bound, "planner": planner} | figures)
        return csv_text(records)

    def to_html(self) -> str:
        """A page with a performance profile, which needs no other file."""
        return page(title(self.suite), as_html(self.problems))

    def __repr__(self) -> str:
        return f"<BenchResult {', '.join(score.name for score in self.planners)}: {title(self.suite)}>"

    def __str__(self) -> str:
        return f"{title(self.suite)}\n\n{as_text(self.problems)}"

    def _repr_html_(self) -> str:
        return fragment(as_html(self.problems))
