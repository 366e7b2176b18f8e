"""The least time of a course, in a schedule whose tiles go through its legs together.

Each leg pays for its own passes, work and exchanges, by the placement that its elements have. Between two
legs an exchange may change the placement. A shortest path over the placements adds it all up.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ....vertices.dtypes import DType
from ....vertices.specs import WITH_ROWS
from ....vertices.table import VertexVariant
from ....vertices.tile import WORD_BYTES
from .courses import Course, Leg, Role, Task
from .forests import Forest
from .menus import Menu, Reals, whole_up
from .placements import GIVEN, UNMOVED, Placements
from .prices import IMPOSSIBLE, price_of

_LEVELS = np.arange(1, 13)[:, None]  # of a tree; the last stands for all higher numbers too


class Time(NamedTuple):
    """All `cycles`, of which `ports` are the ports' and some are the syncs of so many `exchanges`."""

    cycles: float
    ports: float
    exchanges: float


class Setting(NamedTuple):
    """What the layouts say about a course."""

    placements: Placements
    side_work: Sequence[Task]
    """The side work on inputs that lie as the course's own does."""
    returns: bool
    """Whether the result must end where the input began."""
    has_other_results: bool
    needs_exchange: bool
    meeting: float
    """The time that the ports take to bring the other inputs."""


class _Line(NamedTuple):
    """A pass takes `start` tile cycles, and `rate` more for each value that the tile writes or merges."""

    start: float
    rate: float


