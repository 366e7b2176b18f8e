"""A computation from inputs to results, and the walks and rewrites of its nodes.

No function here is recursive, since a chain of nodes may be thousands long.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...vertices.dtypes import DType
from .kinds import Input, Node


@dataclass(frozen=True)
class Graph:
    """What is computed. Every node works in float, and each result is cast to the type that is asked for.

    That is a correct recipe as it stands. With `fast_math`, a recipe may also be less accurate than float.
    """

    inputs: tuple[Input, ...]
    results: tuple[Node, ...]
    fast_math: bool = False

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node, each after its arguments."""
        return in_order(self.results)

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
