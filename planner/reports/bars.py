"""Bar charts of sync, exchange and compute: strategies side by side, and a plan's stages along its time."""

from collections.abc import Sequence

from markupsafe import Markup

from ..analysis.stages import PARTS, Stage, cycles_by_part, numbered
from ..analysis.summary import Entry, NoPlan, PlanSummary
from .page import legend, macros, note
from .text import idle_text, name_of, ratio, reason

MOST_STAGES = 16
"""A plan with more stages is not shown stage by stage."""

_WIDEST = 5  # times the quickest plan; a longer bar is shrunk, so that the others stay readable
_ENLARGED = 10
_TEMPLATE = "reports/bars.html"


def strategy_bars(plans: Sequence[Entry], focus: PlanSummary | None = None) -> Markup:
    """A bar for each plan with the lower bound across it, and the reason for each that is missing."""
    counts = [plan.cycles for plan in plans if isinstance(plan, PlanSummary)]
    least = min(counts, default=0)
    bound = max((plan.lower_bound for plan in plans), default=0)
    scale = max([1, *(cycles for cycles in counts if cycles <= _WIDEST * least or not least)])
    if max(counts, default=0) > scale:
        scale += scale // 8  # so that a shrunk bar is still the longest
    rows = []
    for plan in plans:
        if isinstance(plan, NoPlan):
            rows.append(macros(_TEMPLATE).no_plan(name_of(plan), reason(plan)))
            continue
        parts = cycles_by_part(plan.stages)
        row = macros(_TEMPLATE).strategy(
            name_of(plan), plan is focus, parts, ratio(plan.cycles, least), scale, bound
        )
        rows.append(row)
    keys = [(part, part) for part in PARTS] if counts else []
    keys.append(("bound", f"lower bound, {bound:,} cycles"))
    chart = Markup(macros(_TEMPLATE).strategies(keys, rows))
    if max(counts, default=0) > scale:
        chart += note(f"A bar that ends in » is over {_WIDEST} times the quickest, and is shrunk to fit.")
    return chart


def timeline(plan: PlanSummary) -> Markup:
    """A row for each stage, along the plan's cycles. A long plan is added up, and its start is enlarged."""
    if not plan.stages:
        return note(f"{idle_text(plan).capitalize()}.")
    keys = legend(
        (part, f"{part} {cycles:,} ({cycles / max(plan.cycles, 1):.0%})")
        for part, cycles in cycles_by_part(plan.stages).items()
    )
    stages = numbered(plan.stages)
    if len(stages) <= MOST_STAGES:
        return keys + _staircase([[one] for one in stages])
    first, rest = stages[:_ENLARGED], stages[_ENLARGED:]
    enlarged = note(f"The first {_ENLARGED} stages, enlarged:") + _staircase([[one] for one in first])
    return keys + _staircase([first, rest]) + enlarged


def _staircase(groups: Sequence[Sequence[tuple[int, Stage]]]) -> Markup:
    """A row for each run of numbered stages, each beginning where the last one ends."""
    rows = []
    end = 0
    for group in groups:
        number, first = group[0]
        name = (f"{number}–{group[-1][0]}", "added up") if len(group) > 1 else (number, first.action)
        parts = cycles_by_part([stage for _, stage in group])
        rows.append((*name, parts, end))
        end += sum(parts.values())
    return Markup(macros(_TEMPLATE).staircase(rows, end))


def segments(stages: Sequence[Stage], start: int, scale: float) -> str:
    """SVG rectangles for the stages' sync, exchange and compute, where the full width is `scale` cycles."""
    return str(macros(_TEMPLATE).segments(cycles_by_part(stages), start, scale))
