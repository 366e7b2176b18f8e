"""Holds the parts of a schedule against those that were asked for. A difference is a `CheckError`."""

from dataclasses import fields
from itertools import zip_longest
from typing import Any

import numpy as np

from ...model.target import Target
from ..formula.formula import Formula
from ..layout.ranges import Ranges
from ..problem.reduction import Reduction
from ..schedules.data import LINK_FIELDS
from ..support.errors import CheckError
from ..support.values import shown


def require_same_target(given: Target, asked: Target) -> None:
    """On one chip, the links may differ."""
    _require_same("target", given, asked, LINK_FIELDS if asked.chips == 1 else ())


def require_same_subject(given: Reduction | Formula, asked: Reduction | Formula) -> None:
    """A formula's nodes must be the same, but its inputs and its results may be listed in any order."""
    if isinstance(given, Reduction) and isinstance(asked, Reduction):
        _require_same("problem", given, asked, () if asked.composite else ("fast_math",))
        return
    found, right = given.to_dict(), asked.to_dict()
    for key in ("op", "inputs", "nodes", "outputs", "fast_math"):
        if found.get(key) != right.get(key):
            first, second = _first_difference(found.get(key), right.get(key))
            raise CheckError(f"the schedule's problem has {key} {first}, not {second}")


def _first_difference(found: Any, right: Any) -> tuple[str, str]:
    """The first entries in which two lists or two dicts differ, or else the values themselves."""
    if isinstance(found, dict):
        found, right = sorted(found.items()), sorted(right.items())
    if isinstance(found, list):
        found, right = next(pair for pair in zip_longest(found, right) if pair[0] != pair[1])
    return str(found), str(right)


def _require_same(what: str, given: Any, asked: Any, ignored: tuple[str, ...] = ()) -> None:
    for name in (field.name for field in fields(asked) if field.name not in ignored):
        if (found := getattr(given, name)) != (right := getattr(asked, name)):
            found, right = (
                str(value) if isinstance(value, str) else shown(value) for value in (found, right)
            )
            raise CheckError(f"the schedule's {what} has {name} {found}, not {right}")


def require_same_input(given: Ranges, asked: Ranges) -> None:
    """Each tile must have the same elements in the same order, however they are cut into ranges."""
    first, second = (
        np.stack([ranges.tile, ranges.lo, ranges.hi], axis=1)
        for ranges in (side[np.argsort(side.tile, kind="stable")].joined() for side in (given, asked))
    )
    if not np.array_equal(first, second):
        shared = min(len(first), len(second))
        at = int(np.append((first[:shared] != second[:shared]).any(axis=1), True).argmax())
        tile = min(rows[at, 0] for rows in (first, second) if at < len(rows))
        found, right = (shown(rows[at:][rows[at:, 0] == tile, 1:][:3].tolist()) for rows in (first, second))
        raise CheckError(f"the schedule's input mapping is another: tile {tile} has {found}, not {right}")


def require_delivered(found: Ranges, wanted: Ranges) -> None:
    """Further copies are allowed: they never make a schedule cheaper."""
    if len(missing := wanted.without(found.united())):
        tile, lo, hi = missing.tile[0], missing.lo[0], missing.hi[0]
        raise CheckError(f"the schedule's output is elsewhere: tile {tile} lacks the results [{lo}, {hi}]")
