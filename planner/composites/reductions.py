"""The reductions inside a composite, each posed as a plain problem and lowered by the planner's own means.

A program of such a problem has the tensor as its buffer 0. Here it is given the composite's buffers, and its
steps are added to the timeline.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import Kind
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad
from ..builder.program import Pass, Program
from ..kernels.calls import Calls
from ..layout.boxes import Boxes, merged
from ..layout.layouts import Layout
from ..layout.problem import Destination, Problem
from ..layout.ranges import Ranges, Renumbering
from ..lowering.joint import side_by_side
from ..lowering.progress import Progress
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..starts.in_place import InPlace
from ..support.tables import Ints, ints
from .elementwise import Workspace, bits
from .tasks import NONE
from .values import Statistic, Tensor, alone, holders

Programs = dict[Hashable, Program]
"""Reductions that were lowered before, since many attempts at one composite have the same."""
Step = ExchangeLoad | Pass | None
ANYWHERE, CONSUMERS = Destination("free", "free"), Destination("consumers", "consumers")


@dataclass(frozen=True)
class Aggregate:
    """`op` of each set, times `scale`, stored as `dtype`."""

    op: Op
    dtype: DType
    scale: float | None = None

    def of(self, shape: Sequence[int], axes: Sequence[int], dtype: DType) -> Reduction:
        """The plain reduction that computes it."""
        return Reduction(shape, axes, self.op, dtype, self.dtype, scale=self.scale)


def shared_by(target: Target, reductions: int) -> Target:
    """The target as each of several like reductions sees it when they run side by side.

    Each has its share of the workers, and pays its share of what they pay once together. Their cycles then
    add up to those of the real target.
    """
    if reductions == 1 or target.workers % reductions:
        return target
    once = "workers", "sync_cycles", "launch_cycles", "link_cycles", "hop_cycles"
    return replace(target, **{name: getattr(target, name) // reductions for name in once})


def across_tiles(problem: Problem, x: Tensor, aggregate: Aggregate, destination: Destination) -> Problem:
    """The plain problem for a tensor that lies in one buffer."""
    assert problem.layout is not None
    boxes, whole = x.boxes.replace(buffer=0), problem.reduction
    return replace(
        problem,
        reduction=aggregate.of(whole.shape, whole.axes, x.dtype),
        layout=x.layout or replace(problem.layout, boxes=boxes, rotate=None),
        destination=destination,
        scattered_result=True,
    )


def on_each_tile(
    space: Workspace, depth: int, x: Tensor, aggregates: Sequence[Aggregate], lean: bool, known: Programs
) -> list[Statistic]:
    """The aggregates of the elements that each tile has of each set. Nothing is exchanged."""
    inputs, buffer = np.unique(x.boxes.buffer, return_inverse=True)
    boxes = x.boxes.replace(buffer=buffer)
    boxes = x.layout.rotated if x.layout else merged(boxes) if len(inputs) == 1 else boxes
    # A tile's part of a set counts as an output of its own.
    held = holders(boxes)
    first = np.cumsum(held.size) - held.size
    run = np.searchsorted(held.keyed()[0], boxes.outputs.keyed()[0], "right") - 1
    parts: Boxes = boxes.replace(out=boxes.out + (first - held.lo)[run])
    layout = Layout("each tile's parts", None, parts, lambda: Ranges.of(0))
    target, start = (
        shared_by(space.target, len(aggregates)),
        InPlace(lean=lean, combine=not alone(parts).all()),
    )
    programs = []
    for aggregate in aggregates:
        reduction = aggregate.of((depth, int(held.size.sum())), (0,), x.dtype)
        if (key := (parts.data.tobytes(), reduction, target.workers, start)) not in known:
            problem = Problem(reduction, target, layout, ANYWHERE, Constraints())
            blank = Progress.blank(problem, builder=Builder(target, (x.dtype,) * len(inputs)))
            known[key] = start.lowered(blank).program
        programs.append(known[key])
    sets = Renumbering(first, held.lo, held.size)
    return [replace(one, places=sets.forward(one.places)) for one in spliced(space, programs, inputs)]


def scaled_on_reading(program: Program, scale: float) -> Program | None:
    """A sum's program with `scale` in every vertex that reads the input, or `None` if some cannot scale."""
    target, op = program.problem.target, program.problem.reduction.op
    kinds = Kind.STRIDED, Kind.CONTINUOUS
    scales = np.array([row.kind in kinds and op in row.scaling_ops for row in target.vertex_table.rows])
    steps: list[Step] = []
    for step in program.steps:
        if isinstance(step, Pass):
            calls = step.calls
            reads = ((calls.src == 0) & (calls.kind != Kind.FILL)) | (calls.other == 0)
            if not scales[np.where(calls.spec > 0, calls.spec, calls.kind)[reads]].all():
                return None
            step = Pass(calls.replace(constant=reads * bits(scale)), target)
        elif step and any(buffer == 0 for buffer, _ in step.touches):
            return None
        steps.append(step)
    return replace(program, steps=tuple(steps)) if program.results.buffer.all() else None


