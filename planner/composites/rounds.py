"""Rounds: a recipe runs several times, each for some of the sets, to save memory.

Whole sets are *dealt*: a round takes a share of every tile's. Split sets that are columns are *sliced*: a
round takes the same columns on every tile. Rounds are equal, or else *tapered*: each is smaller than the one
before, as results take up the memory.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ..builder.aligning import copied
from ..builder.builder import Builder
from ..builder.maps import common_grain
from ..builder.placed import Placed
from ..layout.ranges import Numberings, Renumbering
from ..lowering.unsuited import UnsuitedError
from ..nodes.graph import in_order
from ..nodes.kinds import Arg, Node, Reduce
from ..support.tables import Ints, ints, offsets, total
from .decisions import CompositeDecisions
from .placements import Placement
from .tensors import Tensor, View, alone, as_runs, viewed

_FEW_ROWS = 128  # of a column on one tile
_TAPER = 6  # the first tapered round over the last: so much more is free then, if results fill memory to 90%
_WEIGHT = 1024  # of the last round; whole numbers give the same shares on every machine

Inputs = Mapping[Node, Placed]


def can_deal(placement: Placement) -> bool:
    """Whether each set lies whole in one box, and is reduced with no other."""
    return _reduces_only_lead_sets(placement) and bool(alone(placement.outline[placement.lead].boxes).all())


def is_sliced(placement: Placement, decisions: CompositeDecisions) -> bool:
    """Whether the decisions have rounds that each take a slice of the columns.

    Tapered rounds need fine cuts. So they slice even whole sets, if a tile has fewer planes than columns.
    """
    if decisions.rounds == 1:
        return False
    if not can_deal(placement):
        return True
    lead = placement.outline[placement.lead]
    if not decisions.choices.tapered or lead.lies_in_rows:
        return False
    planes = np.bincount(lead.boxes.tile, lead.boxes.p * lead.boxes.a).max()
    columns = lead.view.sizes[-1] // common_grain(placement.problem.target, DType.HALF)
    return bool(planes < columns)


def has_many_statistics(placement: Placement) -> bool:
    """Whether the statistics of columns take a fair part of memory. Only rounds shrink those."""
    lead = placement.outline[placement.lead]
    return not lead.lies_in_rows and placement.lead.size <= _FEW_ROWS * int(lead.holders.size.sum())


def _reduces_only_lead_sets(placement: Placement) -> bool:
    views = {
        View.of(arg.shape, node.axes)
        for node in in_order(placement.problem.graph.results)
        if isinstance(node, Reduce | Arg)
        for arg in node.args
    }
    return views <= {placement.given[placement.lead].view}


def _edges(decisions: CompositeDecisions, which: int, size: Count) -> tuple[Count, Count]:
    """Where one round's part of so many things begins, and where it ends."""
    taper = _TAPER if decisions.choices.tapered else 1
    weights = ints(np.geomspace(taper * _WEIGHT, _WEIGHT, decisions.rounds).round())
    before, whole = int(weights[:which].sum()), int(weights.sum())
    return size * before // whole, size * (before + int(weights[which])) // whole


def round_inputs(
    builder: Builder, placement: Placement, decisions: CompositeDecisions, which: int
) -> tuple[Builder, Inputs]:
    """The inputs of one round, or none if it has no work.

    Those of the leading input's size are cut as it is, and others stay whole.
    """
    _, inputs = placement.start
    if decisions.rounds == 1:
        return builder, inputs
    lead = inputs[placement.lead]
    alike = {node: tensor for node, tensor in inputs.items() if tensor.is_like(lead)}
    if is_sliced(placement, decisions):
        builder, cut = _slices(builder, placement, alike, decisions, which)
    else:
        cut = {node: _share(tensor, decisions, which) for node, tensor in alike.items()}
    if not cut or not len((share := cut[placement.lead]).boxes):
        return builder, {}
    shares: dict[Node, Placed] = dict(cut)
    for node, tensor in inputs.items():
        if node.size == placement.lead.size and node not in shares:
            whole = as_runs(tensor).renumbered(share.element_numberings)
            runs = whole.runs.within_any(as_runs(share).runs)
            shares[node] = Placed.of_runs(tensor.dtype, runs, whole.numberings)
    return builder, {**inputs, **shares}


