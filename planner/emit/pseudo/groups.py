"""Groups the tiles that do the same thing, so that what they do is said once.

The rows have a column `tile`: the tile that runs a vertex, or that receives a transfer. Tiles whose rows are
otherwise equal form a group. A few groups get a loop nest each; many are numbered, and the number becomes a
column like any other. Whichever reads shortest is kept, and that may be no grouping at all.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...support.tables import Ints
from ..runs import Columns, period, ranked, runs_of_equal
from .expressions import Expression, look_up, names_in, reading_effort, term
from .formulas import formula
from .nests import Nest, easiest, nests

_FEW_GROUPS = 4
_MANY_REPEATS = 20  # tiles to a group, from which sends are not also tried without groups
_ASSIGNMENT = 40  # the effort of reading a line that names a value, in the units of `reading_effort`


def grouped_nests(columns: Columns, places: list[str]) -> list[Nest]:
    """Nests that together produce each row once. `places` name the columns that are addresses."""
    if "sender" not in columns:
        return easiest(_ways(columns, places))
    # Senders that are spread over the chip take regular steps once they are counted off.
    senders, rank = ranked(columns["sender"])
    if "«" in str(formula(senders, term("i"))) or not np.diff(senders, 2).any():
        return easiest(_ways(columns, places))
    found = easiest(_ways(columns | {"sender": rank}, places))
    return [_counted_off(nest, "sender", senders) for nest in found]


def _ways(columns: Columns, places: list[str]) -> Iterator[list[Nest]]:
    """The ways to write the rows: group by group, by a period, over all groups, and with no groups."""
    others = [name for name in places if name != "tile"]
    groups, work = _groups(columns)
    if len(groups) <= _FEW_GROUPS:
        yield [
            _on_tiles(nest, tiles)
            for number, tiles in enumerate(groups)
            for nest in nests({name: c[work["tile"] == number] for name, c in work.items()}, others)
        ]
    if len(groups) == 1:
        return
    yield from _periodic(columns, groups, others)
    yield [_on_groups(nest, groups) for nest in nests(work, ["tile", *others])]
    if "sender" in work:
        yield [_on_groups(nest, groups) for nest in _end_to_end(work, others)]
    repeats = len(columns["tile"]) / len(work["tile"])
    if repeats > 1 and (repeats < _MANY_REPEATS or "sender" not in work):
        tiles, rank = ranked(columns["tile"])
        found = nests(columns | {"tile": rank}, places)
        yield [_counted_off(nest, "tile", tiles) for nest in found]


def _groups(columns: Columns) -> tuple[list[Ints], Columns]:
    """Each group's tiles; and the rows of each group's first tile, with the group's number as `tile`."""
    names = ["tile", *(name for name in columns if name != "tile")]
    runs = runs_of_equal({name: columns[name] for name in names}, names)
    found: dict[bytes, list[int]] = {}
    for run, (lo, hi) in enumerate(pairwise([*runs.starts.tolist(), runs.values.shape[1]])):
        found.setdefault(runs.values[1:, lo:hi].tobytes(), []).append(run)
    number = np.full(len(runs.starts), -1)
    number[[group[0] for group in found.values()]] = np.arange(len(found))
    work = dict(zip(names, runs.values, strict=True)) | {"tile": runs.spread(number)}
    groups = [runs.values[0, runs.starts[group]] for group in found.values()]
    is_first = work["tile"] >= 0
    if is_first.all():  # the columns may be long, and need no copy
        return groups, work
    return groups, {name: column[is_first] for name, column in work.items()}


def _periodic(columns: Columns, groups: list[Ints], others: list[str]) -> Iterator[list[Nest]]:
    """Where every so many tiles do the same, but for the last perhaps, only the first so many are listed."""
    group_of = _group_of(groups)
    tile = columns["tile"]
    step = period(group_of[:-1])
    if 1 < step <= len(group_of) // 3:
        stop = len(group_of) - int(group_of[-1] != group_of[-1 - step])
        found = []
        for nest in nests({name: c[tile < step] for name, c in columns.items()}, ["tile", *others]):
            first = nest.values["tile"]
            found.append(_inside(nest, first, (f"for t in range({first}, {stop}, {step}):",)))
        last = {name: column[tile >= stop] for name, column in columns.items()}
        yield found + (nests(last, others) if len(last["tile"]) else [])


