"""The search for one chain of stages that serves all outputs.

The constants here only order the search. They hide no plan that `limits_hit` does not account for.
"""

from dataclasses import replace

from ..graph.domains import UNLIMITED
from ..graph.growth import explore
from ..graph.lower_bounds import prefix_bound
from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..graph.stage_graph import StageGraph
from ..starts.cache import PrefixCache
from ..starts.selection import Selection
from .choosing import Chooser
from .fixed_stages import follow, outlined_routes
from .incumbent import Incumbent

_WINDOW = 1.15  # times the least bound: the first sweep looks no further, since it only has to give a limit
_MUCH_LOWER = 0.9  # times the limit under which a graph was grown
# Margins on memory are tried only after `counting` has run out, which is reported.
_MARGINS = (1, 1.25, 1.6, 2.2, 3.2)
_MARGINS_WITH_ROUNDS = (1, 1.6, 3.2)
# While no plan within the limit meets the constraints, it is multiplied by these in turn, and then lifted.
_RAISES = (2,)
_RAISES_UNDER_A_RULE = (1.15, 1.3, 2)  # a narrow miss may meet a rule
_RAISE_HEAD_START = 100  # cycles that are added first, so that a tiny limit rises too


def search_chain(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace) -> None:
    """Improves `incumbent` as far as the stage graph allows.

    The graph's estimates of memory are lower bounds. If counting spends its effort on paths that turn out not
    to fit, the search begins again with a margin on them.
    """
    chooser = Chooser(incumbent, starts)
    counting = space.problem.effort.counting
    work = counting if space.rounds == 1 else counting / 4  # many numbers of rounds are tried
    for margin in _MARGINS if space.rounds == 1 else _MARGINS_WITH_ROUNDS:
        before = incumbent.found
        with_margin = space if margin == 1 else replace(space, margin=margin)
        enough_work = _ChainSearch(chooser, with_margin, work).run()
        work = min(work, counting / 5)
        if enough_work or incumbent.found is not before or not incumbent.memory_pruned or work < 1:
            break


