"""The top of a plan's page: the cycles, the gap, where the time goes, and what would help most."""

from collections import defaultdict
from typing import NamedTuple

from markupsafe import Markup

from ..analysis.explanation import WhatIf
from ..analysis.stages import cycles_by_part, numbered
from ..analysis.summary import PlanSummary
from ..support.wording import counted
from .bars import split_bar
from .explanation import LAYOUT_CAVEAT
from .notebook import figures_html, warnings_html
from .page import macros
from .steps import carries_text, computes_text
from .text import scope_text

_MOST_CHANGES = 4


class _Change(NamedTuple):
    saving: float
    cycles: int
    words: str


def answer_html(plan: PlanSummary) -> Markup:
    """What a reader needs first. It is meant to fit on one screen."""
    changes, remarks = _advice(plan)
    figures = figures_html(plan, without=("total", "lower bound"))
    split = split_bar(cycles_by_part(plan.stages))
    answer = macros("reports/plan.html").answer(
        plan, scope_text(plan), split, _dearest_work(plan), changes, remarks, figures
    )
    return warnings_html([plan]) + Markup(answer)


def _dearest_work(plan: PlanSummary) -> str:
    """A sentence on the passes or exchanges that take longest. Those that do the same are added up."""
    steps: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for number, stage in numbered(plan.stages):
        if stage.exchange:
            steps[f"sending {carries_text(stage)}"].append((number, stage.exchange))
        for one in stage.passes:
            steps[f"computing {computes_text(one)}"].append((number, one.cycles))
    if len(steps) < 2:
        return ""
    totals = {work: sum(cycles for _, cycles in found) for work, found in steps.items()}
    work = max(totals, key=totals.__getitem__)
    stages = {number for number, _ in steps[work]}
    where = f"stage {min(stages)}" if len(stages) == 1 else f"{len(stages):,} stages"
    share = totals[work] / plan.cycles
    return f"The largest item takes {counted(totals[work], 'cycle')} ({share:.0%}), in {where}: {work}."


def _advice(plan: PlanSummary) -> tuple[list[_Change], list[str]]:
    """The changes that save most, and what must be said of them. A quicker plan comes before all others."""
    found = plan.explanation()
    changes, remarks = [], []
    if found.runners_up and (quickest := found.runners_up[0]).cycles < plan.cycles:
        words = f"another plan, {quickest.names[0]},"
        changes.append(_Change(1 - quickest.cycles / plan.cycles, quickest.cycles, words))
    chosen = _foremost([one for one in found.what_ifs if one.cycles < found.baseline])
    for one in chosen:
        words = one.change.replace("->", "→")
        if one.kind == "target":
            words = f"target: {words}"
        if one.layout:
            words += f" ({one.layout})"
        changes.append(_Change(1 - one.cycles / found.baseline, one.cycles, words))
    if chosen and found.baseline != plan.cycles:
        remarks.append(f"Changes of a setting start from the best plan, of {found.baseline:,} cycles.")
    if any(one.kind == "layout" for one in chosen):
        remarks.append(LAYOUT_CAVEAT)
    if not changes:
        remarks.append("No change that was tried saves a cycle.")
    if found.untried and not any(one.planned_again for one in found.what_ifs):
        remarks.append("To save time, no change that needs a new search was tried, such as a free layout.")
    return changes, remarks


def _foremost(helpful: list[WhatIf]) -> list[WhatIf]:
    """The quickest few. The best of each kind is among them, since not every reader can change the chip."""
    best_of_kind = {one.kind: one for one in reversed(helpful)}.values()
    chosen = sorted(helpful, key=lambda one: one not in best_of_kind)[:_MOST_CHANGES]
    return [one for one in helpful if one in chosen]
