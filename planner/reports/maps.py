"""The load and the memory of each tile: a line if they are even, and else a map with a square for each."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from markupsafe import Markup

from ...model.target import Target
from ...vertices.counting import ceil_div
from ..analysis.activity import Activity
from ..support.tables import Ints, Mask, ints, starts
from ..support.wording import counted
from .page import Section, macros
from .text import spread

_SHADES = 5
_MOST_SQUARES = 2048
_MOST_STAGES = 3
_EVEN_SHARE = 0.95  # of the tiles have the darkest shade
_CLOSE = 0.9  # times the largest value
_SLIGHT_SHARE = 0.02  # of the plan's cycles
_MOST_NAMED_RUNS = 4
_TEMPLATE = "reports/maps.html"


@dataclass(frozen=True, eq=False)
class _Load:
    """A value for each tile, with the title, the unit and the hue of its map.

    Differences of up to `slight` are too small to matter to the plan.
    """

    title: str
    values: Ints
    unit: str
    hue: str
    slight: float = 0

    @cached_property
    def is_darkest(self) -> Mask:
        """Which tiles have the shade of the largest value."""
        shades = _shades(self.values)
        return np.asarray(shades == shades.max())

    @property
    def is_even(self) -> bool:
        """Whether a map would be one flat colour, but for a few tiles with less."""
        return bool(self.is_darkest.mean() >= _EVEN_SHARE)

    @property
    def is_drawn(self) -> bool:
        """Whether the tiles differ enough for a map."""
        return not self.is_even and bool(np.ptp(self.values) > self.slight)

    def in_words(self) -> str:
        """A sentence that says whether the tiles differ, and gives their values."""
        values = self.values
        if not values.any():
            return f"There is no {self.title.lower()}."
        if not self.is_even:
            verdict = "is uneven" if self.is_drawn else "differs too little to matter"
            return f"{self.title} {verdict}: {spread(values, self.unit)}."
        usual = values[self.is_darkest]
        verdict = "even" if usual.min() >= _CLOSE * usual.max() else "fairly even"
        text = f"{self.title} is {verdict}: {spread(usual, self.unit)}"
        others = values[~self.is_darkest]
        if len(others):
            text += f", but {spread(others)} on {counted(len(others), 'tile')}"
        return f"{text}."


def _slight_cycles(activity: Activity) -> float:
    return _SLIGHT_SHARE * sum(one.stage.cycles for one in activity.stages)


def load_section(activity: Activity, target: Target) -> Section:
    """Each tile's compute and exchange over the whole plan, which must have a stage."""
    slight = _slight_cycles(activity)
    loads = [
        _Load("Compute", ints(sum(one.computing for one in activity.stages)), "cycle", "compute", slight),
        _Load("Exchange", ints(sum(one.moving for one in activity.stages)), "cycle", "exchange", slight),
    ]
    text = "The cycles that each tile works, without syncs and waiting."
    if target.chips > 1:
        text += f" The chips follow one another, with {counted(target.tiles, 'tile')} each."
    finding = " ".join(load.in_words() for load in loads)
    return Section("Tile load", finding, _maps(text, loads), is_open=True)


def stage_load_section(activity: Activity) -> Section:
    """Each tile's work in the longest of the stages whose load is uneven."""
    slight = _slight_cycles(activity) / len(activity.stages)
    uneven = []
    for one in sorted(activity.stages, key=lambda one: -one.stage.cycles):
        load = _Load(f"Stage {one.number}: {one.stage.action}", one.busy, "cycle", "busy", slight)
        if load.is_drawn:
            uneven.append((one.number, load))
    if not uneven:
        return Section("Load by stage", "No stage is uneven enough to matter.")
    text = "Compute and exchange together"
    text += f", in the {_MOST_STAGES} longest of the uneven stages." if len(uneven) > _MOST_STAGES else "."
    shown = [load for _, load in sorted(uneven[:_MOST_STAGES])]
    finding = f"It is uneven in {len(uneven):,} of {len(activity.stages):,} stages."
    return Section("Load by stage", finding, _maps(text, shown, small=True))


