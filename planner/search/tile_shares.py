"""Chains that run side by side, as groups of one reduction's outputs or as the members of a joint plan.

Each chain offers a small graph, with its best paths for several shares of the tiles. The solver takes one
path from each, and so divides the tiles between them, stage by stage.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..graph.arcs import END, ROOT, Arcs, States
from ..graph.growth import explore
from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..graph.stage_graph import StageGraph
from ..layout.problem import Problem
from ..solver.stage_model import StageModel
from ..support.tables import least_of_each
from .incumbent import Incumbent

_SHARES = (1, 15 / 16, 7 / 8, 3 / 4, 5 / 8, 1 / 2, 3 / 8, 1 / 4, 1 / 8, 1 / 16, 1 / 32)


def graph_of_shares(space: SearchSpace, prefixes: Sequence[Prefix], more: Sequence[float] = ()) -> StageGraph:
    """For each of the usual shares of the tiles and `more`, the shortest paths of each length."""
    graphs, used = [], space.tiles + 1
    for tiles in sorted({max(1, int(space.tiles * share)) for share in (*_SHARES, *more)}, reverse=True):
        if tiles < used:  # or else the last share's paths would be found again
            graph = explore(replace(space, tile_share=tiles), prefixes, beam="first_beam")
            graphs.append(_shortest_of_each_length(graph))
            used = min(tiles, int(graphs[-1].arcs.tasks.max(initial=0)))
    arcs, states = [], 0
    for graph in graphs:
        src, dst = graph.arcs.src, graph.arcs.dst
        arcs.append(graph.arcs.replace(src=src + states * (src != ROOT), dst=dst + states * (dst != END)))
        states += len(graph.states)
    return StageGraph(tuple(prefixes), States.concat(graph.states for graph in graphs), Arcs.concat(arcs))


def _shortest_of_each_length(graph: StageGraph) -> StageGraph:
    """Keeps the best way into each state, and the best last stage on each level."""
    arcs = graph.arcs
    into = np.where(arcs.dst == END, -1 - arcs.level, arcs.dst)
    kept = least_of_each(into, graph.before + arcs.cycles, arcs.tasks)
    return replace(graph, arcs=arcs[kept]).pruned(1 << 62)


def divisions(
    incumbent: Incumbent, reductions: Sequence[tuple[Problem, Sequence[StageGraph]]]
) -> Iterator[list[Arcs]]:
    """A path through each graph, for each of the solver's best divisions of the tiles that may still win."""
    graphs, effort = [graph for _, own in reductions for graph in own], incumbent.problem.effort
    if not all(len(graph.arcs) for graph in graphs):
        return
    model = StageModel(reductions)
    for tried in range(effort.divisions + 1):
        solution = model.solve(effort.counting / 2)
        if solution is None or solution[1] > incumbent.limit:
            return
        if tried == effort.divisions:
            incumbent.cuts.note("divisions", solution[1])
            return
        yield [graph.arcs[path] for graph, path in zip(graphs, solution[0], strict=True)]
        model.forbid(solution[0])
