"""Turns a table of whole numbers into loop nests that produce exactly its rows, in some order.

The innermost loop is found first: the rows are cut into runs, and each run becomes one row of a smaller
table, which holds its first values, its steps and its length. That table is treated in the same way. What
is left at last is one loop. A column that no formula fits is listed, in a table that its loop runs over.
Of all the ways tried, the one that is least to read wins. Tables stand between « and », as in `expressions`.

>>> tile, worker = np.divmod(np.arange(24), 6)
>>> (nest,) = nests({"tile": tile, "at": 100 * worker + tile}, ["tile", "at"])
>>> nest.lines, str(nest.values["at"])
(('for i in range(4):', 'for j in range(6):'), 'i + 100 * j')
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from ...support.tables import Ints, classes
from ..runs import Columns, Runs, alike, candidate_runs, runs_of_equal
from .expressions import Expression, choice, reading_effort, term
from .formulas import formula, pattern

LOOP_VARIABLES = "ijkl"
_CUTS_TRIED = (2, 2, 1)  # ways to cut the rows into runs, for the innermost loop, the next, and so on
_MOST_PARTS = 3  # different sizes that may get a nest each
_STATEMENT = 150  # the effort of reading one more statement, in the units of `reading_effort`
_PLAIN = 2  # times that is little enough to end the search
_PLAIN_LINE = 40  # and so much more for each line of its loops
_LONG_TABLE = 3_000  # characters, from which a table is written only if no other way is shorter
_SAMPLE = 8_192  # values of a long column, which must show a pattern for the rest to be looked at
_PER_LINE = 0.2  # by which each line of a nest makes its tables harder to follow

Values = dict[str, Expression]
Rebuild = Callable[[Values, Expression], Expression]
"""Gives a column's value from the values of the outer loops and the index of the inner one."""


@dataclass(frozen=True)
class Nest:
    """Loop headers and assignments from the outside in, and each column's value inside them."""

    lines: tuple[str, ...]
    values: Values

    @cached_property
    def text(self) -> str:
        """All that it says."""
        return "".join([*self.lines, *map(str, self.values.values())])

    @cached_property
    def effort(self) -> float:
        """How much there is to read."""
        return _STATEMENT + reading_effort(self.text) * (1 + _PER_LINE * len(self.lines) * ("«" in self.text))

    def with_values(self, **values: Expression) -> "Nest":
        """The same with more values, or other ones."""
        return replace(self, values=self.values | values)


def effort(found: list[Nest]) -> float:
    """How much there is to read in all of them."""
    return sum(nest.effort for nest in found)


def easiest(ways: Iterable[list[Nest]]) -> list[Nest]:
    """The way that is least to read, or the first that is so plain that the rest need not be worked out."""
    best: list[Nest] = []
    for way in ways:
        best = min(best or way, way, key=effort)
        if effort(best) <= _STATEMENT * _PLAIN + _PLAIN_LINE * len(best[0].lines) and "«" not in best[0].text:
            break
    return best


def nests(columns: Columns, places: list[str], depth: int = 0, split: bool = True) -> list[Nest]:
    """Nests that together produce each row once.

    `places` name the columns that are addresses, a tile first; the others are sizes. `depth` loops lie
    inside these, and `split` allows rows of different sizes a nest each.
    """
    fixed = {name: Expression(int(c[0])) for name, c in columns.items() if (c == c[0]).all()}
    rows = len(next(iter(columns.values())))
    if len(fixed) == len(columns):
        return [Nest((f"for i in range({rows}):",) if rows > 1 else (), fixed)]
    varying = {name: column for name, column in columns.items() if name not in fixed}
    best = easiest(_ways(varying, [name for name in places if name in varying], depth, split))
    return [nest.with_values(**fixed) for nest in best]


def _ways(columns: Columns, places: list[str], depth: int, split: bool) -> Iterator[list[Nest]]:
    """The ways to loop over all rows together; then, if there are few sizes, over those of each size."""
    yield from _ways_for_all_rows(columns, places, depth, split)
    sizes = [column for name, column in columns.items() if name not in places]
    if split and sizes and classes(*sizes)[1].max() < _MOST_PARTS:
        parts = ({name: column[rows] for name, column in columns.items()} for rows in alike(*sizes))
        yield [nest for part in parts for nest in nests(part, places, depth, split=False)]


def _ways_for_all_rows(columns: Columns, places: list[str], depth: int, split: bool) -> Iterator[list[Nest]]:
    """One loop over the sorted rows, and nests whose innermost loop comes from each promising cut."""
    by_first = runs_of_equal(columns, [*places, *(name for name in columns if name not in places)])
    rows = by_first.values.shape[1]
    in_order = dict(zip(columns, by_first.values, strict=True))
    # The text of a long table takes time, so it is made only if it may be less to read than the best so far.
    least = math.inf
    if flat := _one_loop(in_order, under=_LONG_TABLE):
        least = flat.effort
        if not re.search("%|//", flat.text):  # where one loop takes its index apart, two mostly read better
            yield [flat]
    if depth < len(_CUTS_TRIED) and rows > 3:
        by_key = [by_first] if 1 < len(by_first.starts) <= rows // 2 and depth < 2 else []
        put_off = []
        for runs in chain(by_key, candidate_runs(columns, places, _CUTS_TRIED[depth])):
            if way := _with_inner_loop(list(columns), runs, places, depth, split, under=_LONG_TABLE):
                least = min(least, effort(way))
                yield way
            else:
                put_off.append(runs)
        for runs in put_off if least > _LONG_TABLE else ():
            if way := _with_inner_loop(list(columns), runs, places, depth, split, under=least):
                least = min(least, effort(way))
                yield way
    if not flat and least > _LONG_TABLE:
        flat = _one_loop(in_order, under=least)
    if flat:
        yield [flat]


