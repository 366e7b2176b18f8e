"""What must travel so that the inputs of a formula meet, and its results end where they are wanted.

    tile 0   x[0, :]  gain[:]        Tile 1 must end with y[1, :] = x[1, :] × gain. For each column it
    tile 1   x[1, :]                 receives that element of the gain, or a value that was made from it.

A result *follows* an input if element-wise steps alone lead from one to the other. No value on that way
stands for two elements of the input, so a tile receives a value for each that it needs and lacks.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ....model.target import Target
from ....vertices.counting import ceil_div
from ...layout.layouts import Layout
from ...layout.problem import Destination
from ...layout.ranges import Ranges
from ...nodes.graph import Graph, in_order
from ...nodes.kinds import Cast, Constant, Input, Map, Node, Reshape, broadcast_axes
from ...support.tables import Ints, highest, ints, total


class Meetings:
    """The inputs of a graph in their `layouts`, and the results at their `destinations`."""

    def __init__(
        self,
        graph: Graph,
        target: Target,
        layouts: Mapping[Input, Layout],
        destinations: Sequence[Destination],
    ) -> None:
        self._graph = graph
        self._tiles = target.total_tiles
        self._layouts = layouts
        self._destinations = destinations
        counts = {layout: layout.elements(self._tiles) for layout in set(layouts.values())}
        self.held: dict[Node, Ints] = {given: counts[layout] for given, layout in layouts.items()}
        """The elements on each tile, of each input that is not free."""
        self.copied = {given for given, held in self.held.items() if held.sum() > given.size}
        """The inputs of which some element starts in several places."""

    @cached_property
    def needs_exchange(self) -> bool:
        """Whether some tile lacks all of an input that its own elements, or a result that it wants, meet."""
        has_all: dict[Node, NDArray[np.bool_]] = {}  # the tiles with a part of each input behind the node
        has_own: dict[Node, NDArray[np.bool_]] = {}  # those with the only copy of an element of one
        for node in self._graph.nodes:
            has_all[node] = self.held[node] > 0 if node in self.held else np.ones(self._tiles, bool)
            is_single = node in self.held and node not in self.copied
            has_own[node] = has_all[node] if is_single else np.zeros(self._tiles, bool)
            for arg in _values_read(node):
                has_all[node] &= has_all[arg]
                has_own[node] |= has_own[arg]
        for result, destination in zip(self._graph.results, self._destinations, strict=True):
            working = has_own[result] | (self._wanted_counts(result, destination) > 0)
            if (working & ~has_all[result]).any():
                return True
        return self.most_received > 0

    @cached_property
    def most_received(self) -> int:
        """Some tile receives at least so many values."""
        followed: dict[Node, frozenset[Node]] = {}
        for node in self._graph.nodes:
            own = frozenset([node] if node in self.held else [])
            followed[node] = own.union(*(followed[arg] for arg in _followed(node)))
        most = 0
        for result, destination in zip(self._graph.results, self._destinations, strict=True):
            wanted = self._wanted_counts(result, destination)
            if not wanted.any():
                continue
            longest = self._longest_runs(destination)
            for source in followed[result]:
                needed = ceil_div(wanted, result.size // source.size)
                if _is_repeated_whole(source, result):
                    needed = np.maximum(needed, np.minimum(longest, source.size))
                most = max(most, int((needed - self.held[source]).max()))
        return most

    def _wanted_counts(self, result: Node, destination: Destination) -> Ints:
        """The elements of the result that each tile must end with, as far as that is known."""
        if destination.ranges is not None:
            ranges = destination.ranges.united()
            return total(ranges.tile, ranges.size, self._tiles)
        like = self._graph.inputs[destination.like]
        if destination.name == "input" and like in self.held and like not in self.copied:
            return self.held[like]
        counts = np.zeros(self._tiles, np.int64)
        if destination.name == "replicated":
            for held in self.held.values():
                counts[held > 0] = result.size
        return counts

    def _longest_runs(self, destination: Destination) -> Ints:
        """The most neighbours of the flattened result that each tile must end with."""
        ranges = destination.ranges
        if destination.name == "input":
            ranges = self._layouts[self._graph.inputs[destination.like]].ranges()
        united = (Ranges.of(0) if ranges is None else ranges).united()
        return ints(highest(united.tile, united.size, self._tiles))


def _values_read(node: Node) -> Sequence[Node]:
    return () if isinstance(node, Constant) else node.args


def _followed(node: Node) -> Sequence[Node]:
    return node.args if isinstance(node, Map | Cast | Reshape) else ()


def _is_repeated_whole(source: Node, result: Node) -> bool:
    """Whether the flattened result meets all of the smaller input in order, again and again, as a gain."""
    if source.size == result.size:
        return False
    repeats = {source: True}
    for node in in_order([result], _followed):
        if any(repeats.get(arg) and _only_leading_axes_grow(arg, node) for arg in _followed(node)):
            repeats[node] = True
    return result in repeats


def _only_leading_axes_grow(part: Node, whole: Node) -> bool:
    if part.size == whole.size:
        return True
    last = max(broadcast_axes(whole.shape, part.shape))
    return int(np.prod(whole.shape[last + 1 :])) == part.size
