"""The ways to spend one pass on a box, and the choice among them. Everything works on many boxes at once.

A pass divides a box (a, r, b) between workers along a and b. It may also cut the rows into bands, or fold
narrow rows into wide ones; both leave several rows for a later pass, or for the next exchange.
"""

import math
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.reduce import ReduceCosts
from ..layout.boxes import Boxes
from ..layout.tables import Column, Ints, Mask, Rows, least_of_each
from ..schedules.schedule import Kind
from .calls import call_cycles
from .recipes import MOST_COUNT, QUICK_OPS, Recipe, lanes, per_word, reduce_costs

PASSES = 3
"""The most reducing passes in one kernel."""
IDLE = -1
"""The kind of a method that has nothing to do."""
NEVER = 1 << 60


class Jobs(Rows):
    """Simple boxes, each with the workers it may use and its first element's place in a column."""

    a = Column(1)
    r = Column(1)
    b = Column(1)
    sa = Column()
    sr = Column()
    phase = Column()
    workers = Column()

    @classmethod
    def from_boxes(cls, boxes: Boxes, src: DType, workers: Count) -> "Jobs":
        """The jobs for simple boxes of `src` elements."""
        shape = {name: getattr(boxes, name) for name in ("a", "r", "b", "sa", "sr")}
        return cls.of(len(boxes), **shape, phase=boxes.at % lanes(src), workers=workers)


class Methods(Rows):
    """One pass over a job.

    After `head` rows, `rows` times `fold` rows are read as one row of `width`, `stride` apart; `tail` rows
    remain. A worker takes `per_a` indices of a, `per_b` columns, and one of `bands` bands of `band` rows.
    Its results lie `dst_a` apart along a, and `dst_band` apart along the bands.
    """

    job = Column()
    kind = Column()
    fold = Column(1)
    head = Column()
    tail = Column()
    rows = Column()
    width = Column()
    stride = Column()
    bands = Column(1)
    band = Column()
    per_a = Column()
    per_b = Column()
    dst_a = Column()
    dst_band = Column()
    spare = Column()  # whether the head and tail rows have workers of their own
    left = Column(1)  # rows that the pass leaves
    cycles = Column()  # of the tile, for this pass
    total = Column()  # for this pass and the best ones that then finish the job


def written(recipe: Recipe, kind: int, whole: bool) -> ReduceCosts:
    """The estimators of a pass that leaves one row (`whole`) or several."""
    if kind == Kind.CAST:
        return reduce_costs(
            recipe.op, recipe.src, recipe.goal if whole else recipe.partial, False, recipe.tile
        )
    return (recipe if whole else recipe.unfinished).costs


def stray_kind(recipe: Recipe) -> Kind:
    """The vertex that makes partials of the head and tail rows of a fold."""
    return Kind.CAST if recipe.unfinished.plain else Kind.REGIONS


def leaves(jobs: Jobs, methods: Methods) -> Jobs:
    """What the methods leave of their jobs, which are given row for row."""
    stacked = (methods.fold == 1) & (methods.dst_a == jobs.b)  # one band after another, all of a in each
    a, b = np.where(stacked, 1, jobs.a), np.where(stacked, jobs.a * jobs.b, jobs.b)
    sr = np.where(stacked & (methods.left > 1), methods.dst_band, b)
    sa = np.where(a == 1, methods.left * b, methods.dst_a)
    return Jobs.of(len(jobs), a=a, r=methods.left, b=b, sa=sa, sr=sr, workers=jobs.workers)


def options(recipe: Recipe, jobs: Jobs, passes: int = PASSES) -> Methods:
    """Every method for every job, with its `total` if at most `passes` passes can finish."""
    if len(jobs) > 64:
        return _options(recipe, jobs, passes)
    return _remembered(recipe, jobs.data.tobytes(), passes)


def best(methods: Methods, keep: int = 1) -> Methods:
    """Per job, the quickest way to finish; or with `keep` > 1, the quickest pass that leaves no more rows."""
    cost = methods.total if keep == 1 else np.where(methods.left <= keep, methods.cycles, NEVER)
    chosen = least_of_each(methods.job, cost, methods.left)
    return methods[chosen].replace(total=cost[chosen])


def choose(recipe: Recipe, jobs: Jobs, keep: int = 1, passes: int = PASSES) -> Methods:
    """The `best` method of each job. Equal jobs are costed once."""
    distinct, which = jobs.distinct()
    return best(options(recipe, distinct, passes if keep == 1 else 1), keep)[which]


@lru_cache(maxsize=4096)
def _remembered(recipe: Recipe, data: bytes, passes: int) -> Methods:
    return _options(recipe, Jobs(np.frombuffer(data, np.int64).reshape(len(Jobs.fields), -1)), passes)