def _group_of(groups: list[Ints]) -> Ints:
    """Each tile's group, or -1."""
    tiles = np.concatenate(groups)
    group_of = np.full(tiles.max() + 1, -1)
    group_of[tiles] = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return group_of


def _end_to_end(work: Columns, others: list[str]) -> Iterator[Nest]:
    """Sees the receivers' buffers as one array, for data that fills one receiver and goes on in the next."""
    pitch = int((work["dst"] + work["count"]).max())
    flat = {name: column for name, column in work.items() if name != "tile"}
    for nest in nests(flat | {"dst": work["tile"] * pitch + work["dst"]}, others):
        slot = nest.values["dst"]
        if not str(slot).isidentifier():
            nest = Nest((*nest.lines, f"slot = {slot}"), nest.values)
            slot = term("slot")
        yield nest.with_values(tile=slot // pitch, dst=slot % pitch)


def _counted_off(nest: Nest, name: str, tiles: Ints) -> Nest:
    """The nest in which the value `name`, so far a place in `tiles`, is that tile."""
    place = nest.values[name]
    letter = "s" if name == "sender" else "n"
    value = formula(tiles, place)
    if value.effort > formula(tiles, term(letter)).effort + place.effort + _ASSIGNMENT:
        nest = Nest((*nest.lines, f"{letter} = {place}"), nest.values)
        value = formula(tiles, term(letter))
    return nest.with_values(**{name: value})


def _on_tiles(nest: Nest, tiles: Ints) -> Nest:
    """The nest inside a loop over these tiles."""
    if len(tiles) == 1:
        return nest.with_values(tile=Expression(int(tiles[0])))
    return Nest((f"for t in {_listed(tiles)}:", *nest.lines), nest.values | {"tile": term("t")})


def _on_groups(nest: Nest, groups: list[Ints]) -> Nest:
    """The nest whose `tile` is a group's number, with a loop over that group's tiles."""
    number = nest.values["tile"]
    if not number.terms:
        return _on_tiles(nest, groups[number.constant])
    if all(len(tiles) == 1 for tiles in groups):
        return _counted_off(nest, "tile", np.concatenate(groups))
    return _inside(
        nest, number, min(_member_loops(groups, number), key=lambda lines: reading_effort("".join(lines)))
    )


def _inside(nest: Nest, number: Expression, loop: tuple[str, ...]) -> Nest:
    """The nest with a loop over `t` just inside the lines that `number` depends on."""
    sets = [names_in(re.split(" in | = ", line)[0]) for line in nest.lines]
    at = max((n + 1 for n, names in enumerate(sets) if names & number.names), default=0)
    return Nest((*nest.lines[:at], *loop, *nest.lines[at:]), nest.values | {"tile": term("t")})


def _member_loops(groups: list[Ints], number: Expression) -> Iterator[tuple[str, ...]]:
    """The ways to loop over the tiles of group `number`: from a table, by a range, or with a test."""
    yield (f"for t in {look_up([tiles.tolist() for tiles in groups], number)}:",)
    steps = [np.diff(tiles) for tiles in groups]
    if all((each == each[:1]).all() for each in steps):
        usual = next(int(each[0]) for each in steps if len(each))
        step = np.array([each[0] if len(each) else usual for each in steps])
        first, last = (np.array([tiles[end] for tiles in groups]) for end in (0, -1))
        stop = np.where(last + step > last.max(), last.max(), last) + 1
        limits = [formula(each, number) for each in (first, stop, step)]
        yield (f"for t in {_range(*limits)}:",)
    group_of = _group_of(groups)
    yield f"for t in range({len(group_of)}):", f"if {formula(group_of, term('t'))} == {number}:"


def _listed(tiles: Ints) -> str:
    steps = np.diff(tiles)
    if len(tiles) > 2 and (steps == steps[0]).all():
        return _range(*(Expression(int(each)) for each in (tiles[0], tiles[-1] + 1, steps[0])))
    ways = [f"«{tiles.tolist()}»", f"[{formula(tiles, term('n'))} for n in range({len(tiles)})]"]
    return min(ways, key=reading_effort)


def _range(start: Expression, stop: Expression, step: Expression) -> str:
    if step != Expression(1):
        return f"range({start}, {stop}, {step})"
    return f"range({stop})" if start == Expression(0) else f"range({start}, {stop})"
