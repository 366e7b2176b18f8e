"""A ring across chips: each piece visits the chips that hold its partials in turn, and each adds its own.

Every link then carries a piece at a time, however many chips there are. With four chips:

    piece 0 goes 1 -> 2 -> 3 -> 0,  piece 1 goes 2 -> 3 -> 0 -> 1,  and so on.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from ...exchange.fabric import Fabric
from ...model.target import Target
from ..layout.boxes import Boxes
from ..support.intervals import cut_every
from ..support.tables import Ints, ints
from .partials import PartialMatrix, Slots, stack_rows
from .pieces import Pieces, held_by_chips
from .placement import chips_holding, chips_of


@cache
def ring_order(fabric: Fabric, holders: int) -> tuple[int, ...]:
    """The holders in rising order, or up the even ones and down the odd if that has shorter hops."""
    chips, hops = chips_of(holders).tolist(), fabric.network.hops
    orders = chips, chips[::2] + chips[1::2][::-1]
    return tuple(min(orders, key=lambda order: int(hops[order, np.roll(order, 1)].max())))


def ring_routes(pieces: Pieces, target: Target) -> Ints:
    """Per piece and step, the chip that it is on. It ends on its own, and is on -1 before it sets out."""
    held = held_by_chips(pieces.matrix, target)
    holders = chips_holding(held, pieces.slots.lo, pieces.slots.hi).tolist()
    orders = [ring_order(target.fabric, mask) for mask in holders]
    steps = max(2, *map(len, orders))
    routes = []
    for order, home in zip(orders, pieces.chip.tolist(), strict=True):
        end = order.index(home) + 1
        routes.append([-1] * (steps - len(order)) + [*order[end:], *order[:end]])
    return ints(routes)


def ring_step(
    matrix: PartialMatrix, pieces: Pieces, routes: Ints, step: int, target: Target
) -> tuple[Pieces, Boxes]:
    """The pieces that move in this step, with the partials that meet; and the boxes that wait."""
    width, boxes = int(pieces.slots.hi[0]), matrix.boxes
    box, lo, hi = cut_every(boxes.out, boxes.out + boxes.width, width)
    boxes = boxes[box].columns_of(lo - boxes.out[box], hi - boxes.out[box])
    moving = (routes[:, step - 1] >= 0) | (step == routes.shape[1] - 1)
    reached = (routes[boxes.out // width, : step + 1] == (boxes.tile // target.tiles)[:, None]).any(axis=1)
    meet = reached & moving[boxes.out // width]
    row = stack_rows(boxes.out[meet], (boxes.out + boxes.width)[meet])
    meeting = replace(matrix, boxes=boxes[meet].replace(row=row), depth=int(row.max()) + 1)
    slots: Slots = pieces.slots[moving]
    return replace(pieces, matrix=meeting, slots=slots, chip=routes[:, step]), boxes[~meet]
