"""A chain of stages for each group of outputs, when some outputs have far more partials than others."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..graph.arcs import END, ROOT, Arcs
from ..graph.growth import StageGraph, explore
from ..graph.prefixes import Source, Starts
from ..graph.space import Rules
from ..graph.states import States
from ..lowering.builder import Draft
from ..lowering.decisions import Decisions, UnsuitedError
from ..lowering.first_stage import begin, group_depths
from ..lowering.lower import build
from ..lowering.partials import Holding
from ..solver.stage_model import StageModel
from ..support.tables import total
from .walks import Incumbent, chain_of

_BEAM = 16
_SHARES = (1, 15 / 16, 7 / 8, 3 / 4, 5 / 8, 1 / 2, 3 / 8, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
_TRIES = 4


def search_groups(incumbent: Incumbent, starts: Starts) -> None:
    """Parts the outputs by depth, and has CP-SAT divide the tiles between the groups, stage by stage."""
    setting = starts.setting
    if setting.layout is None or setting.constraints.pins:
        return
    for plain in starts.plain:
        splits = depth_splits(plain.holding) if plain.holding and plain.cycles <= incumbent.limit else ()
        draft = begin(Draft.blank(setting), plain.start, splits) if splits else None
        if draft is None:
            continue
        sources = [Source(plain.start, draft, group=n) for n, holding in enumerate(draft.holdings) if holding]
        for paths in _choices(incumbent, Rules(setting), sources):
            chains = {source.group: chain_of(path) for source, path in zip(sources, paths, strict=True)}
            decisions = Decisions(
                plain.start, tuple(chains.get(n, ()) for n in range(len(splits) + 1)), splits
            )
            with suppress(UnsuitedError):
                incumbent.offer(decisions, build(setting, decisions, incumbent.check))


def _choices(incumbent: Incumbent, rules: Rules, sources: Sequence[Source]) -> Iterator[list[Arcs]]:
    """A path for each group: first its own best, however many tasks a tile gets, and then CP-SAT's."""
    alone = [explore(rules, [source], incumbent.limit, _BEAM) for source in sources]
    if not all(len(graph.arcs) for graph in alone):
        return
    yield [graph.arcs[graph.path()] for graph in alone]
    graphs = [menu(rules, [source], incumbent) for source in sources]
    if not all(len(graph.arcs) for graph in graphs):
        return
    model = StageModel(rules.setting, graphs, shared_start=True)
    for _ in range(_TRIES):
        solution = model.solve(incumbent.seconds)
        if solution is None or solution[1] > incumbent.limit:
            return
        yield [graph.arcs[path] for graph, path in zip(graphs, solution[0], strict=True)]
        model.forbid(solution[0])


def depth_splits(holding: Holding) -> tuple[int, ...]:
    """Up to two depths at which parting the outputs saves at least a fifth of the padded matrix."""
    member, depth = group_depths(holding.boxes)
    end = holding.boxes.out + holding.boxes.width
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
    rules: Rules, sources: Sequence[Source], incumbent: Incumbent, shares: Sequence[float] = ()
) -> StageGraph:
    """A small graph for the solver: the best path of each length, for each of several shares of the tiles."""
    paths: list[Arcs] = []
    used = rules.tiles + 1
    for budget in sorted({max(1, int(rules.tiles * share)) for share in (*_SHARES, *shares)}, reverse=True):
        if budget >= used:
            continue
        graph = explore(replace(rules, budget=budget), sources, beam=_BEAM, check=incumbent.check)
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
    return StageGraph(sources, States.of(count), arcs[np.argsort(arcs.level, kind="stable")], cramped=False)
