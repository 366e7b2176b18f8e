"""Bar charts of sync, exchange and compute: one plan's, and several plans side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ..analysis.stages import PARTS, Stage, cycles_by_part
from ..analysis.summary import Entry, NoPlan, PlanSummary
from .page import legend, macros, note
from .text import name_of, ratio, reason

_WIDEST = 5  # times the quickest plan; a longer bar is shrunk, so that the others stay readable
_TEMPLATE = "reports/bars.html"


@dataclass(frozen=True)
class _Bar:
    """A plan's cycles by part, or the `reason` that there is no plan."""

    name: str
    parts: dict[str, int]
    is_bold: bool = False
    reason: str | None = None

    @property
    def cycles(self) -> int:
        return sum(self.parts.values())


def split_bar(parts: dict[str, int]) -> Markup:
    """One bar of sync, exchange and compute, with their cycles and shares below it."""
    total = sum(parts.values())
    if not total:
        return Markup()
    keys = [(part, f"{part} {cycles:,} ({cycles / total:.0%})") for part, cycles in parts.items()]
    return Markup(macros(_TEMPLATE).split(parts, total)) + legend(keys)


def strategy_bars(plans: Sequence[Entry], focus: PlanSummary | None = None) -> Markup:
    """A bar for each plan with the lower bound across it, and the reason for each that is missing."""
    bars = []
    for plan in plans:
        why = reason(plan) if isinstance(plan, NoPlan) else None
        bars.append(_Bar(name_of(plan), cycles_by_part(plan.stages), plan is focus, why))
    return _side_by_side(bars, max((plan.lower_bound for plan in plans), default=0))


def runner_up_bars(plan: PlanSummary) -> Markup:
    """The plan among the runners-up of its explanation, the quickest first."""
    own = cycles_by_part(plan.stages)
    bars = [_Bar(name_of(plan), own, is_bold=True)]
    for other in plan.explanation().runners_up:
        bars.append(_Bar(other.names[0], {part: own[part] + other.differences[part] for part in PARTS}))
    return _side_by_side(sorted(bars, key=lambda bar: bar.cycles), plan.lower_bound)


def _side_by_side(bars: Sequence[_Bar], bound: int) -> Markup:
    counts = [bar.cycles for bar in bars if bar.reason is None]
    least = min(counts, default=0)
    scale = max([1, *(cycles for cycles in counts if cycles <= _WIDEST * least or not least)])
    is_shrunk = max(counts, default=0) > scale
    if is_shrunk:
        scale += scale // 8  # so that a shrunk bar is still the longest
    keys = [(part, part) for part in PARTS] if counts else []
    keys.append(("bound", f"lower bound, {bound:,} cycles"))
    rows = [(bar, ratio(bar.cycles, least)) for bar in bars]
    chart = legend(keys) + macros(_TEMPLATE).side_by_side(rows, scale, bound)
    if is_shrunk:
        chart += note(f"A bar that ends in » is over {_WIDEST} times the quickest, and is shrunk to fit.")
    return Markup(chart)


def segments(stages: Sequence[Stage], start: int, scale: float) -> str:
    """SVG rectangles for the stages' sync, exchange and compute, where the full width is `scale` cycles."""
    return str(macros(_TEMPLATE).segments(cycles_by_part(stages), start, scale))
