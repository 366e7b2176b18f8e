"""The page that `--report` writes."""

import json
from collections.abc import Iterable, Sequence

from ...model.target import TARGET_FIELDS, Target
from ..analysis.summary import Entry, NoPlan, PlanSummary, Summarised, entry_of, summary_of
from .explanation import explanation_html
from .links import links_html
from .maps import load_maps, memory_maps
from .notebook import figures_html, stages_html, strategies_html
from .page import html_table, note, page, safe
from .text import heading, name_of
from .trees import tree_html

_BESIDE = "The rest of this page is about the plan in bold."
_MODEL = (
    "All cycles are model cycles: PopLibs' vertex estimates plus the terms of this target, none of them "
    "measured on hardware. The costs of a sync, a launch, a message and a link are assumptions."
)


def report_page(plan: Summarised, plans: Iterable[Summarised | NoPlan] = ()) -> str:
    """One self-contained page about `plan`, which it sets beside `plans` for the same problem."""
    return _page(summary_of(plan), [entry_of(other) for other in plans])


def _page(plan: PlanSummary, plans: Sequence[Entry]) -> str:
    problem, layouts = heading(plan).split("\n", 1)
    activity = plan.activity()
    sections = {
        "Strategies": note(f"The dashed line is the lower bound. {plan.bound_scope} {_BESIDE}")
        + strategies_html(_including(plan, plans), plan),
        "Timeline": stages_html(plan),
        "Explanation": explanation_html(plan),
        "Reduction tree": tree_html(plan),
        "Tile load": load_maps(activity, plan.target),
        **({"Links": links_html(activity, plan.target)} if plan.target.chips > 1 else {}),
        "Memory": memory_maps(activity, plan.target.bytes_per_tile),
        "Target": note(_MODEL) + _target_tables(plan.target),
    }
    body = [f"<p>{safe(layouts)}</p>", figures_html(plan)]
    body += [
        f'<section id="{title.lower().replace(" ", "-")}"><h2>{title}</h2>{content}</section>'
        for title, content in sections.items()
    ]
    return page(problem, "\n".join(body))


def _target_tables(target: Target) -> str:
    """The fields, and the vertices that the target changes, removes or adds."""
    values = target.to_dict(saving=False)
    rows = [(name, values[name], field.meaning) for name, field in TARGET_FIELDS.items()]
    own = [(name, json.dumps(keys)) for name, keys in values.get("vertices", {}).items()]
    tables = html_table(["field", "value", "meaning"], rows)
    return tables + (html_table(["vertex", "as the target defines it"], own) if own else "")


def _including(plan: PlanSummary, plans: Sequence[Entry]) -> list[Entry]:
    """The plans, with `plan` in the place of its equal, or else before them all."""
    for n, other in enumerate(plans):
        if (name_of(other), other.cycles) == (name_of(plan), plan.cycles):
            return [*plans[:n], plan, *plans[n + 1 :]]
    return [plan, *plans]
