"""What a recipe's graph says about the order of its reductions, and about where their results are wanted."""

from collections.abc import Mapping, Sequence

from ..layout.problem import Destination
from ..nodes.graph import in_order, is_broadcast
from ..nodes.kinds import Arg, Count, Gather, Node, Number, Reduce
from .reductions import ANYWHERE, CONSUMERS


def reduction_levels(results: Sequence[Node]) -> dict[Node, int]:
    """For each node, the most reductions on a way from the inputs to it, itself included.

    No reduction needs another of its own level, so those may run together.
    """
    levels: dict[Node, int] = {}
    for node in in_order(results):
        below = max((levels[arg] for arg in node.args), default=0)
        levels[node] = below + 1 if isinstance(node, Reduce | Arg) else below
    return levels


def wanted_places(results: Sequence[Node], destinations: Sequence[Destination]) -> Mapping[Node, Destination]:
    """Where each node is best computed.

    Nodes that meet element by element belong on the same tiles. If one of them is broadcast, those are the
    tiles that hold the sets. Otherwise they are the tiles that want a result among them.
    """
    nodes = in_order(results)
    groups = {node: [node] for node in nodes}
    for node in nodes:
        for arg in () if isinstance(node, Reduce | Arg | Count | Gather) else node.args:
            if arg.size == node.size and not isinstance(arg, Number) and groups[arg] is not groups[node]:
                smaller, larger = sorted((groups[arg], groups[node]), key=len)
                larger += smaller
                groups.update(dict.fromkeys(smaller, larger))
    places = {id(groups[result]): place for result, place in zip(results, destinations, strict=True)}
    places |= {id(groups[node.args[-1]]): CONSUMERS for node in nodes if is_broadcast(node)}
    return {node: places.get(id(groups[node]), ANYWHERE) for node in nodes}


def before_reductions(results: Sequence[Node]) -> set[Node]:
    """The nodes that some reduction needs."""
    return set(in_order(node for node in in_order(results) if isinstance(node, Reduce | Arg)))


def returns_to_sets(results: Sequence[Node]) -> set[Node]:
    """The gathers whose outcome goes back into a result as large as their tensor."""
    largest_result = {result: result.size for result in results}
    for node in reversed(in_order(results)):
        for arg in node.args:
            largest_result[arg] = max(largest_result.get(arg, 0), largest_result[node])
    return {node for node, size in largest_result.items() if isinstance(node, Gather) and size >= node.size}
