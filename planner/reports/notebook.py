"""Plans and comparisons as parts of a page, for Jupyter and for the report. None builds a schedule."""

from collections.abc import Collection, Sequence

from markupsafe import Markup

from ..analysis.stages import cycles_by_part
from ..analysis.summary import Entry, PlanSummary
from .bars import split_bar, strategy_bars
from .page import fragment, html_table, macros, note
from .steps import stage_table
from .text import comparison_table, figures, heading
from .timeline import timeline

_TEMPLATE = "reports/notebook.html"


def plan_html(plan: PlanSummary) -> str:
    """The problem, the plan's figures and warnings, and its stages."""
    body = _heading(plan) + figures_html(plan) + warnings_html([plan])
    body += split_bar(cycles_by_part(plan.stages)) + timeline(plan)
    if plan.stages:
        body += macros(_TEMPLATE).folded("Table of stages", html_table(*stage_table(plan.stages)))
    return fragment(body)


def comparison_html(plans: Sequence[Entry]) -> str:
    """The problem and the strategies side by side."""
    if not plans:
        return fragment(note("No strategies were compared."))
    found = [plan for plan in plans if isinstance(plan, PlanSummary)]
    top = _heading(found[0]) + warnings_html(found) if found else Markup()
    return fragment(top + strategies_html(plans) + note("All cycles are model cycles."))


def figures_html(plan: PlanSummary, without: Collection[str] = ()) -> Markup:
    """The total, gap, memory, precision and status, `without` those of some labels."""
    return Markup(macros(_TEMPLATE).figures(pair for pair in figures(plan) if pair[0] not in without))


def strategies_html(plans: Sequence[Entry], focus: PlanSummary | None = None) -> Markup:
    """Bars for all strategies, and a table of those that have a plan."""
    header, rows = comparison_table([plan for plan in plans if isinstance(plan, PlanSummary)])
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    return strategy_bars(plans, focus) + (html_table(header, rows) if rows else Markup())


def _heading(plan: PlanSummary) -> Markup:
    return Markup(macros(_TEMPLATE).heading(*heading(plan)))


def warnings_html(plans: Sequence[PlanSummary]) -> Markup:
    """The plans' warnings, each once."""
    return Markup(macros(_TEMPLATE).warnings(message for plan in plans for message in plan.warnings))
