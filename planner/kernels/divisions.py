"""How workers divide a job for one kind of vertex, and the cycles of the slowest."""

import math
from functools import cache

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.reduce import ReduceCosts
from ..steps.tables import Kind
from ..support.tables import Ints, Mask, ints
from .calls import call_cycles
from .jobs import Jobs, Methods, covered, spread_pieces, stray_kinds, written
from .specs import MOST_COUNT, KernelSpec, lanes, per_word


def divide(spec: KernelSpec, kind: Kind, jobs: Jobs, index: Ints, folds: Ints | None = None) -> Methods:
    """The methods for the jobs `index`. They leave one row, or with `folds` (1 for just bands) several."""
    whole = folds is None
    folds = np.ones_like(index) if folds is None else folds
    bands, parts = _splits(spec.tile.workers, whole, bool(jobs.a[index].max() > 1))
    fit = (bands * parts <= jobs.workers[index, None]) & (parts <= jobs.a[index, None])
    if not whole:
        rows = bands * folds[:, None]
        fit &= (rows > 1) & (rows <= _most_left(spec, kind, jobs)[index, None])
    row, split = np.nonzero(fit)
    jobs, costs = jobs[index[row]], written(spec, kind, whole)
    methods = _cut_rows(kind, costs, jobs, index[row], folds[row], bands[split])

    # Two workers must not write one word, unless the result is final and may lie in pieces.
    scatter = whole and spec.scatter and costs.dst is spec.goal
    word, per_a = per_word(costs.dst), ceil_div(jobs.a, parts[split])
    if word > 1 and not scatter:
        per_a = np.minimum(round_up(per_a, word // np.gcd(word, methods.width)), jobs.a)
    grain = np.where(scatter & (jobs.a == 1), 1, word)
    per_b = _columns(kind, costs, jobs, methods, jobs.workers // (methods.bands * parts[split]), grain)

    slowest, spare, legal = _slowest(spec, kind, whole, jobs, methods, per_a, per_b)
    cycles = spec.launch + spec.tile.workers * slowest
    methods = methods.replace(per_a=per_a, per_b=per_b, spare=spare, cycles=cycles, dst_a=jobs.b)
    methods, jobs = methods[legal], jobs[legal]
    if not whole:
        methods = _placed(spec, kind, jobs, methods)
    if kind == Kind.STRIDED and (uneven := (parts[split][legal] == 1) & _uneven(costs, jobs, methods)).any():
        return Methods.concat([methods, _spread(spec, costs, jobs[uneven], methods[uneven])])
    return methods


def _uneven(costs: ReduceCosts, jobs: Jobs, methods: Methods) -> Mask:
    """Which strided methods can be spread, and have planes that do not divide between a band's workers."""
    wide = (methods.width > _vector(costs)) & (methods.width <= MOST_COUNT * lanes(costs.src))
    ragged = (jobs.a > 1) & (jobs.a % (jobs.workers // methods.bands) > 0)
    uneven: Mask = wide & ragged & (methods.head + methods.tail == 0)
    return uneven


def _spread(spec: KernelSpec, costs: ReduceCosts, jobs: Jobs, methods: Methods) -> Methods:
    """These strided methods, with each band's workers taking equal shares of all its columns."""
    columns = jobs.a * methods.width
    share = round_up(ceil_div(columns, jobs.workers // methods.bands), _vector(costs))
    ends = np.minimum(np.arange(spec.tile.workers + 1)[:, None] * share, columns)
    _, planes, outputs = spread_pieces(ends[:-1], ends[1:], methods.width)
    cycles = call_cycles(Kind.STRIDED, costs, outputs, methods.band, methods.stride, planes).sum(axis=0)
    return methods.replace(spread=share, cycles=spec.launch + spec.tile.workers * cycles.max(axis=0))


@cache
def _splits(workers: int, whole: bool, along_a: bool) -> tuple[Ints, Ints]:
    """The numbers of (bands, parts along a) to try."""

    def counts(most: int) -> list[int]:
        return sorted({most // n for n in range(1, most + 1)} | set(range(1, min(most, 6) + 1)))

    bands = [1] if whole else counts(workers)
    table = np.array([(k, n) for k in bands for n in (counts(workers // k) if along_a else [1])], np.int64)
    return table[:, 0], table[:, 1]


def _most_left(spec: KernelSpec, kind: Kind, jobs: Jobs) -> Ints:
    """The most rows worth leaving. A fold that merges nothing may still widen rows to whole columns."""
    return jobs.r - (kind != Kind.STRIDED or spec.src is spec.partial)


def _vector(costs: ReduceCosts) -> int:
    """The outputs that the strided vertex makes at once, in whole columns."""
    return max(lanes(costs.src), costs.pass_width)


def _cut_rows(kind: Kind, costs: ReduceCosts, jobs: Jobs, index: Ints, fold: Ints, bands: Ints) -> Methods:
    """Methods with their rows folded and cut into bands. A strided fold starts at the first whole column."""
    head: Count = 0
    stride, column = jobs.sr * fold, lanes(costs.src)
    if kind == Kind.STRIDED:
        stride = np.where(jobs.r == 1, column, stride)
        if jobs.phase.any():
            head = np.argmax([(jobs.phase + rows * jobs.b) % column == 0 for rows in range(column)], axis=0)
    rows, tail = divmod(jobs.r - head, fold)
    band = ceil_div(rows, bands)
    if kind == Kind.SINGLE and (bands > 1).any():  # it pays for every element beyond a whole number of steps
        sizes = band + np.arange(costs.width)[:, None]
        last = rows - (bands - 1) * sizes
        cycles = np.maximum(costs.single(sizes), costs.single(last))
        band = band + np.where((last > 0) & (bands > 1), cycles, cycles.max() + 1).argmin(axis=0)
    return Methods.of(
        len(index), job=index, kind=kind, fold=fold, head=head, tail=tail, rows=rows, width=jobs.b * fold,
        stride=stride, bands=bands, band=band, left=bands * fold + head + tail,
    )  # fmt: skip


def _columns(
    kind: Kind, costs: ReduceCosts, jobs: Jobs, methods: Methods, workers: Ints, grain: Ints
) -> Ints:
    """The columns for each of `workers` that share a row, in multiples of `grain`."""
    width = methods.width
    if kind in (Kind.CONTINUOUS, Kind.SINGLE):
        return width
    least = np.where((jobs.a > 1) & (width % grain != 0), width, round_up(ceil_div(width, workers), grain))
    if kind != Kind.REGIONS:
        return np.minimum(round_up(least, _vector(costs) if kind == Kind.STRIDED else 1), width)
    if (least >= width).all():
        return width
    # Whole rows are one slice, and parts of rows a slice each. Each bit of a part of a vector is a loop.
    vectors = 1 << np.arange(costs.width.bit_length() if costs.vector_regions else 1)[:, None]
    tried = np.concatenate([width[None], np.minimum(round_up(least, vectors), width)])
    return ints(tried[_widest_cycles(kind, costs, methods, tried, 1).argmin(axis=0), np.arange(len(width))])


def _widest_cycles(kind: Kind, costs: ReduceCosts, methods: Methods, per_b: Ints, repeat: Count) -> Count:
    """A full band's cycles on the slower of a full piece of a row and the last one, which can cost more."""
    pieces = np.stack([per_b, (methods.width - 1) % per_b + 1])
    return np.max(call_cycles(kind, costs, pieces, methods.band, methods.stride, repeat), axis=0)


def _slowest(
    spec: KernelSpec, kind: Kind, whole: bool, jobs: Jobs, methods: Methods, per_a: Ints, per_b: Ints
) -> tuple[Count, Count, Mask]:
    """The slowest worker's cycles, whether stray rows get spare workers, and which methods are legal."""
    costs, band, stride = written(spec, kind, whole), methods.band, methods.stride
    outputs, repeat = covered(spec, kind, per_b), per_a
    if kind == Kind.CONTINUOUS and whole:
        chained = (jobs.sa == jobs.r) | (jobs.a == 1)
        outputs, repeat = np.where(chained, per_a, 1), np.where(chained, 1, per_a)
    last = methods.rows - (methods.bands - 1) * band
    legal = last > 0
    if kind in (Kind.REGIONS, Kind.CAST):
        main = _widest_cycles(kind, costs, methods, per_b, repeat)
    else:
        main = call_cycles(kind, costs, outputs, band, stride, repeat)
        legal &= (band <= MOST_COUNT) & (
            outputs <= MOST_COUNT * (lanes(costs.src) if kind == Kind.STRIDED else 1)
        )
    if whole:
        return main, 0, legal
    end = call_cycles(kind, costs, outputs, last, stride, repeat)
    strays: Count = 0
    for stray, rows in zip(stray_kinds(spec, kind), (methods.head, methods.tail), strict=True):
        if rows.any():
            one, count = Kind(int(stray)), covered(spec, stray, rows * jobs.b)
            strays = strays + (rows > 0) * call_cycles(one, written(spec, one, False), count, 1, count, per_a)
    spare = ceil_div(jobs.a, per_a) * (methods.bands * ceil_div(methods.width, per_b) + 1) <= jobs.workers
    end = np.where(spare, np.maximum(end, strays), end + strays)
    return np.maximum(main, end), spare, legal & (methods.left <= _most_left(spec, kind, jobs))


def _placed(spec: KernelSpec, kind: Kind, jobs: Jobs, methods: Methods) -> Methods:
    """The methods with their rows laid out for the next pass: by index of a, or stacked, all of a in a row.

    Stacked rows suit the strided vertex, and let workers share columns evenly. Rows by index are a run, or
    one slice of a regions vertex, which gets both layouts to choose from.
    """
    partial, b, folded = spec.partial, jobs.b, methods.fold > 1
    word = per_word(partial)
    grain = lanes(partial) if spec.has_strided else word
    pitch = round_up(jobs.a * b, math.lcm(grain, lanes(spec.src) if kind == Kind.STRIDED else 1))
    tail = covered(spec, stray_kinds(spec, kind)[1], methods.tail * b)
    plane = round_up((methods.left - methods.tail) * b + tail, np.where(folded, grain, 1))
    by_index = folded | ((b == 1) & (word == 1 and kind != Kind.STRIDED))
    placed = methods.replace(
        dst_a=np.where(by_index, plane, b), dst_band=np.where(by_index, methods.width, pitch)
    )
    if spec.has_strided:
        return placed
    both = ~by_index & (jobs.a > 1) & (b % word == 0)
    return Methods.concat([placed, methods.replace(dst_a=plane, dst_band=b)[both]])
