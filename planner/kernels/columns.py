"""Methods that reduce down columns, with a strided or a regions vertex, or that convert a single row.

Workers share the columns. Where those are too few, or badly aligned, a pass leaves several rows:

    bands    rows 0-4 | rows 5-9        each band gives one row
    fold     ab ab | ab ab | ab ab      f narrow rows are read as one wide row, which gives f rows
    stacks   rows 0, 2, 4 | 1, 3, 5     rows that start at the same place in 8 bytes go together

A fold starts at an aligned element. The elements before it and after its last wide row are converted alone
and put next to its results, which makes whole rows again. A stack starts at the aligned element before its
rows, so it also computes on some of their neighbours.
"""

from collections.abc import Iterator

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.specs import Kind
from ..support.tables import Ints, Mask
from .divisions import divide, split
from .jobs import Jobs, Methods, Style
from .specs import lanes
from .toolkit import Tool, Toolkit

_DEEP = 16  # wide rows from which a second doubling of a fold can repay the rows that it leaves


def methods(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, several: bool) -> Iterator[Methods]:
    """The ways to leave one row, or `several`, for the jobs that are `able`."""
    r, b, sr, align = jobs.r, jobs.b, jobs.sr, max(tool.align, tool.column)
    in_line = (r == 1) | (sr % align == 0)
    if tool.kind is Kind.REGIONS and not several:  # rows that follow one another are one slice
        in_line |= sr == b
    plain = able & in_line & ((jobs.at | jobs.sa) % align == 0)
    # Padding counts as more columns if it ends within the same 8 bytes, and so within the buffer.
    padding = (sr - b) * ((jobs.a == 1) & (sr > b) & (sr - b < lanes(kit.spec.src)))
    readable = padding <= -(jobs.at + r * sr - padding) % lanes(kit.spec.src)
    widths = [round_up(b, tool.column) * plain]
    if tool.kind is Kind.REGIONS:
        widths.append(sr * (able & ((jobs.at | sr * several) % align == 0) & (padding > 0) & readable))
    which, index = np.nonzero(widths)
    if len(index):
        yield _bands(kit, tool, jobs, index, np.array(widths)[which, index], several)
    if several and tool.stray:
        dense = able & (jobs.sa % align == 0) & (sr == b + padding)
        folds = np.array(_folds(kit, tool, jobs)) * dense
        which, index = np.nonzero((folds > 1) & (folds <= r))
        if len(index):
            yield _folded(kit, tool, jobs, index, folds[which, index], (padding * ~readable)[index])
    stacked = able & ~plain & (True if tool.kind is Kind.STRIDED else r == 1)
    if stacked.any():
        yield from _stacks(kit, tool, jobs, stacked, several)


def _grain(tool: Tool, methods: Methods) -> Count:
    """Columns are cut on whole vectors, and so that every slice of a regions vertex is aligned."""
    if tool.kind in (Kind.REGIONS, Kind.CAST):
        return tool.align * ((methods.stride % tool.align == 0) | (methods.rows == 1))
    return np.maximum(max(tool.align, tool.column), np.gcd(methods.stride, tool.line.vector))


def _bands(kit: Toolkit, tool: Tool, jobs: Jobs, index: Ints, width: Ints, several: bool) -> Methods:
    """Rows as they lie. The results lie band by band, all planes in a row, which the next pass reads best."""
    r = jobs.r[index]
    stride = np.where(r == 1, tool.line.vector, jobs.sr[index])
    found = Methods.of(len(r), job=index, planes=jobs.a[index], width=width, rows=r, stride=stride)
    jobs, found = split(kit, tool, jobs, found, several)
    variant, width = tool.variant, found.width
    scalar = variant.scalar_destination_grain if tool.kind is Kind.REGIONS else variant.destination_grain
    tight = width % np.where(width == 1, scalar, variant.destination_grain) == 0
    step, grain = (
        np.where(tight, width, round_up(width, tool.dst_grain)),
        max(tool.dst_grain, tool.then.row_grain),
    )
    pitch = round_up(jobs.a * step, grain)
    found = found.replace(dst_a=step, dst_band=pitch, dst_r=pitch, size=found.bands * pitch)
    if several and tool.kind is Kind.REGIONS:  # plane by plane, they are one slice or one run
        pitch = np.where(tight & (width % tool.word == 0), width, round_up(width, grain))
        apart = found.replace(
            dst_a=found.bands * pitch, dst_band=pitch, dst_r=pitch, size=found.bands * pitch * jobs.a
        )
        other = (jobs.a > 1) | (pitch != found.dst_r)
        jobs, found = Jobs.concat([jobs, jobs[other]]), Methods.concat([found, apart[other]])
    scatter = not several and tool.scatters and found.dst_a == found.width
    return divide(kit, tool, jobs, found, _grain(tool, found), scatter)


