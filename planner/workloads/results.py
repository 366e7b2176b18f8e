"""A planned workload: its rows, and their totals."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from .rows import Row, ratio_of


@dataclass(frozen=True)
class Batch:
    """A planned workload. The totals are over the rows that have a plan."""

    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
    lower_bound: int = 0
    """The bounds of the rows, and of the joint groups, added up."""

    @property
    def unplanned(self) -> tuple[Row, ...]:
        """The rows that have no plan."""
        return tuple(row for row in self.rows if row.cycles is None)

    @property
    def cycles(self) -> int:
        """Model cycles of everything, joint groups running together and all else in turn."""
        return sum(row.total_cycles or 0 for row in self.rows)

    @property
    def microseconds(self) -> float:
        """How long `cycles` take, each row at its target's clock."""
        return sum(row.problem.target.microseconds(row.total_cycles or 0) for row in self.rows if row.problem)

    @property
    def limited_by(self) -> str | None:
        """What most of the cycles of all rows, each run alone, go to."""
        parts = Counter[str]()
        for row in self.rows:
            for stage in row.plan.get("stages", ()):
                parts.update({part: stage[part] * row.item.count for part in ("compute", "exchange", "sync")})
        return max(parts, key=parts.__getitem__, default=None)

    @property
    def nodes_left_out(self) -> int:
        """How many nodes of a model have a row without a plan."""
        return len({row.item.node for row in self.unplanned} - {None})

    @property
    def has_composites(self) -> bool:
        """Whether a planned row is a composite or a formula, whose bound has a narrower scope."""
        return any(row.plan.get("method") for row in self.rows)

    @property
    def in_turn_cycles(self) -> int:
        """The total with nothing planned jointly."""
        return sum((row.cycles or 0) * row.item.count for row in self.rows)

    @property
    def elementwise_cycles(self) -> int:
        """The estimates of element-wise work, which `cycles` leaves out."""
        return sum((row.elementwise_cycles or 0) * row.item.count for row in self.rows)

    @property
    def gain(self) -> float | None:
        """The cycles of `popops` over the plans', both run in turn, on the rows that `popops` can plan."""
        both = [
            (row.popops_cycles, row.cycles or 0, row.item.count) for row in self.rows if row.popops_cycles
        ]
        return ratio_of(sum(p * n for p, _, n in both), sum(c * n for _, c, n in both)) if both else None

    def to_list(self) -> list[dict[str, Any]]:
        """What `tilereduce batch --json` prints."""
        return [row.to_dict() for row in self.rows]
