"""All the work on the tiles between two exchanges: boxes in, calls and the boxes of their results out.

Tiles whose boxes have the same shapes do the same, so only one of each kind, its model, is worked
out. It tries a few ways to share its workers between its boxes, and the quickest is copied to the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...vertices.dtypes import DType
from ..layout.boxes import Boxes, dense
from ..support.tables import Ints, Mask, classes, expand, ints, least_of_each, starts, unique
from .calls import Calls
from .choice import choose
from .even import Goal
from .jobs import Jobs
from .passes import Passes, Work
from .specs import NEVER, KernelSpec
from .toolkit import toolkit
from .ways import quickest_ways

_SHORT_LIST = 8  # boxes on a tile, up to which the lists are quicker to compare as rows of a table
_SHAPE = ("a", "r", "b", "sa", "sr")


class _Order(NamedTuple):
    """Simple boxes to reduce by `spec` to at most `keep` rows."""

    spec: KernelSpec
    boxes: Boxes
    keep: int = 1
    extra: Boxes | None = None


@dataclass(frozen=True, eq=False)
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
    keep, lean, even, extra, under = options.keep, options.lean, options.even, options.extra, options.under
    twice = boxes.q > 1
    deep, deep_final = boxes[twice], final[twice]
    first, second = _two_steps(spec, deep, np.where(deep_final, 1, keep))
    spec = replace(spec, lean=True) if lean else spec
    orders = [
        _Order(its, boxes[these], rows, None if extra is None else extra[these])
        for its, these, rows in ((spec.unfinished, ~twice & ~final, keep), (spec, ~twice & final, 1))
    ]
    if not len(deep):
        passes, (partials, results) = _run(orders, buffers, even, under)
        return passes, partials, results
    orders.append(_Order(spec.unfinished.in_one_piece, first))
    passes, (partials, results, halfway) = _run(orders, buffers, even, under)
    second, later = second.replace(buffer=halfway.buffer, at=halfway.at), spec.later
    enough = ~deep_final & (second.r <= keep)
    orders = [
        _Order(later.unfinished, second[~deep_final & ~enough], keep),
        _Order(later, second[deep_final]),
    ]
    more, (rest, finished) = _run(orders, buffers, even, under)
    return passes + more, Boxes.concat([partials, second[enough], rest]), Boxes.concat([results, finished])


def _two_steps(spec: KernelSpec, boxes: Boxes, keep: Ints) -> tuple[Boxes, Boxes]:
    """For boxes with two reduced dimensions: the simple boxes that reduce one and then the other."""
    count = len(boxes)
    if not count:
        return boxes, boxes
    p, q, a, r, b = boxes.p, boxes.q, boxes.a, boxes.r, boxes.b
    place = {"tile": boxes.tile, "buffer": boxes.buffer, "out": boxes.out}
    first = Boxes.concat(
        dense(count, (1, 1, *shape), at=boxes.at, **place) for shape in ((p * q * a, r, b), (p, q, a * r * b))
    )
    second = Boxes.concat(dense(count, (1, 1, *shape), **place) for shape in ((p, q, a * b), (p * a, r, b)))
    start, end = (
        choose(kit, Jobs.from_boxes(step).simplest(kit.modulus).replace(workers=kit.workers)).total
        for kit, step in (
            (toolkit(spec.unfinished.in_one_piece), first),
            (toolkit(spec.later.unfinished), second),
        )
    )
    chosen = least_of_each(
        np.tile(np.arange(count), 2), start + end * (second.r > np.tile(keep, 2)), second.r
    )
    return first[chosen], second[chosen]


def _run(
    orders: Sequence[_Order], buffers: list[DType], even: bool, under: int
) -> tuple[list[Calls], list[Boxes]]:
    """The passes that do all orders side by side, and the boxes that each leaves, in the order of its own."""
    boxes = Boxes.concat(order.boxes for order in orders)
    if not len(boxes):
        return [], [boxes] * len(orders)
    goal = np.repeat(np.arange(len(orders)), [len(order.boxes) for order in orders])
    extra = Boxes.concat(order.extra for order in orders if order.extra)
    place, goals = (
        np.argsort(boxes.tile, kind="stable"),
        [Goal(toolkit(one.spec), one.keep) for one in orders],
    )
    boxes, kit = boxes[place], goals[0].kit

    first, unit = np.flatnonzero(starts(boxes.tile)), kit.alignment // kit.spec.src.size
    shape = {name: getattr(boxes, name) for name in _SHAPE}
    shape |= {"goal": goal[place], "at": boxes.at % unit}
    if len(extra := extra[place] if len(extra) else extra):
        other_sa = np.where(extra.a > 1, extra.sa, boxes.b) * extra.r
        shape |= {"extra": extra.r, "other_at": extra.at % unit, "other_sa": other_sa}
    model, kind = _kinds_of_tile(first, classes(*shape.values())[1])
    # A model's buffers are numbered by box, then by extra row, and then come the new ones.
    sizes = np.diff(first, append=len(boxes))
    tile, rank = expand(sizes[model])
    most, shape = (
        int(sizes.max()),
        {name: column[first[model][tile] + rank] for name, column in shape.items()},
    )
    work, passes = (
        Work.of(len(tile), **shape, tile=tile, box=rank, buffer=rank, other=most + rank),
        Passes(2 * most, under),
    )
    found, left = quickest_ways(passes, work, goals, len(boxes) > kit.workers * len(first), even)

    used = unique(Calls.concat(found).dst)
    sources = np.concatenate([boxes.buffer, (extra or boxes).buffer, len(buffers) + np.arange(len(used))])
    shifts = np.concatenate([boxes.at, (extra or boxes).at, 0 * used]) // unit * unit
    buffers += [passes.buffers[n - 2 * most] for n in used]

    def resolve(use: Ints, buffer: Ints, at: Ints) -> tuple[Ints, Ints]:
        """A model's buffers and addresses as those of the tiles `use`."""
        given = first[use] + buffer + (buffer >= most) * (len(boxes) - most)
        index = np.where(buffer < 2 * most, given, 2 * len(boxes) + np.searchsorted(used, buffer))
        return sources[index], at + shifts[index]

    def copied(calls: Calls, use: Ints, row: Ints) -> Calls:
        """The models' calls `row` as those of the tiles `use`."""
        src, src_at = resolve(use, calls.src[row], calls.src_at[row])
        dst, other = sources[2 * len(boxes) + np.searchsorted(used, calls.dst)], calls.other[row]
        places = {"src": src, "src_at": src_at, "dst": dst[row]}
        if calls.other.max() >= 0:
            buffer, places["other_at"] = resolve(use, np.maximum(other, 0), calls.other_at[row])
            places["other"] = np.where(other < 0, -1, buffer)
        return calls.take(row, **places, tile=boxes.tile[first[use]])

    for n, calls in enumerate(found):  # most passes are only ever asked for their cycles
        use, row = _copies(calls.tile, kind)
        load = {"tile": boxes.tile[first][use], "worker": calls.worker[row], "cycles": calls.cycles[row]}
        found[n] = Calls.deferred(partial(copied, calls, use, row), **load)
        found[n].reach = calls.reach

    if len(apart := left[left.extra > 0]):
        apart = apart.replace(buffer=apart.other, at=apart.other_at, r=apart.extra, sa=apart.other_sa)
        left = Work.concat([left, apart])
    use, row = _copies(left.tile, kind)
    order = np.lexsort((left.out[row], place[first[use] + left.box[row]]))
    use, row = use[order], row[order]
    (buffer, at), box = resolve(use, left.buffer[row], left.at[row]), first[use] + left.box[row]
    tidy = Boxes.of(len(left), **{name: getattr(left, name) for name in _SHAPE}).tidied()
    shape = {name: getattr(tidy, name)[row] for name in _SHAPE}
    results = boxes.take(box, **shape, buffer=buffer, at=at, out=boxes.out[box] + left.out[row])
    return found, [results[left.goal[row] == n] for n in range(len(orders))]


def _kinds_of_tile(first: Ints, shape: Ints) -> tuple[Ints, Ints]:
    """A tile for each different list of boxes' shapes, and each tile's kind. `first` has its first box."""
    count = np.append(first[1:], len(shape)) - first
    if count.max() <= _SHORT_LIST:
        lists, (tile, nth) = np.zeros((count.max(), len(first)), np.int64), expand(count)
        lists[nth, tile] = shape + 1
        return classes(*lists)
    shapes, kinds = shape.tobytes(), dict[bytes, int]()
    ends = pairwise([*(shape.itemsize * first).tolist(), len(shapes)])
    return classes(ints([kinds.setdefault(shapes[lo:hi], len(kinds)) for lo, hi in ends]))


def _copies(model: Ints, kind: Ints) -> tuple[Ints, Ints]:
    """Pairs every tile with the rows that belong to the model of its `kind`."""
    counts = np.bincount(model, minlength=kind.max() + 1)
    use, nth = expand(counts[kind])
    return use, np.argsort(model, kind="stable")[(np.cumsum(counts) - counts)[kind][use] + nth]
