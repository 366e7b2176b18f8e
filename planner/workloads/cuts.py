"""Cuts the formulas of a model that are too large for their target, and says so."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from ..formula.formula import Formula
from ..items.cutting import reduces
from ..items.workload import Item, Workload
from ..support.wording import first_few
from .rows import Row
from .tasks import NO_PLAN

_LEAST_SHARE = 1 / 8
"""A formula whose inputs and results take less of the memory than this lacks a plan for some other reason."""

PlanItems = Callable[[Sequence[Item]], list[Row]]


def cut_to_fit(workloads: Sequence[Workload], planned: PlanItems) -> list[Workload]:
    """The workloads with parts in place of each formula that is too large. `planned` makes rows of items."""
    formulas = [item for workload in workloads for item in workload.items if item.description]
    found = iter(_parts_that_fit(planned(formulas), planned))
    return [
        _with_parts(each, [next(found) if item.description else [] for item in each.items])
        for each in workloads
    ]


def _with_parts(workload: Workload, parts: Sequence[Sequence[Row]]) -> Workload:
    items: list[Item] = []
    cut = []
    for item, own in zip(workload.items, parts, strict=True):
        if len(own) > 1:
            cut.append(item.name)
            items += [
                replace(row.item, name=f"{item.name} (part {n} of {len(own)})")
                for n, row in enumerate(own, 1)
            ]
        else:
            items.append(item)
    if not cut:
        return workload
    who = f"{cut[0]} is" if len(cut) == 1 else f"{first_few(cut, 1)} are"
    note = f"{who} too large for the target as one formula, and so cut into parts that run in turn"
    return replace(workload, items=tuple(items), notes=(*workload.notes, note))


def _parts_that_fit(rows: Sequence[Row], planned: PlanItems) -> list[list[Row]]:
    """Each row, or its parts. A row stays whole unless cutting gets one of its reductions a plan."""
    halves = [row.item.parts() if _is_too_large(row) else () for row in rows]
    if not any(halves):
        return [[row] for row in rows]
    found = iter(_parts_that_fit(planned([half for pair in halves for half in pair]), planned))
    results = []
    for row, pair in zip(rows, halves, strict=True):
        parts = [part for each in islice(found, len(pair)) for part in each]
        gains = [part for part in parts if part.plan and (_reduces(part) or not _reduces(row))]
        results.append(parts if gains else [row])
    return results


def _reduces(row: Row) -> bool:
    return reduces(row.item.settings["formula"])


def _is_too_large(row: Row) -> bool:
    if row.status != NO_PLAN or row.problem is None:
        return False
    formula: Formula = row.item.settings["formula"]
    types = {name: given.dtype for name, given in formula.inputs.items()} | dict(formula.outputs)
    size = sum(math.prod(formula.shapes[name]) * dtype.size for name, dtype in types.items())
    target = row.problem.target
    return size > _LEAST_SHARE * target.total_tiles * target.bytes_per_tile
