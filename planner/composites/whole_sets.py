"""Moves the pieces of each split set to one of the tiles that have some, where they become one row.

tile 0: a a a a b b | tile 1: b b c c c c d | ...   ->   a a a a, b b b b | c c c c, d d d d | ...
"""

from dataclasses import dataclass, replace

import numpy as np

from ..builder.aligning import assembled
from ..builder.builder import Builder
from ..builder.maps import common_grain
from ..layout.boxes import Boxes, dense
from ..layout.ranges import Renumbering
from ..lowering.unsuited import UnsuitedError
from ..support.tables import Ints, classes, expand, starts
from .tensors import Tensor, aligned_boxes, as_runs


@dataclass(frozen=True, eq=False)
class WholeSets:
    """Where the split sets of a tensor go. The elements that move get new numbers, after all the old ones."""

    rows: Boxes
    """The sets that were split, each as a row."""
    first: Ints
    """The new number of the first element of each box of `rows`."""
    renumbering: Renumbering
    fan_in: int
    """The most tiles that had a piece of one set."""

    @classmethod
    def of(cls, x: Tensor) -> "WholeSets":
        """A lone set goes to the tile of its first piece. A block's sets are dealt out among its tiles."""
        depth, sizes = x.view.depth, x.boxes.width * x.boxes.depth
        split = x.boxes.depth < depth
        boxes = x.boxes[split]
        if (boxes.b > 1).any():
            raise UnsuitedError("the sets are not rows of memory, so they cannot be moved whole")
        number_less_address = (x.first[split] - boxes.at).repeat(boxes.p * boxes.q)
        boxes = boxes.simplified()
        box, nth = expand(boxes.a)
        order = np.lexsort((boxes.row[box], boxes.out[box] + nth))
        box, nth = box[order], nth[order]
        pieces = boxes.take(box, at=boxes.at[box] + nth * boxes.sa[box], out=boxes.out[box] + nth)

        leads = np.flatnonzero(starts(pieces.out))
        counts = np.diff(leads, append=len(pieces))
        set_of_piece = np.repeat(np.arange(len(leads)), counts)
        tile = pieces.tile[leads + nth[leads] * counts // pieces.a[leads]]
        sets = pieces.out[leads]
        heads = np.flatnonzero(starts(tile, sets - np.arange(len(sets))))  # of neighbouring sets on one tile
        shape = 1, 1, np.diff(heads, append=len(sets)), depth, 1
        unused = int((x.first + sizes).max())
        renumbering = Renumbering(
            old=np.append(x.first[~split], number_less_address[box] + pieces.at),
            new=np.append(x.first[~split], unused + set_of_piece * depth + pieces.row),
            size=np.append(sizes[~split], pieces.r),
        )
        fan_in = np.bincount(set_of_piece[classes(set_of_piece, pieces.tile)[0]]).max()
        rows = dense(len(heads), shape, tile=tile[heads], out=sets[heads])
        return cls(rows, unused + heads * depth, renumbering, int(fan_in))

    def moved(self, builder: Builder, x: Tensor) -> tuple[Builder, Tensor]:
        """Adds the move of a tensor that is like the one that this was made for."""
        numberings = (*x.element_numberings, self.renumbering)
        rows = aligned_boxes(self.rows, common_grain(builder.target, x.dtype), False, 0)
        new = replace(x, boxes=rows, first=self.first, element_numberings=numberings, layout=None)
        source = as_runs(x).renumbered(numberings)
        width = int(np.bincount(rows.tile, rows.width).max())
        places = as_runs(new).runs
        builder, places = assembled(
            builder, source, places, "bring each split set to one tile", self.fan_in, width
        )
        stays = x.boxes.depth == x.view.depth
        boxes = Boxes.concat([x.boxes[stays], rows.replace(buffer=places.buffer[0])])
        order = np.lexsort((boxes.out, boxes.tile))
        return builder, replace(new, boxes=boxes[order], first=np.append(x.first[stays], self.first)[order])
