"""Where the inputs of a composite lie when its recipe starts: the layouts that are tried, and whole sets."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...model.target import Target
from ...vertices.counting import ceil_div, round_up
from ...vertices.specs import COLUMN_BYTES
from ..builder.builder import Builder
from ..builder.maps import common_grain
from ..layout.layouts import Layout, from_ranges
from ..layout.linear import Linear, LinearOnTiles, evenly
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..lowering.decisions import Block
from ..lowering.first_stage import with_block
from ..nodes.kinds import Node
from ..problem.reduction import Reduction
from .arrangements import COLUMNS, MOVE_ENDS, Arrangement
from .methods import recipes_of
from .reductions import ANYWHERE
from .tensors import Tensor, View, input_tensor
from .whole_sets import WholeSets
from .widening import widened


@dataclass(frozen=True, eq=False)
class Placement:
    """A problem whose layout is settled, by `block` if it was free, and how its inputs first move."""

    problem: Problem
    block: Block | None
    arrangement: Arrangement | None = None

    @cached_property
    def given(self) -> dict[Node, Tensor]:
        """Each input as its layout has it."""
        problem = self.problem
        first: dict[Layout, Tensor] = {}  # inputs with one layout share their numberings
        tensors: dict[Node, Tensor] = {}
        every = zip(problem.graph.inputs, problem.input_reductions, problem.layouts, strict=True)
        for buffer, (node, reduction, layout) in enumerate(every):
            assert layout is not None
            if alike := first.get(layout):
                tensors[node] = alike.in_boxes(alike.boxes.replace(buffer=buffer), node.dtype)
            else:
                view = View.of(reduction.shape, reduction.axes)
                tensors[node] = first[layout] = input_tensor(layout, view, node.dtype, buffer)
        return tensors

    @property
    def lead(self) -> Node:
        """The input whose sets decide how the work is divided."""
        return self.problem.graph.lead

    def arranged(self, arrangement: Arrangement | None) -> "Placement":
        """The placement with another arrangement of the same inputs."""
        other = replace(self, arrangement=arrangement)
        vars(other)["given"] = self.given
        return other

    @cached_property
    def in_slots(self) -> "Placement | None":
        """The placement whose arrangement also puts each set in a slot, if it can and that may help."""
        arrangement, lead = self.arrangement, self.given[self.lead]
        if not (arrangement and arrangement.in_slots and arrangement.changes(lead)):
            return None
        if lead.view.depth % common_grain(self.problem.target, lead.dtype) == 0:
            return None
        return self.arranged(replace(arrangement, whole_sets=arrangement.in_slots, in_slots=None))

    @property
    def makes_columns(self) -> bool:
        """Whether its arrangement lays the sets side by side, which makes many short and aligned rows."""
        return self.arrangement is COLUMNS

    @property
    def may_win(self) -> bool:
        """Whether it is worth an estimate beside the placement that leaves the inputs as they are."""
        if self.arrangement is None:
            return True
        if self.block and self.arrangement is not MOVE_ENDS:  # other blocks have whole sets from the start
            return False
        return self.arrangement.may_win(self.problem, self.given[self.lead])

    @cached_property
    def start(self) -> tuple[Builder, dict[Node, Tensor]]:
        """The builder and the inputs before the first node. It may raise `UnsuitedError`."""
        builder, inputs = Builder(self.problem.target, self.problem.input_buffers), dict(self.given)
        for node, whole_sets in self.moves.items():
            builder, inputs[node] = whole_sets.moved(builder, inputs[node])
        return builder, inputs

    @cached_property
    def moves(self) -> dict[Node, WholeSets]:
        """Where the sets go of each input that moves. It may raise `UnsuitedError`."""
        lead = self.given[self.lead]
        if not (self.arrangement and self.arrangement.changes(lead)):
            return {}
        whole_sets = self.arrangement.whole_sets(self.problem, lead)
        return {node: whole_sets for node, tensor in self.given.items() if tensor.is_like(lead)}

    @cached_property
    def outline(self) -> dict[Node, Tensor]:
        """The inputs of `start` without their addresses, which are found far sooner than the moves."""
        moved = {node: sets.after_the_move(self.given[node], sets.boxes) for node, sets in self.moves.items()}
        return self.given | moved

    @property
    def splits_sets(self) -> bool:
        """Whether the recipe finds some set of the leading input on several tiles."""
        return self.arrangement is None and self.given[self.lead].splits_sets

    @cached_property
    def recipes(self) -> tuple[Node, ...]:
        """The results, with all the ways to compute them from here."""
        recipes = recipes_of(self.problem.graph, self.splits_sets)
        if not self.problem.target.vertices:  # the built-in vertices do every step in half
            return recipes
        return widened(recipes, self.problem.target, self.outline[self.lead].lies_in_rows)


def blocks_for(problem: Problem) -> list[Block | None]:
    """Whole sets on each tile, or each set on as many tiles as pays, or as there are.

    `None` comes last. It stands for the layout that is given, or else for an even spread.
    """
    if problem.layout:  # there is nothing to choose
        return [None]
    if not (tiles := len(problem.tiles)):
        return []
    reduction = problem.reduction
    if _given_like_lead(problem):  # anything else would have to be moved to meet it
        return [None]
    depth, sets = reduction.depth, reduction.sets
    aligned = COLUMN_BYTES // reduction.dtype.size
    width = ceil_div(sets, tiles)
    blocks: list[Block | None] = [Block(depth, width, 1)]
    if width >= aligned:  # short sets are quicker as columns
        blocks.append(Block(depth, round_up(width, aligned), round_up(width, aligned)))
    # A few sets do not share out evenly, so groups of them may also be cut across two or four tiles.
    for width in sorted({1, *(ceil_div(sets, max(tiles // bands, 1)) for bands in (2, 4))}):
        most = tiles // ceil_div(sets, width)
        # A tile's work falls with the number of bands, and the numbers that it gathers rise with it.
        for bands in sorted({most, min(most, math.isqrt(depth)), min(most, math.isqrt(depth) // 2)} - {0}):
            if (rows := round_up(ceil_div(depth, bands), aligned)) < depth:
                blocks.append(Block(rows, width, 1))
    return [*dict.fromkeys(blocks), None]


def settled(problem: Problem, block: Block | None) -> Problem:
    """The problem with the layouts that the planner chose, where it had the choice.

    All free inputs with the leading input's sets lie alike: in the `block`, or without one as some input
    whose layout is given. Other free inputs are spread evenly, each from the tile at which the last ended.
    """
    if problem.layout:
        return problem
    main = _in_blocks(problem, block) if block else _given_like_lead(problem)
    layouts, tiles = [], problem.tiles
    for reduction, layout in zip(problem.input_reductions, problem.layouts, strict=True):
        if layout is None and main and _has_sets_of_lead(problem, reduction):
            layout = main
        elif layout is None:
            ranges = evenly(reduction.elements, reduction.dtype, problem.target, tiles)
            layout = from_ranges("free: spread evenly", "free", reduction, ranges[np.argsort(ranges.tile)])
            layout = replace(layout, choice=_as_linear(ranges, reduction, problem.target))
            tiles = np.roll(tiles, -len(ranges))
        layouts.append(layout)
    return problem.with_layouts(layouts)


def _as_linear(ranges: Ranges, reduction: Reduction, target: Target) -> Linear | LinearOnTiles:
    """The layout that gives these evenly spread ranges. It names their tiles only if it has to."""
    usual = Linear().ranges(reduction.elements, reduction.dtype, target)
    return Linear() if np.array_equal(usual.tile, ranges.tile) else LinearOnTiles(tuple(ranges.tile.tolist()))


def _has_sets_of_lead(problem: Problem, reduction: Reduction) -> bool:
    return (reduction.shape, reduction.axes) == (problem.reduction.shape, problem.reduction.axes)


def _given_like_lead(problem: Problem) -> Layout | None:
    every = zip(problem.input_reductions, problem.layouts, strict=True)
    return next(
        (layout for reduction, layout in every if layout and _has_sets_of_lead(problem, reduction)), None
    )


def _in_blocks(problem: Problem, block: Block) -> Layout | None:
    lead = problem.reduction
    plain = Reduction(lead.shape, lead.axes, dtype=lead.dtype)
    tiles = replace(problem.constraints, use_tiles=tuple(problem.tiles.tolist()))
    return with_block(Problem(plain, problem.target, None, ANYWHERE, tiles, problem.ceiling), block).layout
