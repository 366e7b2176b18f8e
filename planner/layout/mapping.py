"""Tile mappings as users give them: per tile a list of `[lo, hi]`, in Python or in a JSON file."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ..support.files import read_json, require_file
from ..support.limits import MAX_RANGES, MAX_TILES
from ..support.tables import ints
from ..support.values import shown
from .ranges import Ranges


def read_mapping(spec: Any, elements: int, tiles: int, what: str, copies: bool) -> Ranges:
    """The checked ranges of the `what` ("input" or "output") mapping. They may overlap only with `copies`."""
    where = f"the {what} mapping"
    if isinstance(spec, str | os.PathLike):
        require_file(f"{what} mapping", spec)
        where, spec = f"{os.fspath(spec)}: {where}", read_json(spec)
    try:
        ranges = _parse(spec, elements, tiles)
        _require_cover(ranges, elements, copies)
        if what == "input" and ranges.united().size.sum() < ranges.size.sum():
            raise ValueError("gives one tile the same element twice")
    except ValueError as error:
        raise ValueError(f"{where} {error}") from None
    return ranges


def to_lists(ranges: Ranges) -> list[list[list[int]]]:
    """The form that `read_mapping` reads."""
    lists: list[list[list[int]]] = [[] for _ in range(int(ranges.tile.max(initial=-1)) + 1)]
    for tile, lo, hi in zip(ranges.tile.tolist(), ranges.lo.tolist(), ranges.hi.tolist(), strict=True):
        lists[tile].append([lo, hi])
    return lists


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | range)


def _is_whole(value: object) -> bool:
    if isinstance(value, float | np.floating):  # as `np.linspace` and many writers of JSON give them
        return float(value).is_integer()
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _per_tile(spec: Any) -> list[tuple[int, Any]]:
    if (isinstance(spec, Mapping) or _is_list(spec)) and len(spec) > MAX_TILES:
        raise ValueError(f"lists {len(spec):,} tiles, over the limit of {MAX_TILES:,}")
    if isinstance(spec, Mapping):
        for key in spec:
            if not (str(key).isascii() and str(key).isdigit() and len(str(key)) < 18):
                raise ValueError(f"has the key {shown(key)}, which is not a tile number")
        return sorted(((int(key), value) for key, value in spec.items()), key=lambda item: item[0])
    if not _is_list(spec):
        raise ValueError(f"must be a list that has, per tile, a list of [lo, hi], not {shown(spec)}")
    return list(enumerate(spec))


def _parse(spec: Any, elements: int, tiles: int) -> Ranges:
    per_tile = _per_tile(spec)
    for tile, listed in per_tile:
        if not _is_list(listed):
            raise ValueError(f"gives tile {tile} {shown(listed)}, not a list of [lo, hi]")
    if (count := sum(len(listed) for _, listed in per_tile)) > MAX_RANGES:
        raise ValueError(f"has {count:,} ranges, over the limit of {MAX_RANGES:,}")
    rows = []
    for tile, listed in per_tile:
        for pair in listed:
            if isinstance(pair, range | slice) and pair.step in (None, 1):
                pair = pair.start, pair.stop
            if not (_is_list(pair) and len(pair) == 2 and _is_whole(pair[0]) and _is_whole(pair[1])):
                raise ValueError(f"gives tile {tile} {shown(pair)}, not a range [lo, hi] of whole numbers")
            lo, hi = int(pair[0]), int(pair[1])
            if not 0 <= lo <= hi <= elements:
                fault = "ends before it starts" if lo > hi else f"is not within 0 to {elements}"
                raise ValueError(f"gives tile {tile} the range {shown([lo, hi])}, which {fault}")
            if lo < hi and tile >= tiles:
                raise ValueError(
                    f"puts the range [{lo}, {hi}] on tile {tile}, but the last tile is {tiles - 1}"
                )
            if lo < hi:
                rows.append((tile, lo, hi))
    owner, first, end = ints(rows).reshape(-1, 3).T
    return Ranges.of(len(rows), tile=owner, lo=first, hi=end)


def _require_cover(ranges: Ranges, elements: int, copies: bool) -> None:
    ranges = ranges[np.argsort(ranges.lo, kind="stable")]
    reach, begin = np.append(0, np.maximum.accumulate(ranges.hi)), np.append(ranges.lo, elements)
    if len(gaps := np.flatnonzero(begin > reach)):
        raise ValueError(f"has a gap: no tile holds the range [{reach[gaps[0]]}, {begin[gaps[0]]}]")
    if not copies and len(twice := np.flatnonzero(begin < reach)):
        one, other = (f"[{ranges.lo[i]}, {ranges.hi[i]}] on tile {ranges.tile[i]}" for i in twice[0] - (1, 0))
        shared = f"[{begin[twice[0]]}, {min(reach[twice[0]], ranges.hi[twice[0]])}]"
        raise ValueError(f"has an overlap: the range {shared} is in both {one} and {other}")
