"""A performance profile, in the manner of Dolan and Moré, as inline SVG.

On each problem a planner's cycles are divided by the fewest that any planner had. Its curve shows, for each
factor, the share of all problems on which it stayed within that factor:

    100% |      .-------   <- it solved every problem
         |  .---'
     40% |--'              <- it was the quickest, perhaps with others, on 40%
         +-------------
         1    2    4    8
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from ..reports.page import note, safe
from .scores import ProblemResult, ratio

_LEFT, _TOP, _WIDTH, _HEIGHT = 56, 12, 720, 320  # the plotting area
_COLOURS = ("#3583cc", "#e08a1e", "#1c9468", "#d9534f", "#8a5cd0", "#a9743f", "#d56bb0", "#8c8c8c")
_DASHES = ("none", "9 4", "2 3")  # with the colours, 24 planners look different
_MOST_TICKS = 9
_NOTE = (
    "For each factor, the share of the problems on which a planner's cycles are within that factor of the "
    "fewest of any planner. Higher is better. A curve that ends under 100% has failed on the rest."
)


def profile(results: Sequence[ProblemResult], planner: str) -> list[tuple[float, float]]:
    """Each factor at which the planner's curve rises, and the share of the problems from there on."""
    factors: Counter[float] = Counter()
    for result in results:
        solved = [attempt.cycles for attempt in result.attempts.values() if attempt.cycles is not None]
        if factor := ratio(result.attempts[planner].cycles, min(solved, default=None)):
            factors[factor] += 1
    rising = sorted(factors)
    counts = accumulate(factors[factor] for factor in rising)
    return [(factor, count / len(results)) for factor, count in zip(rising, counts, strict=True)]


def profile_html(results: Sequence[ProblemResult]) -> str:
    """The picture, its legend and how to read it."""
    curves = {planner: profile(results, planner) for planner in (results[0].attempts if results else ())}
    last = max([1.1, *(curve[-1][0] for curve in curves.values() if curve)]) ** 1.04

    def x(factor: float) -> str:
        return f"{_LEFT + _WIDTH * math.log(factor) / math.log(last):.1f}"

    def y(share: float) -> str:
        return f"{_TOP + _HEIGHT * (1 - share):.1f}"

    grid, labels, lines, keys = [], [], [], []
    for factor in _ticks(last):
        grid.append(f"M{x(factor)} {y(0)}V{y(1)}")
        labels.append(f'<text x="{x(factor)}" y="{y(0)}" dy="18">{factor:,.10g}×</text>')
    for share in (0, 0.25, 0.5, 0.75, 1):
        grid.append(f"M{x(1)} {y(share)}H{x(last)}")
        labels.append(f'<text x="{_LEFT - 8}" y="{y(share)}" dy="4" text-anchor="end">{share:.0%}</text>')
    labels.append(f'<text x="{x(last**0.5)}" y="{y(0)}" dy="40">cycles over the fewest of any planner</text>')
    for n, (planner, curve) in enumerate(curves.items()):
        pen = f'stroke="{_COLOURS[n % len(_COLOURS)]}" stroke-dasharray="{_DASHES[n % len(_DASHES)]}"'
        pen += ' stroke-width="2.5" fill="none"'
        start = curve[0][1] if curve and curve[0][0] == 1 else 0
        steps = "".join(f"H{x(factor)}V{y(share)}" for factor, share in curve)
        lines.append(
            f'<path d="M{x(1)} {y(start)}{steps}H{x(last)}" {pen}><title>{safe(planner)}</title></path>'
        )
        keys.append(f'<li><svg width="32" height="10"><path d="M0 5H26" {pen}/></svg>{safe(planner)}</li>')
    size = f"{_LEFT + _WIDTH + 24} {_TOP + _HEIGHT + 48}"
    return (
        f'<ul class="legend">{"".join(keys)}</ul>'
        f'<svg viewBox="0 0 {size}" role="img" aria-label="Performance profile" style="max-width:56em">'
        f'<path d="{"".join(grid)}" stroke="#8885"/>{"".join(lines)}'
        f'<g fill="currentColor" font-size="13" text-anchor="middle">{"".join(labels)}</g></svg>{note(_NOTE)}'
    )


def _ticks(last: float) -> list[float]:
    """Round factors from 1 up to `last`, for a logarithmic axis."""
    if last < 5:
        step = next(step for step in (0.02, 0.05, 0.1, 0.25, 0.5) if (last - 1) / step < _MOST_TICKS)
        return [round(1 + n * step, 2) for n in range(int((last - 1) / step) + 1)]
    decades = range(int(math.log10(last)) + 1)
    firsts = (1, 1.5, 2, 3, 5, 7) if last < 30 else (1, 2, 5) if last < 5000 else (1,)
    return [first * 10**decade for decade in decades for first in firsts if first * 10**decade <= last]
