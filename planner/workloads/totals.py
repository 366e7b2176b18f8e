"""Tells the rows that sum a list up, such as totals, subtotals and averages, from its problems."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from statistics import fmean, median
from typing import Any

from ..settings.cells import is_blank, real_cell, whole_cell

_TOTAL = re.compile(r"\W*(grand|sub)?[ _-]?(totals?|totale|gesamt|gesamtsumme|summe|σ|∑|合计|合計)\W*")
_PHRASE_WITH_TOTAL = re.compile(r"[^.]*\b(sub)?totals?\b[^.]*")
_STATISTIC = re.compile(r"\W*(sum|all|overall|average|avg|mean|median|min|minimum|max|maximum)\W*")
_NO_NUMBER = re.compile(r"[A-DF-Za-df-z]")
_FIGURES = ("cycles", "count")
_ROUNDING = 0.005


class Totals:
    """Is shown the rows of a list in order.

    A row that sums others up has at most a label, and otherwise numbers in the columns that are read. A bare
    `Total` is enough unless the row poses a whole problem. A label such as `mean` or `total loss` may well be
    a name, and no label at all an oversight, so these need more: that the row describes nothing, or has a
    figure that sums up those above it.
    """

    def __init__(self) -> None:
        self._figures: list[float] = []
        self._section = 0  # where the figures after the last total start
        self._named = False

    def is_total(self, names: Sequence[str | None], cells: Sequence[Any], has_fault: bool) -> bool:
        """Whether the next row sums up others. `names` has the column of each cell that is read."""
        filled = [(name, cell) for name, cell in zip(names, cells, strict=True) if not is_blank(cell)]
        texts = (cell for name, cell in filled if isinstance(cell, str))
        label = next((text for text in texts if _number(text) is None), "")
        numbers = {
            name: _number(cell)
            for name, cell in filled
            if name not in (None, "name") and not (isinstance(cell, str) and cell == label)
        }
        figure = next((numbers[name] for name in _FIGURES if name in numbers), None)
        is_setting = any(name in ("op", "axes") and cell is label for name, cell in filled)
        if None not in numbers.values():
            may_be_a_problem = has_fault or is_setting or "axes" in numbers
            if self._sums_up(label.lower(), numbers, figure, may_be_a_problem):
                self._section = len(self._figures)
                return True
        self._named = bool(label)
        if figure is not None:
            self._figures.append(figure)
        return False

    def _sums_up(
        self, label: str, given: Collection[str | None], figure: float | None, may_be_a_problem: bool
    ) -> bool:
        if _TOTAL.fullmatch(label):
            return not ("shape" in given and "axes" in given) or self._matches(figure, [sum])
        if "shape" in given:
            return False
        is_measurement = any(name in given for name in ("schedule", "messages", "bytes"))
        if _PHRASE_WITH_TOTAL.fullmatch(label):
            return not is_measurement or self._matches(figure, [sum])
        if may_be_a_problem:
            return False
        if _STATISTIC.fullmatch(label):
            return not is_measurement or self._matches(figure, [sum, fmean, median, min, max])
        return not label and self._named and self._matches(figure, [sum])

    def _matches(self, figure: float | None, statistics: Sequence[Callable[[list[float]], float]]) -> bool:
        """Whether the figure is a statistic of all those above, or of those since the last total."""
        return figure is not None and any(
            math.isclose(figure, statistic(above), rel_tol=_ROUNDING)
            for above in (self._figures, self._figures[self._section :])
            if len(above) > 1
            for statistic in statistics
        )


def _number(cell: object) -> float | None:
    if isinstance(cell, str) and _NO_NUMBER.search(cell):  # most cells, and much quicker than reading them
        return None
    for read in whole_cell, real_cell:
        with suppress(ValueError, OverflowError):
            value = read(cell)
            if isinstance(value, int | float) and not isinstance(value, bool):
                return float(value)
    return None
