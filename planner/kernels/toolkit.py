"""The vertices that can serve a `KernelSpec`, sorted by their use.

This is the only place where kernels read the target's vertex table. Everything else sees `Tool`s: a vertex
for one operation and one pair of types, with its alignments in elements and its cycles.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ...vertices.counting import Count, ceil_div
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import COLUMN_BYTES, REDUCING, Kind, LinearCycles
from ...vertices.table import VertexVariant
from .specs import KernelSpec, lanes, per_word

_LARGE = 1 << 12  # a multiple of every vector width
RUN_KINDS = (Kind.CONTINUOUS, Kind.SINGLE)
"""The kinds that reduce neighbours. The other reduce vertices work down columns."""


@dataclass(frozen=True)
class Line:
    """A vertex with n outputs of r rows takes at least `start + n·(per_output + per_element·r)` cycles.

    It makes `vector` outputs in the time of one.
    """

    start: float
    per_output: float
    per_element: float
    vector: int


@lru_cache(maxsize=1024)
def line_under(variant: VertexVariant) -> Line:
    """The line under a vertex's cycles. Nothing is assumed of a user's function."""
    rule, cycles, kind = variant.spec.cycles, variant.cycles, variant.kind
    if isinstance(rule, LinearCycles):
        base, operands = 0 if kind is Kind.REGIONS else rule.base, 1 + (kind is Kind.BINARY)
        return Line(base, rule.per_output, rule.per_element * operands, variant.column)
    if rule is not None:
        return Line(1, 0, 0, variant.column)
    vector, wide = variant.column, 1 if kind is Kind.SINGLE else _LARGE
    while vector < wide and cycles(2 * vector, _LARGE, _LARGE) <= cycles(vector, _LARGE, _LARGE):
        vector *= 2
    rate = (cycles(wide, 2 * _LARGE, _LARGE) - cycles(wide, _LARGE, _LARGE)) / (wide * _LARGE)
    rows, few = np.arange(1, 17), np.array([[vector], [2 * vector], [wide]])
    if kind is Kind.SINGLE:  # which starts anew for each output
        return Line(0, float(np.min(cycles(1, rows) - rate * rows)), rate, 1)
    more = cycles(2 * wide, rows, _LARGE) - cycles(wide, rows, _LARGE)
    each = float(np.min(more / wide - rate * rows))
    return Line(float(np.min(cycles(few, rows, _LARGE) - few * (each + rate * rows))), each, rate, vector)


class Tool:
    """A vertex as kernels use it. `after` is what remains to be done to the rows that it writes."""

    def __init__(self, variant: VertexVariant, after: KernelSpec, finishes: bool = False) -> None:
        self.variant, self.after, self.finishes = variant, after, finishes
        self.kind, self.setup, self.column = variant.kind, variant.setup, variant.column
        self.align, self.word = variant.source_grain, per_word(variant.dst)
        self.dst_grain = math.lcm(variant.destination_grain, self.word)
        """Two workers' outputs may meet at a multiple of this."""
        grain = math.lcm(self.align, self.column, self.dst_grain)
        self.longest = variant.max_outputs // grain * grain
        """A worker with more outputs than one vertex may have runs several, with so many each."""
        self.stray: Tool | None = None
        """The tool for the few elements before and after what this one can read."""

    def cycles(self, outputs: Count, rows: Count, stride: Count) -> Count:
        """Worker cycles, without the `setup` of a regions vertex. The outputs may take several vertices."""
        if self.kind is Kind.SINGLE:
            return self.variant.cycles(1, rows) * outputs
        if not self.must_cut(outputs):
            return self._vertex_cycles(outputs, rows, stride)
        before = np.where(outputs > self.variant.max_outputs, (outputs - 1) // self.longest, 0)
        last = self._vertex_cycles(outputs - before * self.longest, rows, stride)
        return before * self._vertex_cycles(self.longest, rows, stride) + last

    def must_cut(self, outputs: Count) -> bool:
        """Whether some of these counts of outputs are too many for one vertex, and can be cut."""
        return self.longest > 0 and np.max(outputs, initial=0) > self.variant.max_outputs

    def _vertex_cycles(self, outputs: Count, rows: Count, stride: Count) -> Count:
        if self.kind is not Kind.REGIONS:
            return self.variant.cycles(outputs, rows, stride)
        return self.variant.cycles(outputs, rows, slices=ceil_div(rows, self.band(outputs, rows, stride)))

    def band(self, outputs: Count, rows: Count, stride: Count) -> Count:
        """The rows in each slice of a regions vertex. Only rows that follow one another share one."""
        if np.max(outputs * rows, initial=0) > self.variant.max_slice:
            rows = self.variant.rows_per_slice(outputs, rows)
        return np.maximum(np.where(stride == outputs, rows, 1), 1)

    @cached_property
    def line(self) -> Line:
        """The line under its cycles."""
        return line_under(self.variant)

    @cached_property
    def restart(self) -> int:
        """The cycles that cutting a vertex in two adds. A user's cost is rounded up once more, too."""
        return math.ceil(self.line.start) + (0 if self.variant.spec.cycles is None else 1)

    @cached_property
    def scatters(self) -> bool:
        """Whether each worker may put its results in words of its own."""
        return self.after.scatter and self.then.settled

    @cached_property
    def then(self) -> "Toolkit":
        """The toolkit for the next pass."""
        return toolkit(self.after)

    @cached_property
    def loop(self) -> int:
        """Outputs of the widest loop of a cast or regions vertex. Fewer take a loop for each bit."""
        if self.kind is Kind.CAST:
            return self.line.vector
        estimated = self.kind is Kind.REGIONS and self.variant.spec.cycles is None
        return self.variant.costs.width if estimated and self.variant.costs.vector_regions else 1


class Toolkit:
    """The tools of a spec, in lists by what they leave."""

    def __init__(self, spec: KernelSpec) -> None:
        self.spec, self.workers, self.pass_cycles = spec, spec.workers, spec.target.pass_cycles
        rows = [row.alignment for row in spec.table.rows]
        self.alignment = max(COLUMN_BYTES, *(max(row.source, row.destination) for row in rows))
        """The most bytes on which any vertex must start."""
        self.settled = spec.plain and spec.src is spec.goal
        """Whether a single row is already the result."""
        op, src, partial = spec.op, spec.src, spec.partial
        self.merging = [Tool(one, spec.later) for one in self._variants(REDUCING, partial)]
        """Reduce vertices that write partials."""
        self.ending = list(self._ending())
        """Reduce vertices for a pass that leaves one row."""
        self.copying = [Tool(one, spec) for one in self._variants((Kind.CAST,), src)]
        self.has_strided = any(tool.kind is Kind.STRIDED for tool in self.merging)
        served = self.has_strided and all(row.cycles is None for row in spec.table.rows)
        widens = (src, partial) == (DType.HALF, DType.FLOAT) and not served
        widening = self._variants((Kind.CAST,), partial) if widens else []
        self.widening = [Tool(one, replace(spec, src=partial)) for one in widening]
        """Casts to the partials type, for vertices that only read that. PopLibs' strided one needs none."""
        casts = self._variants((Kind.CAST,), partial) if op is not Op.SQUARE_ADD else []
        self.converting = [Tool(one, spec.later) for one in casts]
        self.converting += [tool for tool in self.merging if tool.kind is not Kind.SINGLE]
        """Tools that make partials of single elements."""
        casts = self._variants((Kind.CAST,), spec.goal) if spec.plain else []
        self.closing = [Tool(one, self._finished(spec.goal)) for one in casts]
        self.closing += [tool for tool in self.ending if tool.after != spec and not self.settled]
        """Tools for a job of one row."""
        self.exact = src is partial or src is DType.FLOAT
        """Whether values of the type read may be merged again and again without leaving it."""
        pairing = self._variants((Kind.BINARY,), src) if self.exact or self.settled else []
        self.pairing = [Tool(one, spec) for one in pairing]
        """Element-wise vertices. Unless the type is `exact`, they may only merge the last two rows."""
        for tool in self.merging:
            able = [
                one for one in self.converting if max(one.align, one.column) <= max(tool.align, tool.column)
            ]
            tool.stray = min(
                able,
                key=lambda one: (one.dst_grain, one.setup + one.cycles(16, 1, one.column)),
                default=None,
            )
        tools = self.merging + self.closing + self.ending + self.copying + self.widening + self.pairing
        self.tools = list(dict.fromkeys(tools))
        runs = [tool for tool in self.merging if tool.kind in RUN_KINDS]
        summed = any(self.outdone(tool) for tool in runs)
        self.summed_runs = min(tool.variant.max_partials for tool in runs) if summed else 0
        """Aligned runs are best left to the vertices for runs, up to this length and this number."""
        self.period = math.lcm(per_word(src), *(math.lcm(tool.align, tool.column) for tool in tools))
        """Addresses and pitches that are multiples of this suit every tool."""
        self.modulus = math.lcm(self.period, lanes(src))
        """Boxes whose addresses differ by a multiple of this have the same kernels."""

    def _variants(self, kinds: tuple[Kind, ...], dst: DType, finish: bool = False) -> list[VertexVariant]:
        spec = self.spec
        scale, update = finish and spec.scale is not None, finish and spec.update
        found = spec.table.variants(None, spec.op, spec.src, dst, scale, update)
        return [variant for variant in found if variant.kind in kinds]

    def _finished(self, dtype: DType) -> KernelSpec:
        """What remains after the scale and the update: at most a cast. Updated values must not move."""
        spec, scatter = self.spec, self.spec.scatter or self.spec.update
        return replace(spec, op=spec.op.later, src=dtype, scale=None, update=False, scatter=scatter)

    def _ending(self) -> Iterator[Tool]:
        """Each vertex in the form that does most: to the result, else up to its cast, else to partials."""
        spec, best = self.spec, {tool.variant.index: Tool(tool.variant, tool.after) for tool in self.merging}
        for dst in [spec.partial] * (not spec.update) + [spec.goal] if spec.out else []:
            for variant in self._variants(REDUCING, dst, finish=True):
                best[variant.index] = Tool(variant, self._finished(dst), finishes=True)
        yield from best.values()

    def outdone(self, tool: Tool) -> bool:
        """Whether another vertex is as good on bands of rows. Nothing is assumed of a user's own costs.

        A strided vertex outdoes a regions vertex even after a copy, and a single one a continuous one.
        """
        rival = {Kind.CONTINUOUS: Kind.SINGLE, Kind.REGIONS: Kind.STRIDED}.get(tool.kind)
        return tool.variant.spec.cycles is None and any(
            one.kind is rival and one.variant.spec.cycles is None and one.align <= lanes(self.spec.src)
            for one in self.merging
        )

    @cached_property
    def later(self) -> "Toolkit":
        """The toolkit for partials."""
        return toolkit(self.spec.later)

    @cached_property
    def row_grain(self) -> int:
        """Rows whose pitch is a multiple of this suit every vertex that works down columns."""
        tools = [tool for tool in self.merging + self.pairing if tool.kind not in RUN_KINDS]
        return math.lcm(*(math.lcm(tool.align, tool.column) for tool in tools))

    @cached_property
    def run_grain(self) -> int:
        """Runs that start on a multiple of this suit every vertex that reduces neighbours."""
        return math.lcm(*(tool.align for tool in self.merging if tool.kind in RUN_KINDS))

    @cached_property
    def panel_grain(self) -> int:
        """0 unless a panel of columns for each worker can pay, which takes a multiple of this.

        That is so where a regions vertex is the quickest down columns, since it is best on a single slice.
        """
        regions = [tool.line.per_element for tool in self.merging if tool.kind is Kind.REGIONS]
        pairs = [tool.line.per_output + tool.line.per_element for tool in self.pairing if self.exact]
        if self.has_strided or min(pairs, default=math.inf) <= min(regions, default=math.inf):
            return 0
        loops = [math.lcm(tool.loop, tool.align) for tool in self.merging if tool.kind is Kind.REGIONS]
        return min(loops, default=0)


toolkit = lru_cache(maxsize=512)(Toolkit)
"""The toolkit of a spec. Equal specs get the same object, which makes it a cheap key for caches."""
