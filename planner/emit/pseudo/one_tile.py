"""One tile's share of a schedule, as a call on plain numbers for each transfer and vertex."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...schedules.data import ScheduleData
from ...schedules.steps import Compute, Exchange
from ...support.tables import Ints
from ..runs import Columns
from .expressions import Expression
from .names import Names
from .nests import Nest
from .statements import (
    Statement,
    Wording,
    call_statements,
    calls_of,
    input_statements,
    output_statements,
    sends,
)


def starts_on(tile: int, schedule: ScheduleData, names: Names) -> Iterator[Statement]:
    """The ranges of the inputs that start on the tile."""
    return input_statements(schedule, _wording(tile, names))


def ends_on(tile: int, schedule: ScheduleData, names: Names) -> Iterator[Statement]:
    """The ranges of the results that end on the tile."""
    return output_statements(schedule, _wording(tile, names))


def step_on(
    tile: int, step: Exchange | Compute, schedule: ScheduleData, names: Names, padding: Ints
) -> Iterator[Statement]:
    """What the tile sends and then what it receives; or its vertices, worker by worker and in their order."""
    wording = Wording(names, _row_by_row)
    if isinstance(step, Exchange):
        moves = step.transfers
        rows = np.flatnonzero((moves["src_tile"] == tile) | (moves["dst_tile"] == tile))
        own = moves[rows]
        is_received = own["src_tile"] != tile
        places = (
            np.where(is_received, own["dst_at"], own["src_at"]),
            np.where(is_received, own["dst"], own["src"]),
        )
        for row in rows[np.lexsort((own["dst_tile"], *places, is_received))]:
            yield _marked(sends(moves[[row]], wording), int(padding[row]))
        return
    calls = calls_of(step, schedule)
    rows = np.flatnonzero(calls["tile"] == tile)
    for row in rows[np.lexsort((calls["row"][rows], calls["worker"][rows]))]:
        (statement,) = call_statements({key: column[[row]] for key, column in calls.items()}, wording)
        yield _marked(statement, int(padding[calls["row"][row]]))


def _marked(statement: Statement, padding: int) -> Statement:
    return replace(statement, remark=f"{padding:,} of padding") if padding else statement


def _wording(tile: int, names: Names) -> Wording:
    def own_rows(columns: Columns, places: list[str]) -> list[Nest]:
        return _row_by_row(
            {name: column[columns["tile"] == tile] for name, column in columns.items()}, places
        )

    return Wording(names, own_rows)


def _row_by_row(columns: Columns, places: list[str]) -> list[Nest]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [Nest((), dict(zip(columns, map(Expression, row), strict=True))) for row in rows]
