"""Runs the steps on a recipe's large tensors piece by piece, so that a temporary holds only one piece.

Sets may be split in any way. Each level of reductions takes one sweep over the pieces, in which a tile keeps
its own partials, and then one reduction across tiles. A last sweep makes the large results:

    softmax   the set's maximum, from the whole input
              piece 0: exp, sum   piece 1: exp, sum   ...   the set's sum
              piece 0: multiply   piece 1: multiply   ...

A sweep computes again what it needs of an earlier one. Only values that the last sweep turns into results are
kept, if they are no larger than those, since each of their pieces dies as a piece of a result appears.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ..builder.builder import Builder
from ..builder.maps import common_grain
from ..builder.packing import sealed
from ..builder.placed import Placed
from ..layout.problem import Destination
from ..layout.ranges import Ranges
from ..lowering.unsuited import UnsuitedError
from ..nodes.graph import in_order, with_args
from ..nodes.kinds import Arg, Count, Gather, Input, Node, Reduce
from ..support.intervals import cut_at
from ..support.tables import offsets, total
from .flow import reduction_levels, wanted_places
from .reductions import ANYWHERE
from .tensors import Tensor, View, as_runs, viewed

_SPARE = 256  # partials on a tile that a merge must free, to be worth its pass

Values = dict[Node, Placed]
Evaluate = Callable[[Builder, Sequence[Node], Sequence[Destination], Values], tuple[Builder, Values]]
"""Lowers nodes, given the values of their inputs, and returns where they and the nodes before them lie."""


def large_nodes(results: Sequence[Node], size: int) -> list[Node]:
    """The inputs of this size, and what is computed from them element by element.

    Raises `UnsuitedError` if some step needs the whole of one.
    """
    large: dict[Node, None] = {}
    for node in in_order(results):
        reads_large = any(arg in large for arg in node.args)
        if isinstance(node, Reduce) and not node.on_tiles and len(node.args) == 1:
            continue
        if isinstance(node, Gather) or (
            reads_large and (isinstance(node, Reduce | Arg | Count) or node.size > size)
        ):
            raise UnsuitedError("its steps cannot run in pieces")
        if reads_large or (isinstance(node, Input) and node.size == size):
            large[node] = None
    return list(large)


def in_pieces(
    evaluate: Evaluate,
    builder: Builder,
    results: Sequence[Node],
    destinations: Sequence[Destination],
    inputs: Mapping[Node, Tensor],
    lead: Node,
    count: int,
) -> tuple[Builder, list[Placed], list[tuple[Node, Placed]]]:
    """Adds the steps of the recipe in so many pieces. Returns its results as runs, and all nodes' places."""
    if inputs[lead].has_halo:  # the partials of the tiles that share a set would count it once for each
        raise UnsuitedError("its steps cannot run in pieces after a halo")
    large = set(large_nodes(results, lead.size))
    places = wanted_places(results, destinations)
    run = _Run(evaluate, builder, places, large, {node: x for node, x in inputs.items() if node not in large})
    pieces = _pieces_of(
        builder, {node: x for node, x in inputs.items() if node in large}, inputs[lead], count
    )

    levels = reduction_levels(results)
    sums = [node for node in levels if isinstance(node, Reduce) and node.args[0] in large]
    large_results = list(dict.fromkeys(result for result in results if result in large))
    kept = _worth_keeping(large_results, sums, large)
    for level in sorted({levels[node] for node in sums}):
        ready = [node for node in sums if levels[node] == level]
        run.learn([node for node in ready if isinstance(node.args[0], Input)], inputs)
        if computed := [node for node in ready if node not in run.known]:
            run.reduce(computed, pieces, kept)

    run.learn([result for result in results if result not in large])
    run.learn(run.statistics_for(large_results))
    parts = [run.on_piece(large_results, piece) for piece in pieces] if large_results else []
    values = dict(run.known)
    for result, own in zip(large_results, zip(*parts, strict=True), strict=True):
        first = as_runs(own[0])
        runs = Ranges.concat(as_runs(part).renumbered(first.numberings).runs for part in own)
        values[result] = Placed.of_runs(result.dtype, runs, first.numberings)
    return run.builder, [as_runs(values[result]) for result in results], [*run.placed, *run.known.items()]


