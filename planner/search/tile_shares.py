"""Divides the tiles between chains that run side by side: groups of outputs, or the members of a joint plan.

Each chain offers a small graph, with its best paths for several shares of the tiles. The solver takes one
path from each, and so divides the tiles between them, stage by stage.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..graph.arcs import END, ROOT, Arcs, States
from ..graph.domains import UNLIMITED
from ..graph.growth import explore
from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..graph.stage_graph import StageGraph
from ..layout.problem import Problem
from ..problem.effort import Cuts
from ..solver.stage_model import StageModel
from ..support.tables import ints, least_of_each
from .incumbent import Incumbent

# These are the family of plans that the manual states.
_SHARES = (1, 15 / 16, 7 / 8, 3 / 4, 5 / 8, 1 / 2, 3 / 8, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
_OVER_FAIR = 8  # times its fair share of the tiles is the most that a member of a joint plan is offered


def graph_of_shares(space: SearchSpace, prefixes: Sequence[Prefix], fair: Sequence[float] = ()) -> StageGraph:
    """For each share of the tiles, the shortest paths of each length.

    The shares are those that would be `fair`, and the usual ones that are not far larger. The passes that
    members of a joint plan make before an exchange add up, so a fair share also has paths without one.
    """
    shares = [share for share in (*_SHARES, *fair) if share <= _OVER_FAIR * max(fair, default=1)]
    graphs = []
    tiles_used = space.tiles + 1
    for tiles in sorted({max(1, int(space.tiles * share)) for share in shares}, reverse=True):
        if tiles < tiles_used:  # or else the last share's paths would be found again
            graph = explore(replace(space, tile_share=tiles), prefixes, beam="first_beam")
            graphs.append(_shortest_of_each_length(graph))
            tiles_used = min(tiles, int(graphs[-1].arcs.tasks.max(initial=0)))
    without_pass = [n for n, prefix in enumerate(prefixes) if not prefix.arc.compute[0]]
    if fair and without_pass and any(_starts_with_a_pass(graph) for graph in graphs):
        share = replace(space, tile_share=max(1, int(space.tiles * min(fair))))
        graph = explore(share, [prefixes[n] for n in without_pass], beam="first_beam")
        graph = _shortest_of_each_length(graph)
        number = np.where(graph.arcs.prefix < 0, -1, ints(without_pass)[graph.arcs.prefix])
        graphs.append(replace(graph, arcs=graph.arcs.replace(prefix=number)))
    return _union(prefixes, graphs)


def _starts_with_a_pass(graph: StageGraph) -> bool:
    return bool(graph.arcs.compute[graph.arcs.level == 0].any())


def _shortest_of_each_length(graph: StageGraph) -> StageGraph:
    """The graph of the best way into each state, and the best last stage on each level."""
    arcs = graph.arcs
    leads_to = np.where(arcs.dst == END, -1 - arcs.level, arcs.dst)  # each level has an end of its own
    kept = least_of_each(leads_to, graph.before + arcs.cycles, arcs.tasks)
    return replace(graph, arcs=arcs[kept]).pruned(UNLIMITED)


def _union(prefixes: Sequence[Prefix], graphs: Sequence[StageGraph]) -> StageGraph:
    """One graph with the paths of all `graphs`, which share only the root and the end."""
    parts = []
    first_state = 0
    cuts = Cuts()
    for graph in graphs:
        arcs = graph.arcs
        src = np.where(arcs.src == ROOT, ROOT, arcs.src + first_state)
        dst = np.where(arcs.dst == END, END, arcs.dst + first_state)
        parts.append(arcs.replace(src=src, dst=dst))
        first_state += len(graph.states)
        cuts.merge(graph.cuts.under(graph.shortest))
    states = States.concat(graph.states for graph in graphs)
    return StageGraph(tuple(prefixes), states, Arcs.concat(parts), cuts)


def divisions(
    incumbent: Incumbent, reductions: Sequence[tuple[Problem, Sequence[StageGraph]]]
) -> Iterator[list[Arcs]]:
    """A path through each graph, for each of the solver's best divisions of the tiles that may still win."""
    graphs = [graph for _, own in reductions for graph in own]
    effort = incumbent.problem.effort
    if not all(len(graph.arcs) for graph in graphs):
        return
    _note_cuts(incumbent, graphs)
    model = StageModel(reductions)
    for tried in range(effort.divisions + 1):
        solution = model.solve(effort.counting / 2)
        if solution is None or solution.cycles > incumbent.limit:
            if model.cut_short:
                incumbent.cuts.note("counting", max(graph.shortest for graph in graphs))
            return
        if tried == effort.divisions:
            incumbent.cuts.note("divisions", solution.cycles)
            return
        limit = incumbent.limit
        yield [graph.arcs[path] for graph, path in zip(graphs, solution.paths, strict=True)]
        if model.cut_short and incumbent.limit == limit:  # asked again, it would get no further
            incumbent.cuts.note("counting", max(graph.shortest for graph in graphs))
            return
        model.forbid(solution.paths)


def _note_cuts(incumbent: Incumbent, graphs: Sequence[StageGraph]) -> None:
    """Notes the limits that may have hidden a shorter path in one of some graphs that run side by side.

    A plan takes at least as long as its slowest chain.
    """
    slowest = max(min([graph.shortest, *graph.cuts.values()]) for graph in graphs)
    for graph in graphs:
        for name, bound in graph.cuts.items():
            incumbent.cuts.note(name, max(bound, slowest))
