"""The passes of a tree: `arg` vertices over runs, and the copies that make runs out of columns."""

import numpy as np

from ....model.target import Target
from ....vertices.counting import Count, ceil_div, round_up
from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import Kind
from ....vertices.table import VertexVariant
from ...builder.builder import Builder
from ...builder.maps import quickest_vertex
from ...builder.sweeps import NONE, cut_at_whole_rows, vertex_cycles
from ...kernels.calls import Calls
from ...kernels.specs import NoVertexError, per_word
from ...kernels.work_blocks import WorkBlocks, share
from ...schedules.steps import OPS
from ...support.intervals import cut_every
from ...support.tables import Ints, expand, highest, ints
from .parts import Parts, joined, lined_up

_SAMPLE = 64  # values over which the slope of a vertex's cycles is taken


def arg_vertex(target: Target, op: Op, dtype: DType) -> VertexVariant:
    """The target's quickest `arg` vertex for values of this type."""
    variants = target.vertex_table.variants(Kind.ARG, op, dtype, DType.FLOAT)
    if not (variants := tuple(variant for variant in variants if variant.max_partials > 1)):
        raise NoVertexError(f"the target has no arg vertex for {op} of {dtype}")
    return min(variants, key=lambda variant: int(arg_cycles(variant, _SAMPLE, False)))


def arg_cycles(variant: VertexVariant, values: Count, of_winners: bool) -> Count:
    """Worker cycles of one vertex. Winners come with their indices, and those of elements are counted."""
    return variant.cycles(1, values, indexed=of_winners)


def copy_vertex(target: Target, dtype: DType) -> VertexVariant:
    """The vertex that copies one number."""
    return quickest_vertex(target, Kind.CAST, None, dtype, dtype, 1)


def scanned(builder: Builder, parts: Parts, op: Op, cuts: bool) -> tuple[Builder, Parts]:
    """Adds a pass that finds the winner of each run, or with `cuts` of each worker's share of it."""
    variant = arg_vertex(builder.target, op, builder.buffers[parts.buffer[0]])
    of_winners = not parts.are_elements
    if parts.count.max() > variant.max_partials:
        parts = parts.of_values(*cut_every(0 * parts.count, parts.count, variant.max_partials))
    runs, worker = _shared_out(builder.target, variant, parts, cuts)

    builder, values = builder.with_buffer(DType.FLOAT)
    builder, indices = builder.with_buffer(DType.INT)
    source, winners = lined_up(runs.replace(count=1, buffer=values, indices=indices), runs.tile)
    runs = runs.of_sets(source, winners.out, winners.out + winners.sets)
    calls = Calls.of(
        len(runs),
        tile=runs.tile,
        worker=worker[source],
        kind=Kind.ARG,
        spec=variant.index,
        op=OPS.index(op),
        src=runs.buffer,
        src_at=runs.at,
        src_step=runs.set_step,
        other=runs.indices,
        other_at=runs.at if of_winners else 0,
        other_step=runs.set_step if of_winners else 0,
        first=0 if of_winners else runs.row,
        dst=values,
        dst_at=winners.at,
        dst_step=winners.set_step,
        index=indices,
        index_at=winners.at,
        index_step=winners.set_step,
        outputs=1,
        partials=runs.count,
        repeat=runs.sets,
        cycles=runs.sets * arg_cycles(variant, runs.count, of_winners),
    )
    return builder.with_passes([calls]), joined(winners)


def _shared_out(target: Target, variant: VertexVariant, parts: Parts, cuts: bool) -> tuple[Parts, Ints]:
    """The parts in pieces, and a worker for each, so that the slowest worker of a tile has least."""
    parts = parts[np.lexsort((parts.row, parts.out, parts.tile))]
    of_winners = not parts.are_elements
    run_cycles = np.asarray(arg_cycles(variant, parts.count, of_winners), float)
    units, per_unit = np.ones_like(parts.count), run_cycles
    if cuts:
        one, many = (arg_cycles(variant, values, of_winners) for values in (1, 1 + _SAMPLE))
        units = parts.count
        per_unit = np.minimum(max((many - one) / _SAMPLE, 1e-3), run_cycles / units)
    per_run = run_cycles - units * per_unit
    blocks = WorkBlocks(parts.tile, parts.sets, units, np.zeros(len(parts)), per_run, per_unit)
    part, worker, lo, hi = share(blocks, np.zeros((target.total_tiles, target.workers), np.int64))

    piece, lo, hi = cut_at_whole_rows(lo, hi, units[part])
    part, worker = part[piece], worker[piece]
    units = units[part]
    pieces = parts.of_sets(part, parts.out[part] + lo // units, parts.out[part] + ceil_div(hi, units))
    if cuts:
        pieces = pieces.of_values(np.arange(len(pieces)), lo % units, (hi - 1) % units + 1)
    return pieces, worker


def copied_into_runs(builder: Builder, parts: Parts) -> tuple[Builder, Parts]:
    """Adds a pass that copies each value, and its index if it has one, next to the others of its set."""
    source, places = lined_up(parts, parts.tile)
    parts = parts.of_sets(source, places.out, places.out + places.sets)
    dtype = builder.buffers[parts.buffer[0]]
    builder, values = builder.with_buffer(dtype)
    calls = [_copies(builder.target, dtype, parts, places.replace(buffer=values))]
    indices = NONE
    if not parts.are_elements:
        builder, indices = builder.with_buffer(DType.INT)
        of_indices = parts.replace(buffer=parts.indices), places.replace(buffer=indices)
        calls.append(_copies(builder.target, DType.INT, *of_indices))
    return builder.with_passes([Calls.concat(calls)]), joined(places.replace(buffer=values, indices=indices))


def _copies(target: Target, dtype: DType, parts: Parts, places: Parts) -> Calls:
    """Vertices of one number each. A worker fills a stretch of whole words, so no two write the same word."""
    along_sets = parts.sets >= parts.count
    part, line = expand(np.minimum(parts.sets, parts.count))
    length = np.maximum(parts.sets, parts.count)[part]

    def lines(side: Parts) -> tuple[Ints, Ints]:
        """The first address of each line of vertices, and the step along it."""
        across = np.where(along_sets, side.value_step, side.set_step)[part]
        return side.at[part] + line * across, np.where(along_sets, side.set_step, side.value_step)[part]

    src_at, src_step = lines(parts)
    dst_at, dst_step = lines(places)
    filled = highest(places.tile, places.last + 1, target.total_tiles)
    stretch = ints(round_up(ceil_div(filled, target.workers), per_word(dtype)))[parts.tile[part]]
    which, lo, hi = cut_every(dst_at, dst_at + (length - 1) * dst_step + 1, stretch)
    first, end = (ceil_div(edge - dst_at[which], dst_step[which]) for edge in (lo, hi))
    variant = copy_vertex(target, dtype)
    calls = Calls.of(
        len(which),
        tile=parts.tile[part][which],
        worker=lo // stretch[which],
        kind=Kind.CAST,
        spec=variant.index,
        src=parts.buffer[part][which],
        src_at=src_at[which] + first * src_step[which],
        src_step=src_step[which],
        dst=places.buffer[0],
        dst_at=dst_at[which] + first * dst_step[which],
        dst_step=dst_step[which],
        outputs=1,
        repeat=end - first,
        cycles=(end - first) * vertex_cycles(variant, 1),
    )
    return calls[end > first]