class _ChainSearch:
    """Grows graphs under a limit that rises until a plan is within it.

    The main search has one round and no margin. Only that one has first sweeps, and the wide beam.
    """

    def __init__(self, chooser: Chooser, space: SearchSpace, work: float) -> None:
        self.chooser = chooser
        self.incumbent = chooser.incumbent
        self.space = space
        self.work = work
        self.is_main = space.rounds == 1 and space.margin == 1
        self.outlined = False
        self.swept = list(chooser.starts.usual)

    def run(self) -> bool:
        """Searches, and returns whether the work was enough."""
        chooser, incumbent = self.chooser, self.incumbent
        limit = self._first_sweep(chooser.starts.usual) if self.is_main else UNLIMITED
        if self.is_main and incumbent.found and self.space.problem.effort.sweeps == 1:
            self._sweep(self._selection(incumbent.limit).regrouped())
            incumbent.cuts.note("sweeps", 0)
            return True
        first_limit = limit
        stop = chooser.work + self.work
        raises = iter(_RAISES_UNDER_A_RULE if self.space.every_state else _RAISES)
        while not incumbent.satisfied:
            if incumbent.found:
                limit = incumbent.limit
            short_of_memory = incumbent.memory_pruned
            graph, limit = self._graph(limit, short_of_memory)
            if not chooser.choose(graph, stop - chooser.work):
                incumbent.cuts.note("counting", graph.shortest)
                return False
            if incumbent.memory_pruned != short_of_memory:
                continue  # memory has proved short, which calls for more starts and widths at the same limit
            if not incumbent.found and (limit > first_limit or limit == UNLIMITED):
                self._follow_outlines()
            if incumbent.limit <= limit:
                break
            limit = int(min((limit + _RAISE_HEAD_START) * next(raises, UNLIMITED), incumbent.limit))
        return True

    def _graph(self, limit: int, short_of_memory: bool) -> tuple[StageGraph, int]:
        """The graph of all paths within the limit, and that limit, which plans met on the way may lower."""
        incumbent, space = self.incumbent, self.space
        prefixes = self._selection(limit).prefixes(short_of_memory)
        limit = min(limit, self._sweep(prefixes))
        if short_of_memory:
            space = replace(space, short_of_memory=True)
        if self.is_main:
            graph, limit = self._wide_graph(space, self._usable(prefixes), limit)
        else:
            graph = explore(space, self._usable(prefixes), limit, "narrow_beam")
        incumbent.memory_pruned |= graph.memory_pruned or self.chooser.starts.memory_pruned
        incumbent.cuts.merge(graph.cuts)
        return graph, limit

    def _wide_graph(self, space: SearchSpace, prefixes: list[Prefix], limit: int) -> tuple[StageGraph, int]:
        """The graph of the wide beam, and the limit that it was grown under.

        If the beam has to drop stages, the plan so far is often poor, and a lower limit may leave room for
        all. So the first graph is only a trial, and a full one is grown again if it lowers the limit by much.
        """
        trial = self.incumbent.found is not None
        while True:
            graph = explore(space, prefixes, limit, "beam", trial=trial)
            if not (self.incumbent.found and "beam" in graph.cuts.up_to(limit)):
                return graph, limit
            self.chooser.choose(graph, self.work / 20)
            if not trial and self.incumbent.limit >= _MUCH_LOWER * limit:
                return graph, limit
            trial = False
            limit = min(limit, self.incumbent.limit)

    def _follow_outlines(self) -> None:
        """Tries, once, factors that the rule allows. The beam may have kept no path that meets it."""
        starts = self.chooser.starts
        if self.is_main and self.space.every_state and starts.problem.layout and not self.outlined:
            self.outlined = True
            follow(self.incumbent, starts, self.space, list(outlined_routes(starts)))

    def _selection(self, limit: int) -> Selection:
        return Selection(
            self.chooser.starts, self.space, limit, self.incumbent.cuts, self._offer, self._sweep
        )

    def _offer(self, prefix: Prefix) -> int:
        """Offers a start that is a whole plan by itself. Returns the incumbent's limit."""
        self.chooser.choose(explore(self.space, [prefix], self.incumbent.limit), 0)
        return self.incumbent.limit

    def _first_sweep(self, prefixes: list[Prefix]) -> int:
        """Looks for one good plan, which spares the wide sweep most of its work. Returns its estimate."""
        incumbent = self.incumbent
        graph = explore(self.space, self._usable(prefixes), incumbent.limit, "first_beam", _WINDOW)
        self.chooser.choose(graph, 0)
        if incumbent.found and incumbent.limit > _WINDOW * graph.shortest:  # that estimate was far too low
            self.chooser.choose(graph, self.work / 20)
        return UNLIMITED if incumbent.any_plan else graph.shortest

    def _sweep(self, prefixes: list[Prefix]) -> int:
        """Gives a first sweep to those prefixes that promise more than any so far. Returns the limit."""
        if self.is_main and self.incumbent.found and (better := self._more_promising(prefixes)):
            self.swept.extend(better)
            self._first_sweep(better)
        return self.incumbent.limit

    def _more_promising(self, prefixes: list[Prefix]) -> list[Prefix]:
        """The prefixes whose bound is under those of all the swept ones, and far under the best plan."""
        others = [prefix for prefix in prefixes if prefix.matrix and prefix not in self.swept]
        if not (self.swept and others):
            return []
        least_swept = min(prefix_bound(self.space, prefix) for prefix in self.swept)
        ceiling = min(self.incumbent.limit / _WINDOW, least_swept)
        return [prefix for prefix in others if prefix_bound(self.space, prefix) < ceiling]

    def _usable(self, prefixes: list[Prefix]) -> list[Prefix]:
        """The prefixes that are worth a place in a graph. Bytes are counted only if memory is short."""
        starts = self.chooser.starts
        distinct = [prefix for prefix in prefixes if prefix is not starts.same_as_raw]
        if self.incumbent.memory_pruned:
            return [prefix for prefix in distinct if starts.judged(prefix.program).fits]
        return distinct
