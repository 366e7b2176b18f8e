"""The page of a fit: predicted against measured cycles on logarithmic axes, as inline SVG."""

import math
from collections.abc import Sequence

from ..reports.page import html_table, legend, note, page, safe

Point = tuple[str, float, int, int]
"""A row's name, its measured cycles, and its model cycles before and after the fit."""

_SIZE, _LEFT, _TOP, _RIGHT, _BOTTOM = 440, 80, 10, 30, 50
_BAND = 1.1
_MOST_POINTS = 5000
_WORST = 20


def fit_page(
    summary: str, warnings: Sequence[str], fields: tuple[list[str], list[list[str]]], points: Sequence[Point]
) -> str:
    """The whole page."""
    worst = sorted(points, key=lambda point: -abs(point[3] / point[1] - 1))[:_WORST]
    rows = [
        [name, f"{cycles:,.0f}", f"{after:,}", f"{after / cycles - 1:+.1%}"]
        for name, cycles, _, after in worst
    ]
    every = math.ceil(len(points) / _MOST_POINTS)
    parts = [
        f"<p>{safe(summary)}</p>",
        *(f'<p class="warning">{safe(warning[0].upper() + warning[1:])}.</p>' for warning in warnings),
        html_table(*fields),
        "<h2>Predicted against measured</h2>",
        legend([("compute", "fitted target"), ("sync", "before the fit")]),
        _scatter(points[::every]),
        note(
            "A point on the line is predicted exactly, and one in the band within 10%. Below the line the "
            "model is too quick." + f" One row in {every} is drawn." * (every > 1)
        ),
        "<h2>The rows that fit worst</h2>",
        html_table(["row", "measured", "predicted", "error"], rows),
    ]
    return page("A target fitted to measured cycles", "\n".join(parts))


def _ticks(least: float, most: float) -> list[float]:
    """Round values, as many as suit the range."""
    decades = math.log10(most / least)
    leading = (1,) if decades > 2.5 else (1, 2, 5) if decades > 0.8 else (1, 1.5, 2, 3, 4, 5, 6, 8)
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)), math.ceil(decades / 8))
    return [tick for power in powers for digit in leading if least <= (tick := digit * 10.0**power) <= most]


def _scatter(points: Sequence[Point]) -> str:
    values = [max(1, value) for _, *cycles in points for value in cycles]
    least, most = min(values) / 1.25, max(values) * 1.25

    def x(cycles: float) -> float:
        return round(_LEFT + _SIZE * math.log(max(least, cycles) / least) / math.log(most / least), 1)

    def y(cycles: float) -> float:
        return round(_TOP + _SIZE + _LEFT - x(cycles), 1)

    shapes = []
    for tick in _ticks(least, most):
        label = f"{tick:,g}" if tick < 1e6 else f"{tick / 1e6:,g}M"
        shapes += [
            f'<path d="M{x(tick)} {y(least)}V{y(most)}M{x(least)} {y(tick)}H{x(most)}" stroke="#8884"/>',
            f'<text x="{x(tick)}" y="{y(least) + 17}" text-anchor="middle">{label}</text>',
            f'<text x="{_LEFT - 6}" y="{y(tick) + 4}" text-anchor="end">{label}</text>',
        ]
    band = [(least, least), (least, least * _BAND), (most / _BAND, most)]
    band += [(most, most), (most, most / _BAND), (least * _BAND, least)]
    middle = math.sqrt(least * most)
    shapes += [
        f'<rect x="{_LEFT}" y="{_TOP}" width="{_SIZE}" height="{_SIZE}" fill="none" stroke="#888"/>',
        f'<polygon points="{" ".join(f"{x(a)},{y(b)}" for a, b in band)}" fill="#8883"/>',
        f'<path d="M{x(least)} {y(least)}L{x(most)} {y(most)}" stroke="currentColor"/>',
        f'<text x="{x(middle)}" y="{y(least) + 40}" text-anchor="middle">measured cycles</text>',
        f'<text transform="translate(12 {y(middle)}) rotate(-90)" text-anchor="middle">'
        "predicted model cycles</text>",
    ]
    shapes += [
        f'<circle class="sync" cx="{x(m)}" cy="{y(before)}" r="2" opacity=".5"/>'
        for _, m, before, _ in points
    ]
    shapes += [
        f'<circle class="compute" cx="{x(m)}" cy="{y(after)}" r="3.5" opacity=".7">'
        f"<title>{safe(name)}: measured {m:,.0f}, predicted {after:,}</title></circle>"
        for name, m, _, after in points
    ]
    width, height = _LEFT + _SIZE + _RIGHT, _TOP + _SIZE + _BOTTOM
    return (
        f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="Predicted against measured cycles" '
        f'style="width:100%;max-width:40em;font-size:12px" fill="currentColor">{"".join(shapes)}</svg>'
    )
