"""Layouts that the planner chooses, as level 0 of the stage graph.

Such a layout is a stage without an exchange: the whole input is the matrix, and each task's block of it is
simply declared to lie on the task's tile.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...vertices.counting import ceil_div
from ..layout.problem import Problem
from ..support.tables import classes
from .arcs import Arcs, PartialFormat, States
from .chips import ChipMap, mask_of
from .sites import SiteModel
from .space import SearchSpace


def whole_input(problem: Problem) -> States:
    """The state from which a free layout is chosen."""
    wanted, reduction = problem.wanted, problem.reduction
    want = reduction.outputs if wanted is None else wanted.most_on_a_tile()
    return States.of(1, depth=reduction.depth, columns=reduction.outputs, want=want, want_columns=want)


def free_sites(problem: Problem) -> list[SiteModel]:
    """A free layout lies on one chip, or on all."""
    return [SiteModel(chips) for chips in sorted({1, problem.target.chips})]


def spread_over_chips(
    space: SearchSpace, form: PartialFormat, arcs: Arcs, after: States, number: Callable[[PartialFormat], int]
) -> States:
    """The states `after` these layouts, with the chips that hold them. `number` numbers a form.

    As in `tiles_for_blocks`, a piece lies on as few chips as it can.
    """
    problem, tiles = space.problem, space.chip_tiles
    bands = ceil_div(problem.reduction.depth, arcs.factor)
    pieces = ceil_div(problem.reduction.outputs, arcs.width)
    chips_per_piece = ceil_div(bands, tiles)
    pieces_per_chip = np.minimum(np.maximum(tiles // bands, 1), pieces)
    chips = np.minimum(ceil_div(pieces, pieces_per_chip) * chips_per_piece, problem.target.chips)
    examples, kind = classes(chips_per_piece, chips)
    chip_maps = [_chip_map(problem, int(chips_per_piece[n]), int(chips[n])) for n in examples.tolist()]
    forms = np.array([number(replace(form, chip_map=chip_map)) for chip_map in chip_maps])
    return after.replace(
        form=forms[kind],
        chip_depth=np.minimum(after.depth, tiles * arcs.keep),
        chip_columns=pieces_per_chip * arcs.width,
    )


def _chip_map(problem: Problem, chips_per_piece: int, chips: int) -> ChipMap:
    """The chip map of a layout on the first so many `chips`."""
    in_use = (1 << chips) - 1
    if chips_per_piece > 1:  # the estimates follow the pieces on the first few chips
        holders = (1 << chips_per_piece) - 1
        shared = problem.reduction.outputs * chips_per_piece // chips
    else:
        holders = in_use
        shared = 0
    wanted = 0 if problem.wanted is None else mask_of(problem.wanted.tile // problem.target.tiles)
    multicast = wanted.bit_count() == 1 or problem.destination.name == "replicated"
    if problem.destination.name in ("consumers", "replicated"):  # the result goes where the input is
        sharers = holders if chips_per_piece > 1 else 0
        wanted = in_use if multicast else sharers
        multicast = True
    return ChipMap(holders, shared, chips, wanted, multicast and wanted > 0)
