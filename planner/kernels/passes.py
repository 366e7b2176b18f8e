"""The record of the passes that are being built: their strips, their new memory and their results."""

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..support.tables import Ints, offsets
from .specs import KernelSpec
from .strips import Strips
from .toolkit import Tool, Toolkit
from .work import Work


class Passes:
    """The strips of kernels that run side by side. New buffers are numbered from `first_buffer` on."""

    def __init__(self, first_buffer: int, under: int) -> None:
        self.first_buffer = first_buffer
        self.under = under
        """A kernel that is sure not to take under so many cycles counts as impossible."""
        self.strips: list[Strips] = []
        self.tools: list[Tool] = []
        """The strips name their tools by their place here."""
        self.buffers: list[DType] = []
        """The types of the new buffers."""
        self.results: list[Work] = []
        self.impossible: list[tuple[KernelSpec, Ints]] = []
        """Specs, each with the tiles on which no vertex can do some of its work."""

    def add(self, tool: Tool, strips: Strips) -> None:
        """Notes strips of one tool."""
        if not len(strips):
            return
        if tool not in self.tools:
            self.tools.append(tool)
        self.strips.append(strips.replace(tool=self.tools.index(tool)))

    def allocate(
        self, kit: Toolkit, tool: Tool, tile: Ints, pass_index: Ints, size: Ints
    ) -> tuple[Ints, Ints]:
        """The buffers and the addresses of new memory for so many of the tool's outputs.

        No pass may read a buffer that it writes, so each pass gets its own.
        """
        dtype = tool.variant.dst
        nth = pass_index - pass_index.min()
        count = int(nth.max()) + 1
        buffer = self.first_buffer + len(self.buffers) + nth
        self.buffers += [dtype] * count
        return buffer, offsets(tile * count + nth, round_up(size, kit.alignment // dtype.size))
