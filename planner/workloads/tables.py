"""A batch or a sweep as CSV, and as cells for people to read. Users' text stays text in both."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..settings.cells import guarded
from ..settings.formulas import FORMULA_SETTINGS
from ..settings.table import SETTINGS
from ..support.wording import counted
from .points import Point, Sweep, baseline_of, differing_settings
from .results import Batch
from .rows import OWN_COLUMNS, as_cell
from .words import LONGEST_LAYOUT, printable, shortened, some_names

Record: TypeAlias = Mapping[str, Any]
TextTable: TypeAlias = tuple[list[str], list[list[str]]]

ESTIMATE = "Element-wise cycles are an estimate: they lie outside the schedules, and are not in the total."
BOUND_SCOPE = (
    "A composite's bound holds only for schedules that follow one of its usual formulas. "
    "A formula's holds for its own steps."
)
_BASELINE = "baseline"  # in place of a percentage
_MOST_ANSWERS = 6
_REDUCTION_COLUMNS = ("op", "dtype", "shape", "axes")


def cell_text(column: str, value: Any) -> str:
    """A value in a form that the reader of lists takes back, and that no spreadsheet takes for a number."""
    if value is None:
        return ""
    if isinstance(value, list) and (column in ("shape", "axes") or "_shape:" in column):
        return (" " if column == "axes" else "x").join(map(str, value)) or "none"
    if isinstance(value, list) and column in ("fan_ins", "limits_hit"):
        return " ".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def csv_text(records: Sequence[Record]) -> str:
    """A header and a line per record. A cell that would not stay text gets an apostrophe in front."""
    columns = list(dict.fromkeys(column for record in records for column in record))
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(guarded, columns))
    writer.writerows([guarded(cell_text(c, record.get(c))) for c in columns] for record in records)
    return file.getvalue().encode(errors="backslashreplace").decode()


def _change_text(change: float | str) -> str:
    return change if isinstance(change, str) else f"{change:+.1%}"


_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "count": ("count", "{:,}".format),
    "cycles": ("cycles", "{:,}".format),
    "microseconds": ("us", "{:,.3f}".format),
    "lower_bound": ("bound", "{:,}".format),
    "gain": ("gain over popops", "{:.2f}x".format),
    "cycles_vs_baseline": ("vs baseline", _change_text),
    "time_vs_baseline": ("time vs baseline", _change_text),
    "joint_cycles": ("jointly", "{:,}".format),
    "share": ("share", "{:.1%}".format),
    "peak_bytes": ("peak bytes", "{:,}".format),
    "limited_by": ("bottleneck", str),
    "fan_ins": ("fan-ins", lambda factors: ", ".join(map(str, factors)) or "none"),
    "limits_hit": ("limits hit", ", ".join),
    "elementwise_cycles": ("element-wise (estimate)", "{:,}".format),
}


def text_table(records: Sequence[Record], columns: Sequence[str]) -> TextTable:
    """The headings of these columns, and their cells for each record."""

    def cell(column: str, value: Any) -> str:
        if column in _FIGURES:
            return "-" if value is None else _FIGURES[column][1](value)
        text = cell_text(column, value)
        if column in ("layout", "out_layout"):
            text = shortened(text, LONGEST_LAYOUT)
        return printable(shortened(text) if column in FORMULA_SETTINGS else text)

    header = [_FIGURES[column][0] if column in _FIGURES else printable(column) for column in columns]
    return header, [[cell(column, record.get(column)) for column in columns] for record in records]


def batch_table(batch: Batch) -> TextTable:
    """A line per row, without the columns that say nothing."""
    records = [row.to_record() for row in batch.rows]
    posed = [record for record, row in zip(records, batch.rows, strict=True) if row.problem]
    columns = list(dict.fromkeys(column for record in records for column in record))
    left_out = (*_REDUCTION_COLUMNS, *FORMULA_SETTINGS, "scale", "partials_type", "epsilon")
    settings = [c for c in columns if c in SETTINGS and c not in left_out]
    formulas = [record for record in records if record.get("formula") and not record["op"]]
    shown = ["name", *(_REDUCTION_COLUMNS if len(formulas) < len(records) or not records else ())]
    shown += FORMULA_SETTINGS if formulas else ()
    was_free = any(row.chosen_layout for row in batch.rows)
    shown += [c for c in settings if _differs(c, posed) or (c == "layout" and was_free)]
    if any(record["count"] != 1 for record in records):
        shown.append("count")
    shown += ["cycles", "lower_bound", "gain"]
    shown += [
        c
        for c in ("joint_cycles", "share", "elementwise_cycles")
        if c == "share" or any(r[c] for r in records)
    ]
    return text_table(records, shown + _status_column(records) + carried_columns(columns))


def _status_column(records: Sequence[Record]) -> list[str]:
    """The status is shown only if something is not complete."""
    return ["status"] if any(record["status"] != "complete" for record in records) else []


def carried_columns(columns: Iterable[str]) -> list[str]:
    """Those of a result's columns that came with the list, and mean nothing to the planner."""
    return [c for c in columns if c not in SETTINGS and c.removeprefix("input_") not in OWN_COLUMNS]