def _options(recipe: Recipe, jobs: Jobs, passes: int) -> Methods:
    methods = Methods.concat(_candidates(recipe, jobs))
    whole = methods.left == 1
    total = np.where(whole, methods.cycles, NEVER)
    uncast = whole & (methods.kind != Kind.CAST) & (methods.kind != IDLE) & (recipe.stored != recipe.goal)
    if uncast.any():
        total[uncast] += choose(recipe.closing, leaves(jobs[methods.job[uncast]], methods[uncast])).total
    if passes > 1:
        to_beat = np.full(len(jobs), NEVER)
        np.minimum.at(to_beat, methods.job, total)
        quickest_pass = recipe.launch + recipe.tile.workers * recipe.costs.strided_passes(0, 0, 0)
        hopeful = ~whole & (methods.cycles + quickest_pass < to_beat[methods.job])
        if hopeful.any():
            rest = leaves(jobs[methods.job[hopeful]], methods[hopeful])
            total[hopeful] = methods.cycles[hopeful] + choose(recipe.later, rest, 1, passes - 1).total
    return methods.replace(total=total)


def _candidates(recipe: Recipe, jobs: Jobs) -> Iterator[Methods]:
    a, r, b, sa, sr, phase = jobs.a, jobs.r, jobs.b, jobs.sa, jobs.sr, jobs.phase
    column = lanes(recipe.src)
    idle = (r == 1) & (recipe.plain and recipe.src is recipe.goal)
    yield Methods.of(int(idle.sum()), job=np.flatnonzero(idle), kind=IDLE)
    reduces = ~idle & ((r > 1) | (not recipe.plain or recipe.stored is recipe.goal))
    planes = reduces & recipe.has_strided & ((a == 1) | (sa % column == 0))
    strided = planes & (phase == 0) & ((r == 1) | (sr % column == 0)) & ((a == 1) | (b % column == 0))
    runs = reduces & (b == 1) & (sr == 1) & (recipe.op in QUICK_OPS)
    slow = reduces & (~(strided | runs) | (r > MOST_COUNT))
    kinds = {
        Kind.STRIDED: strided,
        Kind.CONTINUOUS: runs,
        Kind.SINGLE: runs & recipe.op.accumulates,
        Kind.REGIONS: slow | (strided & (a * b > MOST_COUNT)) | (runs & (a > MOST_COUNT)),
        Kind.CAST: (r == 1) & ~idle & recipe.plain,
    }
    for kind, able in kinds.items():
        if kind != Kind.SINGLE or recipe.has_single:
            yield from _divide(recipe, jobs, able, kind, "whole")
        yield from _divide(recipe, jobs, able & (r > 2), kind, "bands")
    foldable = (sr == b) & (r >= 8)
    if recipe.has_strided:
        width = max(column, recipe.costs.pass_width)
        fold = width // np.gcd(b, width)
        able = planes & foldable & (fold > 1) & (r >= 3 * fold) & (phase % np.gcd(b, column) == 0)
        if recipe.op.accumulates:  # the single vertex reads a run as fast, and starts sooner
            able &= ~runs
        yield from _divide(recipe, jobs, able, Kind.STRIDED, "fold", fold)
        slow &= ~able
    if recipe.costs.vector_regions:
        fold = recipe.costs.width // np.gcd(b, recipe.costs.width)
        able = slow & foldable & (fold > 1) & (r >= 2 * fold)
        yield from _divide(recipe, jobs, able, Kind.REGIONS, "fold", fold)


