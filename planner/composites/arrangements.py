"""The ways in which the inputs may be rearranged before a recipe runs. Each leaves every set whole on a tile.

An arrangement's name comes first in the name of a method, as in `columns+two-rounds`. To add one, write a
function that says where the sets go, as those of `whole_sets` do, and give it a row in `ARRANGEMENTS`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..builder.maps import common_grain
from ..layout.problem import Problem
from ..nodes.graph import Graph, in_order, is_broadcast
from ..nodes.kinds import Arg, Reduce, broadcast_axes
from .tensors import Tensor, View
from .whole_sets import WholeSets, as_columns, ends_moved, with_halo, with_halo_in_slots

_SHORT_PIECE = 16
"""The most elements in a tile's piece of a set for which moving them may cost less than the piece itself: a
start in every vertex if it is a row, and a statistic that travels in every reduction if the set is split."""
_SYNCS_SAVED = 4
"""The most exchanges that a halo saves. An element that is computed twice costs at least a cycle."""


@dataclass(frozen=True)
class Arrangement:
    """A way to rearrange the inputs. Its functions take the leading input as its layout has it."""

    name: str
    description: str
    whole_sets: Callable[[Problem, Tensor], WholeSets]
    changes: Callable[[Tensor], bool]
    """Whether there is anything to move."""
    may_win: Callable[[Problem, Tensor], bool]
    """Whether it is worth an estimate. This must be far quicker than the estimate."""
    suits: Callable[[Graph], bool]
    """Whether it is among the methods of a graph at all."""
    in_slots: Callable[[Problem, Tensor], WholeSets] | None = None
    """What takes the place of `whole_sets` under the choice `fetch_to_slots`."""


def _has_ends(x: Tensor) -> bool:
    return bool((x.boxes.depth < x.view.depth).any())


def _reduces_one_way(graph: Graph) -> bool:
    """Whether the graph finds no index, and reduces only the sets of one view."""
    nodes = in_order(graph.results)
    views = {View.of(arg.shape, node.axes) for node in nodes if isinstance(node, Reduce) for arg in node.args}
    return len(views) == 1 and not any(isinstance(node, Arg) for node in nodes)


def _columns_may_win(problem: Problem, x: Tensor) -> bool:
    short = problem.reduction.elements <= _SHORT_PIECE * x.holders.size.sum()
    many = problem.reduction.sets >= common_grain(problem.target, x.dtype)
    if not x.lies_in_rows:
        return bool(short and many and _has_ends(x))
    # After a transposition, an operand that is broadcast another way would meet the elements one by one.
    broadcasts = [node for node in in_order(problem.graph.results) if is_broadcast(node)]
    views = {View.of(node.shape, broadcast_axes(node.shape, node.args[-1].shape)) for node in broadcasts}
    return bool(short and many and views <= {x.view})


def _halo_may_win(problem: Problem, x: Tensor) -> bool:
    has_large_result = any(result.size == problem.graph.lead.size for result in problem.graph.results)
    if not (x.splits_sets and has_large_result):
        return False
    with_rest = np.bincount(x.holders.tile, x.holders.size).max() * x.view.depth
    return bool(with_rest - x.most_elements <= _SYNCS_SAVED * problem.target.sync_cycles)


MOVE_ENDS = Arrangement(
    "move-ends",
    "Each set that is split between tiles first goes whole to one of them.",
    ends_moved,
    changes=_has_ends,
    may_win=lambda problem, x: _has_ends(x),
    suits=lambda graph: True,
)
HALO = Arrangement(
    "halo",
    "Each tile first fetches the rest of every set that it has a part of, so no result has to come back.",
    with_halo,
    changes=_has_ends,
    may_win=_halo_may_win,
    suits=_reduces_one_way,
    in_slots=with_halo_in_slots,
)
COLUMNS = Arrangement(
    "columns",
    "The sets are first dealt out among the tiles, where they lie whole and side by side, as columns.",
    as_columns,
    changes=lambda x: x.view.depth > 1,
    may_win=_columns_may_win,
    suits=_reduces_one_way,
)
ARRANGEMENTS = {arrangement.name: arrangement for arrangement in (MOVE_ENDS, HALO, COLUMNS)}


def arrangement_of(method: str) -> Arrangement | None:
    """The arrangement that the name of a method starts with, if any."""
    return ARRANGEMENTS.get(method.split("+")[0])
