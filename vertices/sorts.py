"""Heap sort, and the compare-and-swap step of a bitonic sort. Both are priced at their worst case."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .counting import Estimate, ceil_div, whole
from .dtypes import FLOATS, INTS, DType
from .entries import LENGTH, Field, FieldKind, Vertex
from .tile import MK2, Tile
from .variants import BOTH, Variants, of_types
from .workers import tile_cycles

_F = DType.FLOAT
_WORDS = (_F, *INTS)
_HEAP = of_types(*FLOATS, DType.INT, keyword="key_type")
_HEAP_WITH_VALUES = Variants(
    [(FLOATS, (*FLOATS, *INTS)), (DType.INT, (*FLOATS, DType.INT))],
    keyType="key_type",
    valueType="value_type",
)
_SWAP = Variants([(_WORDS,)], keyType="key_type")
_SWAP_WITH_VALUES = Variants(
    [(_F, _WORDS, False, False), (INTS, _F, False, False), (_WORDS, _WORDS, True, BOTH)],
    keyType="key_type",
    valueType="value_type",
    valuesAreSecondaryKey="secondary_key",
    sortValuesInReverseOrder="",
)


class _Loops(NamedTuple):
    setup: int
    entry: int  # with its first comparison and its first run
    run: int
    comparison: int


# By (floating keys, with values, values break ties).
_LOOPS = {
    (True, False, False): _Loops(40, 33, 13, 13),
    (False, False, False): _Loops(42, 37, 17, 12),
    (True, True, False): _Loops(23, 23, 11, 11),
    (False, True, False): _Loops(43, 52, 22, 17),
    (True, True, True): _Loops(45, 61, 24, 25),
    (False, True, True): _Loops(49, 64, 25, 27),
}

Worklist = tuple[int, int, Sequence[tuple[int, int]]]
"""Comparisons since the order last changed, the first run's length, and (distance, comparisons) pairs."""


def heap_sort(
    key_type: DType | str, n: int, *, value_type: DType | str | None = None, tile: Tile = MK2
) -> Estimate:
    """Sorts `n` keys on one worker, and with a `value_type` as many values along with them."""
    if value_type is None:
        _HEAP.match("heap_sort", key_type)
    else:
        _HEAP_WITH_VALUES.match("heap_sort", key_type, value_type)
    n = whole("the number of keys", n, 1)
    return Estimate((8 if value_type is None else 16) * (2 + n * (6 + 19 * (n.bit_length() - 1))))


def _swaps(loops: _Loops, worklist: Worklist, period: int) -> Estimate:
    """One worker's part. Upstream starts every entry at the same distance from a change of order."""
    done, first_run, entries = worklist
    until_change = period - whole("a starting count", done)
    cycles, flops = loops.setup, 0
    for index, (distance, count) in enumerate(entries):
        distance, count = whole("a distance", distance, 1), whole("a number of comparisons", count)
        run = min(distance, count) if index else whole("a first run", first_run)
        if run > count:
            raise ValueError(f"a first run of {run} is longer than its entry's {count} comparisons")
        changes = 1 + (count - until_change) // period if 0 <= until_change <= count else 0
        cycles += loops.entry + loops.comparison * (count - 1) + loops.run * ceil_div(count - run, distance)
        cycles, flops = cycles + 2 * changes, flops + count
    return Estimate(cycles, flops)


def compare_and_swap(
    key_type: DType | str,
    worklists: Sequence[Worklist],
    *,
    period: int,
    value_type: DType | str | None = None,
    secondary_key: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """One step of a bitonic sort, with a worklist per busy worker. The order changes every `period` swaps."""
    if value_type is None and not secondary_key:
        (key,) = _SWAP.match("compare_and_swap", key_type)
    else:
        key, _, secondary_key, _ = _SWAP_WITH_VALUES.match(
            "compare_and_swap", key_type, value_type, secondary_key, False
        )
    loops = _LOOPS[key.floating, value_type is not None, secondary_key]
    period = whole("the distance to a change of order", period, 1)
    workers = [_swaps(loops, worklist, period) for worklist in worklists]
    slowest = max((worker.cycles for worker in workers), default=0)
    return Estimate(tile_cycles(slowest, tile, supervisor=19), sum(worker.flops for worker in workers))


def _unpack(words: list[int]) -> Worklist:
    if not words or len(words) != 7 + 2 * words[0]:
        raise ValueError(f"a worklist must hold {_PACKED}, not {words}")
    _, _, low, high, first_run, *pairs = words
    return (low | high << 16) >> 1, first_run, list(zip(pairs[::2], pairs[1::2], strict=True))


def _from_packed(packed: list[list[int]], **keywords: Any) -> Estimate:
    return compare_and_swap(worklists=[_unpack(words) for words in packed], **keywords)


_PACKED = (
    "the entries less one, an offset, the low and high 16 bits of 2 * count + order, "
    "the first run, then each entry's distance and comparisons"
)
_WORK = {
    "distanceToChangeOrder": Field("period"),
    "worklists": Field("packed", FieldKind.LISTS, note=f"for each busy worker, {_PACKED}"),
}

VERTICES = (
    Vertex("HeapSortVertex", "sorts keys", heap_sort, _HEAP, {"out": LENGTH}),
    Vertex("HeapSortVertexKV", "sorts keys with their values", heap_sort, _HEAP_WITH_VALUES, {"key": LENGTH}),
    *(
        Vertex(f"CompareAndSwapAtDistance{form}", summary, _from_packed, variants, _WORK, whole_tile=True)
        for form, summary, variants in (
            ("", "a step of a bitonic sort", _SWAP),
            ("KeyVal", "a step of a bitonic sort, with values", _SWAP_WITH_VALUES),
        )
    ),
)
