"""A batch or a sweep as one page that needs no other file. Each opens with its answer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from markupsafe import Markup

from ...model.target import PRESETS, TARGET_FIELDS, Target
from ..reports.bars import split_bar
from ..reports.page import macros, page
from ..reports.steps import stage_table
from ..reports.tables import Table, numeric
from ..settings.formulas import FORMULA_SETTINGS
from ..support.wording import counted
from .advice import MOST_SHOWN, Advice
from .batch_text import operator_table, reasons, totals
from .dearest import dearest_rows
from .extras import has_extra
from .plots import plot
from .points import Point, Sweep, baseline_of
from .results import Batch
from .rows import Row
from .sweep_text import compared_records, sweep_answers, sweep_reasons
from .tables import Record, TextTable, carried_columns, cell_text, label, text_table
from .words import one_line, printable, some_names

_TEMPLATE = "workloads/pages.html"
_MOST_NAMED = 4  # targets or problems
_MOST_SETTINGS = 2  # that have a column each
_FACTS = ("lower_bound", "gain", "joint_cycles", "elementwise_cycles", "peak_bytes", "limits_hit", "status")


@dataclass(frozen=True)
class _RowLine:
    """A row of a batch, and what opening it shows."""

    row: Row
    name: str
    stages: Table
    facts: list[tuple[str, str]]


@dataclass(frozen=True)
class _PointLine:
    """A line of a sweep's table."""

    cells: list[str]
    is_baseline: bool
    cycles: int | None
    parts: dict[str, int]


def batch_page(batch: Batch, title: str, advice: Advice | None = None) -> str:
    """The total and its target, where the cycles go, the advice if there is any, and every row."""
    dearest = dearest_rows(batch.rows)[:MOST_SHOWN]
    body = macros(_TEMPLATE).batch(
        batch=batch,
        whole=split_bar(batch.parts),
        totals=totals(batch, for_page=True),
        targets=_target_names(batch.rows),
        advice=advice,
        remarks=[printable(line) for line in (*reasons(batch), *batch.notes)],
        dearest=[(some_names(one.rows), one) for one in dearest],
        operators=operator_table(batch),
        lines=[_row_line(row) for row in batch.rows],
    )
    return page(printable(title), body)


def sweep_page(sweep: Sweep, title: str) -> str:
    """The quickest points against their baselines, the plot, and every point."""
    fixed = {name: value for name, value in sweep.points[0].values.items() if name not in sweep.changing}
    header, rows = _narrow_table(sweep)
    baselines = [baseline_of(points) for points in sweep.comparisons]
    has_plan = any(point.cycles is not None for point in sweep.points)
    body = macros(_TEMPLATE).sweep(
        answers=sweep_answers(sweep) if has_plan else ["No point has a plan."],
        problems=_problem_names(baselines),
        targets=_target_names(row for baseline in baselines for row in baseline.batch.rows),
        fixed=label(fixed),
        picture=_picture(sweep) if has_plan and has_extra("plot") else None,
        remarks=[printable(line) for line in (*sweep_reasons(sweep), *sweep.notes)],
        header=header,
        is_numeric=[numeric(column) for column in zip(*rows, strict=True)],
        points=[
            _PointLine(cells, point is baseline, point.cycles, point.batch.parts)
            for cells, point, baseline in zip(rows, sweep.points, sweep.baselines, strict=True)
        ],
    )
    return page(printable(title), body)


def _narrow_table(sweep: Sweep) -> TextTable:
    """The points in few enough columns for a page: many settings share one, and so do the remarks."""
    are_many = len(sweep.changing) > _MOST_SETTINGS
    records, compared = compared_records(sweep)
    for record, point in zip(records, sweep.points, strict=True):
        record["settings"] = label({name: point.values[name] for name in sweep.changing})
        record["remarks"] = "; ".join(_remarks(record))
    columns = ["settings"] if are_many else [*sweep.changing]
    columns += ["cycles", *compared, "microseconds", "lower_bound", "gain", "peak_bytes", "fan_ins"]
    if any(record["remarks"] for record in records):
        columns.append("remarks")
    return text_table(records, columns)


def _remarks(record: Record) -> Iterator[str]:
    if record["cycles"] is not None and record["unplanned"]:
        yield f"leaves out {counted(record['unplanned'], 'row')}"
    elif record["status"] != "complete":
        yield record["status"]
    if record["limits_hit"]:
        yield f"limits hit: {', '.join(record['limits_hit'])}"


def target_name(target: Target) -> str:
    """The nearest preset, its size, and every field in which the target differs from it.

    >>> target_name(Target.preset("mk1", tiles=64, sync_cycles=50))
    'mk1 with 64 tiles, sync_cycles 50'
    """

    def differences(name: str) -> dict[str, object]:
        preset = Target.preset(name)
        fields = [field for field in TARGET_FIELDS if field not in ("tiles", "chips")]
        return {
            field: getattr(target, field)
            for field in fields
            if getattr(target, field) != getattr(preset, field)
        }

    nearest = min(PRESETS, key=lambda name: len(differences(name)))
    size = counted(target.tiles, "tile")
    if target.chips > 1:
        size = f"{target.chips} chips of {size}"
    phrases = [
        f"{nearest} with {size}",
        label(differences(nearest)),
        "own vertices" if target.vertices else "",
    ]
    return ", ".join(filter(None, phrases))


def _target_names(rows: Iterable[Row]) -> list[str]:
    targets = dict.fromkeys(row.problem.target for row in rows if row.problem)
    return _first_names([target_name(target) for target in targets])


def _problem_names(points: Iterable[Point]) -> list[str]:
    """What those of the points compute that have a single row. A longer list or a model is in the title."""
    rows = [point.batch.rows[0] for point in points if len(point.batch.rows) == 1]
    return _first_names(list(dict.fromkeys(row.description for row in rows if row.problem)))


def _first_names(names: list[str]) -> list[str]:
    if len(names) <= _MOST_NAMED:
        return names
    return [*names[:_MOST_NAMED], f"and {len(names) - _MOST_NAMED:,} more"]


def _row_line(row: Row) -> _RowLine:
    return _RowLine(row, printable(row.name), stage_table(row.stages), _facts(row))


def _facts(row: Row) -> list[tuple[str, str]]:
    """The row's cells that its line leaves out. A formula is given whole."""
    record = row.to_record()
    facts = [(name, printable(one_line(cell_text(name, record.get(name))))) for name in FORMULA_SETTINGS]
    if row.problem:
        facts.append(("target", target_name(row.problem.target)))
        facts.append(
            ("constraints", label({name: record[name] for name in row.problem.constraints.to_dict()}))
        )
    columns = ["layout", "out_layout", "strategy", "method", *_FACTS, *carried_columns(record)]
    record |= {"method": row.plan.get("method"), "elementwise_cycles": row.elementwise_cycles or None}
    header, (cells,) = text_table([record], [column for column in columns if record.get(column) is not None])
    facts += zip(header, cells, strict=True)
    return [(name, text) for name, text in facts if text]


def _picture(sweep: Sweep) -> Markup:
    """The plot as an element of a page. matplotlib has escaped its text."""
    svg = plot(sweep, "svg").decode()
    return Markup(svg[svg.index("<svg") :])
