"""Finds a short formula for a sequence of whole numbers, or else writes it as a table.

Each function of `_FORMS` knows one pattern that layouts and plans produce, and gives a formula only if that
yields every value exactly. A few numbers fit some formula by chance, and such a formula would only mislead,
so a pattern has to show several times.

>>> for values in (np.arange(99) * 4 // 3 * 4, [5, 6, 7] * 9, [92] * 15 + [80], [3, 1, 4, 1, 5]):
...     print(formula(np.array(values), term("i")))
4 * ((4 * i) // 3)
i % 3 + 5
(92 if i < 15 else 80)
«[3, 1, 4, 1, 5]»[i]
"""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from ...support.tables import Ints
from ..runs import period
from .expressions import Expression, choice, look_up, term

_SHOWINGS = 3  # times that a pattern must show
_NO_CHANCE = 20  # values that fit a pattern, even if it shows only once


def formula(values: Ints, index: Expression) -> Expression:
    """An expression that is `values[index]` for every index within `values`."""
    if not index.terms:
        return Expression(int(values[index.constant]))
    found = pattern(values, index)
    return look_up(values.tolist(), index) if found is None else found


def pattern(values: Ints, index: Expression, forms: int | None = None) -> Expression | None:
    """The formula from a straight line, or else from the first that fits of the first `forms` forms."""
    steps = values[1:] - values[:-1]
    if not len(steps) or (steps == steps[0]).all():
        return index * int(steps[:1].sum()) + int(values[0])
    return next((found for form in _FORMS[:forms] for found in form(values, steps, index)), None)


def _even_split(values: Ints, steps: Ints, index: Expression) -> Iterator[Expression]:
    """Steps of two sizes, mixed as evenly as can be: the boundaries of an even split, or a remainder."""
    if not (line := _even_mix(steps)):
        return
    rise, offset, run = line
    small = int(steps.min())
    extra = int(np.ptp(steps))
    first = int(values[0])
    least = int(values.min())
    if small * run + extra * rise == 0:
        unit = extra // run
        yield (index * (int(steps[0]) // unit % run) + (first - least) // unit) % run * unit + least
    elif small % extra == 0:
        yield (index * (rise + small // extra * run) + offset) // run * extra + first
    elif (rise, offset) not in ((1, 0), (run - 1, run - 1)):  # those read better as rows and columns
        yield index * small + (index * rise + offset) // run * extra + first


def _even_sizes(values: Ints, steps: Ints, index: Expression) -> Iterator[Expression]:
    """Two values, mixed as evenly as can be: the sizes of the parts of an even split."""
    if line := _even_mix(values):
        rise, offset, run = line
        small = Expression(int(values.min()))
        large = Expression(int(values.max()))
        if rise == run - 1:
            yield choice(f"{index % run} == {offset}", small, large)
        else:
            yield choice(f"{(index * rise + offset) % run} < {run - rise}", small, large)


def _rows_and_columns(values: Ints, steps: Ints, index: Expression) -> Iterator[Expression]:
    """Written in rows of some width, each value is one number for its row plus one for its column."""
    showings = 2 if len(values) >= _NO_CHANCE else _SHOWINGS + 1
    widths = {period(steps), int((steps != steps[0]).argmax()) + 1}
    for width in sorted(width for width in widths if 1 < width <= len(values) // showings):
        rows = values[::width] - values[0]
        columns = values[:width]
        if ((rows[:, None] + columns).ravel()[: len(values)] == values).all():
            # A table reads best with its true values.
            moved = values[0] if pattern(rows, index) is None else 0
            yield formula(rows + moved, index // width) + formula(columns - moved, index % width)


def _ragged_edge(values: Ints, steps: Ints, index: Expression) -> Iterator[Expression]:
    """One pattern, and then a straight line; or the other way round."""
    forms = _FORMS.index(_ragged_edge)
    cuts = (
        len(steps),
        len(steps) - int((steps != steps[-1])[::-1].argmax()),
        int((steps != steps[0]).argmax()) + 1,
        1,
    )
    for cut in dict.fromkeys(cuts) if len(steps) > _SHOWINGS else ():
        if min(cut, len(values) - cut) in (2, 3):
            continue  # so few make a line by chance
        head = pattern(values[:cut], index, forms)
        if head is not None and (tail := pattern(values[cut:], index - cut, forms)) is not None:
            yield choice(f"{index} < {cut}", head, tail)


def _exceptions(values: Ints, steps: Ints, index: Expression) -> Iterator[Expression]:
    """One value nearly everywhere."""
    usual = int(np.partition(values, len(values) // 2)[len(values) // 2])
    others = np.flatnonzero(values != usual)
    if len(values) >= max(_NO_CHANCE, 8 * len(others)):
        table = dict(zip(others.tolist(), values[others].tolist(), strict=True))
        yield term(f"«{table}».get({index}, {usual})")


_FORMS = (_even_split, _even_sizes, _rows_and_columns, _ragged_edge, _exceptions)


def _even_mix(values: Ints) -> tuple[int, int, int] | None:
    """If there are just two values, the line that counts the larger ones before each place."""
    small = values == values.min()
    large = values == values.max()
    if min(np.count_nonzero(small), np.count_nonzero(large)) < _SHOWINGS or not (small | large).all():
        return None
    line = _line(np.append(0, np.cumsum(large)))
    return line if line and len(values) >= min(_SHOWINGS * line[2] - 1, _NO_CHANCE) else None


def _line(heights: Ints) -> tuple[int, int, int] | None:
    """The least (rise, offset, run) with `heights[i] == (rise * i + offset) // run`, if there is one.

    Each slope that fails does so between two points, and those narrow the range of slopes that are left.
    """
    at = np.arange(len(heights))
    low = Fraction(0)
    high = Fraction(1)
    while low < high:
        slope = _simplest(low, high)
        error = heights * slope.denominator - at * slope.numerator
        above = int(error.argmax())
        below = int(error.argmin())
        if error[above] - error[below] < slope.denominator:
            return slope.numerator, int(error[above]), slope.denominator
        bound = Fraction(int(heights[above] - heights[below]) - 1, above - below)
        low, high = (bound, high) if above > below else (low, bound)
    return None


def _simplest(low: Fraction, high: Fraction) -> Fraction:
    """The fraction with the least denominator strictly between the two."""
    whole = math.floor(low)
    if whole + 1 < high:
        return Fraction(whole + 1)
    if low == whole:
        return whole + Fraction(1, math.floor(1 / (high - whole)) + 1)
    return whole + 1 / _simplest(1 / (high - whole), 1 / (low - whole))
