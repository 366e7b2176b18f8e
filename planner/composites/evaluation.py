"""Lowers the nodes of a recipe to tasks on a builder. Each node becomes a placed value."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import singledispatchmethod

from ...vertices.operations import Op
from ...vertices.specs import Kind
from ..builder.aligning import copied, paired
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad
from ..builder.maps import bits, common_grain, quickest_vertex, spans, sweep_of
from ..builder.packing import sealed
from ..builder.placed import Placed
from ..builder.row_vectors import row_vectors
from ..builder.sweeps import NONE, Sweep
from ..layout.linear import evenly
from ..layout.problem import Destination, Problem
from ..layout.ranges import Numberings
from ..lowering.unsuited import UnsuitedError
from ..nodes import kinds
from ..nodes.graph import is_broadcast, reader_counts
from ..nodes.kinds import Node, Reduce
from .decisions import Choices
from .flow import reduction_levels, returns_to_sets, wanted_places
from .gathering import Gathering, counted
from .indices.lowering import index_job, with_tree
from .levels import MOST_TOGETHER, Levels
from .reducers import Reducer
from .slots import whole_slots
from .spreading import Spreading
from .tensors import Tensor, View, as_runs, viewed
from .writer import Writer


class Evaluation:
    """The lowering of one recipe, from the values of its inputs."""

    def __init__(
        self,
        problem: Problem,
        results: Sequence[Node],
        destinations: Sequence[Destination],
        choices: Choices,
        reducer: Reducer,
        builder: Builder,
        inputs: Mapping[Node, Placed],
    ) -> None:
        self._problem = problem
        self._results = results
        self._reducer = reducer
        self._given_buffers = len(builder.buffers)
        self._values = dict(inputs)
        self._unread = reader_counts(results)
        self._places = wanted_places(results, destinations)
        self._everywhere = returns_to_sets(results)
        self._gathered: dict[Hashable, dict[Node, Tensor]] = {}
        self._gather_numberings: dict[Hashable, Numberings] = {}
        self._writer = Writer(builder, choices, any(isinstance(node, kinds.Gather) for node in self._unread))
        self._spreading = Spreading(problem, results, self._writer, self._values)
        self._levels = Levels(problem, self._places, reducer, self._writer)

    def run(self) -> Writer:
        """Adds all steps, and returns the writer that has them."""
        by_level: dict[int, list[Node]] = defaultdict(list)
        for node, level in reduction_levels(self._results).items():
            by_level[level].append(node)
        for _, nodes in sorted(by_level.items()):
            reductions = [node for node in nodes if isinstance(node, Reduce)]
            for reduction, value in self._levels.reduced(reductions, self._value):
                self._record(reduction, value)
            for node in nodes:
                # A cast waits until it is read, since a statistic may travel before it or after.
                if node in self._results or not isinstance(node, kinds.Cast | kinds.Number):
                    self._value(node)
        return self._writer

    @property
    def values(self) -> dict[Node, Placed]:
        """Where each node lies that is given or has been lowered."""
        return self._values

    def _value(self, node: Node) -> Placed:
        if node not in self._values:
            self._record(node, self._lowered(node))
        return self._values[node]

    def _record(self, node: Node, value: Placed) -> None:
        self._values[node] = value
        self._unread.subtract(node.args)
        choices = self._writer.choices
        if choices.one_by_one or (choices.results_in_turn and node in self._results):
            self._writer.builder = sealed(self._writer.builder)

    # One method for each kind of node.

    @singledispatchmethod
    def _lowered(self, node: Node) -> Placed:
        raise NotImplementedError(node)

    @_lowered.register
    def _reshape(self, node: kinds.Reshape) -> Placed:
        return self._value(node.args[0])

    @_lowered.register
    def _cast(self, node: kinds.Cast) -> Placed:
        value = self._value(node.args[0])
        if node.scale == 1:
            return self._writer.cast_to(value, node.dtype)
        return self._writer.map(Kind.STRIDED, Op.ADD, [value], node.dtype, node.scale)

    @_lowered.register
    def _blank(self, node: kinds.Blank) -> Placed:
        runs = evenly(node.size, node.dtype, self._problem.target, self._problem.tiles)
        return Placed.of_runs(node.dtype, runs)

    @_lowered.register
    def _constant(self, node: kinds.Constant) -> Placed:
        """A fill can only write 0 or 1, and any other number is added to 0."""
        source = node.args[0]
        while isinstance(source, kinds.Cast) and source not in self._values:  # only its place matters
            source = source.args[0]
        like = self._value(source)
        like = like.in_boxes(like.boxes, node.dtype)
        filled = self._writer.map(Kind.FILL, Op.MUL if node.value == 1 else Op.ADD, [like], node.dtype)
        if node.value in (0, 1):
            return filled
        return self._writer.map(Kind.BROADCAST, Op.ADD, [filled], node.dtype, node.value)

    @_lowered.register
    def _element_wise(self, node: kinds.Map) -> Placed:
        x, other = self._value(node.args[0]), node.args[-1]
        if len(node.args) == 1 and isinstance(x, Tensor) and x.slots:
            return self._writer.in_slots(
                x, node.op, self._writer.map(Kind.UNARY, node.op, [whole_slots(x)], node.dtype)
            )
        if len(node.args) == 1:
            return self._writer.map(Kind.UNARY, node.op, [x], node.dtype)
        if isinstance(other, kinds.Number):
            value = self._writer.map(Kind.BROADCAST, node.op, [x], node.dtype, other.value)
        elif is_broadcast(node):
            value = self._spreading.broadcast(node, x, self._value)
        else:
            return self._writer.map(Kind.BINARY, node.op, self._paired(x, self._value(other)), node.dtype)
        self._try_row_vectors()
        return value

    def _try_row_vectors(self) -> None:
        """Lets the `vector` vertex take over from the broadcast that was added last."""
        *earlier, last = self._writer.builder.tasks
        way = row_vectors(self._writer.builder.target, last) if isinstance(last, Sweep) else None
        if way and self._writer.chosen("row_vectors"):
            self._writer.builder = way.added(replace(self._writer.builder, tasks=tuple(earlier)))

    @_lowered.register
    def _update(self, node: kinds.Update) -> Placed:
        """A strided vertex adds the term to the total, which is copied first unless it may be overwritten."""
        total_node, term_node = node.args
        term, total = self._paired_runs(self._value(term_node), self._value(total_node), grain=1)
        target, terms, totals = self._problem.target, term.runs, total.runs
        length = int(terms.size.max())
        variant = quickest_vertex(target, Kind.STRIDED, node.op, term.dtype, total.dtype, length, update=True)
        strips, at = spans(target, variant, terms, terms)
        buffer = int(totals.buffer[0])
        if (totals.at != at).any() or (totals.buffer != buffer).any() or self._is_needed(buffer, total_node):
            totals = self._writer.add(copied, totals, total.dtype, at)
        strips = strips.replace(other=NONE, dst=totals.buffer[0], constant=bits(node.scale))
        self._writer.builder = self._writer.builder.then(sweep_of(variant, strips))
        return Placed.of_runs(total.dtype, totals, total.numberings)

    @_lowered.register
    def _index(self, node: kinds.Arg) -> Placed:
        job = index_job(self._problem, node, self._value(node.args[0]), self._places[node])
        return self._writer.add(with_tree, job, self._reducer.decide_index(self._writer.builder, job))

    @_lowered.register
    def _count(self, node: kinds.Count) -> Placed:
        (x,) = node.args
        sets = viewed(self._value(x), View.of(x.shape, node.axes), once=True)
        return self._writer.add(counted, sets, self._writer.team(sets.holders))

    @_lowered.register
    def _gather(self, node: kinds.Gather) -> Placed:
        key = frozenset(node.args), node.shape, node.axes, node in self._everywhere
        if key not in self._gathered:
            owns = {arg: self._value(arg) for arg in node.args}
            branch, self._gathered[key] = self._writer.builder.branch(), {}
            for arg, own in owns.items():
                branch, self._gathered[key][arg] = self._gather_one(branch, node, own)
            loads = [step for step in branch.steps if isinstance(step, ExchangeLoad)]
            self._writer.builder = self._writer.builder.then(
                ExchangeLoad.together(loads), buffers=branch.buffers
            )
        return self._gathered[key][node.args[0]]

    def _gather_one(self, builder: Builder, node: kinds.Gather, own: Placed) -> tuple[Builder, Tensor]:
        """Gathered tensors meet element by element, so all number their sets as the first one does."""
        own = own.renumbered(self._gather_numberings.setdefault((node.shape, node.axes), own.numberings))
        holders = own.runs.united()
        gathering = Gathering(holders, node in self._everywhere, self._writer.team(holders))
        if gathering.transfers > (most := self._problem.effort.transfers // MOST_TOGETHER):
            raise UnsuitedError(f"its exchange needs over {most:,} transfers for a statistic")
        return gathering.gathered(builder, own, View.of(node.shape, node.axes))

    # Two operands.

    def _paired(self, one: Placed, other: Placed) -> Sequence[Placed]:
        grain = common_grain(self._problem.target, one.dtype)
        if (
            isinstance(one, Tensor)
            and one.is_like(other)
            and not ((one.boxes.at - other.boxes.at) % grain).any()
        ):
            return one, other
        return self._paired_runs(one, other, grain)

    def _paired_runs(self, one: Placed, other: Placed, grain: int) -> Sequence[Placed]:
        self._writer.builder, one, other = paired(self._writer.builder, as_runs(one), as_runs(other), grain)
        return one, other

    def _is_needed(self, buffer: int, read_now: Node) -> bool:
        """Whether the buffer holds an input, or a value that will be read after this reading of a node."""
        live = (value for node, value in self._values.items() if self._unread[node] > int(node is read_now))
        return buffer < self._given_buffers or any(buffer in value.boxes.buffer for value in live)
