"""The straight lines under the cycles of whole passes, from which `lower_bounds` are made.

A vertex's `CostLine` counts one worker's cycles. These count the tile's, if the workers share evenly.
"""

from functools import lru_cache
from typing import NamedTuple

from ...vertices.specs import Kind
from .specs import NEVER
from .toolkit import Tool, Toolkit


class PassLine(NamedTuple):
    """The least tile cycles of a pass with one tool."""

    start: float
    """For the launch, and for the start of a vertex."""
    per_output: float
    """For each output, with its first row."""
    per_merge: float
    """For each further value that is merged into an output."""
    least: float
    """For a pass that makes one vector from one row."""
    vector: int
    """The outputs that a vertex makes in the time of one."""

    def is_under(self, other: "PassLine") -> bool:
        """Whether it is nowhere above the other line, for one vector as for many."""
        return (
            self.start <= other.start
            and self.per_output <= other.per_output
            and self.per_merge <= other.per_merge
            and self.least <= other.least
            and self.per_merge * self.vector <= other.per_merge * other.vector
            and self.vector >= other.vector
        )


class Rates(NamedTuple):
    """What the passes of a toolkit take at least."""

    reducing: list[PassLine]
    """The lowest lines of its reduce vertices."""
    pairing: list[PassLine]
    """The lowest lines of its element-wise vertices."""
    merge: float
    """The least cycles for each value that is merged away, in its passes or in later ones."""
    closing: float
    """The least that a single row still takes."""


@lru_cache(maxsize=1024)
def pass_line(kit: Toolkit, tool: Tool) -> PassLine:
    """The line under the passes of one of the toolkit's tools."""
    line = tool.line
    slots = kit.spec.target.workers  # tile cycles for each cycle of the slowest worker
    start = kit.spec.launch + slots * (tool.setup + line.start)
    first_row = line.per_output + line.per_element
    per_merge = first_row if tool.kind is Kind.BINARY else line.per_element
    least = max(start + slots * line.vector * first_row, kit.spec.launch + 1)
    slowdown = slots / kit.workers  # the slots of workers that may not be used are lost
    return PassLine(start, slowdown * first_row, slowdown * per_merge, least, line.vector)


def _lowest_lines(kit: Toolkit, tools: list[Tool]) -> list[PassLine]:
    """The tools' lines, without those that lie above another."""
    lines = dict.fromkeys(pass_line(kit, tool) for tool in tools)
    return [line for line in lines if not any(other != line and other.is_under(line) for other in lines)]


@lru_cache(maxsize=512)
def rates_of(kit: Toolkit) -> Rates:
    """The rates of a toolkit."""
    reducing = _lowest_lines(kit, kit.merging + kit.ending)
    pairing = _lowest_lines(kit, kit.pairing)
    later = kit.later
    merging = reducing + _lowest_lines(later, later.merging + later.ending + later.pairing)
    if kit.exact:
        merging += pairing
    merge = min((line.per_merge for line in merging), default=0)
    closing = min((pass_line(kit, tool).least for tool in kit.closing + kit.widening), default=NEVER)
    return Rates(reducing, pairing, merge, 0 if kit.settled else closing)