def _differs(column: str, records: Sequence[Record]) -> bool:
    """Whether the rows differ in the column. A type that is the input's says nothing."""
    if column == "out_dtype":  # a formula's names its results
        records = [record for record in records if not record.get("formula")]
    if column in ("update", "out_layout"):  # a formula leaves these empty
        records = [record for record in records if record.get(column) is not None]
    values = set()
    for record in records:
        is_input_type = record.get(column) == (record["dtype"] or "")
        values.add(None if is_input_type else str(record.get(column)))
    return len(values) > 1


def operator_table(batch: Batch) -> TextTable:
    """The whole cost of each kind of ONNX operator. It has no lines for a list."""
    kinds = defaultdict(list)
    for row in batch.rows:
        if row.node_cycles is not None:
            kinds[row.item.extras.get("operator", "")].append(row)
    lines = []
    for kind, rows in kinds.items():
        cycles = sum(row.total_cycles or 0 for row in rows), sum(row.elementwise_cycles or 0 for row in rows)
        figures = len({row.item.node for row in rows}), *cycles, sum(cycles)
        lines.append([printable(kind), *map("{:,}".format, figures)])
    if not batch.elementwise_cycles:
        return ["operator", "nodes", "cycles"], [line[:3] for line in lines]
    return ["operator", "nodes", "reductions", "element-wise (estimate)", "whole (estimate)"], lines


def totals(batch: Batch, with_total: bool = True) -> list[str]:
    """The sentences that sum a batch up. A page gives the total in a place of its own."""
    if not batch.rows:
        return ["No reductions were found."]
    planned = len(batch.rows) - len(batch.unplanned)
    lines = [f"Planned {planned:,} of {counted(len(batch.rows), 'reduction')}."]
    if left_out := batch.nodes_left_out:
        lines.append(f"{counted(left_out, 'node was', 'nodes were')} left out of the total.")
    if planned and with_total:
        lines.append(
            f"Total: {batch.cycles:,} model cycles ({batch.microseconds:,.3f} us); "
            f"the bound is {batch.lower_bound:,}."
        )
    if batch.has_composites:
        lines.append(BOUND_SCOPE)
    if batch.in_turn_cycles != batch.cycles:
        lines.append(f"With nothing planned jointly it would be {batch.in_turn_cycles:,}.")
    if batch.gain is not None:
        lines.append(f"Gain over popops, one reduction at a time: {batch.gain:.2f}x.")
    if batch.elementwise_cycles:
        lines.append(ESTIMATE)
    return lines


def reasons(batch: Batch) -> list[str]:
    """Why rows have no plan, and what the plans warn of. Rows with the same message share a line."""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for row in batch.rows:
        warnings = [f"warning: {warning}" for warning in row.plan.get("warnings", ())]
        for message in warnings if row.error is None else [row.error]:
            names[message][row.name] = None
    lines = []
    for message, named in names.items():
        who = some_names(list(named), most=3)
        lines.append(
            printable(
                message if not who or message.startswith((f"{who}:", f"{who},")) else f"{who}: {message}"
            )
        )
    return lines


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


def sweep_table(sweep: Sweep) -> TextTable:
    """A line per point."""
    records, compared = compared_records(sweep)
    shown = [*sweep.varied, "cycles", *compared, "microseconds", "lower_bound", "gain", "peak_bytes"]
    shown += ["limited_by", "fan_ins"]
    if any(record["limits_hit"] for record in records):
        shown.append("limits_hit")
    if any(point.batch.unplanned and len(point.batch.rows) > 1 for point in sweep.points):
        shown.append("unplanned")
    return text_table(records, shown + _status_column(records))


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


def label(values: Mapping[str, Any], whole: bool = False) -> str:
    """Settings in a few words. Unless they are to be `whole`, a long formula is cut short."""
    texts = {name: cell_text(name, as_cell(value)) for name, value in values.items()}
    texts |= {name: shortened(texts[name]) for name in FORMULA_SETTINGS if name in texts and not whole}
    return printable(", ".join(f"{name} {text}" for name, text in texts.items()))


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
