"""A benchmark's results in the terminal, and as the body of a page."""

from collections import defaultdict
from collections.abc import Sequence

from markupsafe import Markup

from ..reports.page import render
from ..reports.tables import cell, table
from ..settings.by_name import ByName
from ..support.wording import counted, first_few
from .planners import BEST
from .profiles import profile_html
from .scores import ProblemResult, Score, by_family, overall
from .suite import Suite

_Rows = list[list[object]]

_KEY = (
    "All cycles are model cycles, from the replay of each schedule. Wins, ties and losses are against best.",
    "'over best' and 'gap' are geometric means of the cycles over those of best and over the lower bound,",
    "on the problems that the planner solved. 'median s' is its planning time.",
    "A composite's bound holds only for its usual formulas, so another formula may have a gap under 1.",
)
_SCORE_COLUMNS = ["solved", "failed", "wins", "ties", "losses", "over best", "worst", "gap", "median s"]
_REASONS_IN_TEXT = 5  # for each planner
_NAMED_IN_A_REASON = 3


def title(suite: Suite) -> str:
    """The suite and its size."""
    version = "" if suite.version is None else f", version {suite.version}"
    return cell(f"Suite {suite.name}{version}: {counted(len(suite.problems), 'problem')}")


def as_text(results: Sequence[ProblemResult]) -> str:
    """The scores by family and in all, and the commonest reasons for failing."""
    families = _family_rows(results)
    parts = [table(["family", "planner", *_SCORE_COLUMNS], families)] if families else []
    parts += [table(["planner", *_SCORE_COLUMNS], map(_row, overall(results))), "\n".join(_KEY)]
    for planner, reasons in _failures(results).items():
        lines = [f"{planner} failed on:", *(f"  {reason}" for reason in reasons[:_REASONS_IN_TEXT])]
        if (more := len(reasons) - _REASONS_IN_TEXT) > 0:
            lines.append(f"  and {counted(more, 'more reason')}; --json, --csv and --report have them all")
        parts.append("\n".join(map(cell, lines)))
    return "\n\n".join(parts)


def as_html(results: Sequence[ProblemResult]) -> Markup:
    """The scores, the performance profile, the families, the failures and every problem."""
    return render(
        "benchmarking/views.html",
        columns=_SCORE_COLUMNS,
        scores=map(_row, overall(results)),
        key=" ".join(_KEY),
        profile=profile_html(results),
        families=_family_rows(results),
        failures=_failures(results),
        few_reasons=_REASONS_IN_TEXT,
        problems=_problem_table(results),
    )


def layout_text(described: str | dict[str, str] | None) -> str | None:
    """A layout of a problem's description as one cell."""
    return str(ByName(described)) if isinstance(described, dict) else described


def _decimal(value: float | None) -> str | None:
    return None if value is None else f"{value:,.2f}"


def _row(score: Score) -> list[object]:
    against: list[object] = [
        score.wins,
        score.ties,
        score.losses,
        _decimal(score.geomean),
        _decimal(score.worst),
    ]
    shown = [None] * len(against) if score.name == BEST else against
    return [score.name, score.solved, score.failed, *shown, *map(_decimal, (score.gap, score.median_seconds))]


def _family_rows(results: Sequence[ProblemResult]) -> _Rows:
    """A single family has no rows, since the table of all problems says the same."""
    families = by_family(results)
    return [
        [family if score.name == BEST else "", *_row(score)]
        for family, scores in (families.items() if len(families) > 1 else ())
        for score in scores
    ]


def _failures(results: Sequence[ProblemResult]) -> dict[str, list[str]]:
    """For each planner that failed, a line for each reason with its problems, the commonest first."""
    names: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for planner, attempt in result.attempts.items():
            if attempt.error is not None:
                names[planner][attempt.error].append(result.problem.name)

    def line(reason: str, problems: list[str]) -> str:
        return f"{first_few(problems, _NAMED_IN_A_REASON)}: {reason}"

    return {
        planner: [line(*item) for item in sorted(reasons.items(), key=lambda item: -len(item[1]))]
        for planner, reasons in names.items()
    }


def _problem_table(results: Sequence[ProblemResult]) -> tuple[list[str], _Rows]:
    planners = [score.name for score in overall(results)]
    rows: _Rows = []
    for result in results:
        problem, described = result.problem, result.problem.description()
        cycles = [result.attempts[planner].cycles for planner in planners]
        asked: list[object] = [problem.reduction, problem.target.total_tiles]
        asked += [layout_text(described["layout"]), layout_text(described["out_layout"])]
        rows.append([problem.name, result.lower_bound, *cycles, *asked])
    return ["problem", "lower bound", *planners, "reduction", "tiles", "layout", "result"], rows
