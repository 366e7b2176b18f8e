"""The start in which every tile reduces the boxes that it holds.

The *plain* ones reduce each box to one row, and every search has them. The module `variations` offers the
others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..graph.prefixes import Prefix
from ..kernels.tiles import KernelOptions
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..lowering.first_stage import readable
from ..lowering.partials import PartialMatrix, groups_by_depth, hold
from ..lowering.progress import Progress
from ..lowering.reducing import reduce
from ..lowering.stage_decision import keeping
from ..lowering.start import WHOLE, Positive, Round, Start
from ..support.intervals import clusters, overlaps
from ..support.tables import Mask
from .stacking import COMBINING, stack


@dataclass(frozen=True)
class InPlace(Start):
    """Each tile reduces its own boxes, and may finish the outputs that it has whole."""

    kind = "in_place"
    allows_holes = True

    keep: Positive = 1
    """The most rows that are left of each box."""
    settle: Literal["anywhere", "home", "nowhere"] = "anywhere"
    """Which outputs that lie whole on one tile are finished there: all, those wanted there, or none."""
    lean: bool = False
    """Use one pass for a box, and so no memory between passes."""
    rotate: bool = False
    """Join a tile's broken rows to its whole ones."""
    combine: bool = False
    """Go on until a tile has one partial of each output, however many boxes they came from."""
    even: bool = False
    """Fill the workers in turn, and cut a run wherever one is full."""

    @staticmethod
    def of(prefix: Prefix) -> "InPlace":
        """The start of a prefix that is known to be of this kind."""
        start = prefix.decisions.start
        assert isinstance(start, InPlace)
        return start

    def lowered(self, progress: Progress, this: Round = WHOLE) -> Progress:
        problem = progress.problem
        boxes = this.share(progress, self.boxes(problem))
        if not len(boxes):
            return replace(progress, matrices=())
        builder, spec, boxes = readable(progress, boxes)
        options = KernelOptions(self.keep, self.lean, self.even, under=this.under)
        builder, partials, results = reduce(builder, spec, boxes, self._settled(problem, boxes), options)
        if self.combine and len(partials):
            builder, stacks = stack(builder, spec.later, partials)
            final = self._settled(problem, stacks)
            builder, partials, more = reduce(
                builder, spec.later, stacks, final, KernelOptions(lean=self.lean)
            )
            results = Boxes.concat([results, more])

        matrices: list[PartialMatrix | None] = []
        for group in groups_by_depth(partials, this.splits):
            matrix = None
            if len(group):
                builder, matrix = hold(builder, spec.later, group, early=not self.lean)
            matrices.append(matrix)
        return replace(progress, builder=builder, matrices=tuple(matrices)).with_results(results.runs())

    def techniques(self) -> Iterator[tuple[str, str]]:
        yield from keeping(self.keep)
        if self.lean:
            yield "one pass", "no memory is needed between passes"
        if self.rotate:
            yield (
                "join broken rows",
                "the end of a tile's first row and the start of its last make a whole one",
            )
        if self.combine:
            yield COMBINING
        if self.even:
            yield (
                "fill workers evenly",
                "a run is cut wherever a worker is full, and the next stage joins the parts",
            )

    def boxes(self, problem: Problem) -> Boxes:
        """The input as the boxes that this start reduces."""
        assert problem.layout is not None
        return problem.layout.rotated if self.rotate else problem.layout.upright

    def _settled(self, problem: Problem, boxes: Boxes) -> Mask:
        """Which boxes are finished where they lie."""
        if self.settle == "nowhere":
            return np.zeros(len(boxes), bool)
        outputs, wanted = boxes.outputs, problem.wanted
        cluster, _, _ = clusters(outputs.lo, outputs.hi)
        settled: Mask = np.bincount(cluster)[cluster] == 1
        only_at_home = self.settle == "home" or problem.reduction.update  # the old values are only there
        if wanted is not None and only_at_home and settled.any():
            whole = np.flatnonzero(settled)
            box, want = overlaps(outputs.lo[whole], outputs.hi[whole], wanted.lo, wanted.hi)
            wanted_elsewhere = wanted.tile[want] != boxes.tile[whole[box]]
            settled[whole[box[wanted_elsewhere]]] = False
        return settled
