"""All the work on the tiles between two exchanges: many boxes on each tile, sharing its workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...vertices.counting import ceil_div
from ...vertices.dtypes import DType
from ..layout.boxes import Boxes, dense
from ..steps.tables import Kind
from ..support.tables import Ints, Mask, classes, highest, ints, least_of_each, total
from .calls import Calls, assign_workers
from .jobs import IDLE, Jobs
from .methods import PASSES, choose
from .passes import emit
from .specs import KernelSpec


@dataclass(frozen=True, eq=False)
class Work:
    """Simple boxes to reduce by `spec`, to at most `keep` rows, in at most `passes` passes."""

    spec: KernelSpec
    boxes: Boxes
    keep: int = 1
    passes: int = PASSES


def reduce_boxes(
    spec: KernelSpec, boxes: Boxes, final: Mask, buffers: list[DType], keep: int = 1, passes: int = PASSES
) -> tuple[list[Calls], Boxes, Boxes]:
    """The passes, the boxes of partials that they leave, and the finished results of the `final` boxes."""
    twice = boxes.q > 1
    deep, deep_final = boxes[twice], final[twice]
    first, second = _two_steps(spec, deep, np.where(deep_final, 1, keep))
    calls, (partials, results, halfway) = run(
        [
            Work(spec.unfinished, boxes[~twice & ~final], keep, passes),
            Work(spec, boxes[~twice & final], 1, passes),
            Work(spec.unfinished, first.replace(row=np.arange(len(first))), 1, passes),
        ],
        buffers,
    )
    if not len(deep):
        return calls, partials, results
    halfway = halfway[np.argsort(halfway.row)]
    second = second.replace(buffer=halfway.buffer, at=halfway.at)
    enough = ~deep_final & (second.r <= keep)
    later = spec.later
    more, (rest, finished) = run(
        [
            Work(later.unfinished, second[~deep_final & ~enough], keep, passes),
            Work(later, second[deep_final], 1, passes),
        ],
        buffers,
    )
    return calls + more, Boxes.concat([partials, second[enough], rest]), Boxes.concat([results, finished])


def _two_steps(spec: KernelSpec, boxes: Boxes, keep: Ints) -> tuple[Boxes, Boxes]:
    """For boxes with two reduced dimensions: the simple boxes that reduce one and then the other."""
    count, workers = len(boxes), spec.tile.workers
    if not count:
        return boxes, boxes
    p, q, a, r, b = boxes.p, boxes.q, boxes.a, boxes.r, boxes.b
    place = {"tile": boxes.tile, "buffer": boxes.buffer, "out": boxes.out}
    first = Boxes.concat(
        dense(count, (1, 1, *shape), at=boxes.at, **place) for shape in ((p * q * a, r, b), (p, q, a * r * b))
    )
    second = Boxes.concat(dense(count, (1, 1, *shape), **place) for shape in ((p, q, a * b), (p * a, r, b)))
    start = choose(spec.unfinished, Jobs.from_boxes(first, spec.src, workers)).total
    end = choose(spec.later.unfinished, Jobs.from_boxes(second, spec.partial, workers)).total
    chosen = least_of_each(
        np.tile(np.arange(count), 2), start + end * (second.r > np.tile(keep, 2)), second.r
    )
    return first[chosen], second[chosen]


def run(works: Sequence[Work], buffers: list[DType]) -> tuple[list[Calls], list[Boxes]]:
    """The passes that do all `works` side by side, and the boxes that each leaves."""
    boxes = Boxes.concat(work.boxes for work in works)
    if not len(boxes):
        return [], [boxes] * len(works)
    workers = works[0].spec.tile.workers
    shares = np.full(len(boxes), workers)
    counts, size = np.bincount(boxes.tile), boxes.width * boxes.depth
    if len(boxes) > workers * np.count_nonzero(counts):  # so many boxes balance themselves
        shares = ceil_div(workers * size, total(boxes.tile, size, len(counts))[boxes.tile])
    elif counts.max() > 1:
        shares = _best_shares(works, boxes, workers)
    return _run(works, shares, buffers)


def _run(works: Sequence[Work], shares: Ints, buffers: list[DType]) -> tuple[list[Calls], list[Boxes]]:
    ends = np.cumsum([len(work.boxes) for work in works])
    pending = [
        (n, work, share) for n, (work, share) in enumerate(zip(works, np.split(shares, ends), strict=False))
    ]
    passes: list[Calls] = []
    done: list[list[Boxes]] = [[] for _ in works]
    while pending:
        calls: list[Calls] = []
        current, pending = pending, []
        for n, work, share in current:
            for more, left, workers, rest in _one_pass(work, share, buffers):
                calls.append(more.replace(worker=more.worker * 64 + len(calls)))
                if rest:
                    pending.append((n, rest, workers))
                else:
                    done[n].append(left)
        if len(joined := Calls.concat(calls)):
            passes.append(assign_workers(joined, works[0].spec.tile.workers))
    return passes, [Boxes.concat(parts) for parts in done]


def _one_pass(
    work: Work, shares: Ints, buffers: list[DType]
) -> Iterator[tuple[Calls, Boxes, Ints, Work | None]]:
    """Per type written: the calls, the boxes left, their workers, and the work that remains on them."""
    spec, boxes = work.spec, work.boxes
    if not len(boxes):
        return
    jobs = Jobs.from_boxes(boxes, spec.src, shares)
    methods = choose(spec, jobs, work.keep, work.passes)
    idle, cast, several = methods.kind == IDLE, methods.kind == Kind.CAST, methods.left > 1
    if idle.any():
        yield Calls.of(0), boxes[idle], shares[idle], None
    one_row = ~idle & ~several
    uncast = one_row & ~cast & (spec.stored is not spec.goal)
    then = spec.later if work.keep == 1 else None
    for these, after in ((one_row & ~uncast, None), (uncast, spec.closing), (several, then)):
        if these.any():
            used = replace(spec, scatter=False) if after else spec
            calls, left, origin = emit(used, boxes[these], jobs[these], methods[these], buffers)
            rest = Work(after, left, 1, work.passes - 1) if after else None
            yield calls, left, shares[these][origin], rest


def _best_shares(works: Sequence[Work], boxes: Boxes, workers: int) -> Ints:
    """How many workers each box gets. Tiles of each kind try a few rules, and keep their quickest."""
    tiles = int(boxes.tile.max()) + 1
    owner = np.repeat(np.arange(len(works)), [len(work.boxes) for work in works])
    order = np.argsort(boxes.tile, kind="stable")
    rank = np.empty(len(boxes), np.int64)
    rank[order] = np.arange(len(boxes)) - np.searchsorted(boxes.tile[order], boxes.tile[order])
    _, shape = classes(owner, rank, boxes.at % 8, boxes.a, boxes.r, boxes.b, boxes.sa, boxes.sr)
    fingerprint = total(
        boxes.tile, np.random.default_rng(0).integers(1 << 40, size=shape.max() + 1)[shape], tiles
    )
    model, kind = classes(fingerprint)
    sample = model[kind[boxes.tile]] == boxes.tile  # the boxes of one tile of each kind
    tile, size = kind[boxes.tile[sample]], (boxes.width * boxes.depth)[sample]

    rules = _rules(tile, size, len(model), workers)
    trial = Boxes.concat(boxes[sample].replace(tile=tile + n * len(model)) for n in range(len(rules)))
    trial_owner = np.tile(owner[sample], len(rules))
    trials = [replace(work, boxes=trial[trial_owner == n]) for n, work in enumerate(works)]
    passes, _ = _run(trials, rules.ravel()[np.argsort(trial_owner, kind="stable")], [])
    cycles = np.zeros(len(rules) * len(model), np.int64)
    for calls in passes:
        loads = total(calls.tile * workers + calls.worker, calls.cycles, len(cycles) * workers)
        slowest = loads.reshape(-1, workers).max(axis=1)
        cycles += np.where(slowest > 0, works[0].spec.launch + workers * slowest, 0)
    chosen = rules[cycles.reshape(len(rules), -1).argmin(axis=0)[tile], np.arange(len(tile))]

    key, sample_key = kind[boxes.tile] * len(boxes) + rank, tile * len(boxes) + rank[sample]
    by_key = np.argsort(sample_key)
    return ints(chosen[by_key[np.minimum(np.searchsorted(sample_key[by_key], key), len(by_key) - 1)]])


def _rules(tile: Ints, size: Ints, tiles: int, workers: int) -> Ints:
    """Rows of shares: workers of its own for each box, workers in proportion, and all for every large box."""
    on_tile = total(tile, size, tiles)[tile]
    fair = np.clip((2 * workers * size + on_tile) // (2 * on_tile), 1, workers)
    own = np.ones(len(tile), np.int64)
    for _ in range(workers - 1):
        slowest = least_of_each(tile, -(size * 64 // own))
        own[slowest[total(tile, own, tiles)[tile[slowest]] < workers]] += 1
    large = size * 4 * workers >= highest(tile, size, tiles)[tile]
    return np.stack([own, fair, np.where(large, workers, 1)])