@cache
def _splits(workers: int, mode: str, along_a: bool) -> tuple[Ints, Ints]:
    """The numbers of (bands, parts along a) to try."""

    def counts(most: int) -> list[int]:
        return sorted({most // n for n in range(1, most + 1)} | set(range(1, min(most, 6) + 1)))

    bands = [1] if mode == "whole" else counts(workers)[mode == "bands" :]
    pairs = [(k, n) for k in bands for n in (counts(workers // k) if along_a else [1])]
    table = np.array(pairs, np.int64).reshape(-1, 2)
    return table[:, 0], table[:, 1]


def _divide(
    recipe: Recipe, jobs: Jobs, able: Mask, kind: Kind, mode: str, folds: Ints | None = None
) -> Iterator[Methods]:
    """The methods of one kind of vertex that leave one row ("whole"), "bands", or a "fold"."""
    if not able.any():
        return
    index = np.flatnonzero(able)
    counts, parts = _splits(recipe.tile.workers, mode, bool(jobs.a[index].max() > 1))
    row, split = np.nonzero((counts * parts <= jobs.workers[index, None]) & (parts <= jobs.a[index, None]))
    if not len(row):
        return
    index, bands, parts = index[row], counts[split], parts[split]
    jobs, whole = jobs[index], mode == "whole"
    a, r, b = jobs.a, jobs.r, jobs.b
    costs, column = written(recipe, kind, whole), lanes(recipe.src)
    word = per_word(costs.dst)

    fold: Count = 1
    head: Count = 0
    if folds is not None:
        fold = folds[index]
        if kind == Kind.STRIDED:
            head = np.argmax([(jobs.phase + rows * b) % column == 0 for rows in range(column)], axis=0)
    rows, tail = divmod(r - head, fold)
    width, stride = b * fold, jobs.sr * fold
    band = ceil_div(rows, bands)
    if kind == Kind.SINGLE and not whole:  # it pays for every element beyond a whole number of steps
        rounded = round_up(band, costs.width)
        better = ((bands - 1) * rounded < rows) & (costs.single(rounded) < costs.single(band))
        band = np.where(better, rounded, band)
    last = rows - (bands - 1) * band

    # Two workers must not write one word, unless the result is final and may lie in pieces.
    scatter = whole and recipe.scatter and costs.dst is recipe.goal
    per_b = ceil_div(width, jobs.workers // (bands * parts))
    if kind == Kind.STRIDED:
        per_b, stride = round_up(per_b, max(column, costs.pass_width)), np.where(r == 1, column, stride)
    elif kind == Kind.REGIONS and costs.vector_regions:
        per_b = round_up(per_b, np.minimum(costs.width, 1 << np.ceil(np.log2(per_b)).astype(np.int64)))
    per_b = np.minimum(round_up(per_b, np.where(scatter & (a == 1), 1, word)), width)
    undivided = (a > 1) & (width % word != 0)
    if kind == Kind.REGIONS:  # whole rows are one slice, and parts of rows a slice each
        undivided |= call_cycles(kind, costs, width, band, stride) <= call_cycles(
            kind, costs, per_b, band, stride
        )
    per_b = np.where(undivided, width, per_b)
    per_a = ceil_div(a, parts)
    if word > 1 and mode != "fold" and not scatter:
        per_a = np.minimum(round_up(per_a, word // np.gcd(word, b)), a)

    left = bands * fold + head + tail
    dst_a, dst_band = _places(recipe, kind, mode, jobs, left, width)
    chained = (kind == Kind.CONTINUOUS and whole) & ((jobs.sa == r) | (a == 1))
    outputs = np.where(chained, per_a, round_up(per_b, column) if kind == Kind.STRIDED else per_b)
    repeat = np.where(chained, 1, per_a)
    main = call_cycles(kind, costs, outputs, band, stride, repeat)
    end = main if whole else call_cycles(kind, costs, outputs, np.maximum(last, 1), stride, repeat)
    if kind in (Kind.REGIONS, Kind.CAST):  # fewer columns can cost more
        main = np.maximum(main, call_cycles(kind, costs, (width - 1) % per_b + 1, band, stride, repeat))
    spare: Count = 0
    if mode == "fold":
        stray = stray_kind(recipe)
        extra = sum(
            (n > 0) * call_cycles(stray, written(recipe, stray, False), n * b, 1, n * b, per_a)
            for n in (head, tail)
        )
        spare = ceil_div(a, per_a) * (bands * ceil_div(width, per_b) + 1) <= jobs.workers
        end = np.where(spare, np.maximum(end, extra), end + extra)
    legal = (last > 0) & (whole | (left < r))
    if kind not in (Kind.REGIONS, Kind.CAST):
        legal &= (band <= MOST_COUNT) & (outputs <= MOST_COUNT * (column if kind == Kind.STRIDED else 1))
    yield Methods.of(
        len(index), job=index, kind=kind, fold=fold, head=head, tail=tail, rows=rows, width=width, stride=stride,
        bands=bands, band=band, per_a=per_a, per_b=per_b, dst_a=dst_a, dst_band=dst_band, spare=spare, left=left,
        cycles=recipe.launch + recipe.tile.workers * np.maximum(main, end),
    )[legal]  # fmt: skip


def _places(
    recipe: Recipe, kind: Kind, mode: str, jobs: Jobs, left: Ints, width: Ints
) -> tuple[Count, Count]:
    """How far apart results lie along a and along the bands: as suits the pass that reads them next."""
    partial = recipe.partial
    if mode == "whole":
        return jobs.b, 0
    if mode == "fold":
        return round_up(left * jobs.b, lanes(partial)), width
    grain = lanes(partial) if recipe.has_strided else per_word(partial)
    pitch = round_up(jobs.a * jobs.b, math.lcm(grain, lanes(recipe.src) if kind == Kind.STRIDED else 1))
    runs = (jobs.b == 1) & (per_word(partial) == 1 and kind != Kind.STRIDED)
    return np.where(runs, left, jobs.b), np.where(runs, 1, pitch)