def memory_section(activity: Activity, size: int) -> Section:
    """The most bytes that are live on each tile, which has `size`, with and without its input."""
    temporary = _Load("Temporary memory", activity.temporary_bytes, "byte", "memory")
    peak = _Load("The peak", activity.input_bytes + temporary.values, "byte", "memory")
    most = peak.values.max()
    if not most:
        return Section("Memory", "No tile holds any data.")
    finding = f"{peak.in_words()} Tile {peak.values.argmax()} is fullest, with {most / size:.1%} in use."
    text = f"{temporary.in_words()} It holds received data, partials, results and exchange code."
    return Section("Memory", finding, _maps(text, [peak, temporary]))


def _maps(text: str, loads: Sequence[_Load], small: bool = False) -> Markup:
    """A map of each load that is uneven, under a note. If none is, there is nothing."""
    figures = [tile_map(one.title, one.values, one.unit, one.hue) for one in loads if one.is_drawn]
    if not figures:
        return Markup()
    return Markup(macros(_TEMPLATE).maps(f"{text} {_reading(len(loads[0].values))}", figures, small))


def _shades(values: Ints) -> Ints:
    """Equal steps from 0 to the largest value. Only a value of 0 has shade 0."""
    return ints(ceil_div(values * _SHADES, max(int(values.max()), 1)))


def tile_map(title: str, values: Ints, unit: str, hue: str) -> Markup:
    """A figure of one value per tile. The shades are equal steps from 0 to the largest value."""
    each, columns = _grid(len(values))
    squares = np.maximum.reduceat(values, np.arange(0, len(values), each))
    most, rows = max(int(values.max()), 1), ceil_div(len(squares), columns)
    first = np.flatnonzero(starts(squares, np.arange(len(squares)) // columns)).tolist()
    runs_by_value = defaultdict(list)
    for lo, hi in zip(first, [*first[1:], len(squares)], strict=True):
        runs_by_value[int(squares[lo])].append((lo, hi))
    paths = []
    for value, runs in runs_by_value.items():
        outline = "".join(f"M{lo % columns} {lo // columns}h{hi - lo}v1h{lo - hi}z" for lo, hi in runs)
        amount = f"up to {counted(value, unit)}" if each > 1 else counted(value, unit)
        tiles = _tiles_text([(lo * each, min(hi * each, len(values))) for lo, hi in runs])
        paths.append((outline, ceil_div(value * _SHADES, most), f"{amount}: {tiles}"))
    shades = _shades(values)
    keys = []
    for shade in np.unique(shades).tolist():
        these = values[shades == shade]
        keys.append(
            (f"s{shade}", f"{spread(these, unit) if shade else 'none'} ({counted(len(these), 'tile')})")
        )
    return Markup(macros(_TEMPLATE).tile_map(title, hue, columns, rows, paths, keys))


def _tiles_text(runs: Sequence[tuple[int, int]]) -> str:
    """The first few of these half-open ranges of tiles."""
    named = [f"{lo}" if hi == lo + 1 else f"{lo}–{hi - 1}" for lo, hi in runs[:_MOST_NAMED_RUNS]]
    count = sum(hi - lo for lo, hi in runs)
    if len(named) < len(runs):
        named.append(f"… ({count:,} in all)")
    return f"{'tile' if count == 1 else 'tiles'} {', '.join(named)}"


def _grid(tiles: int) -> tuple[int, int]:
    """Tiles to a square, and squares to a row: a power of two that makes the map wider than it is high."""
    each = ceil_div(tiles, _MOST_SQUARES)
    squares = ceil_div(tiles, each)
    return each, min(squares, max(16, 1 << math.isqrt(2 * squares - 1).bit_length()))


def _reading(tiles: int) -> str:
    each, columns = _grid(tiles)
    square = "one tile" if each == 1 else f"the largest of {each} tiles"
    return (
        f"A square is {square}. Tile 0 is at the top left, and a row has {counted(each * columns, 'tile')}."
    )
