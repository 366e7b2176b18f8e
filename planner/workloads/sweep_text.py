"""A sweep in tables and sentences: what the terminal shows, and its page reuses."""

from collections.abc import Sequence
from typing import Any

from ..reports.tables import table
from ..support.wording import counted
from .batch_text import BOUND_SCOPE, reasons
from .points import Point, Sweep, baseline_of, differing_settings
from .tables import TextTable, label, status_column, text_table
from .words import paragraphs

_BASELINE = "baseline"  # in place of a percentage
_MOST_ANSWERS = 6


def sweep_text(sweep: Sweep) -> str:
    """The table, the quickest points, and the reasons for rows without a plan."""
    parts = [table(*_sweep_table(sweep)), "\n".join(sweep_answers(sweep))]
    parts.append("\n".join(sweep_reasons(sweep)))
    if any(point.batch.has_composites for point in sweep.points):
        parts.append(BOUND_SCOPE)
    return paragraphs(parts)


def compared_records(sweep: Sweep) -> tuple[list[dict[str, Any]], list[str]]:
    """The points' records with their baselines marked, and the columns of changes that say something."""
    records = sweep.to_records()
    compared = ["cycles_vs_baseline"] if any(len(points) > 1 for points in sweep.comparisons) else []
    if any(record["time_vs_baseline"] != record["cycles_vs_baseline"] for record in records):
        compared.append("time_vs_baseline")  # the clocks differ
    for record in records:
        if record["is_baseline"]:
            record |= dict.fromkeys(compared, _BASELINE)
    return records, compared


def _sweep_table(sweep: Sweep) -> TextTable:
    """A line per point."""
    records, compared = compared_records(sweep)
    shown = [*sweep.varied, "cycles", *compared, "microseconds", "lower_bound", "gain", "peak_bytes"]
    shown += ["limited_by", "fan_ins"]
    if any(record["limits_hit"] for record in records):
        shown.append("limits_hit")
    if any(point.batch.unplanned and len(point.batch.rows) > 1 for point in sweep.points):
        shown.append("unplanned")
    return text_table(records, shown + status_column(records))


def sweep_answers(sweep: Sweep) -> list[str]:
    """A sentence on the quickest point of each comparison, in time, against its baseline."""
    answers = []
    for points in sweep.comparisons[:_MOST_ANSWERS]:
        baseline = baseline_of(points)
        rivals = [point for point in points if point.is_comparable_to(baseline)]
        if not rivals:
            continue
        differing = differing_settings(points)
        shared = label({name: baseline.values[name] for name in sweep.changing if name not in differing})
        answers.append((f"{shared}: " if shared else "") + _answer(baseline, rivals, differing))
    if more := len(sweep.comparisons[_MOST_ANSWERS:]):
        answers.append(f"The table has {counted(more, 'more comparison')}.")
    return answers


def _answer(baseline: Point, rivals: Sequence[Point], differing: Sequence[str]) -> str:
    def named(point: Point) -> str:
        return label({name: point.values[name] for name in differing})

    best = min(rivals, key=lambda point: point.batch.microseconds)
    cycles = f"{best.cycles:,} model cycles"
    if not differing:
        return f"{cycles}."
    if best is baseline:
        return f"No point is quicker than the baseline ({named(baseline)}), which takes {cycles}."
    saved = 1 - best.batch.microseconds / baseline.batch.microseconds
    against = f"{saved:.1%} less time than the baseline ({named(baseline)})"
    return f"The quickest is {named(best)}: {cycles}, {against}."


def sweep_reasons(sweep: Sweep) -> list[str]:
    """The `reasons` of each point; one that holds at every point is given once."""
    found = [reasons(point.batch) for point in sweep.points]
    everywhere = [line for line in found[0] if all(line in lines for lines in found)]
    return everywhere + [
        f"{label(point.values)}: {line}"
        for point, lines in zip(sweep.points, found, strict=True)
        for line in lines
        if line not in everywhere
    ]
