"""Where a stage may run from each state, what it sees of the state from there, and the state that it leaves.

On one chip there is a single site, which sees the state as it is.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...vertices.counting import ceil_div
from ..support.tables import Mask, classes
from .arcs import Arcs, PartialFormat, States
from .chips import ChipMap, Site, after_crossing, crossing_sites, free_chip_map
from .space import SearchSpace


def sites(
    space: SearchSpace, form: PartialFormat, states: States
) -> Iterator[tuple[PartialFormat, Mask, States]]:
    """The format with each site, which of the states can take a stage there, and how it sees those."""
    chip_map, every = form.chip_map, np.ones(len(states), bool)
    if space.problem.target.chips == 1:
        yield form, every, states
        return
    own = states.chip_depth > (chip_map.shared > 0)
    if own.any():
        seen = states.replace(depth=states.chip_depth, columns=states.chip_columns)
        yield replace(form, site=Site(on_chip=True)), own, seen[own]
    for site in crossing_sites(chip_map, int(states.columns.max()), space.only_ring):
        able = (states.chip_depth == 1) & (not form.raw) if site.ring else every if chip_map.shared else ~own
        if able.any():
            yield replace(form, site=site), able, states[able]


def free_sites(space: SearchSpace, form: PartialFormat) -> list[PartialFormat]:
    """A free layout lies on one chip, or on all."""
    return [replace(form, site=Site(chips=chips)) for chips in sorted({1, space.problem.target.chips})]


def after_stage(
    space: SearchSpace,
    form: PartialFormat,
    before: States,
    arcs: Arcs,
    after: States,
    number: Callable[[PartialFormat], int],
) -> States:
    """The whole states after these stages, given what they leave as seen from their site.

    `number` gives the number of a format.
    """
    later, site, chip_map, target = (
        PartialFormat(form.spec.later),
        form.site,
        form.chip_map,
        space.problem.target,
    )
    if target.chips == 1 or not len(arcs):
        return after.replace(form=number(later))
    pieces = ceil_div(after.columns, arcs.width)
    if not arcs.level[0]:
        return _after_free_layout(space, later, arcs, after, number)
    if not site.on_chip:
        chip_map = after_crossing(target.fabric, chip_map, site)
        after = after.replace(chip_depth=after.depth, chip_columns=ceil_div(pieces, site.chips) * arcs.width)
    else:  # every chip's depth falls by the same factor, but a chip with any partial keeps one
        span = chip_map.span * (after.depth > 0)
        depth = np.clip(ceil_div(before.depth * after.depth, before.chip_depth), span, span * after.depth)
        after = after.replace(
            depth=depth, columns=before.columns, chip_depth=after.depth, chip_columns=after.columns
        )
    return after.replace(form=number(replace(later, chip_map=chip_map)))


def _after_free_layout(
    space: SearchSpace, form: PartialFormat, arcs: Arcs, after: States, number: Callable[[PartialFormat], int]
) -> States:
    problem, target, tiles = space.problem, space.problem.target, space.chip_tiles
    bands, pieces = (
        ceil_div(problem.reduction.depth, arcs.factor),
        ceil_div(problem.reduction.outputs, arcs.width),
    )
    span, on_a_chip = ceil_div(bands, tiles), np.minimum(np.maximum(tiles // bands, 1), pieces)
    chips, form_numbers = np.minimum(ceil_div(pieces, on_a_chip) * span, target.chips), []
    wanters = (
        0 if problem.wanted is None else int(np.bitwise_or.reduce(1 << problem.wanted.tile // target.tiles))
    )
    wanted = ChipMap(
        wanted=wanters, multicast=wanters.bit_count() == 1 or problem.destination.name == "replicated"
    )
    first, kind = classes(span, chips)
    for n in first.tolist():
        follows = problem.destination.name in ("consumers", "replicated")
        chip_map = free_chip_map(int(span[n]), int(chips[n]), problem.reduction.outputs, wanted, follows)
        form_numbers.append(number(replace(form, chip_map=chip_map)))
    chip_depth = np.minimum(after.depth, tiles * arcs.keep)
    return after.replace(
        form=np.array(form_numbers)[kind], chip_depth=chip_depth, chip_columns=on_a_chip * arcs.width
    )
