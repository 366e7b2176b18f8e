"""The page of a fit: predicted against measured cycles on logarithmic axes, as inline SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from ..reports.page import macros, page

_SIZE, _LEFT, _TOP, _RIGHT, _BOTTOM = 440, 80, 10, 30, 50
_BAND = 1.1
_MOST_POINTS = 5000
_WORST = 20
_TEMPLATE = "fitting/scatter.html"


class Point(NamedTuple):
    """A row's measured cycles, and its model cycles before and after the fit."""

    name: str
    measured: float
    before: int
    after: int


def fit_page(
    summary: str, warnings: Sequence[str], fields: tuple[list[str], list[list[str]]], points: Sequence[Point]
) -> str:
    """The whole page."""
    worst = sorted(points, key=lambda point: -abs(point.after / point.measured - 1))[:_WORST]
    rows = [
        [name, f"{cycles:,.0f}", f"{after:,}", f"{after / cycles - 1:+.1%}"]
        for name, cycles, _, after in worst
    ]
    every = math.ceil(len(points) / _MOST_POINTS)
    sentences = [f"{warning[0].upper()}{warning[1:]}." for warning in warnings]
    body = macros(_TEMPLATE).body(summary, sentences, fields, _scatter(points[::every]), every, rows)
    return page("A target fitted to measured cycles", body)


def _ticks(least: float, most: float) -> list[float]:
    """Round values, as many as suit the range."""
    decades = math.log10(most / least)
    leading = (1,) if decades > 2.5 else (1, 2, 5) if decades > 0.8 else (1, 1.5, 2, 3, 4, 5, 6, 8)
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)), math.ceil(decades / 8))
    return [tick for power in powers for digit in leading if least <= (tick := digit * 10.0**power) <= most]


def _scatter(points: Sequence[Point]) -> Markup:
    values = [max(1, value) for _, *cycles in points for value in cycles]
    least, most = min(values) / 1.25, max(values) * 1.25

    def x(cycles: float) -> float:
        return round(_LEFT + _SIZE * math.log(max(least, cycles) / least) / math.log(most / least), 1)

    def y(cycles: float) -> float:
        return round(_TOP + _SIZE + _LEFT - x(cycles), 1)

    ticks = [(tick, f"{tick:,g}" if tick < 1e6 else f"{tick / 1e6:,g}M") for tick in _ticks(least, most)]
    band = [(least, least), (least, least * _BAND), (most / _BAND, most)]
    band += [(most, most), (most, most / _BAND), (least * _BAND, least)]
    frame = {"left": _LEFT, "top": _TOP, "size": _SIZE, "right": _RIGHT, "bottom": _BOTTOM}
    return Markup(macros(_TEMPLATE).scatter(points, ticks, band, least, most, x, y, frame))
