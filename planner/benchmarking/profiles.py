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

from markupsafe import Markup

from ..reports.page import render
from .scores import ProblemResult, ratio

_LEFT, _TOP, _WIDTH, _HEIGHT = 56, 12, 720, 320  # the plotting area
_MOST_TICKS = 9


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


def profile_html(results: Sequence[ProblemResult]) -> Markup:
    """The picture, its legend and how to read it."""
    curves = {planner: profile(results, planner) for planner in (results[0].attempts if results else ())}
    last = max([1.1, *(curve[-1][0] for curve in curves.values() if curve)]) ** 1.04

    def x(factor: float) -> str:
        return f"{_LEFT + _WIDTH * math.log(factor) / math.log(last):.1f}"

    def y(share: float) -> str:
        return f"{_TOP + _HEIGHT * (1 - share):.1f}"

    return render(
        "benchmarking/profiles.html",
        curves=curves,
        last=last,
        ticks=_ticks(last),
        x=x,
        y=y,
        left=_LEFT,
        right=_LEFT + _WIDTH,
        bottom=_TOP + _HEIGHT,
    )


def _ticks(last: float) -> list[float]:
    """Round factors from 1 up to `last`, for a logarithmic axis."""
    if last < 5:
        step = next(step for step in (0.02, 0.05, 0.1, 0.25, 0.5) if (last - 1) / step < _MOST_TICKS)
        return [round(1 + n * step, 2) for n in range(int((last - 1) / step) + 1)]
    decades = range(int(math.log10(last)) + 1)
    firsts = (1, 1.5, 2, 3, 5, 7) if last < 30 else (1, 2, 5) if last < 5000 else (1,)
    return [first * 10**decade for decade in decades for first in firsts if first * 10**decade <= last]
