"""Lowers broadcasts: brings a statistic to the tiles that hold its sets, and applies it there."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from ...vertices.dtypes import DType
from ..builder.moves import deliver
from ..builder.placed import Placed
from ..layout.problem import Problem
from ..nodes import kinds
from ..nodes.graph import in_order, is_broadcast
from ..nodes.kinds import Node, Reduce
from .broadcasts import applied, askew, scatters_in_half, vector_variant
from .channels import channel_view, for_each_channel
from .flow import before_reductions
from .slots import can_reduce_slots, whole_slots
from .supersets import applied_to_supersets, widening_choice
from .tensors import Tensor, View, as_runs, viewed
from .writer import Writer


class Spreading:
    """The broadcasts of one recipe. `values` has the nodes that are lowered so far."""

    def __init__(
        self,
        problem: Problem,
        results: Sequence[Node],
        writer: Writer,
        values: Mapping[Node, Placed],
    ) -> None:
        self._problem = problem
        self._writer = writer
        self._values = values
        self._before_reductions = before_reductions(results)
        self._broadcast_again = {node.args[0] for node in in_order(results) if is_broadcast(node)}
        self._scalars: dict[Node, Placed] = {}
        self._spread: dict[Hashable, Placed] = {}

    def broadcast(self, node: kinds.Map, first: Placed, value_of: Callable[[Node], Placed]) -> Placed:
        """Adds the steps of a node whose second operand is broadcast over the `first`.

        `value_of` lowers that operand, or what it is a cast of.
        """
        x = viewed(first, _view_for(node, node.args[-1]))
        op, statistic, sets = node.op, node.args[-1], x.view
        if (channels := channel_view(x)) and self._writer.chosen("channel_vector"):
            x = viewed(x, channels)
        key = statistic, x.view, x.numberings, x.holders.data.tobytes()
        if key not in self._spread:
            self._spread[key] = self._spread_over(x, statistic, sets, value_of)
        if x.slots:
            result = self._writer.add(applied, op, whole_slots(x), self._spread[key], False, False)
            return self._writer.in_slots(x, op, result)
        if askew(self._problem.target, x, pad_rows=True).any():
            self._writer.met.add("pad_rows")
        choice = widening_choice(self._problem.target, x)
        to_slots = choice == "aligned_supersets" and self._goes_to_slots(node, x)
        if to_slots or (choice and self._writer.chosen(choice)):
            return self._writer.add(applied_to_supersets, op, x, self._spread[key], to_slots)
        by_vector = bool(vector_variant(self._problem.target, op, x)) and self._writer.chosen("vector_vertex")
        return self._writer.add(applied, op, x, self._spread[key], self._writer.choices.pad_rows, by_vector)

    def _goes_to_slots(self, node: Node, x: Tensor) -> bool:
        """Whether a broadcast over rows that are not aligned leaves them in slots, for the steps after it."""
        if node in self._before_reductions:
            return can_reduce_slots(x) and self._writer.chosen("reduce_slots")
        return node in self._broadcast_again and self._writer.chosen("aligned_supersets")

    def _spread_over(
        self, x: Tensor, statistic: Node, sets: View, value_of: Callable[[Node], Placed]
    ) -> Placed:
        """The statistic of these `sets` on every tile that needs it for `x`, which may show their channels.

        If it must travel and is a cast, it does so in half, unless halves would leave gaps in their words.
        """
        earlier = self._scalars.get(statistic)  # as a factor that scales many tensors
        if earlier and earlier.numberings == x.numberings and not len(x.holders.without(earlier.runs)):
            return earlier
        source = statistic
        if isinstance(statistic, kinds.Cast) and statistic.scale == 1 and statistic not in self._values:
            source = statistic.args[0]
        value = as_runs(value_of(source))
        if x.view != sets:
            value = self._writer.add(for_each_channel, value, sets)
        value = value.renumbered(x.numberings)
        travels = len(x.holders.without(value.runs)) > 0
        in_half = not (value.runs.size % 2).any()
        if source is not statistic and (not travels or in_half == (statistic.dtype is DType.HALF)):
            if x.view != sets:
                value = self._writer.cast_to(value, statistic.dtype)
            else:
                value = as_runs(value_of(statistic)).renumbered(x.numberings)
        if travels and statistic.dtype is DType.HALF and scatters_in_half(value.runs, x):
            value = self._writer.cast_to(value, DType.FLOAT)
            self._writer.futile.add("finish_twice")
        if travels:
            arrived = self._writer.add(deliver, value, x.holders, self._action(statistic))
            value = Placed.of_runs(value.dtype, arrived, x.numberings)
        value = self._writer.cast_to(value, statistic.dtype)
        if x.holders.hi.max() == statistic.size == 1:
            self._scalars.setdefault(statistic, value)
        return value

    def _action(self, value: Node) -> str:
        """What the exchange that spreads a value is called. A gain comes from inputs, with no reduction."""
        for node in in_order([value]):
            computed_earlier = isinstance(node, kinds.Input) and node not in self._problem.graph.inputs
            if computed_earlier or isinstance(node, Reduce | kinds.Arg):
                return "multicast the statistics"
        return "multicast an operand"


def _view_for(whole: Node, part: Node) -> View:
    """The view of a value in which each set has one number of the `part` that is broadcast over it."""
    return View.of(whole.shape, kinds.broadcast_axes(whole.shape, part.shape))
