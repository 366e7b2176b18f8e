"""Copies and moves that put numbers where a vertex can read them: side by side, and on its grain."""

from dataclasses import replace

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..kernels.calls import assign_workers
from ..kernels.specs import NoVertexError, per_word
from ..layout.ranges import APART, Ranges
from ..support.intervals import clusters, overlaps
from ..support.tables import Ints, classes, expand, ints, least_of_each, offsets
from .builder import Builder
from .maps import common_grain, quickest_vertex, sweep_of
from .moves import fetch
from .placed import Placed
from .sweeps import ElementStrips, calls_of

_SHORT = 64  # elements of a copy that is not worth cutting


def copy_strips(builder: Builder, strips: ElementStrips, dtype: DType) -> Builder:
    """Adds a step that copies strips into one buffer. Those of several rows start each on a word.

    No two workers may write one word, so strips that meet inside a word go to the same worker. Of a long
    strip, only the element at that end does.
    """
    variant = quickest_vertex(builder.target, Kind.CAST, None, dtype, dtype, int(strips.length.max()))
    second = strips[strips.rows > 1].rows_from(1, 1)  # if two rows are aligned, all are
    src_at, dst_at = np.append(strips.src_at, second.src_at), np.append(strips.dst_at, second.dst_at)
    if (src_at % variant.source_grain).any() or (dst_at % variant.destination_grain).any():
        raise NoVertexError(f"the target has no cast vertex that copies {dtype} from and to any element")
    if per_word(dtype) == 1 or not (strips.dst_at % 2).any():
        return builder.then(sweep_of(variant, strips))
    long = (strips.length > min(_SHORT, variant.max_outputs)) | (strips.rows > 1)
    head = strips.dst_at % 2
    tail = np.where(strips.rows == 1, (strips.dst_at + strips.length) % 2, 0)
    heads = strips[long & (head > 0)].columns_from(0, 1)
    tails = strips[long & (tail > 0)]
    tails = tails.columns_from(tails.length - 1, 1)
    short = ElementStrips.concat([strips[~long], heads, tails])
    first_word = short.tile * APART + short.dst_at // 2
    bundle, _, _ = clusters(first_word, short.tile * APART + (short.dst_at + short.length + 1) // 2)
    fixed = assign_workers(calls_of(variant, short, bundle), builder.target.workers)
    middles = strips[long].columns_from(head[long], (strips.length - head - tail)[long])
    return builder.then(replace(sweep_of(variant, middles), fixed=fixed))


def copied(builder: Builder, runs: Ranges, dtype: DType, at: Ints) -> tuple[Builder, Ranges]:
    """Adds copies of the runs, each from its `at` on in a new buffer, and returns them."""
    builder, dst = builder.with_buffer(dtype)
    strips = ElementStrips.of(
        len(runs), tile=runs.tile, length=runs.size, src=runs.buffer, src_at=runs.at, dst=dst, dst_at=at
    )
    return copy_strips(builder, strips, dtype), runs.replace(buffer=dst, at=at)


def assembled(
    builder: Builder, x: Placed, places: Ranges, action: str, factor: int = 1, width: int = 0
) -> tuple[Builder, Ranges]:
    """Puts columns of `x` at exactly these `places` of a new buffer, from whichever tiles have them.

    One exchange does it where it can. If some runs cut through words, those that travel arrive elsewhere
    first, and are then copied. The last three arguments describe the exchange, as in `fetch`.
    """
    word, sources = per_word(x.dtype), Placed.of_runs(x.dtype, x.runs.without_repeats())
    local, local_places = _parts(x.runs, places, *overlaps(*places.keyed(), *x.runs.keyed()))
    missing = places.without(x.runs)
    if len(missing):
        every, every_place = _from_anywhere(sources.runs, places)
        if _in_words_of_their_own(every, every_place, word):
            return fetch(builder, sources, places, action, factor, width)
        sent, missing = _from_anywhere(sources.runs, missing)
        lead = sent.at % word
        inbox = missing.replace(at=offsets(missing.tile, round_up(lead + sent.size, word)) + lead)
        builder, arrived = fetch(builder, sources, inbox, action, factor, width)
        local, local_places = Ranges.concat([local, arrived]), Ranges.concat([local_places, missing])
    builder, copies = copied(builder, local, x.dtype, local_places.at)
    return builder, places.replace(buffer=copies.buffer[0])


def _parts(runs: Ranges, places: Ranges, place: Ints, run: Ints) -> tuple[Ranges, Ranges]:
    """What each pair of a run and a place has in common, as a part of the one and of the other."""
    parts = runs.narrowed(run, places.lo[place], places.hi[place])
    return parts, places.narrowed(place, parts.lo, parts.hi)


def _from_anywhere(runs: Ranges, places: Ranges) -> tuple[Ranges, Ranges]:
    return _parts(runs, places, *overlaps(places.lo, places.hi, runs.lo, runs.hi))


def _in_words_of_their_own(runs: Ranges, places: Ranges, word: int) -> bool:
    """Whether each run can travel straight to its place, in words that no other run needs there."""
    if ((runs.at - places.at) % word).any():
        return False
    line = places.tile * APART
    _, first_words, _ = clusters(
        line + places.at // word * word, line + round_up(places.at + places.size, word)
    )
    return len(first_words) == len(places)


def paired(builder: Builder, one: Placed, other: Placed, grain: int) -> tuple[Builder, Placed, Placed]:
    """Two values of a single row, cut into the same runs on the same tiles, alike within a `grain`.

    They meet on the tiles of the one that has more copies, and the other is brought there.
    """
    other = other.renumbered(one.numberings)
    stays, moves = one.runs.within_any(other.runs), other.runs.within_any(one.runs)
    swapped = moves.size.sum() > stays.size.sum()
    if swapped:
        stays, moves = moves, stays
    found, beside = _parts(moves, stays, *overlaps(*stays.keyed(), *moves.keyed()))
    aligned = (found.at - beside.at) % grain == 0
    lonely = Ranges.concat([beside[~aligned], stays.without(moves)])
    found, beside = found[aligned], beside[aligned]
    if len(lonely):
        lead = lonely.at % grain
        places = lonely.replace(at=offsets(lonely.tile, round_up(lead + lonely.size, grain)) + lead)
        source = Placed.of_runs(one.dtype if swapped else other.dtype, moves)
        builder, brought = assembled(builder, source, places, "bring two operands together")
        found, beside = Ranges.concat([found, brought]), Ranges.concat([beside, lonely])
    first, second = (found, beside) if swapped else (beside, found)
    return (
        builder,
        Placed.of_runs(one.dtype, first, one.numberings),
        Placed.of_runs(other.dtype, second, one.numberings),
    )


def located(builder: Builder, x: Placed, wanted: Ranges, times: Ints, grain: int) -> tuple[Builder, Ranges]:
    """The places of the `wanted` columns of `x` on their tiles, each range as one run, `times` over.

    The value's own memory serves where such a run starts on a `grain`. The rest is copied.
    """
    want, run = overlaps(*wanted.keyed(), *x.runs.keyed())
    parts = x.runs.narrowed(run, wanted.lo[want], wanted.hi[want])
    found = parts[least_of_each(want, parts.lo)]
    direct = (times == 1) & (found.size == wanted.size) & (found.at % grain == 0)
    if direct.all():
        return builder, found
    # Several strips of a tile may want the same pattern, and then share it.
    first, pattern = classes(wanted.tile, wanted.lo, wanted.hi, times, ints(direct))
    made = np.zeros(len(wanted), bool)
    made[first] = ~direct[first]
    sizes = round_up(wanted.size * times, common_grain(builder.target, x.dtype))
    at = offsets(wanted.tile, np.where(made, sizes, 0))
    part, nth = expand(np.where(made, times, 0)[want])
    parts, want = parts[part], want[part]
    into = at[want] + nth * wanted.size[want] + parts.lo - wanted.lo[want]
    builder, copies = copied(builder, parts, x.dtype, into)
    return builder, wanted.replace(
        buffer=np.where(direct, found.buffer, copies.buffer[0]),
        at=np.where(direct, found.at, at[first[pattern]]),
    )
