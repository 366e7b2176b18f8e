"""A chain of stages for each group of outputs, when some outputs have far more partials than others."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..graph.arcs import Arcs
from ..graph.growth import explore
from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..graph.starts import PrefixCache
from ..lowering.decisions import CANNOT_BUILD
from ..lowering.first_stage import begin, group_depths
from ..lowering.lower import build
from ..lowering.partials import PartialMatrix
from ..lowering.progress import Progress
from ..solver.stage_model import StageModel
from ..support.tables import total
from .choosing import chain_of
from .incumbent import Incumbent
from .tile_shares import divisions, graph_of_shares


def search_groups(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace) -> None:
    """Parts the outputs by depth, and has the solver divide the tiles between the groups."""
    problem = starts.problem
    for plain in starts.with_any_settling() if problem.layout else ():
        splits = (
            depth_splits(plain.matrix) if plain.matrix and plain.program.cycles <= incumbent.limit else ()
        )
        progress = begin(Progress.blank(problem), plain.decisions.start, splits) if splits else None
        if progress is None:
            continue
        decisions = replace(plain.decisions, splits=splits)
        prefixes = [Prefix(decisions, progress, n) for n, matrix in enumerate(progress.matrices) if matrix]
        for paths in _choices(incumbent, space, prefixes):
            chains = {prefix.group: chain_of(path) for prefix, path in zip(prefixes, paths, strict=True)}
            decisions = replace(decisions, chains=tuple(chains.get(n, ()) for n in range(len(splits) + 1)))
            with suppress(*CANNOT_BUILD):
                incumbent.offer(decisions, build(problem, decisions))


def _choices(incumbent: Incumbent, space: SearchSpace, prefixes: Sequence[Prefix]) -> Iterator[list[Arcs]]:
    """A path for each group: first its own best, however many tasks a tile gets, and then divisions."""
    problem, alone = space.problem, []
    for prefix in prefixes:
        graph = explore(space, [prefix], incumbent.limit, "first_beam")
        graph = graph.pruned(graph.shortest)
        solution = (
            StageModel([(problem, [graph])]).solve(problem.effort.counting) if len(graph.arcs) else None
        )
        if solution is None:
            return
        alone.append(graph.arcs[solution[0][0]])
    yield alone
    yield from divisions(incumbent, [(problem, [graph_of_shares(space, [prefix]) for prefix in prefixes])])


def depth_splits(matrix: PartialMatrix) -> tuple[int, ...]:
    """Up to two depths at which parting the outputs saves at least a fifth of the padded matrix."""
    member, depth = group_depths(matrix.boxes, matrix.boxes.row)
    end = matrix.boxes.out + matrix.boxes.width
    width = np.diff(
        np.maximum.reduceat(np.sort(end), np.cumsum(np.bincount(member)) - np.bincount(member)), prepend=0
    )
    depths, which = np.unique(depth, return_inverse=True)
    columns = np.cumsum(total(which, width, len(depths)))

    def area(splits: Sequence[int]) -> int:
        tops = [*sorted(splits), len(depths) - 1]
        return int((depths[tops] * np.diff(columns[tops], prepend=0)).sum())

    chosen: list[int] = []
    for _ in range(2):
        others = [n for n in range(len(depths) - 1) if n not in chosen]
        best = min(others, key=lambda n: area([*chosen, n]), default=None)
        if best is None or area([*chosen, best]) > 0.8 * area(chosen):
            break
        chosen.append(best)
    return tuple(int(depths[n]) for n in sorted(chosen))
