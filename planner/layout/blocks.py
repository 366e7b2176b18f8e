"""The layout `blocks`, which names what the planner chooses when the layout is free."""

from dataclasses import dataclass, replace

import numpy as np

from ...vertices.counting import ceil_div
from ..problem.constraints import format_tiles, parse_tiles
from ..problem.reduction import Reduction
from ..problem.shape_text import parse_ints
from ..support.limits import MAX_ELEMENTS
from ..support.tables import ints
from .grids import parse_settings, tiles_of_blocks
from .layouts import Layout, from_blocks, regular_blocks
from .ranges import Ranges


@dataclass(frozen=True)
class Blocks:
    """Each tile has `rows` inputs of `width` outputs, whichever axes those lie along.

    A tile stores its outputs in panels of `panel`, each row by row. Outputs that fill no panel are stored
    row by row too, or if `turned` one after another. `tiles` gives the tile of each block, those with the
    same outputs first. A `width` of 0 puts all the inputs of each output on a tile where it must end.

    >>> str(Blocks.parse("blocks:96,8:panel=4:tiles=0-3"))
    'blocks:96,8:panel=4'
    """

    rows: int
    width: int
    panel: int = 1
    turned: bool = False
    tiles: tuple[int, ...] | None = None

    @classmethod
    def parse(cls, text: str) -> "Blocks":
        """Reads `blocks:ROWS,WIDTH[:panel=N][:turned=true][:tiles=TILES]`."""
        sizes, _, rest = text.removeprefix("blocks:").partition(":")
        settings = parse_settings("blocks", rest, ["panel", "turned", "tiles"])
        block = parse_ints("the sizes of blocks", sizes)
        if len(block) != 2 or block[0] < 1 or block[1] < 0 or max(block) > MAX_ELEMENTS:
            raise ValueError(f"layout {text} needs a tile's inputs and outputs, as in blocks:768,2")
        panel = parse_ints("the panel of blocks", settings.get("panel", "1"))
        if len(panel) != 1 or not 1 <= panel[0] <= MAX_ELEMENTS:
            raise ValueError(f"the panel of layout {text} must be one number from 1 to {MAX_ELEMENTS:,}")
        turned = settings.get("turned", "false")
        if turned not in ("true", "false"):
            raise ValueError(f"turned must be true or false in layout {text}")
        tiles = parse_tiles("the tiles of blocks", settings["tiles"]) if "tiles" in settings else None
        return cls(block[0], block[1], panel[0], turned == "true", tiles)

    def __str__(self) -> str:
        text = f"blocks:{self.rows},{self.width}"
        if self.panel > 1:
            text += f":panel={self.panel}"
        if self.turned:
            text += ":turned=true"
        if self.tiles is not None and self.tiles != tuple(range(len(self.tiles))):
            text += f":tiles={format_tiles(self.tiles)}"
        return text

    def as_chosen(self, reduction: Reduction, wanted: Ranges | None) -> Layout:
        """The layout as the planner's choice. `wanted` are the outputs that each tile must end with."""
        if self.width:
            assert self.tiles is not None
            layout = regular_blocks(
                reduction, ints(self.tiles), self.rows, self.width, self.panel, self.turned
            )
            return replace(layout, choice=self)
        if wanted is None:
            raise ValueError("a block of width 0 needs an output layout that names tiles")
        own = wanted.united().without_repeats()
        name = "free: each output's inputs are on a tile that wants it"
        rows = np.full(len(own), reduction.depth)
        layout = from_blocks(name, reduction, own, np.zeros_like(rows), rows, self.panel, self.turned)
        return replace(layout, choice=replace(self, rows=reduction.depth))

    def as_given(self, reduction: Reduction, total_tiles: int, wanted: Ranges | None) -> Layout:
        """The same layout where the user asks for it, checked against the target."""
        name, placed = str(self), self
        if self.width:
            count = ceil_div(reduction.depth, self.rows) * ceil_div(reduction.sets, self.width)
            placed = replace(
                self, tiles=tuple(tiles_of_blocks(name, self.tiles, count, total_tiles).tolist())
            )
        elif self.tiles is not None or self.rows < reduction.depth or reduction.composite:
            raise ValueError(
                f"layout {name} puts all {reduction.depth:,} inputs of a plain reduction's output where it "
                "must end, so it takes neither fewer rows nor tiles"
            )
        return replace(placed.as_chosen(reduction, wanted), name=name, spec=name, choice=None)
