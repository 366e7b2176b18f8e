"""Which tile gathers what in a stage.

The bands of all sets are put in a line, the first bands first, and each tile takes the next few. These are
three sets in two bands, on tiles that take two each:

    band 0   tile 0   tile 0   tile 1
    band 1   tile 1   tile 2   tile 2
"""

import numpy as np

from ....vertices.counting import ceil_div
from ...layout.problem import Problem
from ...layout.ranges import APART, Ranges
from ...lowering.unsuited import UnsuitedError
from ...support.intervals import clusters, cut_every, overlaps
from ...support.tables import Ints, classes, ints, least_of_each, offsets, total
from .parts import Parts, ranks
from .trees import Hosts, IndexStage

MOST_PIECES = 1 << 22
"""The most pieces into which a stage may cut its parts. Counting more would take minutes and gigabytes."""


def host_tiles(problem: Problem) -> Ints:
    """The tiles that may gather: all that may work, but for those with far less room than most have."""
    room = problem.room[problem.tiles]
    return problem.tiles[room >= np.median(room) / 2]


def dealt(problem: Problem, parts: Parts, stage: IndexStage) -> tuple[Parts, Ints]:
    """The parts in pieces, and the tile that gathers each."""
    target, hosts = problem.target, host_tiles(problem)
    if parts.are_elements:
        require_countable((parts.count // stage.factor + 1).sum())
        part, lo, hi = cut_every(parts.row, parts.end, stage.factor)
        parts = parts.of_values(part, lo - parts.row[part], hi - parts.row[part])
    chip = parts.tile // target.tiles
    side = chip if stage.hosts is Hosts.ON_CHIP else np.zeros_like(chip)
    group, rank = ranks(parts, side)
    _, band = classes((parts.row if parts.are_elements else rank) // stage.factor, group)
    leading = least_of_each(band, parts.row)
    parts = parts.replace(turn=parts.row[leading][band])

    # Each chip has a line of its own, unless all tiles share the work.
    has_hosts = np.bincount(hosts // target.tiles, minlength=target.chips) > 0
    by_chip = stage.hosts is not Hosts.ANY and has_hosts[chip].all()
    line_of_band = chip[leading] if by_chip else np.zeros_like(leading)
    tiles = np.bincount(hosts // target.tiles) if by_chip else ints([len(hosts)])

    start = band * APART + parts.out
    stretch, lo, hi = clusters(start, start + parts.sets, touching=True)
    line = line_of_band[lo // APART]
    least_width = ceil_div(total(line, hi - lo, len(tiles)), np.maximum(tiles, 1))
    width = np.maximum(least_width, stage.width)[line][stretch]
    place = (offsets(line, hi - lo) - lo)[stretch] + start
    require_countable((parts.sets // width + 1).sum())
    part, lo, hi = cut_every(place, place + parts.sets, width)
    first_host = (tiles.cumsum() - tiles)[line][stretch][part]
    shift = (parts.out - place)[part]
    return parts.of_sets(part, lo + shift, hi + shift), hosts[first_host + lo // width[part]]


def dealt_where_wanted(parts: Parts, wanted: Ranges) -> tuple[Parts, Ints]:
    """The parts in pieces, each with a tile that wants its sets. Several tiles may gather one piece."""
    lo, hi = parts.out, parts.out + parts.sets
    meetings = np.sort(wanted.lo).searchsorted(hi) - np.sort(wanted.hi).searchsorted(lo, "right")
    require_countable(meetings.sum())
    part, want = overlaps(lo, hi, wanted.lo, wanted.hi)
    pieces = parts.of_sets(part, np.maximum(lo[part], wanted.lo[want]), np.minimum(hi[part], wanted.hi[want]))
    return pieces, wanted.tile[want]


def require_countable(pieces: int) -> None:
    """Raises `UnsuitedError` if a stage has too many pieces."""
    if pieces > MOST_PIECES:
        raise UnsuitedError(f"a stage of an index has {pieces:,} pieces, over the limit of {MOST_PIECES:,}")
