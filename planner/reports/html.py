"""The page that `--report` writes: the answer first, then the pictures, and the details folded away."""

import json
from collections.abc import Iterable, Iterator, Sequence

from ...model.target import TARGET_FIELDS, Target
from ..analysis.stages import PARTS
from ..analysis.summary import Entry, NoPlan, PlanSummary, Summarised, entry_of, summary_of
from ..support.wording import counted
from .answer import answer_html
from .bars import runner_up_bars
from .explanation import excess_by_part, explanation_sections
from .links import links_section
from .maps import load_section, memory_section, stage_load_section
from .notebook import strategies_html
from .page import Section, html_blocks, html_table, macros, note, page
from .steps import stage_table
from .text import heading, name_of
from .timeline import timeline
from .trees import tree_section

_MODEL_CYCLES = (
    "All cycles are model cycles: PopLibs' vertex estimates plus the terms of this target, none of them "
    "measured on hardware. The costs of a sync, a launch, a message and a link are assumptions."
)


def report_page(plan: Summarised, plans: Iterable[Summarised | NoPlan] = ()) -> str:
    """One self-contained page about `plan`, which it sets beside `plans` for the same problem."""
    summary = summary_of(plan)
    others = [entry_of(other) for other in plans]
    problem, layouts = heading(summary)
    sections = list(_sections(summary, others))
    return page(problem, macros("reports/plan.html").body(layouts, answer_html(summary), sections))


def _sections(plan: PlanSummary, others: Sequence[Entry]) -> Iterator[Section]:
    if others:
        text = "The dashed line is the lower bound. The rest of this page is about the plan in bold."
        chart = strategies_html(_including(plan, others), plan)
        yield Section("Strategies", "", note(text) + chart, is_open=True)
    yield Section("Timeline", "", timeline(plan), is_open=True)
    activity = plan.activity()
    if plan.stages:
        yield tree_section(plan)
        yield load_section(activity, plan.target)
    if len(plan.stages) > 1:
        yield stage_load_section(activity)
    yield memory_section(activity, plan.target.bytes_per_tile)
    if plan.target.chips > 1:
        yield links_section(activity, plan.target)
    if plan.stages:
        yield from _explanation(plan)
    yield _target(plan.target)


def _including(plan: PlanSummary, plans: Sequence[Entry]) -> list[Entry]:
    """The plans, with `plan` in the place of its equal, or else before them all."""
    for n, other in enumerate(plans):
        if (name_of(other), other.cycles) == (name_of(plan), plan.cycles):
            return [*plans[:n], plan, *plans[n + 1 :]]
    return [plan, *plans]


def _explanation(plan: PlanSummary) -> Iterator[Section]:
    """The sections of `--explain`, with the table of stages and the runners-up's bars."""
    parts = {title: html_blocks(blocks) for title, blocks in explanation_sections(plan).items()}
    passes = sum(len(stage.passes) for stage in plan.stages)
    stages = counted(len(plan.stages), "stage")
    sizes = f"Tiles, fan-ins and vertices of {stages} and {counted(passes, 'pass', 'passes')}."
    yield Section("Table of stages", sizes, html_table(*stage_table(plan.stages)))
    yield Section("Stages in words", "Who sends what, and what sets the time.", parts["What each stage does"])
    yield Section("Runners-up", _nearest(plan), runner_up_bars(plan) + parts["Runners-up"])
    yield Section("Lower bound", _above_bound(plan), parts["Cycles above the lower bound"])
    tried = counted(len(plan.explanation().what_ifs), "change")
    yield Section("All changes", f"The cycles after {tried}, one at a time.", parts["What would help most"])


def _nearest(plan: PlanSummary) -> str:
    different = [one for one in plan.explanation().runners_up if one.cycles != plan.cycles]
    if not different:
        return "No plan with other cycles was found."
    first = different[0]
    lead = "A quicker plan" if first.cycles < plan.cycles else "The closest loser"
    return f"{lead} is {first.names[0]}: {first.cycles:,} cycles ({first.cycles / plan.cycles - 1:+.1%})."


def _above_bound(plan: PlanSummary) -> str:
    if plan.cycles <= plan.lower_bound:
        return "The plan meets it."
    excess = excess_by_part(plan, plan.explanation().bound)
    most = max(PARTS, key=excess.__getitem__)
    return f"The plan is {counted(plan.cycles - plan.lower_bound, 'cycle')} above it, most of all in {most}."


def _target(target: Target) -> Section:
    values = target.to_dict(saving=False)
    fields = [(name, values[name], field.meaning) for name, field in TARGET_FIELDS.items()]
    body = note(_MODEL_CYCLES) + html_table(["field", "value", "meaning"], fields)
    if own := values.get("vertices"):
        rows = [(name, json.dumps(keys)) for name, keys in own.items()]
        body += html_table(["vertex", "as the target defines it"], rows)
    return Section("Target", "The costs that were counted. No cycle was measured on hardware.", body)
