"""The picture of a reduction tree: a row of tiles for each stage, and the transfers between the rows."""

from typing import Any

import numpy as np
from markupsafe import Markup

from ..analysis.lineage import Level, TooLargeError, Tree
from ..analysis.summary import PlanSummary
from ..problem.reduction import Reduction
from ..support.tables import Ints, highest
from .page import macros, note
from .text import counted, spread

MOST_BOXES = 32
_MOST_LINES = 64
_MOST_WEDGES = 256
_TEMPLATE = "reports/trees.html"


def tree_html(plan: PlanSummary) -> Markup:
    """The tree of one output with its caption, or the reason that there is none."""
    if isinstance(plan.reduction, Reduction) and not plan.reduction.elements:
        return note("There is no tree: the input has no elements.")
    try:
        tree = plan.tree()
    except TooLargeError as error:
        return note(f"The tree is not drawn: {error}.")
    places = places_of(tree)
    rows = []
    for n, level in enumerate(tree.levels):
        links = links_svg(level, places[n - 1], places[n]) if n else ""
        boxes = _boxes(level, places[n]) if len(level.tiles) <= MOST_BOXES else None
        rows.append((*_label(level), links, len(level.tiles), boxes))
    return note(_caption(plan, tree)) + Markup(macros(_TEMPLATE).tree(rows))


def _caption(plan: PlanSummary, tree: Tree) -> str:
    reduction, root = plan.reduction, int(tree.levels[-1].tiles[0])
    inputs = int(tree.levels[0].inputs.sum())
    text = f"The schedule's path for {tree.name}, from its {counted(inputs, 'input')} to tile {root}"
    text += f", one of the {tree.copies:,} tiles where it ends." if tree.copies > 1 else "."
    if isinstance(reduction, Reduction) and reduction.outputs > 1:
        text += " No output has inputs on more tiles."
    if any(len(level.tiles) > MOST_BOXES for level in tree.levels):
        return f"{text} A box is a tile; a striped band is more than {MOST_BOXES} of them."
    return f"{text} A box is a tile."


def places_of(tree: Tree) -> list[Ints]:
    """Each tile's place in its row: beside those that send to the same tile, so that links do not cross."""
    places = [np.arange(len(tree.levels[-1].tiles))]
    for level, before in zip(tree.levels[:0:-1], tree.levels[-2::-1], strict=True):
        receiver = highest(level.sources, places[0][level.targets], len(before.tiles))
        places.insert(0, np.argsort(np.argsort(receiver, kind="stable")))
    return places


def _label(level: Level) -> tuple[str, str]:
    """A row's title, and what its tiles have."""
    title, verb, noun = (
        (f"stage {level.stage}", "use", "value") if level.stage else ("input", "hold", "element")
    )
    held = spread(level.values, noun)
    if len(level.tiles) == 1:
        return title, f"1 tile {verb}s {held}"
    return title, f"{len(level.tiles):,} tiles {verb} {held} each"


def _boxes(level: Level, places: Ints) -> Any:
    """The number, the values and the inputs of each tile, from left to right."""
    return np.column_stack([level.tiles, level.values, level.inputs])[np.argsort(places)].tolist()


def links_svg(level: Level, above: Ints, below: Ints) -> Markup:
    """A line for each link; if they are many, a wedge for each receiver; if those are many too, a sheet."""
    top, bottom = above[level.sources], below[level.targets]
    wide, narrow = 1000 / len(above), 1000 / len(below)
    if len(top) <= _MOST_LINES:
        ends = zip((top + 0.5) * wide, (bottom + 0.5) * narrow, strict=True)
        kind, path = "lines", "".join(f"M{a:.1f} 0L{b:.1f} 1" for a, b in ends)
    elif len(below) <= _MOST_WEDGES:
        left = (len(above) - highest(bottom, len(above) - top, len(below))) * wide
        right = highest(bottom, top + 1, len(below)) * wide
        corners = enumerate(zip(left, right, strict=True))
        kind = "wedges"
        path = "".join(f"M{a:.1f} 0H{b:.1f}L{(n + 0.5) * narrow:.1f} 1z" for n, (a, b) in corners)
    else:
        kind, path = "wedges", "M0 0H1000V1H0z"
    return Markup(macros(_TEMPLATE).links(kind, path))