def _one_loop(columns: Columns, under: float) -> Nest | None:
    """A single loop, unless its table would not be `under` so many characters."""
    values: Values = {}
    listed: Columns = {}
    for name, column in columns.items():
        may_fit = len(column) <= 2 * _SAMPLE or pattern(column[:_SAMPLE], term("i")) is not None
        found = pattern(column, term("i")) if may_fit else None
        if found is None or not _beats_listing(found, len(column)):
            found = _listed(name, column, listed)
            if _characters(listed) >= under:
                return None
        values[name] = found
    if not listed:
        return Nest((f"for i in range({len(column)}):",), values)
    return Nest((_over_table("i", listed, f"«{_entries(listed)}»", values),), values)


def _beats_listing(found: Expression, rows: int) -> bool:
    """Whether a formula reads better than one more column of a table with so many rows."""
    if "«" in str(found):
        return found.effort < rows
    return found.effort <= 6 * rows or [text for _, text in found.terms] == ["i"]


def _listed(name: str, column: Ints, listed: Columns) -> Expression:
    """Adds the column to `listed`, by variable, unless it is a multiple of one there plus a constant."""
    for variable, other in listed.items():
        differs = int((other != other[0]).argmax())
        factor = int(column[differs] - column[0]) // int(other[differs] - other[0])
        rest = column - factor * other
        if (rest == rest[0]).all():
            return term(variable) * factor + int(rest[0])
    variable = re.sub("^tile", "g", name)  # by now it holds the number of a group
    listed[variable] = column
    return term(variable)


def _characters(listed: Columns) -> int:
    """The least characters of a table with these columns: a digit and a comma and a space for each number."""
    return 3 * sum(map(len, listed.values()))


def _entries(listed: Columns) -> list[object]:
    lists = [column.tolist() for column in listed.values()]
    return list(zip(*lists, strict=True) if len(lists) > 1 else lists[0])


def _over_table(index: str, listed: Columns, table: str, values: Values) -> str:
    """The header of a loop over a table's entries, which counts them too if a value needs that."""
    entry = ", ".join(listed)
    if any(index in value.names for value in values.values()):
        return f"for {index}, {f'({entry})' if len(listed) > 1 else entry} in enumerate({table}):"
    return f"for {entry} in {table}:"


def _with_inner_loop(
    names: list[str], runs: Runs, places: list[str], depth: int, split: bool, under: float
) -> list[Nest]:
    """Nests whose innermost loop produces one run. Columns that are uneven within runs are listed by run.

    There are none if that table would not be `under` so many characters.
    """
    mark = str(depth + 1) if depth else ""  # tells this loop's steps from those of the loops inside it
    outer: Columns = {}
    rebuild: dict[str, Rebuild] = {}
    listed: Columns = {}
    from_list: Values = {}
    for name, column in zip(names, runs.values, strict=True):
        if found := _within_runs(name, mark, column, runs):
            outer |= found[0]
            rebuild[name] = found[1]
        else:
            from_list[name] = _listed(name, column, listed)
            if _characters(listed) >= under:
                return []
    if listed:
        entries = _entries(listed)
        bounds = [*runs.starts.tolist(), len(column)]
        table = f"«{[entries[lo:hi] for lo, hi in pairwise(bounds)]}»"
        outer[f"run{mark}"] = np.arange(len(runs.starts))
    if not listed or any(name.endswith(f"_last{mark}") for name in outer):
        outer[f"trips{mark}"] = runs.lengths

    result = []
    for nest in nests(outer, [f"run{mark}", *places], depth + 1, split and not listed):
        letter = LOOP_VARIABLES[len(nest.lines)]
        trips = nest.values.get(f"trips{mark}")
        once = trips == Expression(1) and not listed
        index = Expression(0) if once else term(letter)
        values = from_list | {name: value(nest.values, index) for name, value in rebuild.items()}
        line = f"for {letter} in range({trips}):"
        if listed:
            line = _over_table(letter, listed, f"{table}[{nest.values[f'run{mark}']}]", values)
        result.append(Nest(nest.lines if once else (*nest.lines, line), values))
    return result


def _within_runs(name: str, mark: str, column: Ints, runs: Runs) -> tuple[Columns, Rebuild] | None:
    """What the outer table must hold of a column, and how those values and the inner index give it back."""
    first = column[runs.starts]
    at = runs.position
    step = f"{name}_step{mark}"
    last = f"{name}_last{mark}"
    change = column - runs.spread(first)
    steps = runs.steps(column)
    if (change == runs.spread(steps) * at).all():
        return {name: first, step: steps}, lambda outer, i: outer[name] + outer[step] * i

    longest = runs.lengths.argmax()
    shared = change[runs.starts[longest] :][: runs.lengths[longest]]
    if (change == shared[at]).all() and len(first) > 2:
        return {name: first}, lambda outer, i: outer[name] + formula(shared, i)

    steps = runs.steps(column, short=2)
    even = (change == runs.spread(steps) * at) | (at == runs.spread(runs.lengths - 1))
    if even.all() and runs.lengths.mean() > 3:  # as workers share a job: the last takes what is left
        ends = {name: first, step: steps, last: column[runs.starts + runs.lengths - 1]}
        return ends, lambda outer, i: choice(
            f"{i} < {outer[f'trips{mark}'] - 1}", outer[name] + outer[step] * i, outer[last]
        )
    return None
