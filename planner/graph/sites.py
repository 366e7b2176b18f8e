"""The sites that the search offers for a stage: what each allows, what it costs, and the state it leaves.

A chain has stages on each chip, then one that crosses the links, then perhaps more on each chip. The crossing
sends every piece of the matrix to one chip, or the whole of it to each chip that wants the result:

    on each chip      chip 0 |a a a a|      across,    chip 0 |a a    |     per chip     chip 0 |a a a a|
                      chip 1 |b b b b|      spread 2          |b b    |                         |b b b b|
                                                       chip 1 |    a a|                  chip 1 |a a a a|
                                                              |    b b|                         |b b b b|

Each member of `Site` has a class here. On one chip there is only `SiteModel()`, and no link is crossed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...exchange.fabric import Fabric
from ...vertices.counting import Count, ceil_div
from ..lowering.placement import central_chips, chips_of
from ..lowering.rings import ring_order
from ..lowering.stage_decision import Site
from ..support.tables import Ints, Mask
from .arcs import PartialFormat, Shapes, States
from .chips import NO_CROSSING, ChipMap, Crossing, deal_to_homes, gather_loads, mask_of, multicast_loads
from .space import SearchSpace

_SPREADS = (1, 2, 4, 8)  # with all the holders, these are the numbers of chips that the manual lists


@dataclass(frozen=True)
class SiteModel:
    """The search's model of a stage `ACROSS` the chips. The other sites override what differs.

    The stage may use the tiles of so many `chips`, and `spread` is as in `StageDecision`.
    """

    kind: ClassVar[Site] = Site.ACROSS
    takes_fixed_stages: ClassVar[bool] = True
    """Whether a stage that a strategy names may run here."""

    chips: int = 1
    spread: int = 0

    def may_finish(self, chip_map: ChipMap) -> bool:
        """Whether a stage that takes all rows here finishes its outputs."""
        return True

    def last_factor(self, depth: Ints) -> Ints:
        """The factor of a last stage."""
        return depth

    def exchanges(self, chip_map: ChipMap) -> int:
        """The exchanges that one stage takes."""
        return 1

    def copies(self, chip_map: ChipMap) -> int:
        """The number of chips that each run all the tasks that the stage sees."""
        return 1

    def gathering(self, fabric: Fabric, form: PartialFormat, states: States, shapes: Shapes) -> Crossing:
        """The crossing of each stage's exchange. `states` has a row for each of the `shapes`."""
        chip_map = form.chip_map
        column_bytes = _rows_sent(chip_map, states) * form.spec.src.size
        to_wanted = self._to_wanted(fabric, chip_map, column_bytes, states.columns)
        to_tasks = self._to_tasks(fabric, chip_map, column_bytes, shapes.width, states.columns)
        return Crossing(
            np.where(shapes.direct, to_wanted.time, to_tasks.time),
            np.where(shapes.direct, to_wanted.hops, to_tasks.hops),
        )

    def _to_tasks(
        self, fabric: Fabric, chip_map: ChipMap, column_bytes: Count, width: Ints, columns: Ints
    ) -> Crossing:
        """The crossing when every holder sends its partials to the chips that this site gives the tasks."""
        if not chip_map.shared:
            return NO_CROSSING
        time = np.zeros(len(width))
        hops = np.zeros(len(width), np.int64)
        shared = np.minimum(columns, chip_map.shared)
        for stages, homes, dealt in deal_to_homes(fabric, chip_map.holders, self.spread, width, shared):
            loads, hops[stages] = gather_loads(fabric, chip_map.holders, homes)
            time[stages] = fabric.link_time(dealt @ loads)
        return Crossing(time * column_bytes, hops)

    def _to_wanted(self, fabric: Fabric, chip_map: ChipMap, column_bytes: Count, columns: Ints) -> Crossing:
        """The crossing when every holder sends its partials to the chips that want their results."""
        if chip_map.multicast:
            loads, hops = multicast_loads(fabric, chip_map.holders, chip_map.wanted)
            sent = chip_map.shared or self._columns_on_a_chip(chip_map, columns)
            return Crossing(fabric.link_time(loads.sum(axis=0)) * column_bytes * sent, hops)
        if chip_map.wanted and chip_map.shared:  # each chip wants a share of the columns
            loads, hops = gather_loads(fabric, chip_map.holders, chips_of(chip_map.wanted))
            return Crossing(fabric.link_time(loads.mean(axis=0)) * column_bytes * chip_map.shared, hops)
        return NO_CROSSING

    def _columns_on_a_chip(self, chip_map: ChipMap, columns: Ints) -> Ints:
        """One chip's part of the `columns` that the stage sees, if no column is shared."""
        return columns // chip_map.chips

    def closing(self, fabric: Fabric, form: PartialFormat, width: Ints, columns: Ints) -> Crossing:
        """The crossing of the closing copy after each stage. Only a multicast is counted."""
        chip_map = form.chip_map
        if not chip_map.multicast:
            return NO_CROSSING
        time = np.zeros(len(width))
        hops = np.zeros(len(width), np.int64)
        followed = np.minimum(columns, chip_map.shared or columns)
        for stages, homes, dealt in deal_to_homes(fabric, chip_map.holders, self.spread, width, followed):
            loads, hops[stages] = multicast_loads(fabric, mask_of(homes), chip_map.wanted)
            time[stages] = fabric.link_time(dealt @ loads) * form.spec.goal.size
        return Crossing(time, hops)

    def after(
        self, fabric: Fabric, chip_map: ChipMap, before: States, seen_after: States, width: Ints
    ) -> tuple[ChipMap, States]:
        """The chip map and the whole states after stages that leave `seen_after`, as seen from here."""
        homes = central_chips(fabric, chip_map.holders, self.spread)
        pieces_on_a_chip = ceil_div(ceil_div(seen_after.columns, width), self.chips)
        return (
            replace(chip_map, holders=mask_of(homes), shared=0, chips=self.chips),
            seen_after.replace(chip_depth=seen_after.depth, chip_columns=pieces_on_a_chip * width),
        )


