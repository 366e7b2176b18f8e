"""Where every buffer of every tile lies in one flat memory, and when it is live."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...vertices.counting import round_up
from ..schedules.schedule import Schedule
from ..schedules.steps import Kind, Table, reads_other
from ..support.limits import require_within
from .arrays import Ints, starts_of, sums
from .jobs import PassJobs, other_counts, read_axes
from .limits import MAX_BUFFER_SLOTS, MAX_COUNTED_ELEMENTS

_ALLOCATION_BYTES = 8

Touch = tuple[Ints, Ints, Ints]
"""Tiles, buffers, and how far into each buffer the access reaches."""


@dataclass(frozen=True, eq=False)
class Memory:
    """Arrays over slots: a slot is one buffer on one tile.

    Times count from 0, the start, so step `i` runs at time `i + 1`.
    """

    tiles: int
    base: Ints
    elements: Ints
    bytes: Ints
    first: Ints
    last: Ints

    def slot(self, tile: Ints, buffer: Ints) -> Ints:
        """The slot of a buffer on a tile."""
        return buffer * self.tiles + tile

    def address(self, tile: Ints, buffer: Ints, at: Ints | int = 0) -> Ints:
        """The place in the flat memory of an element of a buffer on a tile."""
        return self.base[self.slot(tile, buffer)] + at

    def live_bytes(self, times: int) -> Ints:
        """Bytes of buffers, per time and tile."""
        used = np.flatnonzero(self.elements)
        tile, size, cells = used % self.tiles, self.bytes[used], (times + 1) * self.tiles
        born = sums(self.first[used] * self.tiles + tile, size, cells)
        born -= sums((self.last[used] + 1) * self.tiles + tile, size, cells)
        return born.reshape(-1, self.tiles)[:times].cumsum(axis=0)


def held(mapping: Table) -> Table:
    """The ranges of an input or output mapping that are not empty."""
    return mapping[mapping["lo"] < mapping["hi"]]


def reads(step: PassJobs) -> Touch:
    """What a pass reads."""
    jobs, slices = step.jobs, step.slices
    block = (jobs["kind"] != Kind.REGIONS) & (jobs["kind"] != Kind.FILL)
    ends = jobs["src_at"] + 1 + sum((length - 1) * stride for length, stride in read_axes(jobs))
    pairs = jobs[reads_other(jobs)]
    return (
        np.concatenate([jobs["tile"][block], jobs["tile"][step.slice_job], pairs["tile"]]),
        np.concatenate([jobs["src"][block], slices["src"], pairs["other"]]),
        np.concatenate(
            [ends[block], slices["src_at"] + slices["count"], pairs["other_at"] + other_counts(pairs)]
        ),
    )


def _touches(
    schedule: Schedule, steps: Sequence[Table | PassJobs], tiles: int
) -> Iterator[tuple[int, Touch]]:
    output = np.concatenate([held(result.mapping) for result in schedule.results])
    results = output["tile"], output["buffer"], output["at"] + output["hi"] - output["lo"]
    for buffer, given in enumerate(schedule.inputs):
        ranges = held(given.mapping)
        sizes = sums(ranges["tile"], ranges["hi"] - ranges["lo"], tiles)
        yield 0, (np.arange(tiles), np.full(tiles, buffer), sizes)
    if schedule.updates:
        yield 0, results
    for time, step in enumerate(steps, 1):
        if isinstance(step, PassJobs):
            yield time, reads(step)
            yield time, (step.jobs["tile"], step.jobs["dst"], step.jobs["dst_at"] + step.jobs["outputs"])
        else:
            for end in ("src", "dst"):
                yield time, (step[f"{end}_tile"], step[end], step[f"{end}_at"] + step["count"])
    yield len(steps), results


def allocate(schedule: Schedule, steps: Sequence[Table | PassJobs], tiles: int, sizes: Ints) -> Memory:
    """A buffer reaches to the highest element touched, and lives from its first use to its last."""
    slots = len(sizes) * tiles
    require_within("buffers × tiles", slots, MAX_BUFFER_SLOTS)
    elements, first, last = np.zeros(slots, np.int64), np.full(slots, len(steps)), np.zeros(slots, np.int64)
    for time, (tile, buffer, end) in _touches(schedule, steps, tiles):
        slot = buffer * tiles + tile
        np.maximum.at(elements, slot, end)
        np.minimum.at(first, slot, time)
        last[slot] = time
    last[: len(schedule.inputs) * tiles] = len(steps)  # the inputs are always live
    require_within("elements in buffers", int(elements.sum(dtype=float)), MAX_COUNTED_ELEMENTS)
    size = round_up(elements * np.repeat(sizes, tiles), _ALLOCATION_BYTES)
    return Memory(tiles, starts_of(elements), elements, size, first, last)
