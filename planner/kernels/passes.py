"""Turns a chosen method into the calls of one pass, and says where its results lie."""

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ..layout.boxes import Boxes
from ..steps.tables import OPS, Kind
from ..support.tables import Column, Ints, Rows, expand, offsets
from .calls import Calls, call_cycles
from .jobs import Jobs, Methods, covered, leaves, spread_pieces, stray_kinds, written
from .specs import KernelSpec, lanes, per_word


class _Shares(Rows):
    """A job's worker `part` takes, in one band, `count` indices from `a` on and `columns` from `b` on."""

    job = Column()
    part = Column()
    band = Column()
    a = Column()
    count = Column()
    b = Column()
    columns = Column()


def new_buffer(buffers: list[DType], dtype: DType) -> int:
    """Adds a buffer of this type, and returns its number."""
    buffers.append(dtype)
    return len(buffers) - 1


def emit(
    spec: KernelSpec, boxes: Boxes, jobs: Jobs, methods: Methods, buffers: list[DType]
) -> tuple[Calls, Boxes, Ints]:
    """The calls, the boxes they leave, and the box that each of those comes from.

    The methods must all leave one row or all several, and all write the same type.
    """
    whole = bool(methods.left[0] == 1)
    dtype = written(spec, int(methods.kind[0]), whole).dst
    word, dst = per_word(dtype), new_buffer(buffers, dtype)
    parts_a, parts_b = ceil_div(boxes.a, methods.per_a), ceil_div(methods.width, methods.per_b)
    parts = parts_a * parts_b * methods.bands
    share = methods.per_a * methods.per_b
    contiguous = (boxes.a == 1) | (parts_b == 1)
    scattered = (whole and spec.scatter) & (share % word != 0) & (parts > 1) & contiguous
    result = leaves(jobs, methods)
    size = np.maximum(result.a * np.maximum(result.sa, result.r * result.sr), methods.dst_a)
    size = np.where(scattered, parts * round_up(share, word), size)
    base = offsets(boxes.tile, round_up(covered(spec, methods.kind, size), lanes(dtype)))

    shares = _shares(boxes, methods, parts, parts_b)
    job, part, a, b = shares.job, shares.part, shares.a, shares.b
    box, method, row = boxes[job], methods[job], shares.band * methods.band[job]
    chained = (method.kind == Kind.CONTINUOUS) & whole & ((box.sa == box.r) | (box.a == 1))
    dense = a * method.dst_a + shares.band * method.dst_band + b
    calls = Calls.of(
        len(job),
        tile=box.tile,
        worker=job * spec.tile.workers + part,
        kind=method.kind,
        op=OPS.index(spec.op),
        src=box.buffer,
        src_at=box.at + a * box.sa + method.head * box.sr + row * method.stride + b,
        dst=dst,
        dst_at=base[job] + np.where(scattered[job], part * round_up(share, word)[job], dense),
        outputs=np.where(chained, shares.count, covered(spec, method.kind, shares.columns)),
        partials=np.minimum(method.band, method.rows - row),
        stride=method.stride,
        repeat=np.where(chained, 1, shares.count),
        src_step=box.sa,
        dst_step=method.dst_a,
        finishes=(whole and spec.out is not None) & (method.kind != Kind.CAST),
    )

    shape = {name: getattr(result, name) for name in ("a", "r", "b", "sa", "sr")}
    left, origin = boxes.replace(buffer=dst, at=base, **shape), np.arange(len(boxes))
    if scattered.any():
        run = shares.count * np.minimum(shares.columns, box.b - b)
        apart = scattered[job] & (run > 0)
        pieces = box.replace(
            buffer=dst, at=calls.dst_at, out=box.out + a * box.b + b, a=1, r=1, b=run, sa=run, sr=run
        )
        left = Boxes.concat([left[~scattered], pieces[apart]])
        origin = np.concatenate([origin[~scattered], job[apart]])

    # The rows that a fold leaves out are made by the last band's worker, or by a spare one.
    closes = (shares.band == method.bands - 1) & (b == 0) & (method.head + method.tail > 0)
    if closes.any():
        spare = job * spec.tile.workers + parts[job] + a // method.per_a
        last_band = calls.replace(worker=np.where(method.spare, spare, calls.worker))[closes]
        calls = Calls.concat([calls, *_strays(spec, last_band, box[closes], method[closes], a[closes])])
    return _costed(spec, calls, whole), left, origin


def _shares(boxes: Boxes, methods: Methods, parts: Ints, parts_b: Ints) -> _Shares:
    """What each worker of each job takes."""
    spread = methods.spread > 0
    job, part = expand(np.where(spread, 0, parts))
    method = methods[job]
    rest, piece = divmod(part, parts_b[job])
    group, band = divmod(rest, method.bands)
    a, b = group * method.per_a, piece * method.per_b
    count, columns = np.minimum(method.per_a, boxes.a[job] - a), np.minimum(method.per_b, method.width - b)
    regular = _Shares.of(len(job), job=job, part=part, band=band, a=a, count=count, b=b, columns=columns)
    if not spread.any():
        return regular
    end = boxes.a * methods.width
    job, part = expand(spread * methods.bands * ceil_div(end, np.maximum(methods.spread, 1)))
    piece, band = divmod(part, methods.bands[job])
    lo = piece * methods.spread[job]
    hi = np.minimum(lo + methods.spread[job], end[job])
    first, count, columns = (column.ravel() for column in spread_pieces(lo, hi, methods.width[job]))
    job, part, band = (np.tile(column, 3) for column in (job, part, band))
    a, b = divmod(first, methods.width[job])
    pieces = _Shares.of(len(job), job=job, part=part, band=band, a=a, count=count, b=b, columns=columns)
    return _Shares.concat([regular, pieces[count > 0]])


def _strays(spec: KernelSpec, last_band: Calls, box: Boxes, method: Methods, a: Ints) -> tuple[Calls, Calls]:
    """The calls for the head rows and the tail rows of folds. Their results follow those of `last_band`."""
    kinds = stray_kinds(spec, method.kind)
    src, dst = box.at + a * box.sa, last_band.dst_at + method.width
    head, tail = method.head * box.sr, method.tail * box.sr
    outputs = covered(spec, kinds[1], tail)
    before = last_band.replace(kind=kinds[0], src_at=src, dst_at=dst, outputs=head, partials=1, stride=head)
    after = before.replace(
        kind=kinds[1], src_at=src + box.r * box.sr - tail, dst_at=dst + head, outputs=outputs, stride=outputs
    )
    return before[head > 0], after[tail > 0]


def _costed(spec: KernelSpec, calls: Calls, whole: bool) -> Calls:
    cycles = np.empty(len(calls), np.int64)
    for kind in map(Kind, np.flatnonzero(np.bincount(calls.kind)).tolist()):
        these = calls.kind == kind
        counts = calls.outputs[these], calls.partials[these], calls.stride[these], calls.repeat[these]
        cycles[these] = call_cycles(kind, written(spec, kind, whole), *counts)
    return calls.replace(cycles=cycles)
