"""The input as planes, for the starts that work on stretches of the flattened tensor and not on boxes.

A plane is all the input of some neighbouring outputs, where that is one stretch of the flattened tensor. A
tensor of shape (2, 2, 3) whose middle axis is reduced has 2 planes of 2 rows and 3 columns:

    elements   0 1 2 3 4 5   6 7 8 9 10 11
    outputs    a b c a b c   d e f d e  f
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..builder.placed import Placed
from ..graph.space import SearchSpace
from ..layout.boxes import levels
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..lowering.first_stage import must_widen
from ..lowering.progress import Progress
from ..lowering.start import Round, Start
from ..lowering.unsuited import UnsuitedError
from ..support.tables import Ints, offsets
from .shortlist import Offer


class Planes(NamedTuple):
    """A tensor of so many `planes`, each with `rows` inputs of `columns` outputs."""

    planes: int
    rows: int
    columns: int

    @property
    def size(self) -> int:
        """Elements in a plane."""
        return self.rows * self.columns


@dataclass(frozen=True, kw_only=True)
class OnPlanes(Start):
    """A start that fetches stretches of planes with an exchange of its own."""

    exchanges = 1

    idle_first: bool = False
    """On each chip, tasks go first to tiles that hold no input and want no result. That saves memory."""

    @property
    def has_tasks(self) -> bool:
        """Whether it deals its work to the `task_tiles`."""
        return True

    def task_tiles(self, problem: Problem) -> Ints:
        """The tiles in the order in which they get tasks."""
        if not self.idle_first:
            return problem.tiles
        busy = problem.input_bytes > 0
        if problem.wanted is not None:
            busy[problem.wanted.tile] = True
        return problem.tiles[np.lexsort((busy[problem.tiles], problem.tiles // problem.target.tiles))]


def on_idle_tiles(offers: Iterable[Offer], problem: Problem) -> Iterator[Offer]:
    """The offers again with their tasks on idle tiles first, if that makes a difference."""
    for offer in offers:
        if isinstance(offer.start, OnPlanes) and offer.start.has_tasks and not offer.cut_off:
            start = replace(offer.start, idle_first=True)
            if np.array_equal(start.task_tiles(problem), problem.tiles):
                return
            yield replace(offer, start=start)


def dimensions(problem: Problem) -> list[int]:
    """The tensor's shape with neighbouring axes of one kind merged. It ends in a box's (p, q, a, r, b)."""
    shape, axes = problem.reduction.shape, problem.reduction.axes
    return [int(size) for size in levels(shape, [axis in axes for axis in range(len(shape))])]


def planes_of(problem: Problem, word: int = 1, nested: bool = False) -> Planes | None:
    """The tensor as planes, if it is that simple and lies in ranges of whole `word`s.

    If they may be `nested`, a plane's rows and columns may each be two dimensions, as in a pooling window.
    """
    *outer, p, q, a, r, b = dimensions(problem)
    if math.prod(outer) > 1 or (q > 1 and not nested):
        return None
    if problem.layout is None or not problem.layout.in_whole_words(word):
        return None
    return Planes(p, q * r, a * b) if q > 1 else Planes(a, r, b)


def may_use_planes(space: SearchSpace) -> bool:
    """Whether the plans of the space meet `require_whole_input`, and have anything to merge."""
    return space.rounds == 1 and space.problem.reduction.depth > 1 and not must_widen(space.problem)


def require_whole_input(progress: Progress, this: Round) -> None:
    """Raises `UnsuitedError` unless the round takes all the input as it is, in one group."""
    if this.rounds > 1 or this.splits or must_widen(progress.problem):
        raise UnsuitedError("this kind of start needs one round, one group, and input that is not cast")


def held_ranges(problem: Problem) -> Ranges:
    """The input's ranges of the flattened tensor, with their places in memory."""
    assert problem.layout is not None
    ranges, buffer = problem.layout.ranges(), problem.layout.boxes.buffer[0]
    return ranges.replace(buffer=buffer, at=offsets(ranges.tile, ranges.size)).joined(in_memory=True)


def flattened(problem: Problem) -> Placed:
    """The input as a single row, with a column for each element of the flattened tensor."""
    return Placed.of_runs(problem.reduction.dtype, held_ranges(problem))


def finishes_outputs(problem: Problem, shape: Planes, factor: int) -> bool:
    """Whether tasks of `factor` rows finish their outputs. An update is finished where its old values lie."""
    return factor == shape.rows and not problem.updates_at_destination
