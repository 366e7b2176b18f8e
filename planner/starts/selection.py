"""Selects the starts that a search tries: the usual ones, and each other whose bound is within the limit."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..problem.effort import Cuts
from .cache import PrefixCache
from .planes import on_idle_tiles
from .raw import Raw, spread_block
from .registry import KINDS, REGROUPINGS
from .shortlist import Shortlist


@dataclass(frozen=True)
class Selection:
    """The starts that may lead to a plan of at most `limit` cycles. `cuts` gets what the effort leaves out.

    A start that is a whole plan by itself goes to `offer_plan` at once. Each start that regroups the input
    goes to `sweep` before the next is built. Both return the limit for the rest.
    """

    starts: PrefixCache
    space: SearchSpace
    limit: int
    cuts: Cuts = field(default_factory=Cuts)
    offer_plan: Callable[[Prefix], int] | None = None
    sweep: Callable[[list[Prefix]], int] | None = None

    def prefixes(self, short_of_memory: bool = False, regroups: bool = True) -> list[Prefix]:
        """The prefixes of the selected starts. Only with `regroups` may they have an exchange."""
        starts = self.starts
        found = list(starts.usual)
        if starts.problem.layout is None:
            block = spread_block(self.space, self.limit)
            if block and (raw := starts.get(Raw(), block)):
                found.append(raw)
            return found

        shortlist = self._shortlist(short_of_memory, regroups)
        if regroups:
            found += self._regrouped(shortlist)
        found += [prefix for kind in KINDS for prefix in kind.select(shortlist)]
        return list(dict.fromkeys(found))

    def regrouped(self) -> list[Prefix]:
        """The prefixes of only those selected starts that regroup the input."""
        return self._regrouped(self._shortlist(False, True)) if self.starts.problem.layout else []

    def _shortlist(self, short_of_memory: bool, regroups: bool) -> Shortlist:
        starts = self.starts
        return Shortlist(
            self.space,
            self.limit,
            self.cuts,
            plain=starts.plain,
            raw_travels=starts.get(Raw()) is not None,
            short_of_memory=short_of_memory,
            may_exchange=regroups,
            prefix_of=starts.get_unless_too_large,
            offer_plan=self.offer_plan,
            known_offers=starts.known_offers,
        )

    def _regrouped(self, shortlist: Shortlist) -> list[Prefix]:
        """The starts that regroup the input. They are slow to build, so those of all kinds take turns.

        The lowest bound comes first, and the plan that it leads to rules out most of the others.
        """
        if self.space.only_ring:
            return []
        offers = [offer for kind in REGROUPINGS for offer in kind.offers(shortlist)]
        for pin in self.space.problem.constraints.pins:
            if pin.stage == 1 and pin.factor:
                offers = [offer for offer in offers if offer.factor in (None, pin.factor)]
        if shortlist.short_of_memory:
            offers += list(on_idle_tiles(offers, self.space.problem))
        found = []
        for offer in shortlist.by_rising_bounds(offers):
            for prefix in shortlist.built([offer]):
                found.append(prefix)
                if self.sweep:
                    shortlist.limit = min(shortlist.limit, self.sweep([prefix]))
        return found
