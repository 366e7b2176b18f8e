"""The picture of a reduction tree: a row of tiles for each stage, and the transfers between the rows."""

from typing import Any

import numpy as np
from markupsafe import Markup

from ..analysis.lineage import Level, Tree
from ..analysis.origins import TooLargeError
from ..analysis.summary import PlanSummary
from ..problem.reduction import Reduction
from ..support.tables import Ints, highest
from ..support.wording import counted
from .page import Section, macros, note
from .text import spread

_MOST_BOXES = 32
_MOST_LINES = 64
_MOST_ROWS = 8
_MOST_OPEN_ROWS = 5
_MOST_COUNTS = 12
_TITLE = "Reduction tree"
_TEMPLATE = "reports/trees.html"


def tree_section(plan: PlanSummary) -> Section:
    """The tree of one output as far as it can be read, or the reason that there is none."""
    if isinstance(plan.reduction, Reduction) and not plan.reduction.elements:
        return Section(_TITLE, "There is none: the input has no elements.")
    if not any(stage.exchange for stage in plan.stages):
        return Section(_TITLE, "There is none: no value leaves its tile.")
    try:
        tree = plan.tree()
    except TooLargeError as error:
        return Section(_TITLE, f"It is not drawn: {error}.")
    finding = _path_in_words(tree)
    first = _first_readable(tree)
    if all(len(level.tiles) == 1 for level in tree.levels[first:]):
        return Section(_TITLE, finding)
    places = places_of(tree)
    rows = []
    for n, level in enumerate(tree.levels[first:], first):
        links = links_svg(level, places[n - 1], places[n]) if n > first else ""
        boxes = _boxes(level, places[n]) if len(level.tiles) <= _MOST_BOXES else None
        rows.append((*_label(level), links, len(level.tiles), boxes))
    body = note(_caption(plan, tree, first)) + macros(_TEMPLATE).tree(rows)
    return Section(_TITLE, finding, body, is_open=len(rows) <= _MOST_OPEN_ROWS)


def _first_readable(tree: Tree) -> int:
    """Where the picture begins. It ends at the root, and goes back until a row has too many tiles to draw."""
    last = len(tree.levels) - 1
    earliest = max(0, last - _MOST_ROWS + 1)
    crowded = [n for n in range(earliest, last) if len(tree.levels[n].tiles) > _MOST_BOXES]
    return max(crowded, default=earliest)


def _path_in_words(tree: Tree) -> str:
    inputs = counted(int(tree.levels[0].inputs.sum()), "input")
    counts = [f"{len(level.tiles):,}" for level in tree.levels]
    if len(counts) > _MOST_COUNTS:
        counts[_MOST_COUNTS // 2 : -_MOST_COUNTS // 2] = ["…"]
    if len(counts) == 1:
        return f"The path of {tree.name}, from its {inputs}, stays on one tile."
    return f"Tiles on the path of {tree.name}, from its {inputs}: {' → '.join(counts)}."


def _caption(plan: PlanSummary, tree: Tree, first: int) -> str:
    sentences = ["A box is a tile."]
    if len(tree.levels[first].tiles) > _MOST_BOXES:
        sentences.append(f"The striped band is more than {_MOST_BOXES} of them.")
    if first:
        sentences.append(f"The rows before stage {tree.levels[first].stage} are left out.")
    if tree.copies > 1:
        sentences.append(f"The output ends on {tree.copies:,} tiles, of which this is one.")
    if isinstance(plan.reduction, Reduction) and plan.reduction.outputs > 1:
        sentences.append("No output has inputs on more tiles.")
    return " ".join(sentences)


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
    """The number and the values of each tile, from left to right."""
    return np.column_stack([level.tiles, level.values])[np.argsort(places)].tolist()


def links_svg(level: Level, above: Ints, below: Ints) -> Markup:
    """A line for each link, or if they are many, a wedge for each receiver."""
    top, bottom = above[level.sources], below[level.targets]
    wide, narrow = 1000 / len(above), 1000 / len(below)
    if len(top) <= _MOST_LINES:
        ends = zip((top + 0.5) * wide, (bottom + 0.5) * narrow, strict=True)
        kind, path = "lines", "".join(f"M{a:.1f} 0L{b:.1f} 1" for a, b in ends)
    else:
        left = (len(above) - highest(bottom, len(above) - top, len(below))) * wide
        right = highest(bottom, top + 1, len(below)) * wide
        corners = enumerate(zip(left, right, strict=True))
        kind = "wedges"
        path = "".join(f"M{a:.1f} 0H{b:.1f}L{(n + 0.5) * narrow:.1f} 1z" for n, (a, b) in corners)
    return Markup(macros(_TEMPLATE).links(kind, path))
