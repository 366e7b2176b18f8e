"""Independent reductions that run together, as PopLibs' reduceMany has them: they share syncs and tiles."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..graph.prefixes import PrefixCache
from ..graph.space import SearchSpace
from ..layout.problem import Problem
from ..lowering.decisions import Decisions, UnsuitedError
from ..lowering.lower import build
from ..lowering.program import Program
from ..solver.stage_model import StageModel
from ..support.tables import Ints
from .best import settle
from .groups import menu
from .walks import Found, Incumbent, chain_of

_TRIES = 3


def divided(alone: Sequence[tuple[PrefixCache, Found]], clock: Incumbent) -> Iterator[list[Program]]:
    """The members' programs under CP-SAT's best divisions of the tiles."""
    members, graphs, problems = [], [], list[Problem]()
    whole = sum(own.problem.reduction.elements for own, _ in alone)
    for n, (own, found) in enumerate(alone):
        elements = own.problem.reduction.elements
        if not elements:
            continue
        starts, _ = settle(own, found)
        prefixes = [
            prefix for prefix in dict.fromkeys([*starts.usual, starts.get(found.decisions.start)]) if prefix
        ]
        graph = menu(SearchSpace(starts.problem), prefixes, clock, [1 / len(alone), elements / whole])
        if len(graph.arcs):
            members.append(n)
            graphs.append(graph)
            problems.append(starts.problem)
    if len(members) < 2:
        return
    tiles = np.unique(np.concatenate([problem.tiles for problem in problems]))
    tiles = tiles[np.argsort(sum(problem.input_bytes for problem in problems)[tiles], kind="stable")]  # type: ignore[index]
    model = StageModel(problems[0], graphs)
    for _ in range(_TRIES):
        if (solution := model.solve(clock.seconds)) is None:
            return
        programs, taken = [found.program for _, found in alone], np.zeros(model.levels, np.int64)
        for n, graph, problem, path in zip(members, graphs, problems, solution[0], strict=True):
            arcs, pools = graph.arcs[path], list[Ints]()
            for level, tasks in enumerate((arcs.tasks * (1 - arcs.direct))[1:]):
                pools.append(np.roll(tiles, -taken[level]))
                taken[level] += tasks
            with suppress(UnsuitedError):  # the member then keeps its own plan
                programs[n] = build(
                    problem,
                    Decisions(graph.prefixes[arcs.prefix[0]].start, (chain_of(arcs),)),
                    clock.check,
                    pools,
                )
        yield programs
        model.forbid(solution[0])
