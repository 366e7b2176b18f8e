"""The search for one chain of stages that serves all outputs, in one round or in several."""

from collections.abc import Iterator

from ..layout.setting import Setting
from .bound import lower_bound_of
from .graph import explore
from .rules import UNLIMITED, Rules
from .sources import Source, Starts
from .walks import EFFORT, Incumbent, Walk

BEAM = 600
"""Stages that are costed on one level, of those that finish and of those that do not."""
_FIRST_BEAM = 24
_MARGINS = (1, 1.3, 1.8, 2.5, 4)
_ROUNDS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)


def search_chain(incumbent: Incumbent, starts: Starts, first: bool = False) -> None:
    """Improves `incumbent` as far as the stage graph allows; with `first`, only until it has a plan.

    The graph's estimates of memory are floors. If counting runs out of effort on paths that turn out not to
    fit, the search begins again with a margin on them.
    """
    walk = Walk(incumbent, starts)
    for margin in _MARGINS:
        before = incumbent.found
        if _attempt(walk, Rules(starts.setting, starts.rounds, margin), first):
            return
        if incumbent.found is not before or not incumbent.cramped:
            return


def search_rounds(incumbent: Incumbent, starts: Starts, first: bool = False) -> None:
    """Tries plans of several rounds, which need less memory."""
    setting, target = starts.setting, starts.setting.target
    floor, each = lower_bound_of(setting), target.launch_cycles + 16 * target.workers
    each += target.sync_cycles * all(source.holding for source in starts.plain)
    for rounds in _rounds(setting):
        if floor + (rounds - 1) * each > incumbent.limit or (first and incumbent.found):
            return
        search_chain(incumbent, Starts(setting, rounds), first)


def _rounds(setting: Setting) -> Iterator[int]:
    """Numbers of rounds that have outputs to work on, and whose results and exchange code can fit."""
    reduction, room = setting.reduction, setting.room[setting.tiles]
    spare = int(room.sum()) - reduction.outputs * reduction.out_dtype.size
    for rounds in _ROUNDS:
        if setting.layout is None or rounds >= 2 * reduction.outputs or spare < 0:
            return
        yield rounds


def _attempt(walk: Walk, rules: Rules, first: bool) -> bool:
    """Prunes with a limit that rises until a counted plan is within it. Returns whether the effort sufficed."""
    incumbent, starts = walk.incumbent, walk.starts

    def fitting(sources: list[Source]) -> list[Source]:
        found = [source for source in sources if source.draft.program.fits]
        incumbent.cramped |= len(found) < len(sources)
        return found

    quick = explore(rules, fitting(starts.usual), incumbent.limit, _FIRST_BEAM, incumbent.check)
    if first or incumbent.deadline is not None:  # have a plan early
        walk.rest(quick, 0, dive=True)
    limit, finished = min(quick.shortest, incumbent.limit), True
    for slack in (1.25, 2, UNLIMITED, 0):
        if first and incumbent.found:
            break
        sources = fitting(starts.within(rules, limit, incumbent.cramped))
        graph = explore(rules, sources, limit, BEAM, incumbent.check)
        incumbent.cramped |= graph.cramped
        walk.solve(graph)
        finished = walk.rest(graph, EFFORT * (1 if incumbent.found else 3))
        if (
            not finished
            or (incumbent.limit <= limit
            and len(sources) == len(fitting(starts.within(rules, limit, incumbent.cramped))))
        ):
            break
        limit = incumbent.limit if incumbent.found else min(int(limit * slack) + 200, UNLIMITED)
    if not incumbent.found:
        walk.rest(quick, 0, dive=True)
    return finished
