"""The vertices that can serve a `KernelSpec`, sorted by their use.

Kernels see the target's vertex table as `Tool`s: a vertex for one operation and one pair of types, with its
alignments in elements and its cycles.
"""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from ...vertices.counting import Count, ceil_div
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import COLUMN_BYTES, REDUCING, Kind
from ...vertices.table import VertexVariant
from .cost_lines import CostLine, line_under
from .specs import KernelSpec, per_double_word, per_word

RUN_KINDS = (Kind.CONTINUOUS, Kind.SINGLE)
"""The kinds that reduce neighbours. The other reduce vertices work down columns."""
_TYPICAL_STRAYS = 16  # outputs, at which the tools for strays are compared


class Tool:
    """A vertex as kernels use it."""

    def __init__(self, variant: VertexVariant, after: KernelSpec, finishes: bool = False) -> None:
        self.variant = variant
        self.after = after
        """What remains to be done to the rows that it writes."""
        self.finishes = finishes
        """Whether it applies the scale and the update."""
        self.kind = variant.kind
        self.setup = variant.setup
        """The cycles that a regions vertex pays once for all its regions."""
        self.column = variant.column
        """Its outputs and strides are multiples of this."""
        self.align = variant.source_grain
        """Its source starts at a multiple of this."""
        self.row_align = max(self.align, self.column)
        """Every row that it reads down columns starts at a multiple of this."""
        self.word = per_word(variant.dst)
        """The outputs in a word."""
        self.dst_grain = math.lcm(variant.destination_grain, self.word)
        """Two workers' outputs may meet at a multiple of this."""
        self.needs_no_alignment = self.align == 1 and variant.destination_grain == 1
        grain = math.lcm(self.align, self.column, self.dst_grain)
        self.longest = variant.max_outputs // grain * grain
        """A worker with more outputs than one vertex may have runs several, with so many each."""
        self.stray: Tool | None = None
        """The tool for strays: the few elements before and after what this one can read."""

    def cycles(self, outputs: Count, rows: Count, stride: Count) -> Count:
        """Worker cycles, without the `setup` of a regions vertex. The outputs may take several vertices."""
        if self.kind is Kind.SINGLE:
            return self.variant.cycles(1, rows) * outputs
        if not self.must_cut(outputs):
            return self._vertex_cycles(outputs, rows, stride)
        full = np.where(outputs > self.variant.max_outputs, (outputs - 1) // self.longest, 0)
        last = self._vertex_cycles(outputs - full * self.longest, rows, stride)
        return full * self._vertex_cycles(self.longest, rows, stride) + last

    def must_cut(self, outputs: Count) -> bool:
        """Whether some of these counts of outputs are too many for one vertex, and can be cut."""
        return self.longest > 0 and np.max(outputs, initial=0) > self.variant.max_outputs

    def _vertex_cycles(self, outputs: Count, rows: Count, stride: Count) -> Count:
        if self.kind is not Kind.REGIONS:
            return self.variant.cycles(outputs, rows, stride)
        slices = ceil_div(rows, self.slice_rows(outputs, rows, stride))
        return self.variant.cycles(outputs, rows, slices=slices)

    def slice_rows(self, outputs: Count, rows: Count, stride: Count) -> Count:
        """The rows in each slice of a regions vertex. Only rows that follow one another share one."""
        if np.max(outputs * rows, initial=0) > self.variant.max_slice:
            rows = self.variant.rows_per_slice(outputs, rows)
        return np.maximum(np.where(stride == outputs, rows, 1), 1)

    @property
    def is_estimated(self) -> bool:
        """Whether its cycles come from PopLibs' estimators, and not from the user."""
        return self.variant.spec.cycles is None

    @cached_property
    def line(self) -> CostLine:
        """The line under its cycles."""
        return line_under(self.variant)

    @cached_property
    def restart(self) -> int:
        """The cycles that cutting a vertex in two adds. A user's cost is rounded up once more, too."""
        return math.ceil(self.line.start) + (0 if self.is_estimated else 1)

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
        if self.kind is Kind.REGIONS and self.is_estimated and self.variant.costs.vector_regions:
            return self.variant.costs.width
        return 1


class Toolkit:
    """The tools of a spec, in lists by what they leave."""

    def __init__(self, spec: KernelSpec) -> None:
        self.spec = spec
        self.workers = spec.workers
        self.pass_cycles = spec.target.pass_cycles
        self.settled = spec.plain and spec.src is spec.goal
        """Whether a single row is already the result."""
        self.exact = spec.src is spec.partial or spec.src is DType.FLOAT
        """Whether values of the type read may be merged again and again without leaving it."""

        self.merging = self._tools(REDUCING, spec.partial, spec.later)
        """Reduce vertices that write partials."""
        self.has_strided = any(tool.kind is Kind.STRIDED for tool in self.merging)
        self.ending = self._ending()
        """Reduce vertices for a pass that leaves one row."""
        self.closing = self._closing()
        """Tools that make the result of a job with one row."""
        self.converting = self._converting()
        """Tools that make partials of single elements."""
        self.copying = self._tools((Kind.CAST,), spec.src, spec)
        """Casts within the type read."""
        self.widening = self._widening()
        """Casts to the partials type, for vertices that read only that."""
        self.pairing = self._tools((Kind.BINARY,), spec.src, spec) if self.exact or self.settled else []
        """Element-wise vertices. Unless the type is `exact`, they may only merge the last two rows."""
        for tool in self.merging:
            tool.stray = self._stray_for(tool)

        every = self.merging + self.closing + self.ending + self.copying + self.widening + self.pairing
        self.tools = list(dict.fromkeys(every))
        """All tools that an opening may use. Openings name them by their place here."""
        self.period = math.lcm(per_word(spec.src), _common_grain(self.tools))
        """Addresses and pitches that are multiples of this suit every tool."""
        self.modulus = math.lcm(self.period, per_double_word(spec.src))
        """Boxes whose addresses differ by a multiple of this have the same kernels."""

    def _variants(self, kinds: tuple[Kind, ...], dst: DType, finish: bool = False) -> list[VertexVariant]:
        spec = self.spec
        scale = finish and spec.scale is not None
        update = finish and spec.update
        found = spec.table.variants(None, spec.op, spec.src, dst, scale, update)
        return [variant for variant in found if variant.kind in kinds]

    def _tools(self, kinds: tuple[Kind, ...], dst: DType, after: KernelSpec) -> list[Tool]:
        return [Tool(variant, after) for variant in self._variants(kinds, dst)]

    def _finished(self, dtype: DType) -> KernelSpec:
        """What remains after the scale and the update: at most a cast. Updated values must not move."""
        spec = self.spec
        scatter = spec.scatter or spec.update
        return replace(spec, op=spec.op.later, src=dtype, scale=None, update=False, scatter=scatter)

    def _ending(self) -> list[Tool]:
        """Each vertex in the form that does most: to the result, else up to its cast, else to partials."""
        spec = self.spec
        best = {tool.variant.index: Tool(tool.variant, tool.after) for tool in self.merging}
        if spec.out:
            # An update reads the old result, so no cast may come after it.
            for dst in [spec.goal] if spec.update else [spec.partial, spec.goal]:
                for variant in self._variants(REDUCING, dst, finish=True):
                    best[variant.index] = Tool(variant, self._finished(dst), finishes=True)
        return list(best.values())

    def _closing(self) -> list[Tool]:
        spec = self.spec
        casts = self._tools((Kind.CAST,), spec.goal, self._finished(spec.goal)) if spec.plain else []
        if self.settled:
            return casts
        return casts + [tool for tool in self.ending if tool.after != spec]

    def _converting(self) -> list[Tool]:
        spec = self.spec
        reducing = [tool for tool in self.merging if tool.kind is not Kind.SINGLE]
        if spec.op is Op.SQUARE_ADD:  # a cast would not square them
            return reducing
        return self._tools((Kind.CAST,), spec.partial, spec.later) + reducing

    def _widening(self) -> list[Tool]:
        spec = self.spec
        if (spec.src, spec.partial) != (DType.HALF, DType.FLOAT):
            return []
        if self.has_strided and all(row.cycles is None for row in spec.table.rows):
            return []  # PopLibs' strided vertex widens as it reads
        return self._tools((Kind.CAST,), spec.partial, replace(spec, src=spec.partial))

    def _stray_for(self, tool: Tool) -> Tool | None:
        """Of the tools that need no more alignment than `tool`, the freest in where it writes."""

        def preference(stray: Tool) -> tuple[int, int]:
            return stray.dst_grain, stray.setup + stray.cycles(_TYPICAL_STRAYS, 1, stray.column)

        able = [stray for stray in self.converting if stray.row_align <= tool.row_align]
        return min(able, key=preference, default=None)

    def outdone(self, tool: Tool) -> bool:
        """Whether `tool` is PopLibs' continuous vertex, and its single one is as good on a band of a run."""
        if tool.kind is not Kind.CONTINUOUS or not tool.is_estimated:
            return False
        singles = [one for one in self.merging if one.kind is Kind.SINGLE and one.is_estimated]
        return any(single.align <= per_double_word(self.spec.src) for single in singles)

    @cached_property
    def alignment(self) -> int:
        """The most bytes on which any vertex of the target must start."""
        needs = [max(row.alignment.source, row.alignment.destination) for row in self.spec.table.rows]
        return max(COLUMN_BYTES, *needs)

    @cached_property
    def summed_runs(self) -> int:
        """Aligned runs are best left to PopLibs' vertices for runs, up to this length and this number."""
        tools = [tool for tool in self.merging if tool.kind in RUN_KINDS]
        if not any(self.outdone(tool) for tool in tools):
            return 0
        return min(tool.variant.max_partials for tool in tools)

    @cached_property
    def later(self) -> "Toolkit":
        """The toolkit for partials."""
        return toolkit(self.spec.later)

    @cached_property
    def row_grain(self) -> int:
        """Rows whose pitch is a multiple of this suit every vertex that works down columns."""
        return _common_grain([tool for tool in self.merging + self.pairing if tool.kind not in RUN_KINDS])

    @cached_property
    def run_grain(self) -> int:
        """Runs that start on a multiple of this suit every vertex that reduces neighbours."""
        return math.lcm(*(tool.align for tool in self.merging if tool.kind in RUN_KINDS))

    @cached_property
    def panel_grain(self) -> int:
        """0 unless a panel of columns for each worker can pay, which takes a multiple of this.

        That is so where a regions vertex is the quickest down columns, since it is best on a single slice.
        """
        regions = [tool for tool in self.merging if tool.kind is Kind.REGIONS]
        if self.has_strided or not regions:
            return 0
        rate = min(tool.line.per_element for tool in regions)
        if self.exact and any(tool.line.per_output + tool.line.per_element <= rate for tool in self.pairing):
            return 0
        return min(math.lcm(tool.loop, tool.align) for tool in regions)


def _common_grain(tools: list[Tool]) -> int:
    """The least pitch of rows that all these tools can read."""
    return math.lcm(*(math.lcm(tool.align, tool.column) for tool in tools))


toolkit = lru_cache(maxsize=512)(Toolkit)
"""The toolkit of a spec. Equal specs get the same object, which makes it a cheap key for caches."""
