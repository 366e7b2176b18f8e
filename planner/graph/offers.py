"""Starts unlike the plain ones, each with a lower bound that says whether it is worth building."""

import math
from collections.abc import Iterator
from contextlib import suppress

from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ..kernels.lower_bounds import kernel_lower_bound, least_pass
from ..kernels.specs import lanes, per_word
from ..lowering.decisions import CANNOT_BUILD, Block, Start
from ..lowering.first_stage import (
    first_spec,
    must_widen,
    widening_cycles,
)
from ..lowering.regrouping import planes_of
from ..lowering.stage_decision import StageDecision
from .arcs import States
from .lower_bounds import rest_bound
from .prefixes import Prefix
from .regroupings import Offers
from .shapes import KEEPS
from .space import SearchSpace


def widened(space: SearchSpace) -> Offers:
    """The start that casts half input to float, whose elements are whole words, and sends it raw."""
    problem = space.problem
    if problem.reduction.dtype is DType.HALF and not must_widen(problem):
        most = int(problem.input_bytes.max()) // DType.HALF.size - 3
        reduction, held = problem.reduction, most * DType.FLOAT.size // space.rounds
        state = States.of(
            1, depth=reduction.depth, columns=max(1, reduction.outputs // space.rounds), held=held
        )
        rest = rest_bound(space, first_spec(problem, widen=True), state)[0]
        if most <= reduction.outputs:  # a tile's only row may stay where it is
            rest /= 2
        yield Start(keep=0, widen=True), float(widening_cycles(problem, most, True) * space.repeats + rest)


def spread_raw(space: SearchSpace, limit: int) -> Block | None:
    """A free layout whose input travels raw, if that may win: only an exchange can pad rows."""
    problem, spec = space.problem, first_spec(space.problem)
    depth, outputs = problem.reduction.depth, problem.reduction.outputs
    if (
        problem.target.chips > 1
        or problem.target.sync_cycles > 2 * least_pass(spec)  # a copy then pads them sooner
        or rest_bound(space, spec, States.of(1, depth=depth, columns=outputs, want=1))[0] > limit
    ):
        return None
    width = min(round_up(ceil_div(outputs, max(space.tiles // depth, 1)), per_word(spec.src)), outputs)
    return Block(ceil_div(depth, space.tiles // ceil_div(outputs, width)), width, width)


def folded(space: SearchSpace, *plain: Prefix) -> Offers:
    """The starts that fold rows which are no whole columns, where a tile has several folds of them."""
    problem, spec = space.problem, first_spec(space.problem)
    shape, most = planes_of(problem, 1), int(problem.input_bytes.max()) // problem.reduction.dtype.size
    if (
        space.rounds > 1
        or shape is None
        or shape[2] == 1
        or shape[2] % lanes(spec.src) == 0
        or must_widen(problem)
    ):
        return
    fold, open_starts = (
        math.lcm(shape[2], lanes(spec.src)),
        [one for one in plain if one.form and not one.settles],
    )
    if open_starts and open_starts[0].form and min(most, shape[1] * shape[2]) >= 2 * fold:
        state, rest = open_starts[0].state, open_starts[0].form.spec
        state = state.replace(depth=state.depth // 2 + 1, held=fold * spec.partial.size)
        bound = float(
            kernel_lower_bound(spec.unfinished, most // fold, fold, KEEPS[-1])
            + rest_bound(space, rest, state)[0]
        )
        yield from ((Start(keep, "nowhere", fold=True), bound) for keep in (1, 2))


def unfolded(space: SearchSpace, prefix: Prefix) -> Iterator[Prefix]:
    """A folded start with each stage that may unfold it. The graph cannot cost those stages."""
    assert prefix.matrix is not None
    assert prefix.matrix.fold is not None
    depth, width = prefix.matrix.depth, prefix.matrix.fold[0]
    most = max(1, space.tiles // (prefix.matrix.columns // width))
    for bands in sorted({1, min(most, math.isqrt(depth)), min(most, ceil_div(depth, 4))}):
        with suppress(*CANNOT_BUILD):
            yield prefix.then(StageDecision(ceil_div(depth, bands), width, width, padded=True), bands == 1)
