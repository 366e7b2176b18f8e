"""The plans that `model_plan` offers to a user's own model.

That model is solved once, so nothing can be corrected afterwards. Every plan on the menu is therefore counted
exactly beforehand. Where the graph has more paths than that allows, the menu has the best path for each value
of each variable first, and then for each combination of values.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..graph.arcs import END, ROOT, Arcs
from ..graph.growth import explore
from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..graph.stage_graph import StageGraph
from ..lowering.unsuited import CANNOT_BUILD
from ..solver.domains import domains_of
from ..starts.cache import PrefixCache
from ..starts.selection import Selection
from .choosing import root_prefix
from .incumbent import Incumbent, SearchResult, violations

_PATHS_PER_PLAN = 20
"""The paths that are looked at for each that may be counted. Any more are reported as `model_plans`."""


@dataclass(frozen=True)
class _Path:
    """A path from the root, with its estimates."""

    arcs: tuple[int, ...] = ()
    cycles: int = 0
    factors: tuple[int, ...] = ()
    widths: tuple[int, ...] = ()
    temp_bytes: int = 0

    def then(self, arcs: Arcs, arc: int) -> "_Path":
        """The path that is one arc longer."""
        is_stage = arcs.level[arc] > 0
        return _Path(
            (*self.arcs, arc),
            self.cycles + int(arcs.cycles[arc]),
            (*self.factors, int(arcs.factor[arc])) if is_stage else (),
            (*self.widths, int(arcs.outputs[arc])) if is_stage else (),
            max(self.temp_bytes, int(arcs.data_bytes[arc] + arcs.code_bytes[arc])),
        )


# The cheapest path for each value of these goes on the menu, one trait after another.
_TRAITS: tuple[Callable[[_Path], Hashable], ...] = (
    lambda path: (len(path.arcs), round(4 * np.log2(path.temp_bytes + 1))),
    lambda path: path.factors[:1],
    lambda path: path.widths[:1],
    lambda path: (path.factors[1:2], len(path.factors), len(set(path.factors[:2]))),
    lambda path: path.widths[1:],
    lambda path: path.factors,
    lambda path: (path.factors, path.widths),
    lambda path: (path.factors, path.widths, path.temp_bytes),
    lambda path: path,
)


def menu_of(starts: PrefixCache, best: SearchResult, limit: int) -> Iterator[SearchResult]:
    """Legal plans of at most `limit` cycles. The last is `best`, with the limits that cut the menu short."""
    problem = starts.problem
    incumbent = Incumbent(problem, limit=limit)
    if problem.reduction.elements and (domains := domains_of(problem)):
        space = SearchSpace(problem, domains, every_state=True)
        prefixes = Selection(starts, space, limit, incumbent.cuts).prefixes(short_of_memory=True)
        graph = explore(space, prefixes, limit, "beam")
        incumbent.cuts.merge(graph.cuts)
        paths = _in_order(_paths(graph, limit, incumbent))
        for path in paths[problem.effort.model_plans :]:
            incumbent.cuts.note("model_plans", path.cycles)
        for prefix in _built(graph, paths[: problem.effort.model_plans], starts):
            with suppress(*CANNOT_BUILD):
                program = prefix.whole
                # The model needs the bytes of every plan, so they are counted before a quicker test is tried.
                if program.cycles <= limit and program.excess.max() <= 0 and not violations(program):
                    yield SearchResult(prefix.decisions, program)
    yield replace(best, limits_hit=tuple(sorted({*best.limits_hit, *incumbent.limits_hit})))


def _built(graph: StageGraph, paths: Sequence[_Path], starts: PrefixCache) -> Iterator[Prefix]:
    """For each of the paths that can be built, the prefix that has all its stages.

    Paths that begin alike are built in a row, and share those stages. Only the latest path's are kept.
    """
    latest: dict[tuple[int, ...], Prefix] = {}  # by the arcs so far
    for path in sorted(paths, key=lambda path: path.arcs):
        latest = {arcs: prefix for arcs, prefix in latest.items() if path.arcs[: len(arcs)] == arcs}
        try:
            for length in range(len(latest) + 1, len(path.arcs) + 1):
                arcs = path.arcs[:length]
                if length == 1:
                    latest[arcs] = root_prefix(graph, arcs[0], starts)
                else:
                    # It is a copy, since a prefix keeps all that is built on it.
                    before = replace(latest[arcs[:-1]])
                    latest[arcs] = before.then(graph.arcs.decision(arcs[-1]), last=arcs == path.arcs)
        except CANNOT_BUILD:
            continue
        yield latest[path.arcs]


def _paths(graph: StageGraph, limit: int, incumbent: Incumbent) -> list[_Path]:
    """Whole paths within the limit. If there are too many, each arc keeps only the first few `_in_order`."""
    arcs = graph.arcs
    per_arc = max(2, _PATHS_PER_PLAN * incumbent.problem.effort.model_plans // max(1, len(arcs)))
    reaching = {ROOT: [_Path()]}
    finished: list[_Path] = []
    for level in np.unique(arcs.level).tolist():
        reaching = {state: _in_order(paths) for state, paths in reaching.items()}
        for arc in np.flatnonzero(arcs.level == level).tolist():
            to_end = int(arcs.cycles[arc] + graph.after[arc])
            within = [path for path in reaching.get(int(arcs.src[arc]), ()) if path.cycles + to_end <= limit]
            if len(within) > per_arc:
                incumbent.cuts.note("model_plans", min(path.cycles for path in within[per_arc:]) + to_end)
            longer = [path.then(arcs, arc) for path in within[:per_arc]]
            if arcs.dst[arc] == END:
                finished += longer
            else:
                reaching.setdefault(int(arcs.dst[arc]), []).extend(longer)
    return finished


def _in_order(paths: list[_Path]) -> list[_Path]:
    """The paths in order: the cheapest for each value of the first trait, then of the second, and so on."""
    paths = sorted(paths, key=lambda path: path.cycles)
    ordered: dict[_Path, None] = {}
    for trait in _TRAITS:
        leaders: dict[Hashable, _Path] = {}
        for path in paths:
            leaders.setdefault(trait(path), path)
        ordered |= dict.fromkeys(leaders.values())
    return list(ordered)
