"""A batch or a sweep in the terminal."""

from collections.abc import Iterable

from ..reports.tables import table
from .points import Sweep
from .results import Batch
from .tables import (
    BOUND_SCOPE,
    batch_table,
    operator_table,
    reasons,
    sweep_answers,
    sweep_reasons,
    sweep_table,
    totals,
)


def batch_text(batch: Batch) -> str:
    """The table, the totals, and the reasons for rows without a plan."""
    tables = [table(header, rows) for header, rows in (batch_table(batch), operator_table(batch)) if rows]
    return _paragraphs([*tables, "\n".join(totals(batch)), "\n".join(reasons(batch))])


def sweep_text(sweep: Sweep) -> str:
    """The table, the quickest points, and the reasons for rows without a plan."""
    parts = [table(*sweep_table(sweep)), "\n".join(sweep_answers(sweep))]
    parts.append("\n".join(sweep_reasons(sweep)))
    if any(point.batch.has_composites for point in sweep.points):
        parts.append(BOUND_SCOPE)
    return _paragraphs(parts)


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(part.rstrip("\n") for part in parts if part)
