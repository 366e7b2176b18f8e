"""All the work on the tiles between two exchanges: boxes in, calls and the boxes of their results out."""

from dataclasses import dataclass, replace

import numpy as np

from ...vertices.dtypes import DType
from ..layout.boxes import Boxes, dense
from ..support.tables import Ints, Mask, least_of_each
from .calls import Calls
from .choice import choose
from .jobs import Jobs
from .model_tiles import Order, reduce_side_by_side
from .specs import NEVER, KernelSpec
from .toolkit import toolkit


@dataclass(frozen=True)
class KernelOptions:
    """What a caller of `reduce_boxes` may choose."""

    keep: int = 1
    """Boxes that are not final are reduced to at most so many rows."""
    lean: bool = False
    """Whether kernels take the least memory, and only then the fewest cycles."""
    even: bool = False
    """Whether runs that are cut between workers may leave up to `keep` partials, even in a final box."""
    extra: Boxes | None = None
    """For each box, one more row of its outputs that lies elsewhere, or `r` = 0. The boxes must be simple."""
    under: int = NEVER
    """The passes are only of use under so many cycles. Dearer ones may raise `NoVertexError`."""


_DEFAULTS = KernelOptions()


def reduce_boxes(
    spec: KernelSpec, boxes: Boxes, final: Mask, buffers: list[DType], options: KernelOptions = _DEFAULTS
) -> tuple[list[Calls], Boxes, Boxes]:
    """The passes, the boxes of partials that they leave, and the finished results of the `final` boxes.

    The types of new buffers are appended to `buffers`. Raises `NoVertexError` if the target cannot do it.
    """
    keep = options.keep
    is_deep = boxes.q > 1
    deep_final = final[is_deep]
    first, second = _two_steps(spec, boxes[is_deep], np.where(deep_final, 1, keep))
    if options.lean:
        spec = replace(spec, lean=True)

    def order(its_spec: KernelSpec, these: Mask, rows: int) -> Order:
        return Order(its_spec, boxes[these], rows, None if options.extra is None else options.extra[these])

    def run(*orders: Order) -> tuple[list[Calls], list[Boxes]]:
        return reduce_side_by_side(orders, buffers, options.even, options.under)

    simple = [order(spec.unfinished, ~is_deep & ~final, keep), order(spec, ~is_deep & final, 1)]
    if not len(first):
        passes, (partials, results) = run(*simple)
        return passes, partials, results

    # The first step of the deep boxes runs beside the simple ones, and their second step afterwards.
    passes, (partials, results, halfway) = run(*simple, Order(spec.unfinished.in_one_piece, first))
    second = second.replace(buffer=halfway.buffer, at=halfway.at)
    few_enough = ~deep_final & (second.r <= keep)
    more_passes, (more_partials, more_results) = run(
        Order(spec.later.unfinished, second[~deep_final & ~few_enough], keep),
        Order(spec.later, second[deep_final]),
    )
    partials = Boxes.concat([partials, second[few_enough], more_partials])
    return passes + more_passes, partials, Boxes.concat([results, more_results])


def _two_steps(spec: KernelSpec, deep: Boxes, keep: Ints) -> tuple[Boxes, Boxes]:
    """For boxes with two reduced dimensions: the simple boxes that reduce one and then the other.

    Both orders are costed, r before q and q before r, and each box takes the quicker.
    """
    count = len(deep)
    if not count:
        return deep, deep

    def simple(a: Ints, r: Ints, b: Ints) -> Boxes:
        return dense(count, (1, 1, a, r, b), tile=deep.tile, buffer=deep.buffer, at=deep.at, out=deep.out)

    over_r = simple(deep.p * deep.q * deep.a, deep.r, deep.b)
    then_over_q = simple(deep.p, deep.q, deep.a * deep.b)
    over_q = simple(deep.p, deep.q, deep.a * deep.r * deep.b)
    then_over_r = simple(deep.p * deep.a, deep.r, deep.b)
    first = Boxes.concat([over_r, over_q])
    second = Boxes.concat([then_over_q, then_over_r]).replace(at=0)

    first_cycles = _cycles(spec.unfinished.in_one_piece, first)
    second_cycles = np.where(second.r > np.tile(keep, 2), _cycles(spec.later.unfinished, second), 0)
    chosen = least_of_each(np.tile(np.arange(count), 2), first_cycles + second_cycles, second.r)
    return first[chosen], second[chosen]


def _cycles(spec: KernelSpec, boxes: Boxes) -> Ints:
    """The cycles of each simple box on a tile of its own."""
    kit = toolkit(spec)
    return choose(kit, Jobs.from_boxes(boxes).simplest(kit.modulus).replace(workers=kit.workers)).total
