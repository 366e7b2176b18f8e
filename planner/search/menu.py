"""The plans that `model_plan` offers to a user's own model.

That model is solved once, so nothing can be corrected afterwards. Every plan on the menu is therefore counted
exactly beforehand. Where the graph has more paths than that allows, the menu has the best path for each value
of each variable first, and then for each combination of values.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..graph.arcs import END, ROOT
from ..graph.growth import explore
from ..graph.selection import Selection
from ..graph.space import SearchSpace
from ..graph.stage_graph import StageGraph
from ..graph.starts import PrefixCache
from ..lowering.decisions import CANNOT_BUILD
from ..solver.domains import domains_of
from ..support.tables import ints
from .choosing import Chooser, root_prefix
from .incumbent import Incumbent, SearchResult, violations

_PATHS_PER_PLAN = 20  # the paths that are looked at, for each that may be counted


@dataclass(frozen=True)
class _Path:
    """A path from the root, with its estimates."""

    arcs: tuple[int, ...] = ()
    cycles: int = 0
    factors: tuple[int, ...] = ()
    widths: tuple[int, ...] = ()
    space: int = 0


# The cheapest path for each value of these goes on the menu, one trait after another.
_TRAITS: tuple[Callable[[_Path], Hashable], ...] = (
    lambda path: (len(path.arcs), round(4 * np.log2(path.space + 1))),
    lambda path: path.factors[:1],
    lambda path: path.widths[:1],
    lambda path: (path.factors[1:2], len(path.factors), len(set(path.factors[:2]))),
    lambda path: path.widths[1:],
    lambda path: path.factors,
    lambda path: (path.factors, path.widths),
    lambda path: (path.factors, path.widths, path.space),
    lambda path: path,
)


def menu_of(starts: PrefixCache, best: SearchResult, limit: int) -> Iterator[SearchResult]:
    """Legal plans of at most `limit` cycles. The last is `best`, with the limits that cut the menu short."""
    problem, incumbent = starts.problem, Incumbent(starts.problem, limit=limit)
    if problem.reduction.elements and (domains := domains_of(problem)):
        space = SearchSpace(problem, domains, every_state=True)
        prefixes = Selection(starts, space, limit, incumbent.cuts).prefixes(short_of_memory=True)
        graph = explore(space, prefixes, limit, "beam")
        incumbent.cuts.merge(graph.cuts)
        paths, chooser = _in_order(_paths(graph, limit, incumbent)), Chooser(incumbent, starts)
        for path in paths[problem.effort.model_plans :]:
            incumbent.cuts.note("model_plans", path.cycles)
        for path in paths[: problem.effort.model_plans]:
            with suppress(*CANNOT_BUILD):
                prefix, arcs = root_prefix(graph, path.arcs[0], starts), graph.arcs[ints(path.arcs)]
                for n in range(1, len(arcs)):  # only beginnings that paths share are worth their memory
                    last = n == len(arcs) - 1
                    prefix = (replace(prefix) if last else prefix).then(arcs.decision(n), last)
                program = chooser.finished(prefix)
                if program.cycles <= limit and not violations(program):
                    yield SearchResult(prefix.decisions, program)
    yield replace(best, limits_hit=tuple(sorted({*best.limits_hit, *incumbent.limits_hit})))


def _paths(graph: StageGraph, limit: int, incumbent: Incumbent) -> list[_Path]:
    """Whole paths within the limit. If there are too many, each arc keeps only its shortest few."""
    arcs, reaching = graph.arcs, {ROOT: [_Path()]}
    each = max(2, _PATHS_PER_PLAN * incumbent.problem.effort.model_plans // max(1, len(arcs)))
    finished: list[_Path] = []
    columns = (
        arcs.src,
        arcs.dst,
        arcs.cycles,
        graph.after,
        arcs.factor,
        arcs.outputs,
        arcs.data_bytes + arcs.code_bytes,
    )
    for level in np.unique(arcs.level).tolist():
        for paths in reaching.values():
            paths[:] = _in_order(paths)
        for arc in np.flatnonzero(arcs.level == level).tolist():
            src, dst, cycles, after, factor, width, space = (int(column[arc]) for column in columns)
            within = [path for path in reaching.get(src, ()) if path.cycles + cycles + after <= limit]
            if len(within) > each:
                incumbent.cuts.note(
                    "model_plans", min(path.cycles for path in within[each:]) + cycles + after
                )
            (finished if dst == END else reaching.setdefault(dst, [])).extend(
                _Path(
                    (*path.arcs, arc),
                    path.cycles + cycles,
                    (*path.factors, factor) if level else (),
                    (*path.widths, width) if level else (),
                    max(path.space, space),
                )
                for path in within[:each]
            )
    return finished


def _in_order(paths: list[_Path]) -> list[_Path]:
    """The cheapest for each value of the first trait, then of the second, and so on."""
    paths, ordered = sorted(paths, key=lambda path: path.cycles), dict[_Path, None]()
    for trait in _TRAITS:
        leaders: dict[Hashable, _Path] = {}
        for path in paths:
            leaders.setdefault(trait(path), path)
        ordered |= dict.fromkeys(leaders.values())
    return list(ordered)
