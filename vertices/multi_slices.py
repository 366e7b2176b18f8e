"""Gathering and scattering rows by a list of offsets, as an embedding does. All workers take part."""

from .counting import Estimate, ceil_div, whole
from .dtypes import CHARS, FLOATS, INTS, DType
from .entries import Field, FieldKind, Vertex
from .operations import Op
from .tile import MK2, WORD_BYTES, Tile
from .variants import BOTH, Variants, of_types
from .workers import share, tile_cycles

_H, _F = DType.HALF, DType.FLOAT
_COPIED = of_types(*FLOATS, *INTS, *CHARS, DType.BOOL)
_COMBINED = Variants([((Op.ADD, Op.MUL, Op.MAX), (*FLOATS, *INTS))], op="", dtype="")
_SCALES = Variants([(Op.ADD, _H, FLOATS), *((Op.ADD, t, t) for t in (_F, *INTS))], op="", dtype="", scale="")

# Cycles per offset of a scaled add on the rows that have code of their own, by (element bytes, row length),
# as (scale of the data's type, wider scale).
_SHORT_ROWS = {(4, 2): (8, 8), (4, 4): (16, 16), (2, 4): (9, 12)}


def _search(offsets: int, repeats: int) -> int:
    """Cycles to find both ends of a worker's range among sorted offsets."""
    return 9 + 20 * (whole("the number of sorted offsets", offsets, 1) - 1).bit_length() + 15 * repeats


def _skipped(offsets: int, in_range: int) -> int:
    if in_range > offsets:
        raise ValueError(f"{in_range} offsets cannot be in range when there are only {offsets}")
    return offsets - in_range


def _copy_rows(
    dtype: DType,
    region: int,
    offsets: int,
    in_range: int,
    repeats: int,
    update: bool,
    sorted_offsets: bool,
    split_region: bool,
    tile: Tile,
) -> int:
    width, cycles = {1: (4, 3), 2: (2, 2), 4: (tile.path_width(dtype), 2)}[dtype.size]
    offsets, vectors = whole("offsets", offsets, 1), ceil_div(region, width)
    copying = in_range * (19 + cycles * (share(vectors, tile) if split_region else vectors))
    finding = 20 + _search(offsets, repeats) if sorted_offsets else 8 * _skipped(offsets, in_range)
    return tile_cycles(30 - update + finding + copying, tile, supervisor=0)


