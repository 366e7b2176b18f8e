"""A ring across chips: each piece visits the chips that hold its partials in turn, and each adds its own.

Every link then carries a piece at a time, however many chips there are. With four chips:

    piece 0 goes 1 -> 2 -> 3 -> 0,  piece 1 goes 2 -> 3 -> 0 -> 1,  and so on.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...exchange.fabric import Fabric
from ...model.target import Target
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..support.intervals import cut_every
from ..support.tables import Ints, ints
from .partials import PartialMatrix, stack_rows
from .pieces import Pieces, held_by_chips
from .placement import chips_holding, chips_of
from .unsuited import UnsuitedError


def require_suitable(matrix: PartialMatrix, problem: Problem, groups: int) -> None:
    """Raises `UnsuitedError` unless a ring can finish the matrix, which is one of so many `groups`."""
    if matrix.raw or problem.updates_at_destination or groups > 1:
        raise UnsuitedError("a ring is the last stage of a single group of partials, and does not update")


@lru_cache(maxsize=1024)
def ring_order(fabric: Fabric, holders: int) -> tuple[int, ...]:
    """The holders in rising order, or up the even ones and down the odd if that has shorter hops."""
    rising = chips_of(holders).tolist()
    up_and_down = rising[::2] + rising[1::2][::-1]

    def longest_hop(order: list[int]) -> int:
        return int(fabric.network.hops[order, np.roll(order, 1)].max())

    return tuple(min(rising, up_and_down, key=longest_hop))


def ring_routes(pieces: Pieces, target: Target) -> Ints:
    """Per piece and step, the chip that it is on. It ends on its own, and is on -1 before it sets out."""
    holders = chips_holding(held_by_chips(pieces.matrix, target), pieces.slots.lo, pieces.slots.hi)
    orders = [ring_order(target.fabric, mask) for mask in holders.tolist()]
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
    width = int(pieces.slots.hi[0])
    whole = matrix.boxes
    box, lo, hi = cut_every(whole.out, whole.out + whole.width, width)
    boxes = whole[box].columns_of(lo - whole.out[box], hi - whole.out[box])
    piece = boxes.out // width

    last_step = step == routes.shape[1] - 1  # it also finishes the pieces that never had to move
    moving = (routes[:, step - 1] >= 0) | last_step
    on_route_so_far = (routes[piece, : step + 1] == (boxes.tile // target.tiles)[:, None]).any(axis=1)
    meet = on_route_so_far & moving[piece]
    row = stack_rows(boxes.out[meet], (boxes.out + boxes.width)[meet])
    meeting = replace(matrix, boxes=boxes[meet].replace(row=row), depth=int(row.max()) + 1)
    return replace(pieces, matrix=meeting, slots=pieces.slots[moving], chip=routes[:, step]), boxes[~meet]
