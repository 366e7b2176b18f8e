"""Every estimator, by its PopLibs name."""

import difflib
from collections.abc import Mapping
from typing import Any

from . import (
    broadcasts,
    casts,
    dynamic_slices,
    elementwise,
    fills,
    gfloat,
    histograms,
    miscellany,
    multi_slices,
    multiplies,
    nan_checks,
    reduce_entries,
    scaled,
    selects,
    sorts,
    vector_broadcasts,
)
from .counting import Estimate
from .entries import Vertex
from .tile import MK2, Tile

FAMILIES: Mapping[str, tuple[Vertex, ...]] = {
    "reduce": reduce_entries.VERTICES,
    "elementwise": elementwise.VERTICES,
    "broadcast_scalar": broadcasts.VERTICES,
    "broadcast_vector": vector_broadcasts.VERTICES,
    "scaled_add": scaled.VERTICES,
    "multiply": multiplies.VERTICES,
    "cast": casts.VERTICES,
    "fill": fills.VERTICES,
    "select": selects.VERTICES,
    "dynamic_slice": dynamic_slices.VERTICES,
    "multi_slice": multi_slices.VERTICES,
    "histogram": histograms.VERTICES,
    "sort": sorts.VERTICES,
    "nan": nan_checks.VERTICES,
    "misc": miscellany.VERTICES,
    "gfloat": gfloat.VERTICES,
}
"""The catalogue, family by family."""

_BY_NAME = {
    name.lower(): vertex
    for family in FAMILIES.values()
    for vertex in family
    for name in (vertex.name, vertex.qualified_name)
}


def find_vertex(name: str) -> Vertex:
    """The vertex or estimation function of that name, in any letter case, with or without its namespace."""
    key = str(name).strip().lower()
    if key not in _BY_NAME:
        bare = key.rpartition("::")[2]
        names = [known for known in _BY_NAME if "::" not in known]
        near = [known for known in names if bare in known][:4] or difflib.get_close_matches(bare, names)
        hint = f" (did you mean {' or '.join(_BY_NAME[n].qualified_name for n in near)}?)" if near else ""
        raise ValueError(f"unknown vertex {name!r}{hint}; `tilereduce vertex list` shows them all")
    return _BY_NAME[key]


def estimate(
    vertex: str,
    params: Mapping[str, Any] | None = None,
    fields: Mapping[str, Any] | None = None,
    tile: Tile = MK2,
) -> Estimate:
    """PopLibs' estimate for `vertex`, given its template arguments and the state that its cost depends on.

    >>> estimate("popops::UnaryOp1D", {"op": "SQRT", "type": "float"}, {"in": 1200})
    Estimate(cycles=6122, flops=1200)
    """
    if not isinstance(tile, Tile):
        raise ValueError(f"tile must be a Tile, such as a target's `.tile`, not {tile!r}")
    return find_vertex(vertex).estimate(
        {} if params is None else params, {} if fields is None else fields, tile
    )
