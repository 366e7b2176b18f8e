"""The rows of a workload by what they cost, equal ones together."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..analysis.stages import bottleneck
from .rows import Row


@dataclass(frozen=True)
class DearRows:
    """The `rows` that pose one `problem`, with the `cycles` and the `share` of all their `runs` together.

    `parts` has the sync, exchange and compute of one run alone, and `limited_by` is the largest of them.
    """

    rows: tuple[str, ...]
    problem: str
    runs: int
    cycles: int
    share: float
    parts: dict[str, int]
    limited_by: str


def dearest_rows(rows: Sequence[Row]) -> tuple[DearRows, ...]:
    """Each different problem that takes any cycles, the dearest first."""
    equals: dict[str, list[Row]] = {}
    for row in rows:
        if row.total_cycles:
            equals.setdefault(row.problem_key, []).append(row)
    found = [
        DearRows(
            rows=tuple(row.name for row in same),
            problem=same[0].description,
            runs=sum(row.item.count for row in same),
            cycles=sum(row.total_cycles or 0 for row in same),
            share=sum(row.share or 0 for row in same),
            parts=same[0].parts,
            limited_by=bottleneck(same[0].parts),
        )
        for same in equals.values()
    ]
    return tuple(sorted(found, key=lambda one: -one.cycles))
