"""All the work on the tiles between two exchanges: boxes in, calls and the boxes of their results out.

Tiles whose boxes have the same shapes do the same, so only one of each kind is worked out. It tries a few
ways to share its workers between its boxes, and the quickest is copied to the others.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..layout.boxes import Boxes, dense
from ..support.tables import Ints, Mask, classes, expand, ints, least_of_each, starts, total
from .calls import Calls, assign_workers
from .choice import choose
from .jobs import Jobs
from .passes import Passes, Work
from .sharing import reduce_in_every_way
from .specs import NEVER, KernelSpec
from .strips import Strips, to_calls
from .toolkit import toolkit


class _Order(NamedTuple):
    """Simple boxes to reduce by `spec` to at most `keep` rows."""

    spec: KernelSpec
    boxes: Boxes
    keep: int = 1
    extra: Boxes | None = None


def reduce_boxes(
    spec: KernelSpec,
    boxes: Boxes,
    final: Mask,
    buffers: list[DType],
    keep: int = 1,
    lean: bool = False,
    *,
    even: bool = False,
    extra: Boxes | None = None,
) -> tuple[list[Calls], Boxes, Boxes]:
    """The passes, the boxes of partials that they leave, and the finished results of the `final` boxes.

    Boxes that are not final are reduced to at most `keep` rows. With `even`, each of their outputs may leave
    its own number. `lean` kernels take the least memory. `extra` has, for each simple box, one more row of
    its outputs that lies elsewhere, or `r` = 0. New buffers are added to `buffers`. Raises `NoVertexError`.
    """
    twice = boxes.q > 1
    deep, deep_final = boxes[twice], final[twice]
    first, second = _two_steps(spec, deep, np.where(deep_final, 1, keep))
    spec = replace(spec, lean=True) if lean else spec
    orders = [
        _Order(its, boxes[these], rows, None if extra is None else extra[these])
        for its, these, rows in ((spec.unfinished, ~twice & ~final, keep), (spec, ~twice & final, 1))
    ]
    orders.append(_Order(spec.unfinished.in_one_piece, first))
    passes, (partials, results, halfway) = _run(orders, buffers, even)
    if not len(deep):
        return passes, partials, results
    second, later = second.replace(buffer=halfway.buffer, at=halfway.at), spec.later
    enough = ~deep_final & (second.r <= keep)
    orders = [
        _Order(later.unfinished, second[~deep_final & ~enough], keep),
        _Order(later, second[deep_final]),
    ]
    more, (rest, finished) = _run(orders, buffers, even)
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
        choose(kit, Jobs.from_boxes(step).simplest(kit.period).replace(workers=kit.workers)).total
        for kit, step in (
            (toolkit(spec.unfinished.in_one_piece), first),
            (toolkit(spec.later.unfinished), second),
        )
    )
    chosen = least_of_each(
        np.tile(np.arange(count), 2), start + end * (second.r > np.tile(keep, 2)), second.r
    )
    return first[chosen], second[chosen]


def _run(orders: Sequence[_Order], buffers: list[DType], even: bool) -> tuple[list[Calls], list[Boxes]]:
    """The passes that do all orders side by side, and the boxes that each leaves, in the order of its own."""
    boxes = Boxes.concat(order.boxes for order in orders)
    if not len(boxes):
        return [], [boxes] * len(orders)
    owner = np.repeat(np.arange(len(orders)), [len(order.boxes) for order in orders])
    extra = Boxes.concat(order.extra or order.boxes.replace(r=0, at=0, sa=0) for order in orders)
    place = np.argsort(boxes.tile, kind="stable")
    boxes, extra, owner, kit = boxes[place], extra[place], owner[place], toolkit(orders[0].spec)

    # The models are one tile of each kind. Their buffers are numbered by box, to stand for any tile's.
    first, unit = np.flatnonzero(starts(boxes.tile)), kit.alignment // kit.spec.src.size
    shape = {name: getattr(boxes, name) for name in ("a", "r", "b", "sa", "sr")}
    shape |= {"at": boxes.at % unit, "extra": extra.r, "other_at": extra.at % unit}
    shape["other_sa"] = np.where(extra.a > 1, extra.sa, boxes.b) * extra.r
    model, kind = _kinds_of_tile(first, classes(owner, *shape.values())[1])
    sizes = np.diff(first, append=len(boxes))
    tile, rank = expand(sizes[model])
    sample, most = first[model][tile] + rank, int(sizes.max())
    shape = {name: column[sample] for name, column in shape.items()}
    work = Work.of(len(tile), **shape, tile=tile, box=rank, buffer=rank, other=most + rank)
    passes, crowded = Passes(2 * most), len(boxes) > kit.workers * len(first)
    uses = [(toolkit(order.spec), order.keep) for order in orders]
    ways = reduce_in_every_way(passes, work, owner[sample], uses, crowded, even)
    calls, turn, way = _quickest(passes, orders[0].spec, ways, len(model))

    def resolve(use: Ints, buffer: Ints, at: Ints) -> tuple[Ints, Ints]:
        """The real buffers and addresses on the tiles `use`."""
        index = np.where(buffer < 2 * most, first[use] + buffer + (buffer >= most) * (len(boxes) - most), 0)
        new = buffer >= 2 * most
        return np.where(new, numbers[np.maximum(buffer - 2 * most, 0)], sources[index]), at + shifts[
            index
        ] * ~new

    def copies(trial: Ints) -> tuple[Ints, Ints]:
        """Pairs every tile with the rows of its kind's quickest trial."""
        order, counts = np.argsort(trial, kind="stable"), np.bincount(trial, minlength=ways * len(model))
        mine = way[kind] * len(model) + kind
        use, nth = expand(counts[mine])
        return use, order[(np.cumsum(counts) - counts)[mine][use] + nth]

    used = np.bincount(calls.dst - 2 * most, minlength=len(passes.buffers) + 1) > 0
    numbers = len(buffers) + np.cumsum(used) - 1
    buffers += [dtype for dtype, kept in zip(passes.buffers, used, strict=False) if kept]
    sources, shifts = np.append(boxes.buffer, extra.buffer), np.append(boxes.at, extra.at) // unit * unit
    found = []
    for n in range(int(turn.max(initial=-1)) + 1):
        one = calls[turn == n]
        use, row = copies(one.tile)
        one = one[row]
        (src, src_at), (other, other_at) = resolve(use, one.src, one.src_at), (one.other, one.other_at)
        if other.max(initial=-1) >= 0:
            other, other_at = resolve(use, np.maximum(other, 0), other_at)
        places = {
            "src": src,
            "src_at": src_at,
            "other": np.where(one.other < 0, -1, other),
            "other_at": other_at,
        }
        found.append(one.replace(**places, tile=boxes.tile[first[use]], dst=numbers[one.dst - 2 * most]))

    left = Work.concat(passes.results)
    apart = left[left.extra > 0]
    left = Work.concat(
        [left, apart.replace(buffer=apart.other, at=apart.other_at, r=apart.extra, sa=apart.other_sa)]
    )
    use, row = copies(left.tile)
    origin = first[use] + left.box[row]
    order = np.lexsort((left.out[row], place[origin]))
    use, left, origin = use[order], left[row[order]], origin[order]
    buffer, at = resolve(use, left.buffer, left.at)
    shape = {name: getattr(left, name) for name in ("a", "r", "b", "sa", "sr")}
    results = boxes[origin].replace(**shape, buffer=buffer, at=at, out=boxes.out[origin] + left.out).tidied()
    return found, [results[owner[origin] == n] for n in range(len(orders))]


