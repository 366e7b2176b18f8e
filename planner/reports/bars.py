"""Bar charts of sync, exchange and compute: strategies side by side, and a plan's stages along its time."""

from collections.abc import Sequence

from ..analysis.stages import PARTS, Stage, cycles_by_part, numbered
from ..analysis.summary import Entry, NoPlan, PlanSummary
from .page import legend, note, safe
from .text import idle_text, name_of, ratio, reason

MOST_STAGES = 16
"""A plan with more stages is not shown stage by stage."""

_WIDEST = 5  # times the quickest plan; a longer bar is shrunk, so that the others stay readable
_ENLARGED = 10
_LEGEND = [(part, part) for part in PARTS]


def strategy_bars(plans: Sequence[Entry], focus: PlanSummary | None = None) -> str:
    """A bar for each plan with the lower bound across it, and the reason for each that is missing."""
    counts = [plan.cycles for plan in plans if isinstance(plan, PlanSummary)]
    least, bound = min(counts, default=0), max((plan.lower_bound for plan in plans), default=0)
    scale = max([1, *(cycles for cycles in counts if cycles <= _WIDEST * least or not least)])
    scale += scale // 8 * (max(counts, default=0) > scale)
    line = f'<line class="bound" x1="{bound / scale:.2%}" x2="{bound / scale:.2%}" y1="0" y2="100%"/>'
    onward = '<text x="98%" y="50%">»</text>'
    rows = []
    for plan in plans:
        name = f"<b>{safe(name_of(plan))}</b>" if plan is focus else safe(name_of(plan))
        if isinstance(plan, NoPlan):
            rows.append(_row(name, "no plan", f'<div class="reason">{safe(reason(plan))}</div>'))
            continue
        length, mark = (plan.cycles / 0.95, onward) if plan.cycles > scale else (scale, line)
        shapes = segments(plan.stages, 0, length) + mark
        figures = f"{plan.cycles:,} <small>{ratio(plan.cycles, least)}</small>"
        rows.append(_row(name, figures, _bar(plan.stages, shapes)))
    keys = [*_LEGEND * bool(counts), ("bound", f"lower bound, {bound:,} cycles")]
    off_scale = note(f"A bar that ends in » is over {_WIDEST} times the quickest, and is shrunk to fit.")
    return f'{legend(keys)}<div class="chart strategies">{"".join(rows)}</div>' + off_scale * (
        max(counts, default=0) > scale
    )


def timeline(plan: PlanSummary) -> str:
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


def _staircase(groups: Sequence[Sequence[tuple[int, Stage]]]) -> str:
    """A row for each run of numbered stages, each beginning where the last one ends."""
    end, rows, start = sum(stage.cycles for group in groups for _, stage in group), [], 0
    for group in groups:
        (number, first), members = group[0], [stage for _, stage in group]
        name = f"<b>{number}</b> {safe(first.action)}"
        if len(group) > 1:
            name = f"<b>{number}–{group[-1][0]}</b> added up"
        cycles = sum(stage.cycles for stage in members)
        rows.append(_row(name, f"{cycles:,}", _bar(members, segments(members, start, end))))
        start += cycles
    axis = f'<div class="axis"><span>0</span><span>{end:,} cycles</span></div>'
    return f'<div class="chart timeline">{"".join(rows)}{_row("", "", axis)}</div>'


def segments(stages: Sequence[Stage], start: int, scale: float) -> str:
    """SVG rectangles for the stages' sync, exchange and compute, where the full width is `scale` cycles."""
    shapes = []
    for part, cycles in cycles_by_part(stages).items():
        if cycles:
            place = f'x="{start / scale:.3%}" width="{cycles / scale:.3%}" y="15%" height="70%"'
            shapes.append(f'<rect class="{part}" {place}><title>{part}: {cycles:,} cycles</title></rect>')
        start += cycles
    return "".join(shapes)


def _bar(stages: Sequence[Stage], shapes: str) -> str:
    label = ", ".join(f"{part} {cycles:,}" for part, cycles in cycles_by_part(stages).items())
    return f'<svg class="bar" width="100%" height="24" role="img" aria-label="{label}">{shapes}</svg>'


def _row(name: str, figures: str, picture: str) -> str:
    return (
        f'<div class="row"><div class="name">{name}</div><div class="number">{figures}</div>{picture}</div>'
    )
