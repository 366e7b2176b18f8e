"""Maps of the chip: a square for each tile, shaded by its load or its memory."""

import math

import numpy as np
from markupsafe import Markup

from ...model.target import Target
from ...vertices.counting import ceil_div
from ..analysis.activity import Activity
from ..support.tables import Ints, ints, starts
from .page import macros, note
from .text import counted, spread

_SHADES = 5
_MOST_SQUARES = 2048
_MOST_STAGES = 6
_TEMPLATE = "reports/maps.html"


def load_maps(activity: Activity, target: Target) -> Markup:
    """Each tile's compute and exchange over the whole plan, and its work in each of the first stages."""
    stages = activity.stages
    if not stages:
        return note("No tile has any work.")
    computing, moving = ints(sum(one.computing for one in stages)), ints(sum(one.moving for one in stages))
    whole = [
        tile_map("Compute", computing, "cycle", "compute"),
        tile_map("Exchange", moving, "cycle", "exchange"),
    ]
    text = f"The cycles that each tile works, without syncs and waiting. {_reading(len(moving))}"
    if target.chips > 1:
        text += f" The chips follow one another, with {counted(target.tiles, 'tile')} each."
    markup = Markup(macros(_TEMPLATE).maps(text, whole))
    if len(stages) > 1:
        shown = stages[:_MOST_STAGES]
        which = "each stage" if shown == stages else f"the first {len(shown)} of {len(stages):,} stages"
        each = [
            tile_map(f"Stage {one.number}: {one.stage.action}", one.busy, "cycle", "busy") for one in shown
        ]
        markup += macros(_TEMPLATE).maps(f"Compute and exchange together, in {which}.", each, small=True)
    return markup


def memory_maps(activity: Activity, size: int) -> Markup:
    """The most bytes that are live on each tile, which has `size`, with and without its input."""
    temporary = activity.temporary_bytes
    peak = activity.input_bytes + temporary
    if not peak.any():
        return note("No tile holds any data.")
    text = (
        f"The fullest is tile {peak.argmax()}, with {peak.max():,} of its {size:,} bytes "
        f"({peak.max() / size:.2%}). "
        "Temporaries are everything but the input: received data, partials, results and exchange code."
    )
    maps = [tile_map("Peak", peak, "byte", "memory"), tile_map("Temporaries", temporary, "byte", "memory")]
    return Markup(macros(_TEMPLATE).maps(text, maps))


def tile_map(title: str, values: Ints, unit: str, hue: str) -> Markup:
    """A figure of one value per tile. The shades are equal steps from 0 to the largest value."""
    each, columns = _grid(len(values))
    squares = np.maximum.reduceat(values, np.arange(0, len(values), each))
    most, rows = max(int(values.max()), 1), ceil_div(len(squares), columns)
    first = np.flatnonzero(starts(squares, np.arange(len(squares)) // columns)).tolist()
    runs = []
    for lo, hi in zip(first, [*first[1:], len(squares)], strict=True):
        value, last = int(squares[lo]), min(hi * each, len(values)) - 1
        tiles = f"tile {last}" if last == lo * each else f"tiles {lo * each}–{last}"
        amount = f"up to {counted(value, unit)}" if each > 1 else counted(value, unit)
        runs.append((lo, hi - lo, ceil_div(value * _SHADES, most), f"{tiles}: {amount}"))
    shades = ceil_div(values * _SHADES, most)
    keys = []
    for shade in np.unique(shades).tolist():
        these = values[shades == shade]
        keys.append(
            (f"s{shade}", f"{spread(these, unit) if shade else 'none'} ({counted(len(these), 'tile')})")
        )
    return Markup(macros(_TEMPLATE).tile_map(title, hue, columns, rows, runs, keys))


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
