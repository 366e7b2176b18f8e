"""A chain of stages for each group of outputs, when some outputs have far more partials than others."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..graph.arcs import END, ROOT, Arcs
from ..graph.growth import StageGraph, explore
from ..graph.prefixes import Prefix, PrefixCache
from ..graph.space import SearchSpace
from ..graph.states import States
from ..lowering.builder import ProgramBuilder
from ..lowering.decisions import Decisions, UnsuitedError
from ..lowering.first_stage import begin, group_depths
from ..lowering.lower import build
from ..lowering.partials import PartialMatrix
from ..solver.stage_model import StageModel
from ..support.tables import total
from .walks import Incumbent, chain_of

_BEAM = 16
_SHARES = (1, 15 / 16, 7 / 8, 3 / 4, 5 / 8, 1 / 2, 3 / 8, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
_TRIES = 4


def search_groups(incumbent: Incumbent, starts: PrefixCache) -> None:
    """Parts the outputs by depth, and has CP-SAT divide the tiles between the groups, stage by stage."""
    problem = starts.problem
    if problem.layout is None or problem.constraints.pins:
        return
    for plain in starts.plain:
        splits = depth_splits(plain.matrix) if plain.matrix and plain.cycles <= incumbent.limit else ()
        builder = begin(ProgramBuilder.blank(problem), plain.start, splits) if splits else None
        if builder is None:
            continue
        prefixes = [
            Prefix(plain.start, builder, group=n) for n, matrix in enumerate(builder.matrices) if matrix
        ]
        for paths in _choices(incumbent, SearchSpace(problem), prefixes):
            chains = {prefix.group: chain_of(path) for prefix, path in zip(prefixes, paths, strict=True)}
            decisions = Decisions(
                plain.start, tuple(chains.get(n, ()) for n in range(len(splits) + 1)), splits
            )
            with suppress(UnsuitedError):
                incumbent.offer(decisions, build(problem, decisions, incumbent.check))


def _choices(incumbent: Incumbent, space: SearchSpace, prefixes: Sequence[Prefix]) -> Iterator[list[Arcs]]:
    """A path for each group: first its own best, however many tasks a tile gets, and then CP-SAT's."""
    alone = [explore(space, [prefix], incumbent.limit, _BEAM) for prefix in prefixes]
    if not all(len(graph.arcs) for graph in alone):
        return
    yield [graph.arcs[graph.path()] for graph in alone]
    graphs = [menu(space, [prefix], incumbent) for prefix in prefixes]
    if not all(len(graph.arcs) for graph in graphs):
        return
    model = StageModel(space.problem, graphs, shared_start=True)
    for _ in range(_TRIES):
        solution = model.solve(incumbent.seconds)
        if solution is None or solution[1] > incumbent.limit:
            return
        yield [graph.arcs[path] for graph, path in zip(graphs, solution[0], strict=True)]
        model.forbid(solution[0])


def depth_splits(matrix: PartialMatrix) -> tuple[int, ...]:
    """Up to two depths at which parting the outputs saves at least a fifth of the padded matrix."""
    member, depth = group_depths(matrix.boxes)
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


def menu(
    space: SearchSpace, prefixes: Sequence[Prefix], incumbent: Incumbent, shares: Sequence[float] = ()
) -> StageGraph:
    """A small graph for the solver: the best path of each length, for each of several shares of the tiles."""
    paths: list[Arcs] = []
    used = space.tiles + 1
    for budget in sorted({max(1, int(space.tiles * share)) for share in (*_SHARES, *shares)}, reverse=True):
        if budget >= used:
            continue
        graph = explore(replace(space, budget=budget), prefixes, beam=_BEAM, check=incumbent.check)
        ends = graph.arcs.dst == END
        found = [
            replace(graph, arcs=graph.arcs[~ends | (graph.arcs.level == n)])
            for n in np.unique(graph.arcs.level[ends])
        ]
        paths += [one.arcs[one.path()] for one in found]
        used = min(
            budget, max((int(path.tasks.max()) for path in paths[len(paths) - len(found) :]), default=0)
        )
    chains, count = [], 0
    for path in paths:  # each gets states of its own
        inner = count + np.arange(len(path) - 1)
        chains.append(path.replace(src=np.append(ROOT, inner), dst=np.append(inner, END)))
        count += len(inner)
    arcs = Arcs.concat(chains)
    return StageGraph(
        prefixes, States.of(count), arcs[np.argsort(arcs.level, kind="stable")], memory_pruned=False
    )
