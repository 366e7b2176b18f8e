"""The reductions of a recipe. Each is posed as a plain problem, and lowered on the recipe's own builder.

Reductions that run together, such as Σx and Σx², follow one plan. They divide each tile's workers between
them and share their exchanges, and raw input that both need travels once.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...vertices.specs import Kind
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad
from ..builder.maps import bits
from ..builder.packing import packed
from ..builder.placed import Placed
from ..builder.program import Pass, Program, Step
from ..layout.boxes import Boxes, merged
from ..layout.layouts import Layout
from ..layout.problem import Destination, Problem
from ..layout.ranges import Ranges, Renumbering
from ..lowering.decisions import Decisions
from ..lowering.lower import before_last_stage, lowered
from ..lowering.unsuited import UnsuitedError
from ..nodes.kinds import Reduce
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..starts.in_place import InPlace
from ..support.tables import Ints, least_of_each, unique
from .gathering import of_teams
from .tensors import Tensor, View, alone, in_one_buffer

ANYWHERE = Destination("free", "free")
CONSUMERS = Destination("consumers", "consumers")

Lowered = tuple[Builder, list[Ranges]]
"""A branch with the steps of some reductions, and where the results of each lie."""


class SeveralEndsError(UnsuitedError):
    """A plan finishes its results in several steps, as where some sets lie whole on a tile."""


def plain_reduction(node: Reduce, view: View) -> Reduction:
    """The node as a plain reduction."""
    return Reduction(view.sizes, view.axes, node.op, node.args[0].dtype, node.dtype, scale=_scale_of(node))


def _scale_of(node: Reduce) -> float | None:
    return None if node.scale == 1 else node.scale


def workers_each(whole: Problem, reductions: int) -> int | None:
    """The workers of a tile that each of so many reductions gets, unless it may use them all."""
    workers = whole.target.workers
    return workers // reductions if reductions > 1 and workers % reductions == 0 else None


def across_tiles(whole: Problem, node: Reduce, x: Tensor, destination: Destination, together: int) -> Problem:
    """The plain problem of a reduction that is one of so many `together`."""
    if x.layout is None:
        layout = Layout("as it lies", None, x.boxes, lambda: Ranges.of(0))
    else:
        layout = x.layout.in_buffer(int(x.boxes.buffer[0]))
    if destination.ranges is not None:
        destination = replace(destination, ranges=x.as_columns(destination.ranges))
    constraints = whole.constraints
    if constraints.use_tiles is not None:
        constraints = replace(constraints, use_tiles=tuple(whole.tiles.tolist()))
    return Problem(
        plain_reduction(node, x.view),
        whole.target,
        replace(layout, numbering=None),
        destination,
        constraints,
        whole.ceiling,
        whole.effort,
        scattered_result=True,
        workers=workers_each(whole, together),
    )


def on_each_tile(
    whole: Problem, node: Reduce, x: Tensor, together: int, lean: bool
) -> tuple[Problem, Decisions, Renumbering]:
    """The plain problem in which a tile's part of a set is an output of its own, and its decisions.

    The renumbering leads from those outputs to the sets.
    """
    boxes = x.boxes
    if x.layout:
        boxes = x.layout.rotated.replace(buffer=boxes.buffer[0])
    elif in_one_buffer(boxes):
        boxes = merged(boxes)
    parts, _, to_sets = _parts_apart(boxes, team=1)
    layout = Layout("each tile's parts", None, parts, lambda: Ranges.of(0))
    reduction = plain_reduction(node, View.of((x.view.depth, int(to_sets.size.sum())), (0,)))
    workers = workers_each(whole, together)
    problem = Problem(reduction, whole.target, layout, ANYWHERE, Constraints(), workers=workers)
    start = InPlace(lean=lean, combine=not alone(parts).all())
    return problem, Decisions(start), to_sets


def parts_on_chips(x: Tensor, tiles_of_chip: int) -> tuple[Tensor, Renumbering]:
    """The tensor in which each chip's part of a set is a set of its own, and the way back to the sets."""
    parts, run, to_sets = _parts_apart(x.boxes, tiles_of_chip)
    parts = parts.replace(row=parts.row - parts.row[least_of_each(run, parts.row)][run])
    view = View.of((int((parts.row + parts.depth).max()), int(to_sets.size.sum())), (0,))
    return Tensor(x.dtype, parts, view=view, first=x.first), to_sets


def _parts_apart(boxes: Boxes, team: int) -> tuple[Boxes, Ints, Renumbering]:
    """The boxes with other outputs for each team, the run of outputs that each is in, and the way back."""
    outputs = of_teams(boxes.outputs, team)
    held = outputs.united()
    first = np.cumsum(held.size) - held.size
    run = np.searchsorted(held.keyed()[0], outputs.keyed()[0], "right") - 1
    return boxes.replace(out=boxes.out + (first - held.lo)[run]), run, Renumbering(first, held.lo, held.size)


