"""About what each node of a recipe takes on the fullest tile, found far more quickly than by lowering it.

Alignment is not looked at, and nodes share a pass if as many passes come before each. The
estimates only choose which recipes are counted.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, singledispatchmethod

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp, Kind, VertexOp
from ..builder.exchanges import ExchangeLoad
from ..builder.maps import common_grain, quickest_vertex
from ..builder.sweeps import Sweep, vertex_cycles
from ..kernels.costing import kernel_costs
from ..kernels.jobs import Jobs
from ..kernels.specs import NEVER, KernelSpec, NoVertexError
from ..nodes import kinds
from ..nodes.graph import in_order, is_broadcast
from ..nodes.kinds import Axes, Node, Reduce
from ..problem.reduction import Reduction
from ..support.memos import remembered
from ..support.tables import Ints, ints
from .broadcasts import rows_in_a_vertex
from .channels import channel_view
from .flow import reduction_levels
from .gathering import on_fullest_tile, spans_chips
from .indices.stage_graph import rough_cycles
from .placements import Placement
from .reducers import COSTS_LIKE
from .tensors import Tensor, View, viewed

_LEVELS = (1, 2, 3)  # of exchanges in one reduction
SHORT_VERTEX = 30
"""About the worker cycles of a vertex on a few elements."""


@dataclass(frozen=True)
class Estimate:
    """A node's own `cycles`, and the bytes that must be live on the fullest tile while it is computed.

    `shared` has the cycles of steps that all nodes which name the same step take together, such as the
    exchanges of the reductions of one level.
    """

    cycles: int = 0
    shared: dict[Hashable, int] = field(default_factory=dict)
    live_bytes: int = 0


@dataclass(frozen=True, eq=False)
class _Share:
    """How many elements the fullest tile has of a value, and the tensor that it lies like, if any."""

    elements: int
    tensor: Tensor | None = None


@dataclass(frozen=True)
class _Sets:
    """The sets of a value on the fullest tile."""

    count: int
    in_rows: bool
    """Whether they are rows of memory, and not columns."""
    planes: int
    tiles: int
    """The most tiles that hold one set."""
    by_channel: bool = False
    """Whether their numbers can be applied as a vector of channels."""


class Estimates:
    """The estimate of every node in the recipes of one placement. It may raise `UnsuitedError`."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._target = placement.problem.target
        self._levels = reduction_levels(placement.recipes)
        self._shares: dict[Node, _Share] = {}
        self._depths: dict[Node, int] = {}
        self._sets: dict[Hashable, _Sets] = {}
        self._gatherings: dict[Hashable, _Share] = {}
        self.of: dict[Node, Estimate] = {}
        for node in in_order(placement.recipes):
            self._shares[node] = self._share_of(node)
            self._depths[node] = self._depth_of(node)
            try:
                self.of[node] = replace(self._estimate(node), live_bytes=self._live_bytes(node))
            except NoVertexError:
                self.of[node] = Estimate(NEVER)

    @cached_property
    def least_start_cycles(self) -> int:
        """At most `start_cycles`, without listing a transfer."""
        given, moves = self._placement.given, self._placement.moves
        loads = [whole_sets.least_traffic(given[node], self._target) for node, whole_sets in moves.items()]
        if not any(load.received.any() for load in loads):
            return 0
        return sum(loads[1:], loads[0]).cycles(self._target) + self._after_the_exchange

    @cached_property
    def start_cycles(self) -> int:
        """The cycles of moving whole sets, and of bringing a result of the input's shape back."""
        tasks, lead = self._placement.start[0].tasks, self._placement.lead
        if not (loads := [task for task in tasks if isinstance(task, ExchangeLoad)]):
            return 0
        sweeps = [task.variant for task in tasks if isinstance(task, Sweep)]
        casts = sum(
            self._pass(Kind.CAST, None, lead, DType.FLOAT) for one in sweeps if one.src is not one.dst
        )
        return casts + ExchangeLoad.together(loads).traffic.cycles(self._target) + self._after_the_exchange

    @cached_property
    def _after_the_exchange(self) -> int:
        """The copies that put in its place what has moved, and the way back."""
        target, cycles = self._target, self._return_cycles
        for node, whole_sets in self._placement.moves.items():
            if whole_sets.least_copies:
                copy = quickest_vertex(target, Kind.CAST, None, node.dtype, node.dtype, 1)
                cycles += whole_sets.least_copies * int(vertex_cycles(copy, 1))
        return cycles

    @property
    def _return_cycles(self) -> int:
        """The exchange that brings each tile the elements of a result that it gave away as inputs."""
        placement, lead = self._placement, self._placement.lead
        if not any(destination.name == "input" for destination in placement.problem.destinations):
            return 0
        away = int(placement.moves[lead].leaving(placement.given[lead], self._target.total_tiles).max())
        return int(self._target.fabric.cycles(away * lead.dtype.size)) if away else 0

    @cached_property
    def result_bytes(self) -> int:
        """The bytes of the results that are as large as the leading input, on the fullest tile."""
        large = [result for result in self._placement.recipes if result.size == self._placement.lead.size]
        return sum(self._shares[result].elements * result.dtype.size for result in large)

    def _depth_of(self, node: Node) -> int:
        """The passes up to the one that computes the node."""
        before = [self._depths[arg] for arg in node.args]
        if isinstance(node, kinds.Either | kinds.Reshape):
            return min(before)
        return 0 if isinstance(node, kinds.Constant) else max(before, default=-1) + 1

    def _in_shared_pass(self, node: Node, cycles: int) -> Estimate:
        """Nodes of one pass pay once for its launch and for the start of a vertex on every worker."""
        start = min(cycles, int(self._target.pass_cycles(SHORT_VERTEX)))
        return Estimate(cycles - start, {("pass", self._depths[node]): start})

    # Where values lie.

    def _share_of(self, node: Node) -> _Share:
        match node:
            case kinds.Input():
                return _share_of_tensor(self._placement.outline[node])
            case kinds.Number():
                return _Share(0)
            case kinds.Blank():
                return _Share(ceil_div(node.size, len(self._placement.problem.tiles)))
            case Reduce(on_tiles=False) if not (sets := self._sets_of(node.args[0], node.axes)).in_rows:
                return _Share(ceil_div(sets.count, sets.tiles))  # as `finish_first` would have it
            case Reduce() | kinds.Arg() | kinds.Count():
                return _Share(self._sets_of(node.args[0], node.axes).count)
            case kinds.Gather():
                return self._gathered(node)
        return self._shares[node.args[0]]

    def _sets_of(self, x: Node, axes: Axes) -> _Sets:
        share, view = self._shares[x], View.of(x.shape, axes)
        if share.tensor is None:  # a statistic, which lies in runs
            count = ceil_div(share.elements, view.depth)
            tiles = min(ceil_div(view.depth, share.elements), self._target.total_tiles)
            return _Sets(count, view.sizes[-1] == 1, count, tiles)
        if (key := (share.tensor, view)) not in self._sets:
            self._sets[key] = _sets_of_tensor(share.tensor, view)
        return self._sets[key]

    def _gathered(self, node: kinds.Gather) -> _Share:
        own = next(one for one in reversed(in_order([node])) if isinstance(one, Reduce | kinds.Count))
        tensor, view = self._shares[own.args[0]].tensor, View.of(node.shape, node.axes)
        if tensor is None:
            sets = self._sets_of(own.args[0], node.axes)
            return _Share(sets.count * sets.tiles)
        if (key := (tensor, view)) not in self._gatherings:
            x = viewed(tensor, view)
            team = self._target.tiles if spans_chips(x.holders, self._target) else 1  # as `by_chip` has it
            boxes = on_fullest_tile(x.holders, team)
            gathered = Tensor(DType.FLOAT, boxes, view=view, first=boxes.at, gathered=True)
            self._sets[gathered, view] = replace(_sets_of_tensor(gathered, view), tiles=x.most_holders)
            self._gatherings[key] = _share_of_tensor(gathered)
        return self._gatherings[key]

    def _live_bytes(self, node: Node) -> int:
        if not isinstance(node, kinds.Map | kinds.Cast):
            return 0
        written = {node, *(arg for arg in node.args if not isinstance(_unwrapped(arg), kinds.Input))}
        return sum(self._shares[one].elements * one.dtype.size for one in written if one.size == node.size)

    # One method for each kind of node that costs anything.

    @singledispatchmethod
    def _estimate(self, node: Node) -> Estimate:
        return Estimate()

    @_estimate.register
    def _cast(self, node: kinds.Cast) -> Estimate:
        return self._in_shared_pass(node, self._pass(Kind.CAST, None, node.args[0], node.dtype))

    @_estimate.register
    def _update(self, node: kinds.Update) -> Estimate:
        return self._in_shared_pass(node, self._pass(Kind.BINARY, Op.ADD, node.args[0], node.dtype))

    @_estimate.register
    def _map(self, node: kinds.Map) -> Estimate:
        x, other = node.args[0], node.args[-1]
        if self._shares[x].tensor is None and (node.op is ElementOp.ABS or isinstance(other, kinds.Number)):
            # The tuning `constant_vectors` gives such a step on a statistic to the binary vertex.
            return self._in_shared_pass(node, self._pass(Kind.BINARY, Op.ADD, x, node.dtype))
        if len(node.args) == 1:
            return self._in_shared_pass(node, self._pass(Kind.UNARY, node.op, x, node.dtype))
        if not is_broadcast(node):
            kind = Kind.BROADCAST if isinstance(other, kinds.Number) else Kind.BINARY
            return self._in_shared_pass(node, self._pass(kind, node.op, x, node.dtype))
        sets = self._sets_of(x, kinds.broadcast_axes(node.shape, other.shape))
        kind = Kind.BROADCAST if sets.in_rows else Kind.BINARY
        cycles = self._pass(kind, node.op, x, node.dtype, self._vertices(x, sets))
        if sets.by_channel:
            cycles = min(cycles, self._pass(Kind.BINARY, node.op, x, node.dtype))
        if not sets.in_rows and (self._placement.problem.effort.tunings or self._placement.makes_columns):
            cycles = min(cycles, self._vector_pass(node.op, x, sets))
        if self._shares[other].tensor is None:
            return self._in_shared_pass(node, cycles)
        # The smaller operand comes from an input, and must first reach the tiles.
        moving = sets.count * other.dtype.size // self._target.exchange_bytes_per_cycle
        return Estimate(cycles + int(moving), {"delivery": self._target.sync_cycles})

    def _vertices(self, x: Node, sets: _Sets) -> int:
        """The vertices that apply a statistic: one for each plane, or for a few rows of narrow columns."""
        tensor = self._shares[x].tensor
        if tensor is None or sets.in_rows or not self._placement.makes_columns:
            return sets.planes
        rows = rows_in_a_vertex(tensor.boxes, common_grain(self._target, x.dtype))
        return max(sets.planes, int(np.bincount(tensor.boxes.tile, tensor.boxes.r // rows).max()))

    def _vector_pass(self, op: VertexOp, x: Node, sets: _Sets) -> int:
        """The passes that repeat the numbers of columns, and apply them with the `vector` vertex."""
        target = self._target
        for variant in target.vertex_table.variants(Kind.VECTOR, op, x.dtype, x.dtype):
            length = math.lcm(ceil_div(sets.count, sets.planes), variant.column)
            rows = self._shares[x].elements // (length * target.workers)
            if rows >= variant.min_rows * sets.planes and length <= variant.max_outputs:
                applying = sets.planes * vertex_cycles(variant, length, ceil_div(rows, sets.planes))
                return int(target.pass_cycles(SHORT_VERTEX) + target.pass_cycles(applying))
        return NEVER

    @_estimate.register
    def _gather(self, node: kinds.Gather) -> Estimate:
        sync = self._target.sync_cycles
        exchange = int(self._target.fabric.cycles(self._shares[node].elements * DType.FLOAT.size))
        return Estimate(exchange - sync, {"gather": sync})

    @_estimate.register
    def _reduce(self, node: Reduce) -> Estimate:
        target, x = self._target, node.args[0]
        sets = self._sets_of(x, node.axes)
        across = sets.tiles > 1 and not node.on_tiles
        rows = ceil_div(sum(self._shares[arg].elements for arg in node.args), sets.count)
        grain = common_grain(target, x.dtype)
        if sets.in_rows:
            job = Jobs.of(1, a=sets.count, r=rows, sa=round_up(rows, grain), sr=1)
        else:
            job = Jobs.of(1, r=rows, b=sets.count, sr=round_up(sets.count, grain))
        cycles = int(self._kernels(node, x.dtype, job, keep=target.workers if across else 1)[0])
        shared = {("launch", self._levels[node]): target.launch_cycles}
        if across:
            shared["tree", self._levels[node]] = self._tree(node, sets)
        return Estimate(max(cycles - target.launch_cycles, 0), dict(shared))

    @_estimate.register
    def _index(self, node: kinds.Arg) -> Estimate:
        (x,) = node.args
        sets = self._sets_of(x, node.axes)
        values = ceil_div(self._shares[x].elements, sets.count)
        return Estimate(rough_cycles(self._target, node, sets.count, values, sets.in_rows, sets.tiles))

    def _tree(self, node: Reduce, sets: _Sets) -> int:
        """The exchanges and the kernels that merge the partials of several tiles."""
        merge = replace(node, op=node.op.later, dtype=DType.FLOAT)
        numbers = ceil_div(sets.count, sets.tiles)
        levels = ints([count for count in _LEVELS if sets.tiles >= 2**count])
        fan_in = ints(np.ceil(sets.tiles ** (1 / levels)))
        exchange = self._target.fabric.cycles(fan_in * numbers * DType.FLOAT.size)
        merging = self._kernels(merge, DType.FLOAT, Jobs.of(len(levels), r=fan_in, sr=1))
        return int((levels * (exchange + merging)).min())

    def _kernels(self, node: Reduce, src: DType, jobs: Jobs, keep: int = 1) -> Ints:
        op = COSTS_LIKE.get(node.op, node.op)
        reduction = Reduction((2,), (0,), op, src, DType.FLOAT if op.scales else src)
        spec = KernelSpec.first(reduction, self._target, src, scatter=True)
        return _kernel_cycles(spec, jobs, keep)

    def _pass(self, kind: Kind, op: VertexOp | None, x: Node, dtype: DType, rows: int = 1) -> int:
        """A pass of one vertex over the tile's share of `x`, which is so many rows."""
        target, size = self._target, self._shares[x].elements
        variant = quickest_vertex(target, kind, op, x.dtype, dtype, size)
        rows = ceil_div(rows, target.workers)
        length = ceil_div(size, target.workers * rows)
        if kind is Kind.BROADCAST:
            return int(target.pass_cycles(vertex_cycles(variant, length, rows)))
        return int(target.pass_cycles(rows * vertex_cycles(variant, length)))


def _job_cycles(spec: KernelSpec, jobs: Jobs, keep: int) -> Ints:
    return kernel_costs(spec, jobs, (keep,))[0].cycles


_kernel_cycles = remembered(_job_cycles, most=1024)


def _unwrapped(node: Node) -> Node:
    while isinstance(node, kinds.Reshape):
        node = node.args[0]
    return node


def _share_of_tensor(tensor: Tensor) -> _Share:
    return _Share(tensor.most_elements, tensor)


def _sets_of_tensor(tensor: Tensor, view: View) -> _Sets:
    x = viewed(tensor, view)
    boxes, holders = x.boxes, x.holders
    sizes = boxes.width * boxes.depth
    fullest = np.bincount(boxes.tile, sizes).argmax()
    return _Sets(
        count=int(holders.size[holders.tile == fullest].sum()),
        in_rows=x.lies_in_rows,
        planes=int(np.bincount(boxes.tile, boxes.p * boxes.q * boxes.a).max()),
        tiles=x.most_holders if x.splits_sets else 1,
        by_channel=channel_view(x) is not None,
    )
