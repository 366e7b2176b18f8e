"""A sweep as a picture, through the optional matplotlib."""

import io
import math
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..reports.text import scope_of_bound
from ..support.files import FilePath
from .extras import require_extra
from .points import Point, Sweep
from .rows import as_cell
from .tables import cell_text, label
from .words import printable

_FORMATS = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}  # without dates, for equal bytes
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "tilereduce"}
_MOST_PANELS = 12
_MOST_TICKS = 12
_CAPTION_WIDTH = 40
_LOG_FROM = 16  # the ratio of largest to smallest from which an axis is logarithmic


def plot_format(path: FilePath) -> str:
    """The format that the file's name asks for. Raises at once if no such plot can be made."""
    require_extra("plot", "a plot")
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in _FORMATS:
        raise ValueError(f"the plot {path} must end in .png, .svg or .pdf")
    return suffix


def plot(sweep: Sweep, file_format: str) -> bytes:
    """Cycles against the number that has most values: a line for each value of the next setting, and a
    panel for each combination of the rest."""
    import matplotlib
    from matplotlib.figure import Figure

    values = {
        name: list({label({name: p.values[name]}, whole=True): p.values[name] for p in sweep.points}.values())
        for name in sweep.varied
    }
    across, *others = sorted(
        values, key=lambda name: (len(values[name]) < 2, not _numeric(values[name]), -len(values[name]))
    )
    others = sorted((name for name in others if len(values[name]) > 1), key=lambda name: -len(values[name]))
    panels: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for point in sweep.points:
        line, panel = ({name: point.values[name] for name in names} for names in (others[:1], others[1:]))
        panels[_caption(panel)][_caption(line)].append(point)
    shown = list(panels)[:_MOST_PANELS]
    columns = min(len(shown), 2 if len(shown) < 5 else 3)
    rows = math.ceil(len(shown) / columns)
    fewest_unplanned = min(len(point.batch.unplanned) for point in sweep.points)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.simplefilter("ignore")  # of glyphs that the font lacks
        figure = Figure(figsize=(3.5 + 4.5 * columns, 0.8 + 3.4 * rows), layout="constrained")
        first = None
        for number, title in enumerate(shown, 1):
            axes = figure.add_subplot(
                rows, columns, number, title=title, xlabel=across, ylabel="model cycles", sharey=first
            )
            first = first or axes
            _draw(axes, across, panels[title], fewest_unplanned)
        _scale_cycles(
            first, [c for p in sweep.points if p.cycles is not None for c in (p.cycles, p.batch.lower_bound)]
        )
        left_out = f"; the first {len(shown)} of {len(panels)} panels" if len(panels) > len(shown) else ""
        rows_planned = (row for point in sweep.points for row in point.batch.rows if row.plan)
        scope = scope_of_bound([row.problem.reduction for row in rows_planned if row.problem])
        figure.suptitle(f"Plan (solid) and lower bound{scope} (dotted){left_out}")
        if others:
            figure.legend(
                *figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False
            )
        file = io.BytesIO()
        figure.savefig(file, format=file_format, dpi=130, metadata=_FORMATS[file_format])
    return file.getvalue()


def _caption(values: Mapping[str, Any]) -> str:
    """The words for a line or a panel. They are whole, since they tell it from the others."""
    return textwrap.fill(label(values, whole=True), _CAPTION_WIDTH)


def _numeric(values: Sequence[Any]) -> bool:
    return all(type(as_cell(value)) in (int, float) for value in values)


def _draw(axes: Any, across: str, lines: dict[str, list[Point]], fewest_unplanned: int) -> None:
    """A point that leaves more rows unplanned than others do would look cheap, so it is a gap."""
    for number, (name, points) in enumerate(lines.items()):
        numeric = _numeric([point.values[across] for point in points])
        points = sorted(points, key=lambda point: point.values[across]) if numeric else points
        xs = [point.values[across] if numeric else place for place, point in enumerate(points)]
        whole = [
            point.cycles is not None and len(point.batch.unplanned) == fewest_unplanned for point in points
        ]
        colour, marker = f"C{number % 10}", "os^Dv"[number // 10 % 5]
        for total, style in (
            ("cycles", {"marker": marker, "markersize": 4, "label": name}),
            ("lower_bound", {"linestyle": ":"}),
        ):
            ys = [
                getattr(point.batch, total) if ok else math.nan
                for point, ok in zip(points, whole, strict=True)
            ]
            axes.plot(xs, ys, color=colour, **style)
    if numeric and 0 < xs[0] <= xs[-1] / _LOG_FROM:
        axes.set_xscale("log")
        axes.minorticks_off()
    step = math.ceil(len(xs) / _MOST_TICKS)
    ticks = [printable(cell_text(across, as_cell(point.values[across]))) for point in points]
    axes.set_xticks(
        xs[::step], ticks[::step], rotation=0 if numeric else 20, ha="center" if numeric else "right"
    )
    axes.grid(alpha=0.3)


def _scale_cycles(axes: Any, cycles: list[int]) -> None:
    if cycles and 0 < min(cycles) <= max(cycles) / _LOG_FROM:
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter("")
    else:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,.0f}")
