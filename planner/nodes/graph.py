"""A computation from inputs to results, and the walks and rewrites of its nodes.

No function here is recursive, since a chain of nodes may be thousands long.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ...vertices.dtypes import DType
from .kinds import Arg, Axes, Input, Map, Node, Number, Reduce, Shape, broadcast_axes


@dataclass(frozen=True)
class Graph:
    """What is computed. Every node works in float, and each result is cast to the type that is asked for.

    That is a correct recipe as it stands. With `fast_math`, a recipe may also be less accurate than float.
    """

    inputs: tuple[Input, ...]
    results: tuple[Node, ...]
    fast_math: bool = False
    result_names: tuple[str, ...] = field(default=(), compare=False)
    names: Mapping[Node, str] = field(default_factory=dict, compare=False)
    """The nodes that the user has named."""

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node, each after its arguments."""
        return in_order(self.results)

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        """The nodes that have each node as an argument."""
        readers: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for arg in node.args:
                readers[arg].append(node)
        return readers

    @cached_property
    def lead(self) -> Input:
        """The first of the largest inputs. Its sets decide how the work is divided."""
        return max(self.inputs, key=lambda given: given.size)

    @cached_property
    def _usual_sets(self) -> dict[int, tuple[Shape, Axes]]:
        """For each size of tensor, the shape and the axes over which most are reduced, or else broadcast."""
        reduced, broadcast = Counter[tuple[Shape, Axes]](), Counter[tuple[Shape, Axes]]()
        for node in self.nodes:
            if isinstance(node, Reduce | Arg) and len(node.args) == 1:
                reduced[node.args[0].shape, node.axes] += 1
            elif is_broadcast(node):
                broadcast[node.shape, broadcast_axes(node.shape, node.args[-1].shape)] += 1
        ranked = [*reduced.most_common(), *broadcast.most_common()]
        return {math.prod(shape): (shape, axes) for (shape, axes), _ in reversed(ranked)}

    def sets_of(self, given: Input) -> tuple[Shape, Axes]:
        """A shape of the input's size, and the axes that make its sets."""
        return self._usual_sets.get(given.size, (given.shape, ()))

    def sets_behind(self, result: Node, given: Input) -> tuple[Shape, Axes] | None:
        """A shape and axes for the input, of a reduction that leads to the result and has its size."""
        for node in reversed(in_order([result])):
            if isinstance(node, Reduce | Arg) and (node.size, node.args[0].size) == (result.size, given.size):
                return node.args[0].shape, node.axes
        return None

    @cached_property
    def has_half(self) -> bool:
        """Whether some input is half. Without one, a schedule may compute nothing in half."""
        return any(given.dtype is DType.HALF for given in self.inputs)


def in_order(
    results: Iterable[Node], args: Callable[[Node], Sequence[Node]] = lambda n: n.args
) -> list[Node]:
    """The nodes that the results need, each after its `args`."""
    done: dict[Node, None] = {}
    stack = [(node, False) for node in reversed(list(results))]
    while stack:
        node, args_are_done = stack.pop()
        if args_are_done:
            done[node] = None
        elif node not in done:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(args(node)))
    return list(done)


def is_broadcast(node: Node) -> bool:
    """Whether the node applies a smaller value, which lies in memory, to a larger one."""
    return isinstance(node, Map) and node.args[-1].size < node.size and not isinstance(node.args[-1], Number)


def reader_counts(results: Sequence[Node]) -> Counter[Node]:
    """How often each node is an argument or a result."""
    return Counter([*results, *(arg for node in in_order(results) for arg in node.args)])


def with_args(node: Any, args: Iterable[Node]) -> Node:
    """The same kind of node on other arguments."""
    args = tuple(args)
    changed: Node = node if args == node.args else replace(node, args=args)
    return changed


def rewritten(results: Sequence[Node], rule: Callable[[Node], Node | None]) -> tuple[Node, ...]:
    """The results after each node is replaced by what `rule` gives for it, if anything.

    The rule sees each node with its arguments already rewritten.
    """
    new: dict[Node, Node] = {}
    for node in in_order(results):
        current = with_args(node, (new[arg] for arg in node.args))
        new[node] = rule(current) or current
    return tuple(new[result] for result in results)
