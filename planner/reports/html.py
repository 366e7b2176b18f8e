"""The page that `--report` writes."""

import json
from collections.abc import Iterable, Sequence

from ...model.target import TARGET_FIELDS
from ..analysis.summary import Entry, NoPlan, PlanSummary, Summarised, entry_of, summary_of
from .explanation import explanation_sections
from .links import links_html
from .maps import load_maps, memory_maps
from .notebook import figures_html, stages_html, strategies_html
from .page import page, render
from .text import heading, name_of
from .trees import tree_html


def report_page(plan: Summarised, plans: Iterable[Summarised | NoPlan] = ()) -> str:
    """One self-contained page about `plan`, which it sets beside `plans` for the same problem."""
    return _page(summary_of(plan), [entry_of(other) for other in plans])


def _page(plan: PlanSummary, plans: Sequence[Entry]) -> str:
    problem, layouts = heading(plan).split("\n", 1)
    activity, target = plan.activity(), plan.target
    values = target.to_dict(saving=False)
    body = render(
        "reports/plan.html",
        plan=plan,
        layouts=layouts,
        figures=figures_html(plan),
        strategies=strategies_html(_including(plan, plans), plan),
        stages=stages_html(plan),
        explanation=explanation_sections(plan),
        tree=tree_html(plan),
        load=load_maps(activity, target),
        links=links_html(activity, target) if target.chips > 1 else None,
        memory=memory_maps(activity, target.bytes_per_tile),
        fields=[(name, values[name], field.meaning) for name, field in TARGET_FIELDS.items()],
        own_vertices=[(name, json.dumps(keys)) for name, keys in values.get("vertices", {}).items()],
    )
    return page(problem, body)


def _including(plan: PlanSummary, plans: Sequence[Entry]) -> list[Entry]:
    """The plans, with `plan` in the place of its equal, or else before them all."""
    for n, other in enumerate(plans):
        if (name_of(other), other.cycles) == (name_of(plan), plan.cycles):
            return [*plans[:n], plan, *plans[n + 1 :]]
    return [plan, *plans]