def _kinds_of_tile(first: Ints, shape: Ints) -> tuple[Ints, Ints]:
    """A tile for each different list of boxes' shapes, and each tile's kind. `first` has its first box."""
    shapes, kinds = shape.tobytes(), dict[bytes, int]()
    ends = pairwise([*(8 * first).tolist(), len(shapes)])
    kind = ints([kinds.setdefault(shapes[lo:hi], len(kinds)) for lo, hi in ends])
    return np.unique(kind, return_index=True)[1], kind


def _quickest(passes: Passes, spec: KernelSpec, ways: int, kinds: int) -> tuple[Calls, Ints, Ints]:
    """The calls of the quickest trials, their turns, and the way that each kind of tile takes."""
    workers, cycles = spec.target.workers, np.zeros(ways * kinds, np.int64)
    calls, turn = Calls.of(0), np.zeros(0, np.int64)
    if passes.strips:
        calls, turn, tool = to_calls(Strips.concat(passes.strips), passes.tools)
        turns = int(turn.max()) + 1
        calls = assign_workers(calls.replace(tile=calls.tile * turns + turn), workers)
        if (calls.kind == Kind.REGIONS).any():
            calls = _join_regions(calls, tool, ints([one.setup for one in passes.tools]))
        loads = total(calls.tile * workers + calls.worker, calls.cycles, len(cycles) * turns * workers)
        cycles = spec.target.pass_cycles(loads.reshape(-1, turns, workers).max(axis=2)).sum(axis=1)
        trial, turn = divmod(calls.tile, turns)
        calls = calls.replace(tile=trial)
    cycles[np.setdiff1d(np.arange(len(cycles)), Work.concat(passes.results).tile)] = NEVER
    for _, tiles in passes.impossible:
        cycles[tiles] = NEVER
    way = cycles.reshape(ways, kinds).argmin(axis=0)
    for failed, tiles in passes.impossible:
        if (way[tiles % kinds] == tiles // kinds).any():
            raise failed.no_vertex()
    mine = way[calls.tile % kinds] == calls.tile // kinds
    return calls[mine], turn[mine], way


def _join_regions(calls: Calls, tool: Ints, setups: Ints) -> Calls:
    """Makes one vertex of a worker's regions, whichever boxes they serve, so that it starts only once."""
    _, vertex = classes(calls.tile, calls.worker, tool, ints(calls.outputs == 1))
    order = np.argsort(vertex, kind="stable")
    calls = calls[order]
    joins = ~starts(vertex[order]) & (calls.kind == Kind.REGIONS)
    return calls.replace(joins=joins, cycles=calls.cycles - joins * setups[tool[order]])