def _rows_sent(chip_map: ChipMap, states: States) -> Count:
    """The rows that an average holder sends over the links. The fullest may be the one that sends none."""
    holders = chip_map.chips_per_output
    mean = states.depth / holders
    if holders == 1:
        return mean
    of_the_others = (states.depth - states.chip_depth).clip(0) / (holders - 1)
    all_shared = chip_map.shared >= states.columns  # or else `chip_depth` may be that of unshared columns
    return np.where(all_shared, np.minimum(mean, of_the_others), mean)


class OnChip(SiteModel):
    """Each chip reduces its own partials. The stage sees only the fullest chip's part of the matrix."""

    kind = Site.ON_CHIP

    def may_finish(self, chip_map: ChipMap) -> bool:
        """Only if no output has partials on another chip."""
        return not chip_map.shared

    def copies(self, chip_map: ChipMap) -> int:
        """Every chip that holds anything."""
        return chip_map.chips

    def _to_tasks(
        self, fabric: Fabric, chip_map: ChipMap, column_bytes: Count, width: Ints, columns: Ints
    ) -> Crossing:
        return NO_CROSSING

    def _columns_on_a_chip(self, chip_map: ChipMap, columns: Ints) -> Ints:
        return columns

    def closing(self, fabric: Fabric, form: PartialFormat, width: Ints, columns: Ints) -> Crossing:
        """Every holder multicasts its own results."""
        chip_map = form.chip_map
        if not chip_map.multicast:
            return NO_CROSSING
        loads, hops = multicast_loads(fabric, chip_map.holders, chip_map.wanted)
        results = columns - (width - 1) / chip_map.chips  # the fullest chip's columns include padding
        return Crossing(fabric.link_time(loads.sum(axis=0)) * form.spec.goal.size * results, hops)

    def after(
        self, fabric: Fabric, chip_map: ChipMap, before: States, seen_after: States, width: Ints
    ) -> tuple[ChipMap, States]:
        """Every chip's depth falls by the same factor, but a chip with any partial keeps one."""
        chips = np.where(seen_after.depth > 0, chip_map.chips_per_output, 0)
        scaled = ceil_div(before.depth * seen_after.depth, before.chip_depth)
        return chip_map, seen_after.replace(
            depth=np.clip(scaled, chips, chips * seen_after.depth),
            columns=before.columns,
            chip_depth=seen_after.depth,
            chip_columns=seen_after.columns,
        )


