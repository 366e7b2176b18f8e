"""The ways in which the boxes of a tile may share its workers, and the choice of the quickest.

Each way is tried on a copy of the tile, a *trial*, so that all are built and costed in one batch. Of n tiles,
the trial of way w on tile t is number `w·n + t`. A way leaves out the tiles on which it has nothing new.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...vertices.counting import Count, ceil_div
from ...vertices.specs import Kind
from ..support.tables import Ints, Mask, classes, expand, highest, ints, least_of_each, starts, total
from .calls import Calls, workers_for
from .chains import add_kernels
from .even import fill_evenly
from .passes import Passes
from .specs import NEVER, KernelSpec
from .strips import Parts, Strips, parts_of, to_calls
from .toolkit import Tool
from .work import Aim, Work, by_aim

_FEW_PLANES = 16  # up to which a box may be taken plane by plane
_LARGE_PLANE = 1024  # elements, beside which a vertex more does not count
_SMALL_SHARE = 4  # a box is small under this fraction of one worker's part of the tile's largest
_PRECISION = 64  # elements for each worker are compared to this fraction


@dataclass(frozen=True, eq=False)
class TileWork:
    """The work of some tiles, which are numbered without gaps and in order, and what is asked of it."""

    passes: Passes
    """Where the passes of all trials are noted."""
    work: Work
    aims: Sequence[Aim]
    """The first is that of partials, and the second that of finished results."""
    crowded: bool
    """Whether there are more boxes than workers. Those balance themselves, so only one way is tried."""
    leave_cut_runs: bool
    """Whether even filling may leave the partials of runs that it cuts, even if they were to be finished."""

    @cached_property
    def tiles(self) -> int:
        """The number of tiles."""
        return int(self.work.tile[-1]) + 1

    @property
    def workers(self) -> int:
        """The workers that the boxes of a tile share."""
        return self.aims[0].kit.workers

    @property
    def has_choices(self) -> bool:
        """Whether it can matter how many workers each box is given."""
        return not self.crowded and len(self.work) > self.tiles

    @cached_property
    def size(self) -> Ints:
        """The elements of each box."""
        return self.work.a * self.work.b * (self.work.r + self.work.extra)

    @cached_property
    def is_large(self) -> Mask:
        """Which boxes are not small beside the largest on their tile."""
        largest = highest(self.work.tile, self.size, self.tiles)[self.work.tile]
        return self.size * _SMALL_SHARE * self.workers >= largest

    @cached_property
    def own_workers(self) -> Ints:
        """Workers for each box: one each, and then one at a time to the box that has most for each."""
        tile = self.work.tile
        if not self.has_choices:
            return np.full(len(tile), self.workers)
        own = np.ones(len(tile), np.int64)
        for _ in range(self.workers - 1):
            slowest = least_of_each(tile, -(self.size * _PRECISION // own))
            own[slowest[total(tile, own, self.tiles) < self.workers]] += 1
        return own

    @cached_property
    def fair_workers(self) -> Ints:
        """Workers for each box in proportion to its size: rounded up if crowded, and else to the nearest."""
        on_tile = self.sum_on_tile(self.size)
        if self.crowded:
            return ints(ceil_div(self.workers * self.size, on_tile))
        return np.maximum((2 * self.workers * self.size + on_tile) // (2 * on_tile), 1)

    def sum_on_tile(self, values: Count) -> Ints:
        """For each box, the sum of `values` over the boxes of its tile."""
        return total(self.work.tile, values, self.tiles)[self.work.tile]

    def on_tiles_with(self, these: Mask) -> Mask:
        """Which boxes are on a tile that has one of `these`."""
        return self.sum_on_tile(these) > 0

    def trial(self, first: int, work: Work) -> Work:
        """Some work on the trials from `first` on, with workers that no other work there has."""
        return work.replace(tile=first + work.tile, bundle=self.workers * (1 + np.arange(len(work))))


def _own_workers(given: TileWork, first: int) -> Work | None:
    """Each box has workers of its own."""
    if given.crowded:
        return None
    return given.trial(first, given.work.replace(workers=given.own_workers))


def _in_proportion(given: TileWork, first: int) -> Work | None:
    """Each box plans for workers in proportion to its size, so that some may serve two boxes."""
    if given.crowded:
        return given.trial(first, given.work.replace(workers=given.fair_workers))
    if not given.has_choices:
        return None
    new = given.on_tiles_with(given.fair_workers != given.own_workers)
    return given.trial(first, given.work.take(new, workers=given.fair_workers[new]))


def _all_for_large_boxes(given: TileWork, first: int) -> Work | None:
    """Each large box plans for all workers, and each small one for one."""
    if not given.has_choices:
        return None
    workers = np.where(given.is_large, given.workers, 1)
    new = given.on_tiles_with(workers != given.own_workers)
    new &= given.on_tiles_with(workers != given.fair_workers)
    return given.trial(first, given.work.take(new, workers=workers[new]))


def _lean_small_boxes(given: TileWork, first: int) -> Work | None:
    """Small boxes take lean kernels, since their quickest may have passes that nothing else needs."""
    if not given.has_choices or not (small := ~given.is_large & (given.work.r > 2)).any():
        return None
    work = given.work.replace(workers=given.own_workers, lean=small)
    return given.trial(first, work[given.on_tiles_with(small)])


def _plane_by_plane(given: TileWork, first: int) -> Work | None:
    """Large planes that are aligned differently are taken one by one, since an opening treats all alike."""
    work = given.work
    apart = (work.sa % given.aims[0].kit.period > 0) & (given.size >= _LARGE_PLANE * work.a)
    if given.crowded or not apart.any():
        return None
    may_scatter = np.array([aim.may_scatter for aim in given.aims])[work.aim]
    apart &= (work.a <= _FEW_PLANES) & (work.extra == 0) & may_scatter
    copies = np.where(apart, work.a, 1)
    box, plane = expand(np.where(given.on_tiles_with(apart), copies, 0))
    planes = work.take(
        box,
        a=np.where(apart, 1, work.a)[box],
        at=work.at[box] + plane * work.sa[box],
        out=plane * work.b[box],
        workers=given.workers,
    )
    return given.trial(first, planes)


def _even_filling(given: TileWork, first: int) -> Work | None:
    """Runs are cut wherever a worker is full. The passes of those that are cut are added at once."""
    if given.crowded:
        return None
    work = given.work.replace(tile=first + given.work.tile)
    return fill_evenly(given.passes, work, given.aims, given.leave_cut_runs)


_WAYS: list[Callable[[TileWork, int], Work | None]] = [
    _own_workers,
    _in_proportion,
    _all_for_large_boxes,
    _lean_small_boxes,
    _plane_by_plane,
    _even_filling,
]
"""Each gives the work that needs kernels, on the trials from some number on. The earliest wins a tie."""


def quickest_ways(given: TileWork) -> tuple[list[Calls], Work]:
    """The passes of each tile in its quickest way, and their results. Raises `NoVertexError`."""
    passes = given.passes
    offered = [way(given, number * given.tiles) for number, way in enumerate(_WAYS)]
    trials = Work.concat(work for work in offered if work is not None)
    for (kit, keep), work in by_aim(trials, given.aims):
        add_kernels(passes, kit, work, keep)

    results = Work.concat(passes.results)
    possible = _possible_trials(given, results)
    strips = Strips.concat(passes.strips)
    spec = given.aims[0].kit.spec
    parts = _on_workers(parts_of(strips, passes.tools), passes.tools, spec.workers)
    wins = _winners(given, np.where(possible, _trial_cycles(parts, spec, len(possible)), NEVER))

    results = results[wins[results.tile]]
    results = results.replace(tile=results.tile % given.tiles)
    parts = parts[wins[parts.tile]]
    if not len(parts):
        return [], results
    calls = to_calls(parts.replace(tile=parts.tile % given.tiles), strips, passes.tools)
    return [calls[parts.pass_index == n] for n in range(parts.pass_index.max() + 1)], results


def _possible_trials(given: TileWork, results: Work) -> Mask:
    """Which trials were made and could do all their work. Raises `NoVertexError` if a tile has none."""
    possible = np.bincount(results.tile, minlength=len(_WAYS) * given.tiles) > 0
    for _, failed in given.passes.impossible:
        possible[failed] = False
    stuck = np.flatnonzero(~possible.reshape(len(_WAYS), -1).any(axis=0))
    for spec, failed in given.passes.impossible:
        if len(stuck) and stuck[0] in failed % given.tiles:
            raise spec.no_vertex()
    return possible


def _winners(given: TileWork, cycles: Ints) -> Mask:
    """Which trials are the quickest of their tile, given the cycles of all."""
    by_way = cycles.reshape(len(_WAYS), -1)
    slowest_tile = by_way.min(axis=0).max()
    passes = given.passes
    if passes.impossible and slowest_tile >= passes.under:  # a way that was cut off may be better
        spec, _ = passes.impossible[0]
        raise spec.no_vertex()
    best = by_way.argmin(axis=0)
    if given.leave_cut_runs:  # even filling leaves the fewest partials, so it wins wherever it keeps up
        even = _WAYS.index(_even_filling)
        keeps_up = (by_way[even] <= slowest_tile) & (by_way.min(axis=0) > 0)
        best = np.where(keeps_up, even, best)
    wins: Mask = (np.arange(len(_WAYS))[:, None] == best).ravel()
    return wins


def _on_workers(parts: Parts, tools: list[Tool], workers: int) -> Parts:
    """The parts of all trials on real workers."""
    if not len(parts):
        return parts
    each_pass = parts.tile * (parts.pass_index.max() + 1) + parts.pass_index
    parts = parts.replace(worker=workers_for(each_pass, parts.worker, parts.cycles, workers))
    is_regions = [tool.kind is Kind.REGIONS for tool in tools]
    if not any(is_regions):
        return parts
    # A worker's regions become one vertex, whichever boxes they serve, so that it starts only once.
    _, vertex = classes(each_pass, parts.worker, parts.tool, ints(parts.outputs == 1))
    order = vertex.argsort(kind="stable")
    tool = parts.tool[order]
    joins = ~starts(vertex[order]) & np.array(is_regions)[tool]
    saved = np.where(joins, ints([one.setup for one in tools])[tool], 0)
    return parts.take(order, joins=joins, cycles=parts.cycles[order] - saved)


def _trial_cycles(parts: Parts, spec: KernelSpec, trials: int) -> Ints:
    """The cycles of all passes of each trial."""
    passes = int(parts.pass_index.max(initial=0)) + 1
    place = (parts.worker * passes + parts.pass_index) * trials + parts.tile
    loads = total(place, parts.cycles, spec.workers * passes * trials).reshape(spec.workers, passes, trials)
    cycles: Ints = spec.target.pass_cycles(loads.max(axis=0)).sum(axis=0)
    return cycles