def _combine_rows(
    dtype: DType,
    op: Op,
    region: int,
    offsets: int,
    in_range: int,
    repeats: int,
    sub_word: bool,
    scaled: bool,
    wide_scale: bool,
    sorted_offsets: bool,
    tile: Tile,
) -> int:
    word = dtype.size == WORD_BYTES
    short_row = _SHORT_ROWS.get((dtype.size, region)) if scaled and op is Op.ADD else None
    setup = 33 - word - bool(short_row) + scaled * (4 + 2 * word)
    if sorted_offsets:
        setup += 15 + _search(offsets, repeats)
    if offsets == 0:
        return setup
    row, per_word = 11 if word else 12 + scaled, max(1, WORD_BYTES // dtype.size)
    if sub_word and word:
        raise ValueError(f"{dtype} is a whole word, so it needs no sub-word writes")
    if sub_word:
        row += 20 * region
    elif region == 0 or region % per_word:
        raise ValueError(f"without sub-word writes a slice is one or more whole words, not {region} {dtype}")
    else:
        row = short_row[wide_scale] if short_row else row + (region // per_word - 1) * (3 + wide_scale)
    skipping = 0 if sorted_offsets else 5 * _skipped(offsets, in_range)
    return tile_cycles(setup + in_range * row + skipping, tile, supervisor=0)


def _sizes(region: int, offsets: int, in_range: int | None, repeats: int) -> tuple[int, int, int, int]:
    hits = offsets if in_range is None else in_range
    return (
        whole("region", region),
        whole("offsets", offsets),
        whole("in_range", hits),
        whole("repeats", repeats),
    )


def multi_slice(
    dtype: DType | str,
    *,
    region: int,
    offsets: int,
    in_range: int | None = None,
    repeats: int = 0,
    sorted_offsets: bool = False,
    split_region: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """Copies a row of `region` elements out of a table for each of `offsets`.

    The busiest worker has `in_range` of the offsets to copy: all, unless told. With `sorted_offsets` it
    finds them by bisection, stepping over `repeats` equal ones. `split_region` shares each row instead.

    >>> multi_slice("half", region=64, offsets=100, in_range=17)
    Estimate(cycles=12630, flops=0)
    """
    (t,) = _COPIED.match("multi_slice", dtype)
    sizes = _sizes(region, offsets, in_range, repeats)
    return Estimate(_copy_rows(t, *sizes, False, sorted_offsets, split_region, tile))


def multi_update(
    dtype: DType | str,
    *,
    region: int,
    offsets: int,
    in_range: int | None = None,
    repeats: int = 0,
    sorted_offsets: bool = False,
    split_region: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """Overwrites rows of a table: `multi_slice` the other way round."""
    (t,) = _COPIED.match("multi_update", dtype)
    sizes = _sizes(region, offsets, in_range, repeats)
    return Estimate(_copy_rows(t, *sizes, True, sorted_offsets, split_region, tile))


def multi_update_op(
    op: Op | str,
    dtype: DType | str,
    *,
    region: int,
    offsets: int,
    scale_type: DType | str | None = None,
    in_range: int | None = None,
    repeats: int = 0,
    sorted_offsets: bool = False,
    sub_word: bool | None = None,
    tile: Tile = MK2,
) -> Estimate:
    """Combines rows into a table by `add`, `mul` or `max`. An add scales them if given a `scale_type`.

    The sizes are those of `multi_slice`. Slow `sub_word` writes are used, unless told, where a row is not
    a whole number of words.
    """
    operation, t = _COMBINED.match("multi_update_op", op, dtype)
    scale = None if scale_type is None else _SCALES.match("scaled multi_update_op", op, t, scale_type)[2]
    sizes = _sizes(region, offsets, in_range, repeats)
    if sub_word is None:
        sub_word = sizes[0] * t.size % WORD_BYTES > 0
    scaled = scale is not None
    cycles = _combine_rows(
        t, operation, *sizes, sub_word, scaled, scaled and scale is not t, sorted_offsets, tile
    )
    return Estimate(cycles, sizes[0] * (1 + scaled))


_ROWS = {"regionSize": Field("region"), "offsets": Field("offsets", FieldKind.LENGTH)}
_SPLIT = Field(
    "sorted_offsets", FieldKind.FLAG, optional=True, note="priced as sorted offsets; it splits nothing"
)
_PLANNED = {
    "elemsPerSlice": Field("region"),
    "numOffsets": Field("offsets"),
    "numOffsetsInRangePerWorker": Field("in_range"),
    "offsetsPerDictEntry": Field("repeats"),
}

VERTICES = (
    *(
        Vertex(name, summary, cost, _COPIED, {**_ROWS, "splitSingleRegion": _SPLIT}, whole_tile=True)
        for name, summary, cost in (
            ("MultiSlice", "gathers rows of a table", multi_slice),
            ("MultiUpdate", "overwrites rows of a table", multi_update),
        )
    ),
    Vertex(
        "MultiUpdateOp",
        "combines rows into a table",
        multi_update_op,
        Variants(
            [(_H, BOTH, (Op.MAX, Op.MUL)), ((_F, *INTS), False, (Op.MAX, Op.MUL))],
            type="dtype",
            subWordWritesRequired="sub_word",
            op="op",
        ),
        _ROWS,
        whole_tile=True,
    ),
    Vertex(
        "ScaledMultiUpdateOp",
        "adds scaled rows into a table",
        multi_update_op,
        Variants(
            [(t, scales, BOTH if t == (_H,) else False, op) for op, t, scales in _SCALES.rows],
            type="dtype",
            scaleType="scale_type",
            subWordWritesRequired="sub_word",
            op="op",
        ),
        _ROWS,
        whole_tile=True,
    ),
    Vertex(
        "getMultiSliceCycleEstimate",
        "the cycles of a multi-slice or a multi-update, for planning",
        _copy_rows,
        Variants(
            [(tuple(t for t in DType if t.size <= WORD_BYTES), BOTH, BOTH, BOTH)],
            type="dtype",
            isUpdate="update",
            indicesAreSorted="sorted_offsets",
            splitSingleRegion="split_region",
        ),
        _PLANNED,
        whole_tile=True,
        namespace="",
        optional=("isUpdate", "indicesAreSorted", "splitSingleRegion"),
    ),
    Vertex(
        "getMultiUpdateOpCycleEstimate",
        "the cycles of a multi-update that combines, for planning",
        _combine_rows,
        Variants(
            [(tuple(DType), tuple(Op), BOTH, BOTH, BOTH, BOTH)],
            type="dtype",
            op="op",
            subWordWritesRequired="sub_word",
            scaled="scaled",
            scaleHigherPrecisionThanData="wide_scale",
            indicesAreSorted="sorted_offsets",
        ),
        _PLANNED,
        whole_tile=True,
        namespace="",
        optional=("scaleHigherPrecisionThanData", "indicesAreSorted"),
    ),
)
