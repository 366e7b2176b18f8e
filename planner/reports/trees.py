"""The picture of a reduction tree: a row of tiles for each stage, and the transfers between the rows."""

import numpy as np

from ..analysis.lineage import Level, TooLargeError, Tree
from ..analysis.summary import PlanSummary
from ..support.tables import Ints, highest
from .page import note
from .text import counted, spread

MOST_BOXES = 32
_MOST_LINES = 64
_MOST_WEDGES = 256


def tree_html(plan: PlanSummary) -> str:
    """The tree of one output with its caption, or the reason that there is none."""
    reduction = plan.reduction
    if not reduction.elements:
        return note("There is no tree: the input has no elements.")
    try:
        tree = plan.tree()
    except TooLargeError as error:
        return note(f"The tree is not drawn: {error}.")
    places, rows = places_of(tree), []
    for n, level in enumerate(tree.levels):
        links = links_svg(level, places[n - 1], places[n]) if n else ""
        rows.append(f'<div class="level">{_label(level)}{links}{_boxes(level, places[n])}</div>')
    return f'{note(_caption(plan, tree))}<div class="tree">{"".join(rows)}</div>'


def _caption(plan: PlanSummary, tree: Tree) -> str:
    reduction, root = plan.reduction, int(tree.levels[-1].tiles[0])
    index = ", ".join(map(str, np.unravel_index(tree.output, reduction.out_shape or (1,))))
    which = f"output [{index}]" if reduction.outputs > 1 else "the only output"
    text = f"The schedule's path for {which}, from its {counted(reduction.depth, 'input')} to tile {root}"
    text += f", one of the {tree.copies:,} tiles where it ends." if tree.copies > 1 else "."
    text += " No output has inputs on more tiles." * (reduction.outputs > 1)
    banded = any(len(level.tiles) > MOST_BOXES for level in tree.levels)
    return f"{text} A box is a tile" + f"; a striped band is more than {MOST_BOXES} of them" * banded + "."


def places_of(tree: Tree) -> list[Ints]:
    """Each tile's place in its row: beside those that send to the same tile, so that links do not cross."""
    places = [np.arange(len(tree.levels[-1].tiles))]
    for level, before in zip(tree.levels[:0:-1], tree.levels[-2::-1], strict=True):
        receiver = highest(level.sources, places[0][level.targets], len(before.tiles))
        places.insert(0, np.argsort(np.argsort(receiver, kind="stable")))
    return places


def _label(level: Level) -> str:
    title, verb, noun = (
        (f"stage {level.stage}", "use", "value") if level.stage else ("input", "hold", "element")
    )
    held = spread(level.values, noun)
    text = (
        f"1 tile {verb}s {held}"
        if len(level.tiles) == 1
        else f"{len(level.tiles):,} tiles {verb} {held} each"
    )
    return f'<div class="label"><b>{title}</b> <span>{text}</span></div>'


def _boxes(level: Level, places: Ints) -> str:
    if len(places) > MOST_BOXES:
        return f'<div class="nodes"><div class="band"><span>{len(places):,} tiles</span></div></div>'
    order = np.argsort(places)
    boxes = "".join(
        f'<div title="tile {tile}: {counted(values, "value")}, standing for {counted(inputs, "input")}">'
        f'<span class="node">{tile}</span></div>'
        for tile, values, inputs in zip(
            *(column[order].tolist() for column in (level.tiles, level.values, level.inputs)), strict=True
        )
    )
    return f'<div class="nodes">{boxes}</div>'


def links_svg(level: Level, above: Ints, below: Ints) -> str:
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
    frame = 'viewBox="0 0 1000 1" preserveAspectRatio="none" aria-hidden="true"'
    return f'<svg class="links" {frame}><path class="{kind}" d="{path}"/></svg>'
