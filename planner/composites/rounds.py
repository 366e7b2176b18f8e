"""Rounds: a recipe runs several times, each for a share of every tile's sets, to save memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...vertices.counting import ceil_div
from ..builder.placed import Placed
from ..lowering.unsuited import UnsuitedError
from ..nodes.graph import in_order
from ..nodes.kinds import Arg, Node, Reduce
from ..support.tables import offsets, total
from .placements import Placement
from .tensors import Tensor, View, alone, as_runs


def can_deal(placement: Placement) -> bool:
    """Whether each set lies whole in one box, and is reduced with no other."""
    lead = placement.start[1][placement.lead]
    views = {
        View.of(arg.shape, node.axes)
        for node in in_order(placement.problem.graph.results)
        if isinstance(node, Reduce | Arg)
        for arg in node.args
    }
    return views <= {lead.view} and bool(alone(lead.boxes).all())


def shares_of_rounds(placement: Placement, rounds: int) -> Iterator[Mapping[Node, Placed]]:
    """The inputs of each round. Those of the leading input's size are cut as it is, and others stay whole."""
    _, inputs = placement.start
    if rounds == 1:
        yield inputs
        return
    if not can_deal(placement):
        raise UnsuitedError("only whole sets can be dealt into rounds")
    lead = inputs[placement.lead]
    alike = [node for node, tensor in inputs.items() if tensor.is_like(lead)]
    for which in range(rounds):
        if not len((share := _share(lead, rounds, which)).boxes):
            continue
        shares: dict[Node, Placed] = {node: _share(inputs[node], rounds, which) for node in alike}
        for node, tensor in inputs.items():
            if node.size == placement.lead.size and node not in shares:
                whole = as_runs(tensor).renumbered(share.element_numberings)
                runs = whole.runs.within_any(as_runs(share).runs)
                shares[node] = Placed.of_runs(tensor.dtype, runs, whole.numberings)
        yield {**inputs, **shares}


def _share(x: Tensor, rounds: int, which: int) -> Tensor:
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
        np.clip(ceil_div(held * edge // rounds - before, size // slices), 0, slices)
        for edge in (which, which + 1)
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