class _Run:
    """The builder so far, and the values that are `known` whole, and all that have been `placed`."""

    def __init__(
        self,
        evaluate: Evaluate,
        builder: Builder,
        places: Mapping[Node, Destination],
        large: set[Node],
        known: Values,
    ) -> None:
        self.builder = builder
        self.known = known
        self.placed: list[tuple[Node, Placed]] = []
        self._evaluate = evaluate
        self._places = places
        self._large = large

    def statistics_for(self, nodes: Iterable[Node]) -> list[Node]:
        """The small values that the steps on large tensors read, on the way to these nodes."""
        below = in_order(nodes, lambda node: node.args if node in self._large else ())
        return [node for node in below if node not in self._large and node.args]

    def learn(self, nodes: Sequence[Node], inputs: Mapping[Node, Placed] | None = None) -> None:
        """Computes small nodes, from what is known and from whole `inputs`."""
        new = [node for node in dict.fromkeys(nodes) if node not in self.known]
        values = self._lowered(new, [self._places[node] for node in new], {**self.known, **(inputs or {})})
        self.known |= zip(new, values, strict=True)

    def on_piece(self, nodes: Sequence[Node], piece: Values) -> list[Placed]:
        """Computes nodes for one piece."""
        return self._lowered(nodes, [ANYWHERE] * len(nodes), self.known | piece)

    def reduce(self, sums: Sequence[Reduce], pieces: Sequence[Values], kept: set[Node]) -> None:
        """Computes reductions of large tensors, and adds to each piece those values that are `kept`."""
        tensors = [node.args[0] for node in sums]
        self.learn(self.statistics_for(tensors))
        keeping = [node for node in in_order(tensors) if node in kept and node not in pieces[0]]
        own = [replace(node, dtype=_partial_type(node), on_tiles=True) for node in sums]
        partials: list[list[Placed]] = [[] for _ in sums]
        for piece in pieces:
            values = self.on_piece([*own, *keeping], piece)
            piece.update(zip(keeping, values[len(own) :], strict=True))
            for so_far, value in zip(partials, values, strict=False):
                so_far.append(value.renumbered(()))
            if any(_mostly_overlap(so_far) for so_far in partials):
                partials = [[value] for value in self._merged(sums, partials, on_tiles=True)]
        if any(len(so_far) > 1 for so_far in partials):
            partials = [[value] for value in self._merged(sums, partials, on_tiles=True)]
        self.known |= zip(sums, self._merged(sums, partials, on_tiles=False), strict=True)

    def _merged(
        self, sums: Sequence[Reduce], partials: Sequence[Sequence[Placed]], on_tiles: bool
    ) -> list[Placed]:
        given: Values = {}
        merges: list[Node] = []
        for number, (node, values) in enumerate(zip(sums, partials, strict=True)):
            stack = _stacked(values, node.size)
            rows = Input(f"partials {number}", (stack.view.depth, node.size), stack.dtype)
            given[rows] = stack
            dtype = stack.dtype if on_tiles else node.dtype
            merges.append(Reduce(node.op.later, (rows,), (0,), dtype, on_tiles=on_tiles))
        return self._lowered(merges, [self._places[node] for node in sums], given)

    def _lowered(self, nodes: Sequence[Node], places: Sequence[Destination], given: Values) -> list[Placed]:
        """Lowers the nodes as a recipe of their own, whose inputs are the `given` values."""
        new: dict[Node, Node] = {}
        inputs: Values = {}
        for node in in_order(nodes, lambda node: () if node in given else node.args):
            if node in given:
                new[node] = Input(f"given {len(inputs)}", node.shape, node.dtype)
                inputs[new[node]] = given[node]
            else:
                new[node] = with_args(node, (new[arg] for arg in node.args))
        builder, values = self._evaluate(self.builder, [new[node] for node in nodes], places, inputs)
        self.builder = sealed(builder)
        self.placed += [(node, values[stand_in]) for node, stand_in in new.items() if stand_in in values]
        return [values[new[node]] for node in nodes]


