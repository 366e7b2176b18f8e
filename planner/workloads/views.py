"""A batch or a sweep in the terminal, and as a page."""

from markupsafe import Markup

from ..reports.page import macros, page
from ..reports.text import table
from .extras import has_extra
from .plots import plot
from .results import Batch
from .sweeps import Sweep
from .tables import (
    BOUND_SCOPE,
    batch_table,
    operator_table,
    reasons,
    sweep_reasons,
    sweep_table,
    totals,
)
from .words import printable

_DEAREST = 10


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
    template = macros("workloads/views.html")
    if isinstance(result, Sweep):
        remarks = [printable(line) for line in (*sweep_reasons(result), *result.notes)]
        body = template.sweep(_picture(result) if has_extra("plot") else None, remarks, sweep_table(result))
    else:
        remarks = [printable(line) for line in (*reasons(result), *result.notes)]
        body = template.batch(
            totals(result), remarks, _dearest(result), operator_table(result), batch_table(result)
        )
    return page(printable(title), body)


def _picture(sweep: Sweep) -> Markup:
    """The plot as an element of a page. matplotlib has escaped its text."""
    svg = plot(sweep, "svg").decode()
    return Markup(svg[svg.index("<svg") :].replace("<svg", '<svg style="max-width:100%;height:auto"', 1))


def _dearest(batch: Batch) -> list[tuple[str, int, float]]:
    """The reductions that take most of the total, equal ones added up: the name, the rows and the share."""
    shares: dict[str, list[float]] = {}
    for row in batch.rows:
        if row.problem and row.share:
            shares.setdefault(str(row.problem.reduction), []).append(row.share)
    ranked = sorted(shares, key=lambda name: -sum(shares[name]))[:_DEAREST]
    return [(name, len(shares[name]), sum(shares[name])) for name in ranked]
