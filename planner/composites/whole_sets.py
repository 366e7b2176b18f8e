"""Moves the elements of a tensor so that every set lies whole on a tile.

as given       tile 0: a0 a1 a2 b0 b1       tile 1: b2 c0 c1 c2 d0 d1 d2

ends_moved     tile 0: a0 a1 a2, b0 b1 b2   tile 1: c0 c1 c2 d0 d1 d2
with_halo      tile 0: a0 a1 a2, b0 b1 b2   tile 1: b0 b1 b2, c0 c1 c2 d0 d1 d2
as_columns     tile 0: a0 b0 a1 b1 a2 b2    tile 1: c0 d0 c1 d1 c2 d2
"""

from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..builder.aligning import assembled
from ..builder.builder import Builder
from ..builder.exchanges import Traffic
from ..builder.maps import common_grain, mapped
from ..builder.moves import fetch
from ..kernels.specs import per_word
from ..layout.boxes import Boxes, dense
from ..layout.problem import Problem
from ..layout.ranges import DeferredRenumbering, Ranges, Renumbering
from ..lowering.unsuited import UnsuitedError
from ..support.intervals import clusters, cut_every, overlaps
from ..support.tables import Ints, Mask, classes, expand, least_of_each, offsets, starts, total, unique
from .gathering import of_teams
from .slots import with_slots_around
from .tensors import Tensor, aligned_boxes, as_runs


