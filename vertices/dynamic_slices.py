"""Copying neighbouring rows out of a tensor, or into it, at an offset known only at run time."""

from collections.abc import Sequence
from functools import partial

from .counting import Estimate, ceil_div, whole, wholes
from .dtypes import CHARS, FLOATS, INTS, LONGS, DType
from .entries import Field, FieldKind, Vertex
from .tile import MK2, Tile
from .variants import of_types
from .workers import SUPERVISOR_CYCLES, share, tile_cycles

_SLICED = of_types(*FLOATS, *INTS, *CHARS, DType.BOOL, *LONGS)
_SEQUENCES = of_types(*FLOATS, *INTS)
_FLAG_BIT = 1 << 31

# A 2D vertex's cycles per row and per vector, by element bytes, as (slice, update).
_ROW_2D = {1: ((50, 2), (50, 23)), 2: ((31, 2), (31, 2)), 4: ((29, 1), (29, 1)), 8: ((29, 1), (30, 1))}


def _width(dtype: DType, tile: Tile) -> int:
    """Elements copied at once. Bytes go by the word, and other types than half count as words."""
    return 4 if dtype.size == 1 else tile.path_width(dtype if dtype is DType.HALF else DType.FLOAT)


def _shared_cycles(dtype: DType, region: int, rows: int, tile: Tile) -> int:
    vectors = share(region * (2 if dtype in LONGS else 1), tile) // _width(dtype, tile)
    setup, row = (76, 72) if dtype.size == 1 else (39, 24)
    return tile_cycles(setup + rows * (row + 2 * vectors), tile, SUPERVISOR_CYCLES + 14)


def dynamic_slice(dtype: DType | str, *, region: int, rows: int, tile: Tile = MK2) -> Estimate:
    """Copies `rows` rows of `region` elements, on all workers. An update costs the same."""
    (t,) = _SLICED.match("dynamic_slice", dtype)
    return Estimate(_shared_cycles(t, whole("region", region), whole("rows", rows), tile))


def dynamic_slice_2d(
    dtype: DType | str, regions: Sequence[int], *, rows: int, update: bool = False, tile: Tile = MK2
) -> Estimate:
    """Copies `rows` rows, each made of `regions`, on one worker."""
    (t,), rows = _SLICED.match("dynamic_slice_2d", dtype), whole("rows", rows)
    row, vector = _ROW_2D[t.size][update]
    parts = 2 if update and t in LONGS else 1
    vectors = (ceil_div(n * parts, _width(t, tile)) for n in wholes("regions", regions))
    return Estimate(27 + sum(13 + rows * (row + vector * count) for count in vectors))


def _from_base(
    dtype: DType, base: list[int], count: int, base_rows: int, rows: int, update: bool, tile: Tile
) -> Estimate:
    step = base_rows % _FLAG_BIT
    if count and len(base) <= (count - 1) * step:
        raise ValueError(f"baseT lists {len(base)} lengths, too few for {count} regions of {step} elements")
    return dynamic_slice_2d(
        dtype, [base[r * step] for r in range(count)], rows=rows, update=update, tile=tile
    )


def sequence_slice(
    dtype: DType | str, *, sequences: int, region: int, elements: int, tile: Tile = MK2
) -> Estimate:
    """Copies `sequences` runs of rows of `region`, on all workers. The shorter tensor has `elements`."""
    (t,), sequences = _SEQUENCES.match("sequence_slice", dtype), whole("sequences", sequences)
    words = whole("elements", elements) * whole("region", region) * t.size // 4
    if sequences == 0:
        return Estimate(40)
    slowest = ceil_div(2 * words, sequences) * share(sequences, tile)
    return Estimate(tile_cycles(slowest, tile, supervisor=60 + 60 * sequences))


def _from_tensors(
    dtype: DType, offsets: int, runs: int, region: int, src: int, dst: int, tile: Tile
) -> Estimate:
    sequences = whole("nElementsT", runs, 1) if offsets else 0
    return sequence_slice(dtype, sequences=sequences, region=region, elements=min(src, dst), tile=tile)


_ROWS = {"regionSize": Field("region"), "numSubElements": Field("rows")}
_1D = {**_ROWS, "numBaseElements": Field("", optional=True)}
_2D = {
    "baseT": Field("base", FieldKind.LENGTHS, note="each region once per base element"),
    "numRegions": Field("count"),
    "numBaseElements": Field("base_rows", note="bit 31 is a flag, and is ignored"),
    "numSubElements": Field("rows"),
}
_TENSORS = {
    "srcOffsetT": Field("offsets", FieldKind.LENGTH),
    "nElementsT": Field("runs", FieldKind.LENGTH),
    "regionSize": Field("region"),
    "srcT": Field("src", FieldKind.LENGTH),
    "dstT": Field("dst", FieldKind.LENGTH),
}

VERTICES = (
    *(
        Vertex(stem + form, summary, cost, _SLICED, fields, whole_tile=form == "1D")
        for stem, summary, update in (
            ("DynamicSlice", "reads rows at a run-time offset", False),
            ("DynamicUpdateSlice", "writes rows at a run-time offset", True),
        )
        for form, cost, fields in (
            ("1D", dynamic_slice, _1D),
            ("2D", partial(_from_base, update=update), _2D),
        )
    ),
    Vertex(
        "SequenceSlice", "copies several runs of rows", _from_tensors, _SEQUENCES, _TENSORS, whole_tile=True
    ),
    Vertex(
        "getDynamicSlice1DEstimate",
        "the cycles of DynamicSlice1D",
        _shared_cycles,
        of_types(*DType),
        _ROWS,
        whole_tile=True,
        namespace="",
    ),
)
