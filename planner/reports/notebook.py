"""Plans and comparisons as parts of a page, for Jupyter and for the report. None builds a schedule."""

from collections.abc import Sequence

from ..analysis.summary import Entry, PlanSummary
from .bars import MOST_STAGES, strategy_bars, timeline
from .page import fragment, html_table, note, safe
from .text import comparison_table, figures, heading, stage_table


def plan_html(plan: PlanSummary) -> str:
    """The problem, the plan's figures and warnings, and its stages."""
    return fragment(_heading(plan) + figures_html(plan) + stages_html(plan))


def comparison_html(plans: Sequence[Entry]) -> str:
    """The problem and the strategies side by side."""
    if not plans:
        return fragment(note("No strategies were compared."))
    found = [plan for plan in plans if isinstance(plan, PlanSummary)]
    top = "".join(map(_heading, found[:1])) + warnings_html(found)
    return fragment(top + strategies_html(plans) + note("All cycles are model cycles."))


def figures_html(plan: PlanSummary) -> str:
    """The total, gap, memory, precision and status, and any warnings."""
    items = "".join(f"<dt>{label}</dt><dd>{safe(text)}</dd>" for label, text in figures(plan))
    return f"<dl>{items}</dl>{warnings_html([plan])}"


def warnings_html(plans: Sequence[PlanSummary]) -> str:
    """Each different warning of the plans."""
    messages = dict.fromkeys(message for plan in plans for message in plan.warnings)
    return "".join(f'<p class="warning"><b>Warning:</b> {safe(message)}</p>' for message in messages)


def stages_html(plan: PlanSummary) -> str:
    """The timeline and the table of stages. A long table starts folded."""
    table = html_table(*stage_table(plan)) if plan.stages else ""
    if len(plan.stages) > MOST_STAGES:
        table = f"<details><summary>All {len(plan.stages):,} stages</summary>{table}</details>"
    return timeline(plan) + table


def strategies_html(plans: Sequence[Entry], focus: PlanSummary | None = None) -> str:
    """Bars for all strategies, and a table of those that have a plan."""
    header, rows = comparison_table([plan for plan in plans if isinstance(plan, PlanSummary)])
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    return strategy_bars(plans, focus) + (html_table(header, rows) if rows else "")


def _heading(plan: PlanSummary) -> str:
    problem, layouts = heading(plan).split("\n", 1)
    return f"<p><b>{safe(problem)}</b><br>{safe(layouts)}</p>"