def spliced(space: Workspace, programs: Sequence[Program], inputs: Ints) -> list[Statistic]:
    """Adds programs, side by side, whose first buffers are `inputs`. Returns their results."""
    members = list[Program]()
    common, shared = _common_beginning(programs)
    known = dict(enumerate(inputs.tolist())) | {n: space.new_buffer(programs[0].buffers[n]) for n in shared}
    for program in programs:
        numbers = ints(
            [known[n] if n in known else space.new_buffer(dtype) for n, dtype in enumerate(program.buffers)]
        )
        steps = tuple(_renumbered(step, numbers, program, space.target) for step in program.steps if step)
        if not members:
            space.timeline.chain([_as_one(space, [step], inputs) for step in steps[:common]])
        steps = steps[common:]
        results = program.results.replace(buffer=numbers[program.results.buffer])
        problem = replace(program.problem, target=space.target)
        members.append(replace(program, problem=problem, steps=steps, results=results))
    slots = side_by_side(members).steps if len(members) > 1 else [[step] for step in members[0].steps if step]
    space.timeline.chain([_as_one(space, parts, inputs) for parts in slots])
    return [Statistic(member.problem.reduction.out_dtype, member.results) for member in members]


def _common_beginning(programs: Sequence[Program]) -> tuple[int, list[int]]:
    """How many of their first steps several programs have in common, and the buffers that those write.

    Such steps are needed only once, provided that the later ones only read what they wrote.
    """
    first, common = programs[0], 0
    for steps in zip(*(program.steps for program in programs), strict=False) if len(programs) > 1 else ():
        if not all(_same(first, steps[0], *other) for other in zip(programs[1:], steps[1:], strict=True)):
            break
        common += 1
    shared = {buffer for step in first.steps[:common] for buffer in _written(step)}
    if shared and any(shared & _written(step) for program in programs for step in program.steps[common:]):
        return 0, []
    return common, sorted(shared)


def _same(program: Program, step: Step, other_program: Program, other: Step) -> bool:
    """Whether two steps do the same to buffers of the same numbers and types."""
    if isinstance(step, Pass) and isinstance(other, Pass):
        same = not step.calls.finishes.any() and np.array_equal(step.calls.data, other.calls.data)
    elif isinstance(step, ExchangeLoad) and isinstance(other, ExchangeLoad):
        same = not step.closing and np.array_equal(step.transfers(), other.transfers())
    else:
        return False
    return same and all(program.buffers[n] is other_program.buffers[n] for n, _ in step.touches)


def _written(step: Step) -> set[int]:
    if isinstance(step, Pass):
        return set(np.unique(step.calls.dst).tolist())
    return set(np.unique(step.transfers()["dst"]).tolist()) if step else set()


def _renumbered(
    step: ExchangeLoad | Pass, numbers: Ints, program: Program, target: Target
) -> ExchangeLoad | Pass:
    if isinstance(step, ExchangeLoad):
        return step.renumbered(numbers)
    calls, scale = step.calls, program.problem.reduction.scale
    calls = calls.replace(
        src=numbers[calls.src],
        other=np.where(calls.other == NONE, NONE, numbers[calls.other]),
        dst=numbers[calls.dst],
        constant=calls.constant + calls.finishes * bits(scale or 0),
        finishes=0,
    )
    return Pass(calls, target)


def _as_one(space: Workspace, parts: Sequence[ExchangeLoad | Pass], inputs: Ints) -> ExchangeLoad | Calls:
    if not (loads := [part for part in parts if isinstance(part, ExchangeLoad)]):
        return Calls.concat(part.calls for part in parts if isinstance(part, Pass))
    load = replace(ExchangeLoad.together(loads), closing=False)
    if len(loads) > 1 and any(buffer in inputs for buffer, _ in load.touches):
        # What several of them send of the input is one multicast, so their traffic does not just add up.
        return replace(
            load, traffic=ExchangeLoad.listed(load.transfers(), space.target, space.buffers, "").traffic
        )
    return load
