"""Plans and comparisons as parts of a page, for Jupyter and for the report. None builds a schedule."""

from collections.abc import Sequence

from markupsafe import Markup

from ..analysis.summary import Entry, PlanSummary
from .bars import MOST_STAGES, strategy_bars, timeline
from .page import fragment, html_table, macros, note
from .text import comparison_table, figures, heading, stage_table

_TEMPLATE = "reports/notebook.html"


def plan_html(plan: PlanSummary) -> str:
    """The problem, the plan's figures and warnings, and its stages."""
    return fragment(_heading(plan) + figures_html(plan) + stages_html(plan))


def comparison_html(plans: Sequence[Entry]) -> str:
    """The problem and the strategies side by side."""
    if not plans:
        return fragment(note("No strategies were compared."))
    found = [plan for plan in plans if isinstance(plan, PlanSummary)]
    top = _heading(found[0]) + _warnings(found) if found else Markup()
    return fragment(top + strategies_html(plans) + note("All cycles are model cycles."))


def figures_html(plan: PlanSummary) -> Markup:
    """The total, gap, memory, precision and status, and any warnings."""
    return Markup(macros(_TEMPLATE).figures(figures(plan))) + _warnings([plan])


def stages_html(plan: PlanSummary) -> Markup:
    """The timeline and the table of stages. A long table starts folded."""
    table = html_table(*stage_table(plan)) if plan.stages else Markup()
    if len(plan.stages) > MOST_STAGES:
        table = macros(_TEMPLATE).folded(f"All {len(plan.stages):,} stages", table)
    return timeline(plan) + table


def strategies_html(plans: Sequence[Entry], focus: PlanSummary | None = None) -> Markup:
    """Bars for all strategies, and a table of those that have a plan."""
    header, rows = comparison_table([plan for plan in plans if isinstance(plan, PlanSummary)])
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    return strategy_bars(plans, focus) + (html_table(header, rows) if rows else Markup())


def _heading(plan: PlanSummary) -> Markup:
    return Markup(macros(_TEMPLATE).heading(*heading(plan).split("\n", 1)))


def _warnings(plans: Sequence[PlanSummary]) -> Markup:
    return Markup(macros(_TEMPLATE).warnings(message for plan in plans for message in plan.warnings))
