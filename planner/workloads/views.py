"""A batch or a sweep in the terminal, and as a page."""

from collections.abc import Sequence
from html import escape

from ..reports.page import html_table, page
from ..reports.text import table
from .extras import has_extra
from .plots import plot
from .results import Batch
from .sweeps import Sweep
from .tables import (
    BOUND_SCOPE,
    batch_table,
    operator_table,
    printable,
    reasons,
    sweep_reasons,
    sweep_table,
    totals,
)

_DEAREST = 10
_KEY = (
    "Cycles are model cycles. No schedule beats the bound of a plain reduction, and none that follows a "
    "usual formula beats that of a composite. Gain is the cycles of popops over the plan's."
)


def as_text(result: Batch | Sweep) -> str:
    """The table, the totals, and the reasons for rows without a plan."""
    if isinstance(result, Sweep):
        parts = [table(*sweep_table(result)), "\n".join(sweep_reasons(result))]
        if any(point.batch.has_composites for point in result.points):
            parts.append(BOUND_SCOPE)
    else:
        parts = [
            table(header, rows) for header, rows in (batch_table(result), operator_table(result)) if rows
        ]
        parts += ["\n".join(totals(result)), "\n".join(reasons(result))]
    return "\n\n".join(part.rstrip("\n") for part in parts if part)


def as_html(result: Batch | Sweep, title: str) -> str:
    """One page that needs no other file."""
    if isinstance(result, Sweep):
        picture = "<p>Install matplotlib to have a plot here.</p>"
        if has_extra("plot"):
            svg = plot(result, "svg").decode()
            picture = svg[svg.index("<svg") :].replace("<svg", '<svg style="max-width:100%;height:auto"', 1)
        body = [
            picture,
            _list("Remarks", [*sweep_reasons(result), *result.notes]),
            _scrolling("Points", *sweep_table(result)),
        ]
    else:
        body = [
            f"<p>{escape(' '.join(totals(result)))}</p>",
            _list("Remarks", [*reasons(result), *result.notes]),
        ]
        body += [_dearest(result), _scrolling("Operators", *operator_table(result))]
        body += [_scrolling("Reductions", *batch_table(result))]
    return page(printable(title), "\n".join([*body, f"<p>{escape(_KEY)}</p>"]))


def _list(heading: str, lines: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(printable(line))}</li>" for line in lines)
    return f"<h2>{heading}</h2><ul>{items}</ul>" if lines else ""


def _scrolling(heading: str, header: list[str], rows: list[list[str]]) -> str:
    wrapper = '<div style="overflow-x:auto;white-space:nowrap">'
    return f"<h2>{heading}</h2>{wrapper}{html_table(header, rows)}</div>" if rows else ""


def _dearest(batch: Batch) -> str:
    """Bars for the reductions that take most of the total, equal ones added up."""
    shares: dict[str, list[float]] = {}
    for row in batch.rows:
        if row.problem and row.share:
            shares.setdefault(str(row.problem.reduction), []).append(row.share)
    ranked = sorted(shares, key=lambda name: -sum(shares[name]))[:_DEAREST]
    bars = "".join(
        f"<span>{escape(name)}{f' ({len(shares[name]):,} rows)' * (len(shares[name]) > 1)}</span>"
        f'<span style="text-align:right">{sum(shares[name]):.1%}</span>'
        f'<span style="background:#3b75af;width:{sum(shares[name]) / sum(shares[ranked[0]]):.1%}"></span>'
        for name in ranked
    )
    grid = "display:grid;grid-template-columns:auto max-content minmax(5em,1fr);gap:.3em 1em"
    return f'<h2>Where the cycles go</h2><div style="{grid}">{bars}</div>' if ranked else ""
