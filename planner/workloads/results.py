"""A planned workload: its rows, and their totals."""

from dataclasses import dataclass
from typing import Any

from ..analysis.stages import PARTS, bottleneck
from ..support.files import FilePath
from .advice import Advice
from .rows import Row, ratio_of
from .running import Runner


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
        """What most of the cycles go to: `sync`, `exchange` or `compute`."""
        return bottleneck(self.parts) if self.cycles else None

    @property
    def parts(self) -> dict[str, int]:
        """The sync, exchange and compute that `cycles` is made of."""
        groups = {row.joint_group: row.joint_parts for row in self.rows if row.joint_parts}
        alone = [row for row in self.rows if row.joint_group is None]
        return {
            part: sum(row.parts[part] * row.item.count for row in alone)
            + sum(parts[part] for parts in groups.values())
            for part in PARTS
        }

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
    def popops_cycles(self) -> int | None:
        """The total of the strategy `popops`, run in turn, if it can plan every row that has a plan."""
        planned = [row for row in self.rows if row.cycles is not None]
        if any(row.popops_cycles is None for row in planned):
            return None
        return sum((row.popops_cycles or 0) * row.item.count for row in planned)

    @property
    def gain(self) -> float | None:
        """The cycles of `popops` over the plans', both run in turn, on the rows that `popops` can plan."""
        rows = [row for row in self.rows if row.popops_cycles]
        if not rows:
            return None
        of_popops = sum((row.popops_cycles or 0) * row.item.count for row in rows)
        of_plans = sum((row.cycles or 0) * row.item.count for row in rows)
        return ratio_of(of_popops, of_plans)

    def explanation(
        self,
        *,
        jobs: int | None = 1,
        executor: Any = None,
        journal: FilePath | None = None,
        progress: bool = False,
    ) -> Advice:
        """What to change first, as data. The keywords are those of `plan_batch`.

        Each of the dearest problems is planned about seven times more, and each other one twice.
        """
        from .advising import advice_for  # it loads the search

        with Runner(jobs, executor, journal, progress) as runner:
            return advice_for(self.rows, runner)

    def explain(self, **running: Any) -> str:
        """In plain words: the dearest rows, the layouts that would help, and what each field of the target
        would save. The keywords are those of `explanation`."""
        return str(self.explanation(**running))

    def to_list(self) -> list[dict[str, Any]]:
        """What `tilereduce batch --json` prints."""
        return [row.to_dict() for row in self.rows]