class PerChip(SiteModel):
    """Each chip that wants the result receives all the partials, and runs the whole last stage."""

    kind = Site.PER_CHIP

    def copies(self, chip_map: ChipMap) -> int:
        """Every chip that holds anything."""
        return chip_map.chips

    def _to_tasks(
        self, fabric: Fabric, chip_map: ChipMap, column_bytes: Count, width: Ints, columns: Ints
    ) -> Crossing:
        return self._to_wanted(fabric, chip_map, column_bytes, columns)

    def closing(self, fabric: Fabric, form: PartialFormat, width: Ints, columns: Ints) -> Crossing:
        """The results are on the right chips already."""
        return NO_CROSSING


class Ring(SiteModel):
    """Each piece visits the holders in turn. See `lowering/rings.py`."""

    kind = Site.RING
    takes_fixed_stages = False

    def last_factor(self, depth: Ints) -> Ints:
        """Each exchange brings two rows together."""
        return np.minimum(depth, 2)

    def exchanges(self, chip_map: ChipMap) -> int:
        """One for each chip after the first."""
        return max(chip_map.chips_per_output - 1, 1)

    def _to_tasks(
        self, fabric: Fabric, chip_map: ChipMap, column_bytes: Count, width: Ints, columns: Ints
    ) -> Crossing:
        """In one exchange, each holder sends an equal share of the columns to the next."""
        order = ring_order(fabric, chip_map.holders)
        loads, hops = fabric.link_loads(order, 1 << np.roll(order, -1), 1)
        time = fabric.link_time(loads[0]) * column_bytes * chip_map.shared / chip_map.chips_per_output
        return Crossing(time, int(hops[0]))


def sites(
    space: SearchSpace, form: PartialFormat, states: States
) -> Iterator[tuple[SiteModel, Mask, States]]:
    """Each site at which some of the states can take a stage, a mask of those, and how the site sees them."""
    every = np.ones(len(states), bool)
    if space.problem.target.chips == 1:
        yield SiteModel(), every, states
        return
    # A chip's single row still has to be finished, unless other chips have rows of the same columns.
    has_work_on_chip = states.chip_depth > (1 if form.chip_map.shared else 0)
    if has_work_on_chip.any():
        one_chip = states.replace(depth=states.chip_depth, columns=states.chip_columns)
        yield OnChip(), has_work_on_chip, one_chip[has_work_on_chip]
    may_cross = every if form.chip_map.shared else ~has_work_on_chip
    for site, able in _crossing_sites(space, form, states, may_cross):
        if able.any():
            yield site, able, states[able]


def _crossing_sites(
    space: SearchSpace, form: PartialFormat, states: States, may_cross: Mask
) -> Iterator[tuple[SiteModel, Mask]]:
    """The ways to cross the links, each with a mask of the states that it suits."""
    chip_map = form.chip_map
    if chip_map.shared and not form.raw and (chip_map.chips_per_output > 2 or space.only_ring):
        yield Ring(chip_map.chips), states.chip_depth == 1
    if chip_map.shared and space.only_ring:
        return
    yield SiteModel(chip_map.chips), may_cross
    if chip_map.shared >= states.columns.max():  # all columns have the same holders
        for spread in _SPREADS:
            if spread < chip_map.chips_per_output:
                yield SiteModel(chips=spread, spread=spread), may_cross
        if chip_map.multicast:
            yield PerChip(), may_cross
