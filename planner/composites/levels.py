"""Lowers the reductions of a recipe, a level at a time. No reduction needs another of its own level."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...vertices.dtypes import DType
from ..builder.exchanges import ExchangeLoad
from ..builder.maps import common_grain
from ..builder.packing import packed
from ..builder.placed import Placed
from ..layout.problem import Destination, Problem
from ..layout.ranges import Ranges
from ..lowering.decisions import Decisions
from ..nodes.kinds import Node, Reduce
from . import reductions
from .broadcasts import realigned
from .reducers import COSTS_LIKE, Lowering, Reducer
from .reductions import ANYWHERE, CONSUMERS, Lowered
from .slots import whole_slots
from .tensors import Tensor, View, end_to_end, viewed
from .writer import Writer

MOST_TOGETHER = 3
"""Reductions that divide a tile's workers. With fewer than two each, little is gained."""


class Levels:
    """The reductions of one recipe. `places` says where each is wanted."""

    def __init__(
        self,
        problem: Problem,
        places: Mapping[Node, Destination],
        reducer: Reducer,
        writer: Writer,
    ) -> None:
        self._problem = problem
        self._places = places
        self._reducer = reducer
        self._writer = writer
        self._heads_aligned: dict[Hashable, Tensor] = {}

    def reduced(
        self, nodes: Sequence[Reduce], value_of: Callable[[Node], Placed]
    ) -> Iterator[tuple[Reduce, Placed]]:
        """Lowers the reductions of one level, and yields their values. Those that cost alike run together."""
        tensors = {node: self._sets_of(node, [value_of(arg) for arg in node.args]) for node in nodes}
        for group, twice in self._alike(tensors):
            # All follow the plan of the last, so that is the one that leaves the least freedom.
            group.sort(key=lambda node: (node.op in COSTS_LIKE, node.dtype is DType.HALF))
            apart = len(group) > 1 and not twice and self._writer.chosen("reduce_apart")
            size = 1 if apart else MOST_TOGETHER
            for first in range(0, len(group), size):
                yield from self._together(
                    {node: tensors[node] for node in group[first : first + size]}, twice
                )

    def _alike(self, tensors: Mapping[Reduce, Tensor]) -> list[tuple[list[Reduce], bool]]:
        """The groups that cost alike, each with whether it is one sum that is finished in two types."""
        alike: dict[Hashable, list[Reduce]] = defaultdict(list)
        for node, x in tensors.items():
            twins = [replace(node, dtype=dtype) for dtype in (DType.FLOAT, DType.HALF)]
            if all(twin in tensors for twin in twins) and x.splits_sets:
                alike[twins[0]].append(node)
            else:
                boxes = x.view, x.dtype, x.layout is None, x.boxes.replace(buffer=0).data.tobytes()
                place = node.on_tiles or not x.splits_sets or self._places[node]
                alike[boxes, COSTS_LIKE.get(node.op, node.op), place].append(node)
        return [(group, isinstance(key, Reduce)) for key, group in alike.items()]

    def _sets_of(self, node: Reduce, operands: Sequence[Placed]) -> Tensor:
        if len(node.args) > 1:
            return end_to_end(operands)
        (x,) = node.args
        sets = viewed(operands[0], View.of(x.shape, node.axes), once=True)
        if sets.slots and self._writer.identity_in(sets, node.op.later) is node.op.later:
            return whole_slots(sets)
        grain = common_grain(self._problem.target, x.dtype)
        if (cut := sets.with_heads_apart(grain)) is sets or not self._writer.chosen("heads_apart"):
            return sets
        if (key := (x, sets.view)) not in self._heads_aligned:
            heads = (cut.boxes.at % grain != 0) & (cut.boxes.width == cut.boxes.a) & (cut.boxes.q == 1)
            self._heads_aligned[key] = self._writer.add(realigned, cut, heads, pad_rows=False)
        return self._heads_aligned[key]

    def _together(self, group: Mapping[Reduce, Tensor], twice: bool) -> Iterator[tuple[Reduce, Placed]]:
        node, x = next(iter(group.items()))
        if node.on_tiles and not x.gathered and self._writer.team(x.holders) > 1:
            values = self._on_each_chip(group)
        elif node.on_tiles or not x.splits_sets:
            values = self._on_each_tile(group)
        else:
            how = reductions.finished_twice if twice else reductions.side_by_side
            values = self._across_tiles(group, how, self._places[node])
        for node, value in zip(group, values, strict=True):
            yield node, self._writer.cast_to(value, node.dtype)

    def _on_each_tile(self, group: Mapping[Reduce, Tensor]) -> list[Placed]:
        lean = self._writer.chosen("lean")
        posed = [
            reductions.on_each_tile(self._problem, node, x, len(group), lean) for node, x in group.items()
        ]
        _, decisions, to_sets = posed[0]
        problems = [problem for problem, _, _ in posed]
        branch, results = self._reducer.lowered(
            reductions.side_by_side, self._writer.builder, problems, decisions
        )
        self._writer.builder = reductions.joined(self._writer.builder, branch)
        return [
            Placed.of_runs(node.dtype, to_sets.forward(runs), x.numberings)
            for (node, x), runs in zip(group.items(), results, strict=True)
        ]

    def _on_each_chip(self, group: Mapping[Reduce, Tensor]) -> list[Placed]:
        """Every tile that holds some of a set gets the result of its chip's part."""
        parts = {}
        for node, x in group.items():
            parts[node], to_sets = reductions.parts_on_chips(x, self._problem.target.tiles)
        if not parts[node].splits_sets:
            return self._on_each_tile(group)
        values = self._across_tiles(parts, reductions.side_by_side, CONSUMERS)
        return [
            Placed.of_runs(value.dtype, to_sets.forward(value.runs), x.numberings)
            for value, x in zip(values, group.values(), strict=True)
        ]

    def _across_tiles(
        self, group: Mapping[Reduce, Tensor], how: Lowering, destination: Destination
    ) -> list[Placed]:
        nodes, tensors = list(group), list(group.values())
        together = len(group) if how is reductions.side_by_side else 1

        def problems() -> list[Problem]:
            return [
                reductions.across_tiles(self._problem, node, x, destination, together)
                for node, x in zip(nodes, tensors, strict=True)
            ]

        def lower(decisions: Decisions) -> Lowered:
            priced = [replace(problem, byte_price=self._reducer.byte_price) for problem in problems()]
            return self._reducer.lowered(how, self._writer.builder, priced, decisions)

        def values(results: Sequence[Ranges]) -> list[Placed]:
            every = zip(nodes, results, tensors, strict=True)
            return [Placed.of_runs(node.dtype, runs, x.numberings) for node, runs, x in every]

        branch, results = self._reducer.decide(problems()[-1], self._exchanges, lower)
        decisions = self._reducer.decided[-1]
        workers = self._problem.target.workers
        if destination is CONSUMERS and reductions.too_scattered(tensors[0], values(results)[0], workers):
            nodes = [replace(node, dtype=DType.FLOAT) for node in nodes]
            branch, results = lower(decisions)
        if reductions.closes(branch) and not nodes[0].on_tiles and self._writer.chosen("finish_first"):
            destination = ANYWHERE
            branch, results = lower(decisions)
        self._writer.builder = reductions.joined(self._writer.builder, branch)
        return values(results)

    def _exchanges(self) -> int:
        return sum(isinstance(step, ExchangeLoad) for step in packed(self._writer.builder).steps)