def _partial_type(node: Reduce) -> DType:
    return node.args[0].dtype if node.op in (Op.MAX, Op.MIN) else DType.FLOAT


def _worth_keeping(results: Sequence[Node], sums: Sequence[Reduce], large: set[Node]) -> set[Node]:
    """The values that the sweeps for the sums compute and the last sweep starts from, if there is room."""

    def large_args(node: Node) -> list[Node]:
        return [arg for arg in node.args if arg in large]

    earlier = set(in_order((node.args[0] for node in sums), large_args))
    last = in_order(results, lambda node: [] if node in earlier else large_args(node))
    kept = {node for node in last if node in earlier and not isinstance(node, Input)}
    fits = sum(node.dtype.size for node in kept) <= sum(result.dtype.size for result in results)
    return kept if fits else set()


def _mostly_overlap(partials: Sequence[Placed]) -> bool:
    """Whether merging a tile's partials now would free much memory."""
    runs = Ranges.concat(value.runs for value in partials)
    united = runs.united()
    return bool(
        np.bincount(runs.tile, runs.size).max() > np.bincount(united.tile, united.size).max() + _SPARE
    )


def _stacked(partials: Sequence[Placed], sets: int) -> Tensor:
    """The partials as a tensor in which each has a row of its own."""
    runs = Ranges.concat(value.runs for value in partials)
    runs = runs.narrowed(*cut_at(runs.lo, runs.hi, np.union1d(runs.lo, runs.hi)))
    runs = runs[np.lexsort((runs.at, runs.buffer, runs.tile))]
    row = offsets(runs.lo, np.ones(len(runs), np.int64))
    boxes = Placed.of_runs(partials[0].dtype, runs).boxes.replace(row=row)
    view = View.of((max(int(row.max()) + 1, 2), sets), (0,))
    return Tensor(partials[0].dtype, boxes, view=view, first=row * sets + runs.lo, gathered=True)


def _pieces_of(builder: Builder, inputs: Mapping[Node, Tensor], lead: Tensor, count: int) -> list[Values]:
    """Each piece's share of the large inputs: a stretch of every tile's memory, as `lead` lies.

    A piece ends at an aligned place, and at the end of a plane or a row unless those are long.
    """
    whole = as_runs(lead)
    runs = whole.runs[np.lexsort((whole.runs.at, whole.runs.buffer, whole.runs.tile))]
    held = total(runs.tile, runs.size, int(runs.tile.max()) + 1)[runs.tile]
    before = offsets(runs.tile, runs.size)
    *_, rows, columns = lead.view.sizes
    grain = common_grain(builder.target, DType.HALF)
    steps = [np.lcm(length, grain) for length in (rows * columns, columns)]
    step = next((int(step) for step in steps if 4 * step * count <= held.max()), grain)
    edges = [
        np.clip(round_up(held * edge // count - before, step), 0, runs.size) for edge in range(count + 1)
    ]

    pieces = []
    for lo, hi in itertools.pairwise(edges):
        some = np.flatnonzero(hi > lo)
        share = runs.narrowed(some, (runs.lo + lo)[some], (runs.lo + hi)[some])
        if len(share):
            pieces.append(
                {
                    node: _part(x, Placed.of_runs(x.dtype, share, whole.numberings))
                    for node, x in inputs.items()
                }
            )
    return pieces


def _part(x: Tensor, share: Placed) -> Placed:
    runs = as_runs(x).renumbered(share.numberings).runs.within_any(share.runs)
    return viewed(Placed.of_runs(x.dtype, runs, share.numberings), x.view)
