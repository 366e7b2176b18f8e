"""Lowers element-wise steps to tasks: maps of whole buffers, copies, and statistics applied to tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import COLUMN_BYTES, ELEMENTWISE, Kind, VertexOp
from ...vertices.table import VertexVariant
from ..kernels.calls import assign_workers
from ..layout.ranges import APART, Ranges
from ..lowering.unsuited import UnsuitedError
from ..support.intervals import clusters, cut_every, overlaps
from ..support.tables import Ints, classes, expand, ints, least_of_each, offsets
from .tasks import NONE, ElementStrips, ElementSweep, PassTask, calls_of, grain_of, vertex_cycles
from .timeline import Timeline
from .values import Statistic, Value

_GAP = 16  # elements between two extents that are quicker to compute on than to skip
_SHORT = 64  # elements of a copy that is not worth cutting


def bits(number: float | Ints) -> Count:
    """A number as the `constant` column holds it."""
    return np.asarray(number, np.float64).view(np.int64)


@dataclass(frozen=True, eq=False)
class Workspace:
    """The buffers and the steps of a program that is being written."""

    target: Target
    buffers: list[DType]
    timeline: Timeline

    def new_buffer(self, dtype: DType) -> int:
        """Adds a buffer, and returns its number."""
        self.buffers.append(dtype)
        return len(self.buffers) - 1

    def grain(self, dtype: DType) -> int:
        """The elements on whose multiples every element-wise vertex may start."""
        specs = [spec for spec in self.target.vertex_table.rows if spec.kind in ELEMENTWISE]
        sizes = [size for spec in specs for size in (spec.alignment.source, spec.alignment.destination)]
        return math.lcm(COLUMN_BYTES, *sizes) // dtype.size

    def vertex(
        self, kind: Kind, op: VertexOp | None, src: DType, dst: DType, length: int, update: bool = False
    ) -> VertexVariant:
        """The target's quickest vertex of this kind for a tile that has `length` elements."""
        variants = self.target.vertex_table.variants(kind, op, src, dst, kind is Kind.STRIDED, update)
        variants = tuple(variant for variant in variants if variant.max_outputs >= grain_of(variant))
        if not variants:
            what = f"{op} of {src}" if op else f"{src} to {dst}"
            raise UnsuitedError(f"the target has no {kind.label} vertex for {what}")
        share = round_up(length // self.target.workers + 1, COLUMN_BYTES)
        return min(variants, key=lambda variant: int(vertex_cycles(variant, share)))

    def sweep(self, variant: VertexVariant, strips: ElementStrips) -> None:
        """Adds a step."""
        self.timeline.run(PassTask(_within_limits(variant, strips)))

    def mapped(
        self, kind: Kind, op: VertexOp | None, operands: Sequence[Value], dtype: DType, constant: float = 0
    ) -> Value:
        """The result of a vertex on each element of one value, or of two whose extents match.

        Vertices run over aligned spans of memory, and so also over any padding between the extents.
        """
        value, last = operands[0], operands[-1].extents
        extents = value.extents
        variant = self.vertex(kind, op, value.dtype, dtype, int(extents.size.max()))
        strips, at = self._spans(variant, extents, last)
        dst = self.new_buffer(dtype)
        if kind is not Kind.BINARY:
            strips = strips.replace(other=NONE)
        self.sweep(variant, strips.replace(dst=dst, constant=bits(constant)))
        return value.stored(dtype, dst, at)

    def updated(self, total: Statistic, op: VertexOp, term: Statistic, scale: float) -> Statistic:
        """`total` after a strided vertex has added the term to it. It is copied first, unless it lies just
        where the result of a vertex on the term would."""
        terms, totals = _on_same_tiles(term.places, total.places)
        variant = self.vertex(Kind.STRIDED, op, term.dtype, total.dtype, int(terms.size.max()), update=True)
        strips, at = self._spans(variant, terms, terms)
        if (totals.at != at).any() or (totals.buffer != totals.buffer[0]).any():
            totals = self.copied(totals, total.dtype, at)
        self.sweep(variant, strips.replace(other=NONE, dst=totals.buffer[0], constant=bits(scale)))
        return Statistic(total.dtype, totals)

    def _spans(self, variant: VertexVariant, extents: Ranges, others: Ranges) -> tuple[ElementStrips, Ints]:
        """Aligned strips that cover the extents, their results end to end; and where each extent's is."""
        grain = math.lcm(grain_of(variant), self.grain(variant.src))
        shift = others.at - extents.at
        _, line = classes(extents.tile, extents.buffer, others.buffer, shift)
        lo, hi = extents.at // grain * grain, extents.at + extents.size
        span, begin, end = clusters(line * APART + lo, line * APART + hi + _GAP)
        some = least_of_each(span, lo)
        begin, length, tile = begin % APART, end - _GAP - begin, extents.tile[some]
        at = offsets(tile, round_up(length, grain))
        strips = ElementStrips.of(
            len(some), tile=tile, length=length, src=extents.buffer[some], src_at=begin, dst_at=at,
            other=others.buffer[some], other_at=begin + shift[some],
        )  # fmt: skip
        return strips, extents.at + (at - begin)[span]

    def matched(self, one: Statistic, other: Statistic) -> tuple[Statistic, Statistic]:
        """Both where both are, cut into the same extents, which are aligned alike."""
        first, second = _on_same_tiles(one.places, other.places)
        grain = self.grain(one.dtype)
        if (askew := (first.at - second.at) % grain != 0).any():
            moved, lead = second[askew], first.at[askew] % grain
            at = offsets(moved.tile, round_up(lead + moved.size, grain)) + lead
            moved = self.copied(moved, other.dtype, at)
            first, second = (
                Ranges.concat([first[~askew], first[askew]]),
                Ranges.concat([second[~askew], moved]),
            )
        return Statistic(one.dtype, first), Statistic(other.dtype, second)

    def copied(self, runs: Ranges, dtype: DType, at: Ints) -> Ranges:
        """Copies of the runs, from `at` on in a new buffer."""
        dst = self.new_buffer(dtype)
        places = {"src": runs.buffer, "src_at": runs.at, "dst": dst, "dst_at": at}
        self.copy(ElementStrips.of(len(runs), tile=runs.tile, length=runs.size, **places), dtype)
        return runs.replace(buffer=dst, at=at)

    def copy(self, strips: ElementStrips, dtype: DType) -> None:
        """Adds a step that copies strips into one buffer. Those of several rows start each on a word.

        No two workers may write one word, so strips that meet inside a word go to the same worker. Of a long
        strip, only the element at that end does.
        """
        variant = self.vertex(Kind.CAST, None, dtype, dtype, int(strips.length.max()))
        if (strips.src_at % variant.source_grain).any() or (strips.dst_at % variant.destination_grain).any():
            raise UnsuitedError(f"the target has no cast vertex that copies {dtype} from and to any element")
        if dtype is DType.FLOAT or not (strips.dst_at % 2).any():
            self.sweep(variant, strips)
            return
        long = (strips.length > min(_SHORT, variant.max_outputs)) | (strips.rows > 1)
        head, tail = strips.dst_at % 2, (strips.dst_at + strips.length) % 2 * (strips.rows == 1)
        ends = [
            _columns_of(strips, 0, 1)[long & (head > 0)],
            _columns_of(strips, strips.length - 1, 1)[long & (tail > 0)],
        ]
        small = ElementStrips.concat([strips[~long], *ends])
        first_word = small.tile * APART + small.dst_at // 2
        bundle, _, _ = clusters(first_word, small.tile * APART + (small.dst_at + small.length + 1) // 2)
        middles = _columns_of(strips, head, strips.length - head - tail)[long]
        fixed = assign_workers(calls_of(variant, small, bundle), self.target.workers)
        self.timeline.run(PassTask(_within_limits(variant, middles) if len(middles) else None, fixed))

    def located(self, statistic: Statistic, wanted: Ranges, times: Ints, grain: int) -> Ranges:
        """The places of the `wanted` sets' numbers, each range as one run that is there `times` over.

        The statistic's own memory serves where such a run starts on a `grain`. The rest is copied.
        """
        places = statistic.places
        want, place = overlaps(*wanted.keyed(), *places.keyed())
        parts = places.narrowed(place, wanted.lo[want], wanted.hi[want])
        found = parts[least_of_each(want, parts.lo)]
        direct = (times == 1) & (found.size == wanted.size) & (found.at % grain == 0)
        if direct.all():
            return found
        # Several strips of a tile may want the same pattern, and then share it.
        first, pattern = classes(wanted.tile, wanted.lo, wanted.hi, times, ints(direct))
        made = np.zeros(len(wanted), bool)
        made[first] = ~direct[first]
        at = offsets(wanted.tile, round_up(wanted.size * times, self.grain(statistic.dtype)) * made)
        part, nth = expand((times * made)[want])
        parts, want = parts[part], want[part]
        into = at[want] + nth * wanted.size[want] + parts.lo - wanted.lo[want]
        buffer = self.copied(parts, statistic.dtype, into).buffer[0]
        return wanted.replace(
            buffer=np.where(direct, found.buffer, buffer), at=np.where(direct, found.at, at[first[pattern]])
        )


def _within_limits(variant: VertexVariant, strips: ElementStrips) -> ElementSweep:
    """The sweep of the strips, cut so that no vertex's counts can pass their limits."""
    if strips.length.max() > variant.max_outputs:
        strip, row = expand(np.where(strips.length > variant.max_outputs, strips.rows, 1))
        strips = strips[strip]
        strips = _rows_of(strips, row, np.where(strips.length > variant.max_outputs, 1, strips.rows))
        most = variant.max_outputs // grain_of(variant) * grain_of(variant)
        strip, lo, hi = cut_every(0 * strips.length, strips.length, most)
        strips = _columns_of(strips[strip], lo, hi - lo, variant.kind is Kind.BINARY)
    if strips.rows.max() > variant.max_partials:
        most = variant.max_partials // grain_of(variant) * grain_of(variant)
        strip, lo, hi = cut_every(0 * strips.rows, strips.rows, most)
        strips = _rows_of(strips[strip], lo, hi - lo)
    return ElementSweep(variant, strips)


def _on_same_tiles(one: Ranges, other: Ranges) -> tuple[Ranges, Ranges]:
    """The places of two statistics on the tiles that have both, cut into the same ranges of sets."""
    i, j = overlaps(*one.keyed(), *other.keyed())
    first = one.narrowed(i, other.lo[j], other.hi[j])
    if not len(first) or first.without_repeats().size.sum() < one.without_repeats().size.sum():
        raise UnsuitedError("two statistics that must meet lie on different tiles")
    return first, other.narrowed(j, first.lo, first.hi)


def _rows_of(strips: ElementStrips, first: Ints, rows: Ints) -> ElementStrips:
    moved = {
        f"{name}_at": getattr(strips, f"{name}_at") + first * getattr(strips, f"{name}_step")
        for name in ("src", "other", "dst")
    }
    return strips.replace(rows=rows, **moved)


def _columns_of(strips: ElementStrips, first: Count, length: Count, of_other: bool = False) -> ElementStrips:
    other_at = strips.other_at + first * of_other
    return strips.replace(
        length=length, src_at=strips.src_at + first, other_at=other_at, dst_at=strips.dst_at + first
    )