@dataclass(frozen=True, eq=False)
class WholeSets:
    """Where the sets of a tensor go. The elements that move get new numbers, after all the old ones."""

    stays: Mask
    """Which of the tensor's boxes stay where they are."""
    boxes: Boxes
    """The sets that move, each of them whole."""
    first: Ints
    """The new number of the first element of each of `boxes`."""
    renumbering: Renumbering | DeferredRenumbering
    fan_in: int
    """The most tiles that had a piece of one set."""
    action: str
    """What the exchange is for, in plain words."""
    singly: bool = False
    """Whether elements travel one by one. Halves then do so as floats, since only whole words travel."""
    overlap: bool = False
    """Whether a set may go to several tiles."""
    in_slots: bool = False
    """Whether each of `boxes` is one set, and none stays, so that all rows end up in slots."""
    least_copies: int = 0
    """Short copies that some tile is sure to make, because what arrives cuts through words."""

    def moved(self, builder: Builder, x: Tensor) -> tuple[Builder, Tensor]:
        """Adds the move of a tensor that is like the one that this was made for."""
        numberings = (*x.element_numberings, self.renumbering)
        boxes = aligned_boxes(self.boxes, common_grain(builder.target, x.dtype), False, 0)
        if self.overlap:
            boxes = self._as_in_their_words(builder, x)
        new = replace(x, boxes=boxes, first=self.first, element_numberings=numberings, layout=None)
        source = x
        if self.singly and x.dtype is DType.HALF:
            builder, source = mapped(builder, Kind.CAST, None, [x], DType.FLOAT)
        width = int(np.bincount(boxes.tile, boxes.width).max())
        runs, places = as_runs(source).renumbered(numberings), as_runs(new).runs
        bring = fetch if self.singly else assembled  # a vertex for each element would be far slower
        builder, places = bring(builder, runs, places, self.action, self.fan_in, width)
        new = new.in_boxes(boxes.replace(buffer=places.buffer[0]), source.dtype)
        if new.dtype is not x.dtype:
            builder, new = mapped(builder, Kind.CAST, None, [new], x.dtype)
        new = self.after_the_move(x, new.boxes)
        if self.in_slots:
            new = with_slots_around(new, common_grain(builder.target, x.dtype))
        return builder, new

    def after_the_move(self, x: Tensor, places: Boxes) -> Tensor:
        """The tensor with the sets that move in these `places`."""
        boxes = Boxes.concat([x.boxes[self.stays], places])
        first = np.append(x.first[self.stays], self.first)
        order = np.lexsort((boxes.out, boxes.tile))
        return replace(
            x,
            boxes=boxes[order],
            first=first[order],
            element_numberings=(*x.element_numberings, self.renumbering),
            layout=None,
            has_halo=self.overlap,
        )

    def leaving(self, x: Tensor, tiles: int) -> Ints:
        """How many of its elements of the tensor each tile no longer has after the move."""
        moving = x.boxes[~self.stays]
        return total(moving.tile, moving.width * moving.depth, tiles) - self._at_home(x, tiles)

    def least_traffic(self, x: Tensor, target: Target) -> Traffic:
        """Loads that the exchange of `moved` has at least, which are found without listing a transfer."""
        tiles, homes = target.total_tiles, self.boxes
        size = DType.FLOAT.size if self.singly and x.dtype is DType.HALF else x.dtype.size
        arriving = total(homes.tile, homes.width * homes.depth, tiles) - self._at_home(x, tiles)
        receives = np.arange(tiles), arriving * size, 0
        moving = x.boxes[~self.stays]
        if self.overlap or x.has_copies:  # a multicast, or a choice of senders, may spare ports and links
            moving = Boxes.of(0)
        outputs = moving.outputs

        def crossing() -> tuple[Ints, Ints, Ints]:
            chips = of_teams(homes.outputs, target.tiles).united()
            box, chip = overlaps(outputs.lo, outputs.hi, chips.lo, chips.hi)
            sets = outputs.narrowed(box, chips.lo[chip], chips.hi[chip]).size
            return moving.tile[box], 1 << chips.tile[chip], sets * moving.depth[box] * size

        senders = unique(moving.tile)
        return Traffic.of(target, (senders, self.leaving(x, tiles)[senders] * size, 0), receives, crossing)

    def _at_home(self, x: Tensor, tiles: int) -> Ints:
        """How many elements of the boxes that move each tile has already of the sets that it gets."""
        moving, homes = x.boxes[~self.stays], self.boxes.outputs
        outputs = moving.outputs
        box, home = overlaps(*outputs.keyed(), *homes.keyed())
        sets = outputs.narrowed(box, homes.lo[home], homes.hi[home]).size
        return total(moving.tile[box], sets * moving.depth[box], tiles)

    def _as_in_their_words(self, builder: Builder, x: Tensor) -> Boxes:
        """Places in which each box starts at the same place in a word as its first element does now.

        The exchange can then put the pieces straight there, if tiles have whole words of the input.
        """
        runs = as_runs(x).renumbered((*x.element_numberings, self.renumbering)).runs
        box, run = overlaps(self.first, self.first + 1, runs.lo, runs.hi)
        lead = np.zeros(len(self.boxes), np.int64)
        lead[box] = (runs.at[run] + self.first[box] - runs.lo[run]) % per_word(x.dtype)
        sizes = round_up(lead + self.boxes.width * self.boxes.depth, common_grain(builder.target, x.dtype))
        if self.in_slots:  # every other row lies at the end of its slot, so that two gaps make one
            word, depth = per_word(x.dtype), x.view.depth
            is_second = lead if depth % word else self.boxes.out % 2
            lead += is_second * ((sizes - depth - lead) // word * word)
        return self.boxes.replace(at=offsets(self.boxes.tile, sizes) + lead)


def ends_moved(problem: Problem, x: Tensor) -> WholeSets:
    """A lone split set goes to the tile of its first piece. A block's sets are dealt out among its tiles."""
    depth = x.view.depth
    split = x.boxes.depth < depth
    boxes = x.boxes[split]
    _require_rows(boxes)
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
    unused = _first_unused(x)
    moving = Renumbering(
        old=number_less_address[box] + pieces.at,
        new=unused + set_of_piece * depth + pieces.row,
        size=pieces.r,
    )
    fan_in = np.bincount(set_of_piece[classes(set_of_piece, pieces.tile)[0]]).max()
    rows = dense(len(heads), shape, tile=tile[heads], out=sets[heads])
    renumbering = _with_staying(x, ~split, moving)
    action = "bring each split set to one tile"
    return WholeSets(~split, rows, unused + heads * depth, renumbering, int(fan_in), action)


def with_halo(problem: Problem, x: Tensor) -> WholeSets:
    """Each tile gets the rest of every set that it has a part of."""
    moves = x.boxes.depth < x.view.depth
    _require_rows(x.boxes[moves])
    homes = x.boxes[moves].outputs.united()
    _require_few(problem, int(homes.size.sum()) * x.most_holders)
    return _fetched(x, moves, homes, in_slots=False)


def with_halo_in_slots(problem: Problem, x: Tensor) -> WholeSets:
    """A halo in which every set goes to a slot of its own, even one that a tile has whole."""
    moves = np.ones(len(x.boxes), bool)
    _require_rows(x.boxes)
    _require_few(problem, int(x.holders.size.sum()) * x.most_holders)
    return _fetched(x, moves, x.holders.narrowed(*cut_every(x.holders.lo, x.holders.hi, 1)), in_slots=True)


def _fetched(x: Tensor, moves: Mask, homes: Ranges, in_slots: bool) -> WholeSets:
    """The boxes that `moves` marks give way to the whole sets of `homes`."""
    depth = x.view.depth
    pieces, numbers = _planes(x, moves)
    unused = _first_unused(x)
    moving = Renumbering(numbers, unused + pieces.out * depth + pieces.row, pieces.r)
    return WholeSets(
        stays=~moves,
        boxes=dense(len(homes), (1, 1, homes.size, depth, 1), tile=homes.tile, out=homes.lo),
        first=unused + homes.lo * depth,
        renumbering=_with_staying(x, ~moves, moving),
        fan_in=x.most_holders,
        action="fetch the rest of each split set",
        overlap=True,
        in_slots=in_slots,
    )


def as_columns(problem: Problem, x: Tensor) -> WholeSets:
    """The sets are dealt out evenly among the tiles that have some, where they lie side by side."""
    depth = x.view.depth
    homes = _dealt_evenly(problem, x)
    boxes = x.boxes
    _require_few(problem, int((boxes.width * boxes.depth // boxes.b).sum()) + len(homes) * depth)
    first = _first_unused(x) + homes.lo * depth
    return WholeSets(
        stays=np.zeros(len(boxes), bool),
        boxes=dense(len(homes), (1, 1, 1, depth, homes.size), tile=homes.tile, out=homes.lo),
        first=first,
        renumbering=DeferredRenumbering(lambda: _to_columns(x, homes, first)),
        fan_in=x.most_holders,
        action="lay whole sets side by side",
        singly=x.lies_in_rows,
        least_copies=depth if _cuts_words(x) and not x.lies_in_rows else 0,
    )


def _cuts_words(x: Tensor) -> bool:
    """Whether some element lies at another place in its word than it would among aligned columns."""
    boxes, word = x.boxes, per_word(x.dtype)
    return bool(((boxes.at - boxes.out) % word).any() or (boxes.sr[boxes.r > 1] % word).any())


def _to_columns(x: Tensor, homes: Ranges, first: Ints) -> Renumbering:
    """The numbers of the elements when each of `homes` has its sets side by side, from its `first` on."""
    planes, numbers = _planes(x, np.ones(len(x.boxes), bool))
    plane, nth = expand(planes.r)
    size = planes.b[plane]
    # A line is one row of a plane: an element from each of some neighbouring sets.
    lines = Ranges.of(
        len(plane), lo=planes.out[plane], hi=planes.out[plane] + size, at=numbers[plane] + nth * size
    )
    line, home = overlaps(lines.lo, lines.hi, homes.lo, homes.hi)
    parts = lines.narrowed(line, homes.lo[home], homes.hi[home])
    row = (planes.row[plane] + nth)[line]
    new = first[home] + row * homes.size[home] + parts.lo - homes.lo[home]
    return Renumbering(parts.at, new, parts.size)


def _dealt_evenly(problem: Problem, x: Tensor) -> Ranges:
    """A share of whole grains of the sets for each tile, in the order of the first sets that they hold."""
    held = x.holders[np.isin(x.holders.tile, problem.tiles)]
    if not len(held):
        raise UnsuitedError("none of the tiles that hold the input may work")
    held = held[least_of_each(held.tile, held.lo)]
    tiles = held.tile[np.argsort(held.lo, kind="stable")]
    _, lo, hi = clusters(x.holders.lo, x.holders.hi, touching=True)
    width = round_up(ceil_div(int(hi.max()), len(tiles)), common_grain(problem.target, x.dtype))
    _, lo, hi = cut_every(lo, hi, width)
    return Ranges.of(len(lo), tile=tiles[lo // width], lo=lo, hi=hi)


def _planes(x: Tensor, which: Mask) -> tuple[Boxes, Ints]:
    """A box for each plane of these boxes of the tensor, and the number of its first element."""
    boxes = x.boxes[which]
    simple = boxes.simplified()
    part, nth = expand(simple.a)
    planes = simple.take(part, out=simple.out[part] + nth * simple.b[part], a=1)
    box, nth_of_box = expand(boxes.p * boxes.q * boxes.a)
    return planes, x.first[which][box] + nth_of_box * planes.r * planes.b


def _first_unused(x: Tensor) -> int:
    return int((x.first + x.boxes.width * x.boxes.depth).max())


def _with_staying(x: Tensor, stays: Mask, moving: Renumbering) -> Renumbering:
    """The renumbering in which the elements of the boxes that stay also keep their numbers."""
    sizes = (x.boxes.width * x.boxes.depth)[stays]
    return Renumbering(
        old=np.append(x.first[stays], moving.old),
        new=np.append(x.first[stays], moving.new),
        size=np.append(sizes, moving.size),
    )


def _require_rows(boxes: Boxes) -> None:
    if (boxes.b > 1).any():
        raise UnsuitedError("the sets are not rows of memory, so they cannot be moved whole")


def _require_few(problem: Problem, transfers: int) -> None:
    if transfers > problem.effort.transfers:
        raise UnsuitedError(f"moving the sets may need over {problem.effort.transfers:,} transfers")
