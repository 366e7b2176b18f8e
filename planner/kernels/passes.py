"""Turns a chosen method into the calls of one pass, and says where its results lie."""

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ..layout.boxes import Boxes
from ..layout.tables import Ints, expand, offsets
from ..schedules.schedule import OPS, Kind
from .calls import Calls, call_cycles
from .methods import Jobs, Methods, leaves, stray_kind, written
from .recipes import Recipe, lanes, per_word


def new_buffer(buffers: list[DType], dtype: DType) -> int:
    """Adds a buffer of this type, and returns its number."""
    buffers.append(dtype)
    return len(buffers) - 1


def emit(
    recipe: Recipe, boxes: Boxes, jobs: Jobs, methods: Methods, buffers: list[DType]
) -> tuple[Calls, Boxes, Ints]:
    """The calls, the boxes they leave, and the box that each of those comes from.

    The methods must all leave one row or all several, and all write the same type.
    """
    whole = bool(methods.left[0] == 1)
    dtype = written(recipe, int(methods.kind[0]), whole).dst
    word, dst = per_word(dtype), new_buffer(buffers, dtype)
    parts_a, parts_b = ceil_div(boxes.a, methods.per_a), ceil_div(methods.width, methods.per_b)
    parts = parts_a * parts_b * methods.bands
    share = methods.per_a * methods.per_b
    contiguous = (boxes.a == 1) | (parts_b == 1)
    scattered = (whole and recipe.scatter) & (share % word != 0) & (parts > 1) & contiguous
    result = leaves(jobs, methods)
    size = np.where(
        scattered, parts * round_up(share, word), result.a * np.maximum(result.sa, result.r * result.sr)
    )
    overshoot = np.where(methods.kind == Kind.STRIDED, lanes(recipe.src), 1)
    base = offsets(boxes.tile, round_up(size, np.maximum(overshoot, lanes(dtype))))

    job, part = expand(parts)
    box, method = boxes[job], methods[job]
    rest, piece = divmod(part, parts_b[job])
    group, band = divmod(rest, method.bands)
    a, b, row = group * method.per_a, piece * method.per_b, band * method.band
    count, columns = np.minimum(method.per_a, box.a - a), np.minimum(method.per_b, method.width - b)
    chained = (method.kind == Kind.CONTINUOUS) & whole & ((box.sa == box.r) | (box.a == 1))
    dense = a * method.dst_a + band * method.dst_band + b
    first_bundle = np.cumsum(parts + parts_a) - parts - parts_a
    calls = Calls.of(
        len(job),
        tile=box.tile,
        worker=first_bundle[job] + part,
        kind=method.kind,
        op=OPS.index(recipe.op),
        src=box.buffer,
        src_at=box.at + a * box.sa + method.head * box.sr + row * method.stride + b,
        dst=dst,
        dst_at=base[job] + np.where(scattered[job], part * round_up(share, word)[job], dense),
        outputs=np.where(chained, count, round_up(columns, overshoot[job])),
        partials=np.minimum(method.band, method.rows - row),
        stride=method.stride,
        repeat=np.where(chained, 1, count),
        src_step=box.sa,
        dst_step=method.dst_a,
        finishes=(whole and recipe.out is not None) & (method.kind != Kind.CAST),
    )

    shape = {name: getattr(result, name) for name in ("a", "r", "b", "sa", "sr")}
    left, origin = boxes.replace(buffer=dst, at=base, **shape), np.arange(len(boxes))
    if scattered.any():
        apart, run = scattered[job], count * columns
        pieces = box.replace(
            buffer=dst, at=calls.dst_at, out=box.out + a * box.b + b, a=1, r=1, b=run, sa=run, sr=run
        )
        left = Boxes.concat([left[~scattered], pieces[apart]])
        origin = np.concatenate([origin[~scattered], job[apart]])

    # The rows that a fold leaves out follow its results. The last band's worker or a spare one makes them.
    closes = (band == method.bands - 1) & (piece == 0) & (method.head + method.tail > 0)
    if closes.any():
        box, method, a = box[closes], method[closes], a[closes]
        spare = (first_bundle + parts)[job[closes]] + group[closes]
        stray = calls[closes].replace(kind=stray_kind(recipe), partials=1)
        stray = stray.replace(worker=np.where(method.spare, spare, stray.worker))
        src, at = box.at + a * box.sa, base[job[closes]] + a * method.dst_a + method.bands * method.width
        head, tail = method.head * box.b, method.tail * box.b
        before = stray.replace(src_at=src, dst_at=at, outputs=head, stride=head)
        after = stray.replace(src_at=src + box.r * box.b - tail, dst_at=at + head, outputs=tail, stride=tail)
        calls = Calls.concat([calls, before[head > 0], after[tail > 0]])
    return _costed(recipe, calls, whole), left, origin


def _costed(recipe: Recipe, calls: Calls, whole: bool) -> Calls:
    cycles = np.empty(len(calls), np.int64)
    for kind in map(Kind, np.flatnonzero(np.bincount(calls.kind))):
        these = calls.kind == kind
        counts = calls.outputs[these], calls.partials[these], calls.stride[these], calls.repeat[these]
        cycles[these] = call_cycles(kind, written(recipe, kind, whole), *counts)
    return calls.replace(cycles=cycles)
