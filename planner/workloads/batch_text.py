"""A batch in tables and sentences: what the terminal shows, and its page reuses."""

from collections import defaultdict
from collections.abc import Sequence

from ..reports.tables import table
from ..settings.formulas import FORMULA_SETTINGS
from ..settings.table import SETTINGS
from ..support.wording import counted
from .results import Batch
from .rows import Row
from .tables import Record, TextTable, carried_columns, status_column, text_table
from .words import paragraphs, printable, some_names

_ESTIMATE = "Element-wise cycles are an estimate: they lie outside the schedules, and are not in the total."
BOUND_SCOPE = (
    "A composite's bound holds only for schedules that follow one of its usual formulas. "
    "A formula's holds for its own steps."
)
_REDUCTION_COLUMNS = ("op", "dtype", "shape", "axes")


def batch_text(batch: Batch) -> str:
    """The table, the totals, and the reasons for rows without a plan."""
    tables = [table(header, rows) for header, rows in (_batch_table(batch), operator_table(batch)) if rows]
    return paragraphs([*tables, "\n".join(totals(batch)), "\n".join(reasons(batch))])


def _batch_table(batch: Batch) -> TextTable:
    """A line per row, without the columns that say nothing."""
    records = [_record_to_show(row) for row in batch.rows]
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
    if any(record["joint_cycles"] for record in records):
        shown.append("joint_cycles")
    shown.append("share")
    if any(record["elementwise_cycles"] for record in records):
        shown.append("elementwise_cycles")
    return text_table(records, shown + status_column(records) + carried_columns(columns))


def _record_to_show(row: Row) -> Record:
    """The table leaves scales out, so a mean keeps the name that the list gave it, and is not called add."""
    record = row.to_record()
    given = row.item.settings.get("op")
    if record["scale"] is not None and isinstance(given, str):
        record["op"] = given
    return record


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


def totals(batch: Batch, for_page: bool = False) -> list[str]:
    """The sentences that sum a batch up. A page has places of its own for the total and the bound's scope."""
    if not batch.rows:
        return ["No reductions were found."]
    planned = len(batch.rows) - len(batch.unplanned)
    lines = [f"Planned {planned:,} of {counted(len(batch.rows), 'reduction')}."]
    if left_out := batch.nodes_left_out:
        lines.append(f"{counted(left_out, 'node was', 'nodes were')} left out of the total.")
    if planned and not for_page:
        lines.append(
            f"Total: {batch.cycles:,} model cycles ({batch.microseconds:,.3f} us); "
            f"the bound is {batch.lower_bound:,}."
        )
    if batch.has_composites and not for_page:
        lines.append(BOUND_SCOPE)
    if batch.in_turn_cycles != batch.cycles:
        lines.append(f"With nothing planned jointly it would be {batch.in_turn_cycles:,}.")
    if batch.gain is not None:
        lines.append(f"Gain over popops, one reduction at a time: {batch.gain:.2f}x.")
    if batch.elementwise_cycles:
        lines.append(_ESTIMATE)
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
        needs_names = who and not message.startswith((f"{who}:", f"{who},"))
        lines.append(printable(f"{who}: {message}" if needs_names else message))
    return lines
