"""A chain of stages for each group of outputs, when some outputs have far more partials than others."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..graph.arcs import Arcs
from ..graph.growth import explore
from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..lowering.lower import build
from ..lowering.partials import PartialMatrix, group_depths
from ..lowering.progress import Progress
from ..lowering.start import Round
from ..lowering.unsuited import CANNOT_BUILD
from ..solver.stage_model import StageModel
from ..starts.cache import PrefixCache
from ..support.tables import Ints, highest, total
from .choosing import chain_of
from .incumbent import Incumbent
from .tile_shares import divisions, graph_of_shares

# These two are the family of plans that the manual states.
_MOST_SPLITS = 2
_WORTH_A_SPLIT = 0.8  # times the area of the padded matrix without it


def search_groups(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace) -> None:
    """Parts the outputs by depth, and has the solver divide the tiles between the groups."""
    problem = starts.problem
    if problem.layout is None:
        return
    for plain in starts.with_any_settling():
        if not plain.matrix or plain.program.cycles > incumbent.limit:
            continue
        splits = depth_splits(plain.matrix)
        if not splits:
            continue
        progress = plain.decisions.start.begin(Progress.blank(problem), Round(splits=splits))
        decisions = replace(plain.decisions, splits=splits)
        prefixes = [Prefix(decisions, progress, n) for n, matrix in enumerate(progress.matrices) if matrix]
        for paths in _paths_to_count(incumbent, space, prefixes):
            chains = {prefix.group: chain_of(path) for prefix, path in zip(prefixes, paths, strict=True)}
            decisions = replace(decisions, chains=tuple(chains.get(n, ()) for n in range(len(splits) + 1)))
            with suppress(*CANNOT_BUILD):
                incumbent.offer(decisions, build(problem, decisions))


def _paths_to_count(
    incumbent: Incumbent, space: SearchSpace, prefixes: Sequence[Prefix]
) -> Iterator[list[Arcs]]:
    """Lists of a path for each group: first the best of each by itself, and then divisions of the tiles."""
    problem = space.problem
    best_alone = []
    for prefix in prefixes:
        graph = explore(space, [prefix], incumbent.limit, "first_beam")
        graph = graph.pruned(graph.shortest)
        if not len(graph.arcs):
            incumbent.cuts.merge(graph.cuts)
            return
        solution = StageModel([(problem, [graph])]).solve(problem.effort.counting)
        if solution is None:
            return
        best_alone.append(graph.arcs[solution.paths[0]])
    yield best_alone
    yield from divisions(incumbent, [(problem, [graph_of_shares(space, [prefix]) for prefix in prefixes])])


def depth_splits(matrix: PartialMatrix) -> tuple[int, ...]:
    """Up to two depths, at each of which parting the outputs saves a fifth of the padded matrix or more.

    A group is padded to its greatest depth:

        one group   x x x x x x      split at 2   x x   x x x x
                    x x x x x x                   x x   x x x x
                    x x . . . .                   x x
                    x x . . . .                   x x
    """
    depths, columns_up_to = _columns_by_depth(matrix)

    def area(splits: Sequence[int]) -> int:
        deepest = [*sorted(splits), len(depths) - 1]
        return int((depths[deepest] * np.diff(columns_up_to[deepest], prepend=0)).sum())

    chosen: list[int] = []
    for _ in range(_MOST_SPLITS):
        others = [n for n in range(len(depths) - 1) if n not in chosen]
        best = min(others, key=lambda n: area([*chosen, n]), default=None)
        if best is None or area([*chosen, best]) > _WORTH_A_SPLIT * area(chosen):
            break
        chosen.append(best)
    return tuple(int(depths[n]) for n in sorted(chosen))


def _columns_by_depth(matrix: PartialMatrix) -> tuple[Ints, Ints]:
    """The different depths in rising order, and how many columns have each depth or less."""
    boxes = matrix.boxes
    cluster, depth = group_depths(boxes, boxes.row)  # a cluster is a run of boxes that overlap
    cluster_ends = highest(cluster, boxes.out + boxes.width, len(depth))
    depths, which = np.unique(depth, return_inverse=True)
    return depths, np.cumsum(total(which, np.diff(cluster_ends, prepend=0), len(depths)))
