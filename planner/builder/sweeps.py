"""Sweeps: element-wise work that is not yet cut between workers, so that it can fill any idle time."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.specs import COLUMN_BYTES, Kind
from ...vertices.table import VertexVariant
from ..kernels.calls import Calls
from ..kernels.specs import per_word
from ..kernels.work_blocks import WorkBlocks
from ..schedules.steps import OPS
from ..support.tables import Column, Ints, Rows, ints, unique
from .program import buffers_read

NONE = -1
"""In place of a buffer that a vertex does not read."""


class ElementStrips(Rows):
    """`rows` runs of `length` elements. In each operand, a run lies a `step` after the one before."""

    tile = Column()
    rows = Column(1)
    length = Column()
    src = Column()
    src_at = Column()
    src_step = Column()
    other = Column(NONE)
    other_at = Column()
    other_step = Column()
    dst = Column()
    dst_at = Column()
    dst_step = Column()
    constant = Column()  # as in `Calls`

    def rows_from(self, first: Count, rows: Count) -> "ElementStrips":
        """So many rows of each strip, from its row `first` on."""
        return self.replace(
            rows=rows,
            src_at=self.src_at + first * self.src_step,
            other_at=self.other_at + first * self.other_step,
            dst_at=self.dst_at + first * self.dst_step,
        )

    def columns_from(self, first: Count, length: Count, of_other: bool = False) -> "ElementStrips":
        """A part of each row. The second source moves along only if it has columns too: `of_other`."""
        other_at = self.other_at + first if of_other else self.other_at
        return self.replace(
            length=length, src_at=self.src_at + first, other_at=other_at, dst_at=self.dst_at + first
        )


def grain_of(variant: VertexVariant) -> int:
    """The elements on whose multiples the vertex's work may be cut: aligned, and whole vectors.

    A vertex whose count cannot reach a vector writes whole words.
    """
    width = COLUMN_BYTES // min(variant.src.size, variant.dst.size)
    if variant.kind is Kind.STRIDED:
        width = variant.column
    elif variant.max_outputs < width:
        width = per_word(variant.dst)
    return math.lcm(width, variant.source_grain, variant.destination_grain)


def vertex_cycles(variant: VertexVariant, outputs: Count, rows: Count = 1) -> Count:
    """Worker cycles of one vertex. A strided one serves as a cast that scales, and reads a single row."""
    return variant.cycles(outputs, 1, outputs, rows=rows)


def cut_at_whole_rows(lo: Ints, hi: Ints, columns: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts intervals into the end of a row, whole rows, and the start of a row: (parent, lo, hi) each."""
    head = np.minimum(round_up(lo, columns), hi)
    tail = np.maximum(hi // columns * columns, head)
    begin, end = np.concatenate([lo, head, tail]), np.concatenate([head, tail, hi])
    some = np.flatnonzero(end > begin)
    return some % len(lo), begin[some], end[some]


@dataclass(frozen=True, eq=False)
class Sweep:
    """One kind of vertex over strips, which workers may share in any way.

    Its `fixed` calls run in the same pass, and those that it gives to one worker stay together.
    """

    variant: VertexVariant
    strips: ElementStrips
    fixed: Calls = field(default_factory=lambda: Calls.of(0))
    overwrites: bool = False
    """Whether it writes over some of what earlier tasks wrote, and so must wait for them."""

    @cached_property
    def reads(self) -> set[int]:
        """The buffers whose contents it needs."""
        read = buffers_read(self.fixed) if len(self.fixed) else set()
        if self.variant.kind is not Kind.FILL:
            read |= set(unique(self.strips.src, self.strips.other).tolist()) - {NONE}
        return read | self.writes if self.overwrites or self.variant.update else read

    @cached_property
    def writes(self) -> set[int]:
        """The buffers that it writes."""
        return set(unique(self.strips.dst, self.fixed.dst).tolist())

    @cached_property
    def _stacked(self) -> Ints:
        """Whether one vertex takes many rows of a strip, as `broadcast` and `vector` can of a dense one."""
        strips = self.strips
        dense = (strips.src_step == strips.length) & (strips.dst_step == strips.length)
        return ints(dense & (strips.rows > 1) & (self.variant.kind in (Kind.BROADCAST, Kind.VECTOR)))

    @cached_property
    def _group(self) -> Ints:
        """The rows from one aligned start to the next, or the fewest of a vertex. A group is not cut."""
        grain = grain_of(self.variant)
        aligned = grain // np.gcd(self.strips.length, grain)
        return np.where(self._stacked, np.maximum(aligned, self.variant.min_rows), 1)

    @property
    def shapes(self) -> Ints:
        """A column for each strip, with all that its cycles depend on."""
        return np.array([self.strips.rows, self.strips.length, self._stacked])

    @cached_property
    def blocks(self) -> WorkBlocks:
        """The strips as blocks, with straight lines through the vertex's costs."""
        variant, grain, group, length = self.variant, grain_of(self.variant), self._group, self.strips.length
        one, many = (vertex_cycles(variant, units * grain) for units in (1, 65))
        slope = max((many - one) / 64, 1e-3)
        start = max(one - slope, 0)
        setup, per_group = np.zeros(len(length)), start + slope * ceil_div(length, grain)
        if self._stacked.any():
            two, four = (vertex_cycles(variant, length, times * group) for times in (2, 4))
            setup = np.where(self._stacked, np.maximum(2.0 * two - four, 0), 0)
            per_group = np.where(self._stacked, np.maximum((four - two) / 2, 1e-3), per_group)
        columns = np.where(group > 1, 1, ceil_div(length, grain))
        per_unit = np.minimum(np.where(group > 1, per_group, slope), per_group / columns)
        rows = ceil_div(self.strips.rows, group)
        return WorkBlocks(self.strips.tile, rows, columns, setup, per_group - columns * per_unit, per_unit)

    def calls(self, strip: Ints, worker: Ints, lo: Ints, hi: Ints) -> Calls:
        """The calls in which each `worker` takes the units `lo` to `hi` of a `strip`.

        Only their tiles, workers and cycles are worked out at once.
        """
        columns, grain = self.blocks.columns[strip], grain_of(self.variant)
        piece, lo, hi = cut_at_whole_rows(lo, hi, columns)
        strip, columns = strip[piece], columns[piece]
        group, length, stacked = self._group[strip], self.strips.length[strip], self._stacked[strip]
        row, column = lo // columns * group, lo % columns * grain
        rows = np.minimum(ceil_div(hi - lo, columns) * group, self.strips.rows[strip] - row)
        outputs = np.where(hi - lo >= columns, length, np.minimum((hi - lo) * grain, length - column))
        worker = worker[piece]

        def listed() -> Calls:
            moved = self.strips[strip].rows_from(row, rows)
            moved = moved.columns_from(column, outputs, self.variant.kind is Kind.BINARY)
            return calls_of(self.variant, moved, worker, stacked)

        cycles = _cycles(self.variant, outputs, rows, stacked)
        return Calls.deferred(listed, tile=self.strips.tile[strip], worker=worker, cycles=cycles)

    def uncut(self) -> Calls:
        """A call for each strip. They use the same memory as any division between workers does."""
        return calls_of(self.variant, self.strips, 0, self._stacked)


def _cycles(variant: VertexVariant, length: Ints, rows: Ints, stacked: Count) -> Ints:
    """The cycles of strips of these sizes."""
    each = vertex_cycles(variant, round_up(length, variant.column), np.where(stacked, rows, 1))
    return ints(np.where(stacked, 1, rows) * each)


def calls_of(variant: VertexVariant, strips: ElementStrips, worker: Count, stacked: Count = 0) -> Calls:
    """A call for each strip: one vertex for all its rows where it is `stacked`, and else one for each."""
    rows, repeat = np.where(stacked, strips.rows, 1), np.where(stacked, 1, strips.rows)
    outputs = round_up(strips.length, variant.column)
    return Calls.of(
        len(strips),
        **{name: getattr(strips, name) for name in ElementStrips.fields if name not in ("rows", "length")},
        worker=worker,
        kind=variant.kind,
        updates=variant.update,
        spec=variant.index,
        op=0 if variant.op is None else OPS.index(variant.op),
        outputs=outputs,
        stride=outputs,
        rows=rows,
        repeat=repeat,
        cycles=_cycles(variant, strips.length, strips.rows, stacked),
    )