class Lockstep:
    """The times of courses on the vertices of `every`."""

    def __init__(self, every: Forest) -> None:
        self._every = every
        self._target = every.target
        self._menu = cache(self._merging_menu)
        self._line = cache(self._cheapest_line)

    def time(self, course: Course, setting: Setting) -> Time:
        """The greatest of the bounds with and without the side work and the other inputs' bytes."""
        tiles = self._target.total_tiles
        side = sum(self._work(task) for task in setting.side_work) / tiles
        found = [self._shortest(course, setting, work, counts_ports=True) for work in {0, side}]
        if setting.meeting:
            cycles, _, exchanges = self._shortest(course, setting, side, counts_ports=False)
            found.append(Time(cycles + setting.meeting, setting.meeting, exchanges))
        return max(found)

    def _shortest(self, course: Course, setting: Setting, side: float, counts_ports: bool) -> Time:
        """The shortest path. `times` has a column for each placement, and a row for each field of `Time`."""
        placements, sync = setting.placements, self._target.sync_cycles
        per_byte = float(self._target.fabric.port_time(1.0)) if counts_ports else 0.0
        times: Reals = np.zeros((3, len(placements.least)))
        if placements.has_layout:
            times[0, UNMOVED + 1 :] = IMPOSSIBLE
        moving = per_byte * self._every.result_bytes  # an element may travel in the narrowest type
        carried = moving
        for leg in course.legs:
            times = self._after_moving(times, placements, carried)
            is_last = leg is course.legs[-1]
            hides = is_last and setting.has_other_results
            times = times + self._leg_times(leg, course, setting, per_byte, side, hides)
            if leg.sets == course.sets and (leg.role is Role.SETS or leg.gathers):
                times = _after_sharing_an_exchange(times, placements)
            carried = moving if leg.role is Role.MAP and not leg.tail else 0.0
        if placements.has_layout:
            if setting.needs_exchange:
                times[:, UNMOVED] += (sync, 0, 1)
            if setting.returns:
                times = self._after_moving(times, placements, carried)[:, : GIVEN + 1]
        cycles, ports, exchanges = times[:, times[0].argmin()]
        return Time(float(cycles + side), float(ports), float(exchanges))

    def _after_moving(self, times: Reals, placements: Placements, per_element: float) -> Reals:
        """The times once the elements have had the chance to move, at this port time for each."""
        ports = placements.moved * per_element
        cycles = ports + placements.exchanges * self._target.sync_cycles
        if placements.has_layout:
            cycles[UNMOVED + 1 :, UNMOVED] = IMPOSSIBLE
        before, after = (times[0, :, None] + cycles).argmin(axis=0), np.arange(times.shape[1])
        added: Reals = np.array([one[before, after] for one in (cycles, ports, placements.exchanges)])
        return times[:, before] + added

    def _leg_times(
        self, leg: Leg, course: Course, setting: Setting, per_byte: float, side: float, hides: bool
    ) -> Reals:
        """The leg's time in each placement. With `hides`, side work may be left until its tail runs."""
        placements, tiles = setting.placements, self._target.total_tiles
        tail = sum(self._line_of(task).start + self._work(task) / tiles for task in leg.tail)
        times: Reals = np.zeros((3, len(placements.least)))
        line = self._line_of(leg.task)
        if leg.role is Role.MAP:
            times[0] = line.start + line.rate * placements.least + max(tail - side, 0)
            return times
        if leg.sets != course.sets:  # nothing is known of how these sets lie
            times[0] = line.start + self._work(leg.task) / tiles + max(tail - side, 0)
            return times
        merges = placements.least - placements.pairs
        partly = line.start + line.rate * merges
        wholly = np.where(placements.knows_pairs, self._finishing(leg.task, placements), partly)
        if leg.role is Role.PARTS:
            wholly = np.where(merges > 0, wholly, 0)
        times[0] = wholly + tail
        if leg.role is Role.SETS or leg.gathers:
            merging = self._merging_line(leg.task) if leg.role is Role.SETS else _Line(0, 0)
            sharing = self._sharing(placements.holders, merging, tail, per_byte, side, hides)
            sharing[0] += partly if leg.role is Role.SETS else wholly
            times = np.where(placements.is_split, sharing, times)
        return times

    def _finishing(self, task: Task, placements: Placements) -> Reals:
        """The time for the fullest tile to make one value for each of its pairs, in one pass or in more."""
        workers, pairs = self._target.workers, placements.pairs
        menu, line = self._menu(replace(task, values=0)), self._line_of(task)
        merges = placements.least - pairs
        # One worker makes each value. Only where the sets are whole is each pair as deep as any other.
        its_pairs = np.where(placements.is_split, np.maximum(pairs / workers, 1), whole_up(pairs / workers))
        on_one_worker = its_pairs * merges / pairs
        several = line.start + self._merging_line(task).start + line.rate * merges
        least: Reals = np.minimum(menu.shedding(on_one_worker), several)
        return least

    def _sharing(
        self, holders: Reals, merging: _Line, tail: float, per_byte: float, side: float, hides: bool
    ) -> Reals:
        """The time to merge a value from each holder in a tree of exchanges, and to run the tail on it.

        After a single exchange, the tiles that go on with the elements run those passes themselves. With
        more, other tiles may run them, while side work is done.
        """
        sync = self._target.sync_cycles
        merges = _merges_on_a_branch(holders)
        ports = merges * WORD_BYTES * per_byte
        by_passes = _LEVELS * merging.start + merges * self._target.workers * merging.rate
        passes = np.minimum.accumulate(by_passes[::-1])[::-1] + tail  # one pass after each exchange, or more
        hidden = np.minimum(passes, side)
        # After a single exchange, side work hides the passes only if a second one brings their values back.
        delivery = np.where(_LEVELS == 1, sync, 0) if side and not hides else 0
        cycles = _LEVELS * sync + ports + passes - np.maximum(hidden - delivery, 0)
        best, every = cycles.argmin(axis=0), np.arange(len(holders))
        return np.array([cycles[best, every], ports[best, every], _LEVELS[best, 0]])

    def _merging_line(self, task: Task) -> _Line:
        """The line of a pass that merges the task's partials, in any type."""
        lines = [self._line_of(replace(task, source=source)) for source in self._every.partial_types]
        return _Line(min(line.start for line in lines), min(line.rate for line in lines))

    def _work(self, task: Task) -> float:
        """The cycles of a task, if one tile does all of it."""
        return self._line_of(task).rate * task.values * max(task.depth - 1, 1)

    def _line_of(self, task: Task) -> _Line:
        return self._line(replace(task, values=0))

    def _cheapest_line(self, task: Task) -> _Line:
        target = self._target
        if task.depth > 1:
            menu = self._menu(task)
            return _Line(float(target.pass_cycles(menu.least_start)), menu.rate)
        able = list(filter(_can_do(task), self._every.variants))
        if not able:  # the planner may have a way round a vertex that the target lacks
            return _Line(0, 0)
        suited = [variant for variant in able if _suits(variant, task)] or able
        rate = min(price.per_column / price.width for price in map(price_of, suited))
        # A worker's first column takes its full time, however few values it has.
        prices = map(price_of, able)
        start = min(price.base + max(price.per_column - rate * price.width, 0) for price in prices)
        return _Line(float(target.pass_cycles(start)), rate)

    def _merging_menu(self, task: Task) -> Menu:
        forest = replace(self._every, depth=task.depth, ops=task.ops, kind=task.kind)
        return Menu(forest, _can_do(task))


def _merges_on_a_branch(leaves: Reals) -> Reals:
    """For each number of levels, the least sum of the fan-ins less one, if they multiply to `leaves`."""
    merges: Reals = _LEVELS * (leaves ** (1 / _LEVELS) - 1)
    merges[-1] = np.log(leaves)
    return merges


def _can_do(task: Task) -> Callable[[VertexVariant], bool]:
    def can_do(variant: VertexVariant) -> bool:
        if not task.ops:
            return variant.src is task.source and variant.dst is not task.source
        is_wide_enough = variant.src in (task.source, DType.FLOAT)
        return is_wide_enough and variant.op in task.ops and task.kind in (None, variant.kind)

    return can_do


def _suits(variant: VertexVariant, task: Task) -> bool:
    """Whether the vertex can work at its full rate on the task's operands."""
    return task.broadcasts or variant.kind not in WITH_ROWS


def _after_sharing_an_exchange(times: Reals, placements: Placements) -> Reals:
    """The exchange of a split set's partials may also take the elements anywhere."""
    if not placements.is_split.any():
        return times
    best = times[:, np.where(placements.is_split, times[0], np.inf).argmin(), None]
    shared = np.where(best[0] < times[0], best, times)
    if placements.has_layout:
        shared[:, UNMOVED] = (IMPOSSIBLE, 0, 0) if placements.is_split[UNMOVED] else times[:, UNMOVED]
    return shared