def _slices(
    builder: Builder,
    placement: Placement,
    tensors: Mapping[Node, Tensor],
    decisions: CompositeDecisions,
    which: int,
) -> tuple[Builder, dict[Node, Tensor]]:
    """Adds copies of one round's columns, in which they lie close together on the tiles that have them.

    Each round numbers its sets and its elements from 0, so that equal rounds pose the same reductions.
    """
    lead = tensors[placement.lead]
    *outer, columns = lead.view.sizes
    rows = math.prod(outer)
    if columns == 1 or lead.has_halo or not _reduces_only_lead_sets(placement):
        raise UnsuitedError("only whole sets, or columns, can be divided between rounds")
    if rows * decisions.rounds > placement.problem.effort.transfers:
        raise UnsuitedError(f"its rounds need over {placement.problem.effort.transfers:,} copies")
    firsts, widths = _columns_of_round(lead, decisions, which, common_grain(builder.target, DType.HALF))
    if not len(widths):
        return builder, {}

    def numberings(lines: int) -> Numberings:
        sizes = np.tile(widths, lines)
        starts = np.add.outer(np.arange(lines) * columns, firsts).ravel()
        return (Renumbering(starts, sizes.cumsum() - sizes, sizes),)

    of_elements, of_sets = numberings(rows), numberings(rows // lead.view.depth)
    narrow = View.of((*outer, int(widths.sum())), lead.view.axes)
    slices = {}
    for node, x in tensors.items():
        runs = as_runs(x).renumbered(of_elements).runs
        runs = runs[np.lexsort((runs.lo, runs.tile))]
        builder, runs = copied(builder, runs, x.dtype, offsets(runs.tile, runs.size))
        copy = viewed(Placed.of_runs(x.dtype, runs), narrow)
        slices[node] = replace(
            copy, view=lead.view, numberings=of_sets, element_numberings=of_elements, layout=None
        )
    return builder, slices


def _columns_of_round(x: Tensor, decisions: CompositeDecisions, which: int, grain: int) -> tuple[Ints, Ints]:
    """The first columns of one round's slices, and their widths.

    Where a row lies on several tiles, a tapered round takes a slice for each, so that all have work in it.
    """
    columns = x.view.sizes[-1]
    slices = max(round(columns / x.most_elements), 1) if decisions.choices.tapered else 1
    period = int(round_up(ceil_div(columns, slices), grain))
    first, end = _edges(decisions, which, round_up(period, decisions.rounds * grain))
    origins = np.arange(0, columns, period)
    firsts = origins + round_up(first, grain)
    widths = np.minimum(origins + min(round_up(end, grain), period), columns) - firsts
    return firsts[widths > 0], widths[widths > 0]


def _share(x: Tensor, decisions: CompositeDecisions, which: int) -> Tensor:
    """One round's share of every tile's sets. Boxes are cut along their outermost kept dimension."""
    boxes = x.boxes
    deep = boxes.q > 1
    flat = (boxes.r == 1) & (boxes.a == 1) & ~deep  # sets of one element
    slices = np.select([deep, flat], [boxes.p, boxes.b], boxes.a)
    step = np.select([deep, flat], [boxes.sa * boxes.q * boxes.a, 1], boxes.sa)
    size = boxes.width * boxes.depth
    before = offsets(boxes.tile, size)
    held = total(boxes.tile, size, int(boxes.tile.max()) + 1)[boxes.tile]
    lo, hi = (
        np.clip(ceil_div(edge - before, size // slices), 0, slices) for edge in _edges(decisions, which, held)
    )
    part = boxes.replace(
        at=boxes.at + lo * step,
        out=boxes.out + lo * (boxes.width // slices),
        p=np.where(deep, hi - lo, 1),
        a=np.where(deep | flat, boxes.a, hi - lo),
        b=np.where(flat, hi - lo, boxes.b),
    )
    first = x.first + lo * (size // slices)
    return replace(x, boxes=part[hi > lo].tidied(), first=first[hi > lo], layout=None)
