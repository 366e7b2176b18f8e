"""Lowers the nodes of a recipe to tasks on a builder. Each node becomes a placed value."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import singledispatchmethod

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import Kind, VertexOp
from ..builder.aligning import copied, paired
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad
from ..builder.maps import bits, common_grain, mapped, quickest_vertex, spans, sweep_of
from ..builder.moves import deliver
from ..builder.packing import packed, sealed
from ..builder.placed import Placed
from ..builder.row_vectors import row_vectors
from ..builder.sweeps import NONE, Sweep
from ..layout.problem import Destination, Problem, evenly
from ..layout.ranges import Numberings, Ranges
from ..lowering.decisions import Decisions
from ..lowering.unsuited import UnsuitedError
from ..nodes import kinds
from ..nodes.graph import in_order, is_broadcast, reader_counts
from ..nodes.kinds import Node, Reduce
from . import reductions
from .broadcasts import applied, askew, realigned, scatters_in_half, vector_variant
from .channels import channel_view, for_each_channel
from .decisions import Choices
from .flow import before_reductions, reduction_levels, returns_to_sets, wanted_places
from .gathering import Gathering, counted, spans_chips
from .indices.lowering import index_job, with_tree
from .reducers import COSTS_LIKE, Lowering, Reducer
from .reductions import ANYWHERE, CONSUMERS, Lowered
from .slots import PADDING_AFTER, can_reduce_slots, whole_slots, with_padding_filled, without_padding
from .supersets import applied_to_supersets, widening_choice
from .tensors import Tensor, View, as_runs, end_to_end, viewed

_MOST_TOGETHER = 3  # reductions that divide a tile's workers; with fewer than two each, little is gained


class Evaluation:
    """The lowering of one recipe, from the values of its inputs.

    `met` has the `Choices` that mattered, and `futile` those that could only add work.
    """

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
        self.builder = builder
        self.met: set[str] = set()
        self.futile: set[str] = set()
        self._problem = problem
        self._results = results
        self._choices = choices
        self._reducer = reducer
        self._given_buffers = len(builder.buffers)
        self._scalars: dict[Node, Placed] = {}
        self._values = dict(inputs)
        self._unread = reader_counts(results)
        self._places = wanted_places(results, destinations)
        self._everywhere = returns_to_sets(results)
        self._before_reductions = before_reductions(results)
        self._broadcast_again = {node.args[0] for node in self._unread if is_broadcast(node)}
        self._has_gathers = any(isinstance(node, kinds.Gather) for node in self._unread)
        self._filled: dict[Tensor, Op] = {}
        self._heads_aligned: dict[Hashable, Tensor] = {}
        self._spread: dict[Hashable, Placed] = {}
        self._gathered: dict[Hashable, dict[Node, Tensor]] = {}
        self._gather_numberings: dict[Hashable, Numberings] = {}

    def run(self) -> list[Placed]:
        """Adds all steps to `builder`, and returns the results."""
        by_level: dict[int, list[Node]] = defaultdict(list)
        for node, level in reduction_levels(self._results).items():
            by_level[level].append(node)
        for _, nodes in sorted(by_level.items()):
            self._reduce_all([node for node in nodes if isinstance(node, Reduce)])
            for node in nodes:
                # A cast waits until it is read, since a statistic may travel before it or after.
                if node in self._results or not isinstance(node, kinds.Cast | kinds.Number):
                    self._value(node)
        return [self._value(result) for result in self._results]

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
        if self._choices.one_by_one or (self._choices.results_in_turn and node in self._results):
            self.builder = sealed(self.builder)

    def _chosen(self, name: str) -> bool:
        self.met.add(name)
        return bool(getattr(self._choices, name))

    def _map(
        self, kind: Kind, op: VertexOp | None, operands: Sequence[Placed], dtype: DType, constant: float = 0
    ) -> Placed:
        self.builder, value = mapped(self.builder, kind, op, operands, dtype, constant)
        return value

    def _cast_to(self, value: Placed, dtype: DType) -> Placed:
        return value if value.dtype is dtype else self._map(Kind.CAST, None, [value], dtype)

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
            return self._cast_to(value, node.dtype)
        return self._map(Kind.STRIDED, Op.ADD, [value], node.dtype, node.scale)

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
        filled = self._map(Kind.FILL, Op.MUL if node.value == 1 else Op.ADD, [like], node.dtype)
        if node.value in (0, 1):
            return filled
        return self._map(Kind.BROADCAST, Op.ADD, [filled], node.dtype, node.value)

    @_lowered.register
    def _element_wise(self, node: kinds.Map) -> Placed:
        x, other = self._value(node.args[0]), node.args[-1]
        if len(node.args) == 1 and isinstance(x, Tensor) and x.slots:
            return self._in_slots(x, node.op, self._map(Kind.UNARY, node.op, [whole_slots(x)], node.dtype))
        if len(node.args) == 1:
            return self._map(Kind.UNARY, node.op, [x], node.dtype)
        if isinstance(other, kinds.Number):
            value = self._map(Kind.BROADCAST, node.op, [x], node.dtype, other.value)
        elif is_broadcast(node):
            value = self._broadcast(node, viewed(x, _view_for(node, other)))
        else:
            return self._map(Kind.BINARY, node.op, self._paired(x, self._value(other)), node.dtype)
        self._try_row_vectors()
        return value

    def _try_row_vectors(self) -> None:
        """Lets the `vector` vertex take over from the broadcast that was added last."""
        *earlier, last = self.builder.tasks
        way = row_vectors(self.builder.target, last) if isinstance(last, Sweep) else None
        if way and self._chosen("row_vectors"):
            self.builder = way.added(replace(self.builder, tasks=tuple(earlier)))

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
            self.builder, totals = copied(self.builder, totals, total.dtype, at)
        strips = strips.replace(other=NONE, dst=totals.buffer[0], constant=bits(node.scale))
        self.builder = self.builder.then(sweep_of(variant, strips))
        return Placed.of_runs(total.dtype, totals, total.numberings)

    @_lowered.register
    def _index(self, node: kinds.Arg) -> Placed:
        job = index_job(self._problem, node, self._value(node.args[0]), self._places[node])
        self.builder, indices = with_tree(self.builder, job, self._reducer.decide_index(self.builder, job))
        return indices

    @_lowered.register
    def _count(self, node: kinds.Count) -> Placed:
        (x,) = node.args
        sets = viewed(self._value(x), View.of(x.shape, node.axes), once=True)
        self.builder, counts = counted(self.builder, sets, self._team(sets.holders))
        return counts

    @_lowered.register
    def _gather(self, node: kinds.Gather) -> Placed:
        key = frozenset(node.args), node.shape, node.axes, node in self._everywhere
        if key not in self._gathered:
            owns = {arg: self._value(arg) for arg in node.args}
            branch, self._gathered[key] = self.builder.branch(), {}
            for arg, own in owns.items():
                branch, self._gathered[key][arg] = self._gather_one(branch, node, own)
            loads = [step for step in branch.steps if isinstance(step, ExchangeLoad)]
            self.builder = self.builder.then(ExchangeLoad.together(loads), buffers=branch.buffers)
        return self._gathered[key][node.args[0]]

    def _gather_one(self, builder: Builder, node: kinds.Gather, own: Placed) -> tuple[Builder, Tensor]:
        """Gathered tensors meet element by element, so all number their sets as the first one does."""
        own = own.renumbered(self._gather_numberings.setdefault((node.shape, node.axes), own.numberings))
        holders = own.runs.united()
        gathering = Gathering(holders, node in self._everywhere, self._team(holders))
        if gathering.transfers > (most := self._problem.effort.transfers // _MOST_TOGETHER):
            raise UnsuitedError(f"its exchange needs over {most:,} transfers for a statistic")
        return gathering.gathered(builder, own, View.of(node.shape, node.axes))

    def _team(self, holders: Ranges) -> int:
        """The tiles that find their own statistics together: one, or all of a chip."""
        target = self._problem.target
        by_chip = self._has_gathers and spans_chips(holders, target) and self._chosen("by_chip")
        return target.tiles if by_chip else 1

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
        self.builder, one, other = paired(self.builder, as_runs(one), as_runs(other), grain)
        return one, other

    def _is_needed(self, buffer: int, read_now: Node) -> bool:
        """Whether the buffer holds an input, or a value that will be read after this reading of a node."""
        live = (value for node, value in self._values.items() if self._unread[node] > int(node is read_now))
        return buffer < self._given_buffers or any(buffer in value.boxes.buffer for value in live)

    def _broadcast(self, node: kinds.Map, x: Tensor) -> Placed:
        op, statistic, sets = node.op, node.args[-1], x.view
        if (channels := channel_view(x)) and self._chosen("channel_vector"):
            x = viewed(x, channels)
        key = statistic, x.view, x.numberings, x.holders.data.tobytes()
        if key not in self._spread:
            self._spread[key] = self._spread_over(x, statistic, sets)
        if x.slots:
            self.builder, result = applied(self.builder, op, whole_slots(x), self._spread[key], False, False)
            return self._in_slots(x, op, result)
        if askew(self._problem.target, x, pad_rows=True).any():
            self.met.add("pad_rows")
        choice = widening_choice(self._problem.target, x)
        to_slots = choice == "aligned_supersets" and self._goes_to_slots(node, x)
        if to_slots or (choice and self._chosen(choice)):
            self.builder, result = applied_to_supersets(self.builder, op, x, self._spread[key], to_slots)
            return result
        by_vector = bool(vector_variant(self._problem.target, op, x)) and self._chosen("vector_vertex")
        self.builder, result = applied(
            self.builder, op, x, self._spread[key], self._choices.pad_rows, by_vector
        )
        return result

    def _in_slots(self, x: Tensor, op: VertexOp, result: Placed) -> Tensor:
        """What `op` has made of the elements of `x`, by running over its whole slots."""
        elements = without_padding(x, result)
        if identity := PADDING_AFTER.get((op, self._filled.get(x))):
            self._filled[elements] = identity
        return elements

    def _goes_to_slots(self, node: Node, x: Tensor) -> bool:
        """Whether a broadcast over rows that are not aligned leaves them in slots, for the steps after it."""
        if node in self._before_reductions:
            return can_reduce_slots(x) and self._chosen("reduce_slots")
        return node in self._broadcast_again and self._chosen("aligned_supersets")

    def _spread_over(self, x: Tensor, statistic: Node, sets: View) -> Placed:
        """The statistic of these `sets` on every tile that needs it for `x`, which may show their channels.

        If it must travel and is a cast, it does so in half, unless halves would leave gaps in their words.
        """
        earlier = self._scalars.get(statistic)  # as a factor that scales many tensors
        if earlier and earlier.numberings == x.numberings and not len(x.holders.without(earlier.runs)):
            return earlier
        source = statistic
        if isinstance(statistic, kinds.Cast) and statistic.scale == 1 and statistic not in self._values:
            source = statistic.args[0]
        value = as_runs(self._value(source))
        if x.view != sets:
            self.builder, value = for_each_channel(self.builder, value, sets)
        value = value.renumbered(x.numberings)
        travels = len(x.holders.without(value.runs)) > 0
        in_half = not (value.runs.size % 2).any()
        if source is not statistic and (not travels or in_half == (statistic.dtype is DType.HALF)):
            if x.view != sets:
                value = self._cast_to(value, statistic.dtype)
            else:
                value = as_runs(self._value(statistic)).renumbered(x.numberings)
        if travels and statistic.dtype is DType.HALF and scatters_in_half(value.runs, x):
            value = self._cast_to(value, DType.FLOAT)
            self.futile.add("finish_twice")
        if travels:
            self.builder, arrived = deliver(self.builder, value, x.holders, self._spreading(statistic))
            value = Placed.of_runs(value.dtype, arrived, x.numberings)
        value = self._cast_to(value, statistic.dtype)
        if x.holders.hi.max() == statistic.size == 1:
            self._scalars.setdefault(statistic, value)
        return value

    def _spreading(self, value: Node) -> str:
        """What the exchange that spreads a value is called. A gain comes from inputs, with no reduction."""
        for node in in_order([value]):
            computed_earlier = isinstance(node, kinds.Input) and node not in self._problem.graph.inputs
            if computed_earlier or isinstance(node, Reduce | kinds.Arg):
                return "multicast the statistics"
        return "multicast an operand"

    # Reductions.

    def _reduce_all(self, nodes: Sequence[Reduce]) -> None:
        """Lowers reductions of which none needs another. Those that cost alike run together."""
        tensors = {node: self._sets_of(node) for node in nodes}
        alike: dict[Hashable, list[Reduce]] = defaultdict(list)
        for node, x in tensors.items():
            twins = [replace(node, dtype=dtype) for dtype in (DType.FLOAT, DType.HALF)]
            if all(twin in tensors for twin in twins) and x.splits_sets:
                alike[twins[0]].append(node)
            else:
                boxes = x.view, x.dtype, x.layout is None, x.boxes.replace(buffer=0).data.tobytes()
                place = node.on_tiles or not x.splits_sets or self._places[node]
                alike[boxes, COSTS_LIKE.get(node.op, node.op), place].append(node)
        for key, group in alike.items():
            # All follow the plan of the last, so that is the one that leaves the least freedom.
            group.sort(key=lambda node: (node.op in COSTS_LIKE, node.dtype is DType.HALF))
            twice = isinstance(key, Reduce)
            size = 1 if len(group) > 1 and not twice and self._chosen("reduce_apart") else _MOST_TOGETHER
            for first in range(0, len(group), size):
                self._reduce({node: tensors[node] for node in group[first : first + size]}, twice)

    def _sets_of(self, node: Reduce) -> Tensor:
        if len(node.args) > 1:
            return end_to_end([self._value(arg) for arg in node.args])
        (x,) = node.args
        sets = viewed(self._value(x), View.of(x.shape, node.axes), once=True)
        if sets.slots and self._identity_in(sets, node.op.later) is node.op.later:
            return whole_slots(sets)
        grain = common_grain(self._problem.target, x.dtype)
        if (cut := sets.with_heads_apart(grain)) is sets or not self._chosen("heads_apart"):
            return sets
        if (key := (x, sets.view)) not in self._heads_aligned:
            heads = (cut.boxes.at % grain != 0) & (cut.boxes.width == cut.boxes.a) & (cut.boxes.q == 1)
            self.builder, self._heads_aligned[key] = realigned(self.builder, cut, heads, pad_rows=False)
        return self._heads_aligned[key]

    def _identity_in(self, x: Tensor, op: Op) -> Op:
        """The operation whose identity pads the slots of `x`: that of the first reduction that asks."""
        if x not in self._filled:
            self._filled[x] = op
            self.builder = with_padding_filled(self.builder, x, op)
        return self._filled[x]

    def _reduce(self, group: Mapping[Reduce, Tensor], twice: bool) -> None:
        node, x = next(iter(group.items()))
        if node.on_tiles and not x.gathered and self._team(x.holders) > 1:
            values = self._on_each_chip(group)
        elif node.on_tiles or not x.splits_sets:
            values = self._on_each_tile(group)
        else:
            how = reductions.finished_twice if twice else reductions.side_by_side
            values = self._across_tiles(group, how, self._places[node])
        for node, value in zip(group, values, strict=True):
            self._record(node, self._cast_to(value, node.dtype))

    def _on_each_tile(self, group: Mapping[Reduce, Tensor]) -> list[Placed]:
        lean = self._chosen("lean")
        posed = [
            reductions.on_each_tile(self._problem, node, x, len(group), lean) for node, x in group.items()
        ]
        _, decisions, to_sets = posed[0]
        problems = [problem for problem, _, _ in posed]
        branch, results = self._reducer.lowered(reductions.side_by_side, self.builder, problems, decisions)
        self.builder = reductions.joined(self.builder, branch)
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
            return self._reducer.lowered(how, self.builder, priced, decisions)

        def values(results: Sequence[Ranges]) -> list[Placed]:
            every = zip(nodes, results, tensors, strict=True)
            return [Placed.of_runs(node.dtype, runs, x.numberings) for node, runs, x in every]

        branch, results = self._reducer.decide(problems()[-1], self._exchanges, lower)
        decisions = self._reducer.decided[-1]
        workers = self._problem.target.workers
        if destination is CONSUMERS and reductions.too_scattered(tensors[0], values(results)[0], workers):
            nodes = [replace(node, dtype=DType.FLOAT) for node in nodes]
            branch, results = lower(decisions)
        if reductions.closes(branch) and not nodes[0].on_tiles and self._chosen("finish_first"):
            destination = ANYWHERE
            branch, results = lower(decisions)
        self.builder = reductions.joined(self.builder, branch)
        return values(results)

    def _exchanges(self) -> int:
        return sum(isinstance(step, ExchangeLoad) for step in packed(self.builder).steps)


def _view_for(whole: Node, part: Node) -> View:
    """The view of a value in which each set has one number of the `part` that is broadcast over it."""
    return View.of(whole.shape, kinds.broadcast_axes(whole.shape, part.shape))
