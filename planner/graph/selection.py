"""Selects the starts that a search tries: the usual ones, and each other whose bound is within the limit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..kernels.specs import NEVER
from ..lowering.decisions import CANNOT_BUILD, Start
from ..problem.effort import Cuts
from .lower_bounds import prefix_bound
from .offers import folded, spread_raw, unfolded, widened
from .prefixes import Prefix
from .regroupings import Offers, halos, phases
from .space import SearchSpace
from .starts import PrefixCache
from .variations import may_leave_more, outdone, unsettled, variations
from .word_stages import raw_words, word_stages


@dataclass
class Selection:
    """The starts that may lead to a plan of at most `limit` cycles. `cuts` gets what the effort leaves out.

    A start that is a whole plan by itself goes to `offer_plan` at once, which returns the limit for the rest.
    Likewise the regrouped starts go to `sweep` before the variations are built.
    """

    starts: PrefixCache
    space: SearchSpace
    limit: int
    cuts: Cuts = field(default_factory=Cuts)
    offer_plan: Callable[[Prefix], int] | None = None
    sweep: Callable[[list[Prefix]], int] | None = None
    _count: int = 0

    def prefixes(self, short_of_memory: bool = False, regroups: bool = True) -> list[Prefix]:
        """All of them. Only with `regroups` may they have an exchange."""
        starts, found = self.starts, list(self.starts.usual)
        if starts.problem.layout is None:
            block = spread_raw(self.space, self.limit)
            return found + [prefix for prefix in [block and starts.get(Start(keep=0), block)] if prefix]
        if regroups and not self.space.only_ring:
            found += self._regrouped(raw_travels=starts.get(Start(keep=0)) is not None)
            if self.sweep:
                self.limit = min(self.limit, self.sweep(found))
        hopeful = [prefix for prefix in starts.plain if may_leave_more(self.space, prefix, self.limit)]
        unfinishing = [other for prefix in hopeful for other in self._built(unsettled, prefix)]
        found += [*unfinishing, *self._built(widened)]
        for prefix in self._built(folded, *starts.plain):
            still_folded = prefix.matrix and prefix.matrix.fold
            found += [prefix] if not still_folded else unfolded(self.space, prefix) if regroups else []
        for prefix in (plain := starts.plain + unfinishing):
            alike = [one for one in plain if one.decisions.start.settle == prefix.decisions.start.settle]
            quickest = prefix.program.cycles == min(one.program.cycles for one in alike)
            more_rows = quickest and prefix in hopeful + unfinishing
            found += self._built(variations, prefix, short_of_memory, more_rows, like=prefix)
        return list(dict.fromkeys(found))

    def _regrouped(self, raw_travels: bool) -> Iterator[Prefix]:
        """Halos; and for input that cannot travel row by row, phases and raw words with their first stage."""
        most = self.space.problem.effort.regroupings
        for combine in () if raw_travels else (True, False):
            yield from self._built(phases, combine, most=most)
        yield from self._built(halos, self.limit, raw_travels)
        for words in () if raw_travels else self._built(raw_words):
            assert words.matrix is not None
            for rank, (stage, bound) in enumerate(word_stages(self.space, words.matrix)):
                if rank == most:
                    self.cuts.note("regroupings", bound)
                    break
                with suppress(*CANNOT_BUILD):
                    yield from [words.then(stage, False)] if bound <= self.limit else []

    def _under(self, start: Start, like: Prefix | None) -> int:
        """Cycles from which the start is of no use, since more must follow it."""
        if like and start.keep > 1:
            return self.limit + 1 - int(prefix_bound(self.space, like) - like.arc.cycles[0])
        if start.settle != "nowhere":
            return self.limit + 1
        if like or start.fold:
            return self.limit + 1 - self.space.problem.target.sync_cycles
        return NEVER  # its variations may be far quicker

    def _built(
        self, offer: Callable[..., Offers], *given: Any, like: Prefix | None = None, most: int | None = None
    ) -> list[Prefix]:
        """The starts that `offer` has within the limit, or the `most` promising. They may vary one `like`."""
        space, layout, found = self.space, self.starts.problem.layout, list[Prefix]()
        assert layout is not None
        if (key := (space, offer, *given)) not in self.starts.offers:
            self.starts.offers[key] = sorted(offer(space, *given), key=lambda one: (not one[0].even, one[1]))
        for rank, (start, bound) in enumerate(self.starts.offers[key]):
            if bound > self.limit or (like and outdone(space, start, like, found, self.limit)):
                continue
            if most is not None and rank >= most:
                self.cuts.note("regroupings", bound)
            elif start.keep and self._count > space.problem.effort.start_boxes // len(layout.upright):
                self.cuts.note("start_boxes", bound)
            elif prefix := self.starts.get(start, under=self._under(start, like)):
                found.append(prefix)
                self._count += start.keep > 0  # raw input runs no kernels, and is quick to build
                if self.offer_plan and not prefix.matrix and prefix.arc.cycles[0] <= self.limit:
                    self.limit = min(self.limit, self.offer_plan(prefix))
        return found