def side_by_side(builder: Builder, problems: Sequence[Problem], decisions: Decisions) -> Lowered:
    """Lowers like problems by the same decisions, so that they share their steps."""

    def lower(problem: Problem, branch: Builder) -> Lowered:
        progress = lowered(problem, decisions, branch)
        return progress.builder, [progress.home.runs]

    together, results = replace(builder.branch(), known={} if len(problems) > 1 else None), []
    for problem in problems:
        branch, (result,) = _with_scale(lower, problem, together.branch())
        together = together.joined(branch) if len(problems) > 1 else branch
        results.append(result)
    return replace(packed(together) if len(problems) > 1 else together, known=None), results


def as_lowered(program: Program) -> Lowered:
    """What `side_by_side` makes of the problem of this program, which has no scale."""
    steps = tuple(_scaled_on_finishing(step, None) for step in program.steps if step)
    return Builder(program.problem.target, program.buffers, steps), [program.results]


def finished_twice(builder: Builder, problems: Sequence[Problem], decisions: Decisions) -> Lowered:
    """Lowers problems that differ only in the type of their result. They part in their last kernel."""

    def lower(problem: Problem, branch: Builder) -> Lowered:
        found = before_last_stage(problem, decisions, branch)
        if found is None or len(found[0].home.runs) or len(found[0].away.runs):
            raise SeveralEndsError("only a reduction that ends in a single stage can be finished twice")
        progress, last = found
        together, results = replace(branch.joined(progress.builder), known={}), []
        for twin in problems:
            ending = progress.with_out_dtype(twin.reduction.out_dtype)
            ending = replace(ending, builder=together.branch()).advance([(last, True)]).delivered()
            together = together.joined(ending.builder)
            results.append(ending.home.runs)
        return replace(packed(together), known=None), results

    return _with_scale(lower, problems[-1], builder.branch())


def _with_scale(lower: Callable[[Problem, Builder], Lowered], problem: Problem, branch: Builder) -> Lowered:
    """What `lower` makes of the problem, with its scale written into the vertices that apply it.

    If they can, those that read the input do, so that the quick vertices that cannot scale may finish.
    """
    scale = problem.reduction.scale
    if scale is not None:
        unscaled = replace(problem, reduction=replace(problem.reduction, scale=None))
        after, results = lower(unscaled, branch)
        steps = _scaled_on_reading(problem, after.steps, scale)
        if steps and all((result.buffer >= len(branch.buffers)).all() for result in results):
            return replace(after, tasks=steps), results
    after, results = lower(problem, branch)
    return replace(after, tasks=tuple(_scaled_on_finishing(step, scale) for step in after.steps)), results


def _scaled_on_reading(problem: Problem, steps: Sequence[Step], scale: float) -> tuple[Step, ...] | None:
    """A sum's steps with `scale` in every vertex that reads the input, or `None` if some cannot scale."""
    assert problem.layout is not None
    inputs, op = unique(problem.layout.boxes.buffer), problem.reduction.op
    own = {*inputs.tolist(), *(buffer for step in steps for buffer in step.writes)}
    kinds = Kind.STRIDED, Kind.CONTINUOUS
    scales = np.array(
        [row.kind in kinds and op in row.scaling_ops for row in problem.target.vertex_table.rows]
    )
    scaled: list[Step] = []
    for step in steps:
        if step.reads - own:  # it reads raw input that another reduction has moved
            return None
        if isinstance(step, Pass):
            calls = step.calls
            reads = (np.isin(calls.src, inputs) & (calls.kind != Kind.FILL)) | np.isin(calls.other, inputs)
            if not scales[np.where(calls.spec > 0, calls.spec, calls.kind)[reads]].all():
                return None
            step = Pass(calls.replace(constant=np.where(reads, bits(scale), 0), finishes=0), step.target)
        elif step.reads.intersection(inputs.tolist()):
            return None
        scaled.append(step)
    return tuple(scaled)


def _scaled_on_finishing(step: Step, scale: float | None) -> Step:
    if isinstance(step, ExchangeLoad):
        return step
    constant = np.where(step.calls.finishes, bits(scale or 0), step.calls.constant)
    return Pass(step.calls.replace(constant=constant, finishes=0), step.target)


def closes(branch: Builder) -> bool:
    """Whether the reductions end by copying their results to the tiles that want them."""
    return any(isinstance(step, ExchangeLoad) and step.closing for step in branch.steps)


def joined(builder: Builder, branch: Builder) -> Builder:
    """The builder after the reductions. More steps follow, so none of their exchanges is the closing one."""
    steps = (
        replace(step, closing=False) if isinstance(step, ExchangeLoad) else step for step in branch.steps
    )
    return builder.joined(replace(branch, tasks=tuple(steps)))


def too_scattered(x: Tensor, result: Placed, workers: int) -> bool:
    """Whether halves arrive in so many pieces that the vector which columns need would be slow to make.

    Floats fill their words, and so arrive as one piece.
    """
    if result.dtype.size >= 4 or (x.boxes.b == 1).all():
        return False
    most = 2 * workers
    in_the_mean = len(result.runs) > most * len(unique(x.holders.tile))  # that needs no list of them
    return in_the_mean or bool(np.bincount(result.runs.tile).max() > most)
