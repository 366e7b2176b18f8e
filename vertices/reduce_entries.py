"""The reduce vertices in the catalogue. Their fields are plain counts, without PopLibs' packing."""

from collections.abc import Callable
from typing import Any

from .counting import Estimate
from .entries import Field, FieldKind, Vertex
from .operations import TYPE_PAIRS
from .reduce import continuous_reduce, regions_reduce, single_reduce, strided_reduce
from .variants import BOTH, Variants


def _regions(out: list[int], slices: list[list[int]], **keywords: Any) -> Estimate:
    if len(out) != len(slices):
        raise ValueError(f"out has {len(out)} regions, so partials needs as many lists, not {len(slices)}")
    return regions_reduce(regions=list(zip(out, slices, strict=True)), **keywords)


_FIELDS = {
    "numOutputs": Field("outputs", optional=True, note="strided"),
    "numPartials": Field("partials", optional=True, note="strided and single input"),
    "stride": Field("stride", optional=True, note="strided; in elements"),
    "outerStrides": Field("outer", optional=True, note="STRIDED_REDUCE_OUTER"),
    "out": Field("out", FieldKind.LENGTHS, optional=True, note="DEFAULT and SCALAR_OUTPUT_REGIONS"),
    "partials": Field(
        "slices", FieldKind.LISTS, optional=True, note="for each of out, the lengths that it reads"
    ),
}
_SPECIALISATIONS: dict[str, tuple[Callable[..., Estimate], tuple[str, ...]]] = {
    "default": (_regions, ("out", "partials")),
    "scalar_output_regions": (_regions, ("out", "partials")),
    "scalar_output_single_input": (single_reduce, ("numPartials",)),
    "strided_reduce": (strided_reduce, ("numOutputs", "numPartials", "stride")),
    "strided_reduce_outer": (strided_reduce, ("numOutputs", "numPartials", "stride", "outerStrides")),
}


def _specialised(specialisation: str, **keywords: Any) -> Estimate:
    cost, names = _SPECIALISATIONS[specialisation]
    if {name for name, field in _FIELDS.items() if field.keyword in keywords} != set(names):
        raise ValueError(f"the fields of {specialisation.upper()} are {', '.join(names)}")
    return cost(**keywords)


_ROWS = [(op, src, dst, BOTH) for op, pairs in TYPE_PAIRS.items() for src, dst in pairs]
_COLUMNS = {"op": "op", "partialsType": "partials_type", "outType": "out_type", "isUpdate": "update"}
_GENERAL = Variants(
    [(*row, tuple(_SPECIALISATIONS)) for row in _ROWS], **_COLUMNS, specialisation="specialisation"
)
_RUNS = {"numOutputs": Field("outputs"), "numPartials": Field("partials", note="for each output")}

VERTICES = tuple(
    Vertex("Scaled" * scaled + name, summary + ", scaled at no cost" * scaled, cost, variants, fields)
    for name, summary, cost, variants, fields in (
        ("Reduce", "reduces strided rows, one run, or regions", _specialised, _GENERAL, _FIELDS),
        (
            "ContinuousReduce",
            "reduces back-to-back runs",
            continuous_reduce,
            Variants(_ROWS, **_COLUMNS),
            _RUNS,
        ),
    )
    for scaled in BOTH
)