def _folds(kit: Toolkit, tool: Tool, jobs: Jobs) -> list[Ints]:
    """Folds that make rows aligned, or fill more of a vector. One more doubling may even out the workers."""
    sr, least = jobs.sr, max(tool.align, tool.column, tool.dst_grain)
    vector = max(least, tool.line.vector, tool.loop)
    fold, last = least // np.gcd(sr, least), vector // np.gcd(sr, vector)
    steps = range((vector // least).bit_length() + (least > 1))
    found = [(fold << n) * (fold << n <= last) for n in steps if n == 0 or vector > least]
    if tool.kind is not Kind.STRIDED:
        return found
    vectors = sr * last // vector
    uneven = ((vectors > 2) | (jobs.a > 1)) & (jobs.a * vectors % jobs.workers > 0) & (jobs.r >= _DEEP * last)
    return [*found, 2 * last * uneven]


def _folded(kit: Toolkit, tool: Tool, jobs: Jobs, index: Ints, fold: Ints, unreadable: Ints) -> Methods:
    """Bands of wide rows. A head of whole rows follows the results if a plain copy can put it there."""
    assert tool.stray is not None
    some, stray, align = jobs[index], tool.stray, max(tool.align, tool.column)
    sr, width, head, after = some.sr, some.sr * fold, -some.at % align, np.ones(len(index), bool)
    if head.any():
        starts = (some.at + np.arange(align)[:, None] * sr) % align == 0
        after = (head == 0) | (starts.any(axis=0) & (stray.align * stray.variant.destination_grain == 1))
        head = np.where(after, starts.argmax(axis=0) * sr, head)
    rows, tail = divmod(np.maximum(some.r * sr - unreadable - head, 0), width)
    unit = max(align, tool.dst_grain, tool.then.period)
    main_at = (unit + head * (max(tool.dst_grain, stray.dst_grain) == 1)) * ~after
    found = Methods.of(
        len(index), job=index, planes=some.a, width=width, rows=rows, stride=width, fold=fold, head=head,
        tail=tail, left=some.r - (rows - 1) * fold, main_at=main_at, dst_at=(main_at - head) * ~after,
        dst_band=width, dst_r=sr,
    )  # fmt: skip
    jobs, found = split(kit, tool, jobs, found[rows > 0], True)
    end = found.dst_at + found.head + found.bands * found.width + round_up(found.tail, stray.column)
    step = round_up(end, max(tool.dst_grain, stray.dst_grain, tool.then.row_grain, tool.then.run_grain))
    found = found.replace(dst_a=step, size=step * jobs.a)
    legal = (found.tail == 0) | (found.width % stray.variant.destination_grain == 0)
    return divide(kit, tool, jobs[legal], found[legal], _grain(tool, found[legal]))


def _stacks(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, several: bool) -> Iterator[Methods]:
    """Every nth row together. Results are shifted back into line, as far as the vertex can."""
    align, grain = max(tool.align, tool.column), tool.dst_grain
    phases = np.minimum(align // np.gcd(jobs.sr, align), jobs.r)
    counts = np.array(sorted({1, 2, 3, kit.workers}) if several else [1])[:, None] * phases
    fit = (counts > 1) & (counts <= jobs.r - (kit.spec.src is kit.spec.partial)) if several else counts == 1
    fit &= (counts == phases) | ((counts <= jobs.workers) & (jobs.a * jobs.b < 4 * align * jobs.workers))
    which, index = np.nonzero(fit & able)
    if not len(index) or grain > align:
        return
    some, count = jobs[index], counts[which, index]
    # Lines start at the places in 8 bytes that differ from the first one's by a multiple of `apart`.
    apart = np.gcd(np.gcd(some.sa, some.sr * (count > 1)), align)
    most, unit = align - apart + some.at % apart, max(grain, tool.column, tool.then.period)
    width = round_up(most + some.b, tool.column)
    pitch = round_up(width + (align - apart + grain - 1) * (apart < align), unit) + some.sr % grain * (
        count > 1
    )
    step, at = round_up(count * pitch, unit) + some.sa % grain, round_up(most, unit) + some.at % grain
    found = Methods.of(
        len(index), job=index, style=Style.LINES, planes=some.a * count, lines=count, span=some.b,
        width=width, rows=ceil_div(some.r, count),
        stride=np.where(some.r > count, count * some.sr, tool.line.vector), left=count, dst_at=at, dst_a=step,
        dst_r=pitch, size=at + some.a * step,
    )  # fmt: skip
    jobs, found = split(kit, tool, jobs, found, False)
    yield divide(kit, tool, jobs, found, _grain(tool, found))
