"""From a method to a program: prepares the input, runs the recipe, and delivers the result."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ...vertices.counting import ceil_div
from ..builder.program import Program
from ..layout.layouts import Layout
from ..layout.problem import Problem
from ..layout.ranges import Ranges, Renumbering
from ..lowering.unsuited import UnsuitedError
from ..problem.composite_ops import accuracy_lost
from ..support.tables import offsets, total
from .applying import askew, repacked
from .blocks import settled
from .composer import Composer
from .decisions import CompositeDecisions
from .elementwise import Workspace
from .moves import delivered, with_whole_sets
from .recipes import method_named
from .reducers import Lowering, Reducer, SavedReducer
from .timeline import Timeline
from .values import Statistic, Tensor, alone, whole_on_tiles


def build_composite(problem: Problem, decisions: CompositeDecisions, lower: Lowering) -> Program:
    """The program that `decisions` describe, where `lower` builds each reduction.

    Raises `UnsuitedError` if they do not suit the problem.
    """
    reducer = SavedReducer(decisions.reductions, lower)
    program, steps = compose(settled(problem, decisions.block), decisions, reducer)
    if len(steps.decided) < len(decisions.reductions):
        raise UnsuitedError(f"the plan has more reductions than method {decisions.method} needs here")
    return program


def input_of(problem: Problem) -> Tensor:
    """The input of a problem whose layout is settled. Its elements are numbered tile after tile."""
    layout = problem.layout
    assert layout is not None
    boxes = layout.boxes[np.lexsort((layout.boxes.at, layout.boxes.tile))]
    sizes = boxes.width * boxes.depth
    return Tensor(problem.reduction.dtype, boxes, np.cumsum(sizes) - sizes, layout)


def compose(problem: Problem, decisions: CompositeDecisions, reducer: Reducer) -> tuple[Program, Composer]:
    """The program of a problem whose layout is settled, and the steps that wrote it."""
    reduction, layout = problem.reduction, problem.layout
    assert layout is not None
    method = method_named(reduction, decisions.method)
    if objection := method.objection(reduction):
        raise UnsuitedError(objection)
    if (loss := accuracy_lost(method.name)) and not reduction.fast_math:
        raise UnsuitedError(f"method {method.name} needs fast_math, since {loss}")
    space = Workspace(problem.target, [reduction.dtype], Timeline(problem.target))
    steps = Composer(problem, space, decisions.choices, reducer)
    x, back = input_of(problem), None
    if method.moves_ends:
        x, back = with_whole_sets(space, x, reduction.depth)
    parts = []
    for portion in _portions(x, decisions.rounds):
        aligned = _padded(space, portion) if decisions.choices.pad_rows else portion
        value = method.recipe(steps, aligned)
        if isinstance(value, Tensor):
            runs = steps.cast(value, reduction.out_dtype).runs()
            parts.append(back.forward(runs) if back else runs)
        else:
            parts.append(steps.cast(value, reduction.out_dtype).places)
        space.timeline.barrier()

    if reduction.keeps_shape:
        problem = replace(problem, layout=_numbered_by_place(layout))
    results, wanted = Ranges.concat(parts), _wanted(problem)
    if wanted is not None:
        home = [results.within(wanted)]
        if len(missing := wanted.without(results)):
            home += delivered(space, [(Statistic(reduction.out_dtype, results), missing)])
        results = Ranges.concat(home)
    elif not reduction.keeps_shape:
        results = results.without_repeats()
    return Program(problem, tuple(space.buffers), tuple(space.timeline.steps()), results), steps


def _numbered_by_place(layout: Layout) -> Layout:
    """Numbers a result of the input's shape as the input lies: tile after tile, in the order of memory."""

    @cache
    def numbering() -> Renumbering:
        ranges = layout.ranges()
        ranges = ranges[np.argsort(ranges.tile, kind="stable")]
        return Renumbering(ranges.lo, np.cumsum(ranges.size) - ranges.size, ranges.size)

    return replace(layout, numbering=numbering)


def _wanted(problem: Problem) -> Ranges | None:
    if not (problem.reduction.keeps_shape and problem.destination.name in ("input", "consumers")):
        return problem.wanted
    assert problem.layout is not None
    sizes = problem.layout.elements(problem.target.total_tiles)
    ends, tile = np.cumsum(sizes), np.flatnonzero(sizes)
    return Ranges.of(len(tile), tile=tile, lo=(ends - sizes)[tile], hi=ends[tile])


def _padded(space: Workspace, x: Tensor) -> Tensor:
    """The tensor with every row aligned. A reduction across tiles needs it in one buffer."""
    x = x.with_planes_apart(space.grain(x.dtype))
    which = askew(space, x, pad_rows=True)
    return repacked(space, x, which if whole_on_tiles(x.boxes) else which | which.any(), pad_rows=True)


def _portions(x: Tensor, rounds: int) -> Iterator[Tensor]:
    """Each round's share of every tile's sets. Boxes are cut along their outermost kept dimension."""
    boxes = x.boxes
    if rounds == 1:
        yield x
        return
    if not alone(boxes).all():
        raise UnsuitedError("only whole sets can be dealt into rounds")
    deep, size = boxes.q > 1, boxes.width * boxes.depth
    count = np.where(deep, boxes.p, boxes.a)
    before, held = offsets(boxes.tile, size), total(boxes.tile, size, int(boxes.tile.max()) + 1)[boxes.tile]
    for which in range(rounds):
        lo, hi = (
            np.clip(ceil_div(held * n // rounds - before, size // count), 0, count)
            for n in (which, which + 1)
        )
        part = boxes.replace(
            at=boxes.at + lo * boxes.sa * np.where(deep, boxes.q * boxes.a, 1),
            out=boxes.out + lo * (boxes.width // count),
            p=np.where(deep, hi - lo, 1),
            a=np.where(deep, boxes.a, hi - lo),
        )
        if (some := hi > lo).any():
            yield Tensor(x.dtype, part[some].tidied(), (x.first + lo * (size // count))[some])
