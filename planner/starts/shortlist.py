"""Builds the starts that are offered to a search, as far as their bounds and the effort allow."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from heapq import heapify, heappop, heappush

from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..kernels.specs import NEVER
from ..lowering.stage_decision import StageDecision
from ..lowering.start import Start
from ..lowering.unsuited import CANNOT_BUILD
from ..problem.effort import Cuts
from ..support.clock import check_clock


@dataclass(frozen=True)
class Offer:
    """A start, and cycles that no plan with it beats."""

    start: Start
    bound: float
    after: int | None = 0
    """Cycles that must follow a start. Its kernels are given up once they leave less than that under the
    limit. With `None` they never are."""
    cut_off: str | None = None
    """The field of `Effort` that rules it out, if one does. It is then only reported."""
    stage: StageDecision | None = None
    """A first stage that is built with the start, since the graph cannot cost it."""
    closer: Callable[[], float] | None = None
    """Works out a closer bound, for a start that regroups the input. That takes far less than building it."""
    factor: int | None = None
    """The reduction factor of the start's own exchange, where that is known before it is built."""


def best_few(offers: Iterable[Offer], count: int, cut_off: str) -> Iterator[Offer]:
    """The offers, which come in rising order of their bounds, with all but the first `count` cut off."""
    for offer in offers:
        if offer.cut_off is None:
            count -= 1
        yield offer if count >= 0 or offer.cut_off else replace(offer, cut_off=cut_off)


@dataclass
class Shortlist:
    """What a kind of start may know of the search, and the means to build its offers."""

    space: SearchSpace
    limit: int
    """The most cycles that a plan may have. It falls when a start is a good plan by itself."""
    cuts: Cuts
    plain: list[Prefix]
    """The starts that reduce every box to one row. They are always built."""
    raw_travels: bool
    """Whether the input can travel row by row."""
    short_of_memory: bool
    may_exchange: bool
    """Whether a prefix may have an exchange."""
    prefix_of: Callable[[Start, int], Prefix | None]
    """Builds a start, unless it is unsuited or not under so many cycles."""
    offer_plan: Callable[[Prefix], int] | None
    """Takes a start that is a whole plan, and returns the limit for the rest."""
    known_offers: dict[Hashable, list[Offer]]
    """The offers that were worked out before, since a search selects more than once."""
    _reducing_starts: int = 0

    def offers(self, offering: Callable[..., Iterable[Offer]], *given: Hashable) -> list[Offer]:
        """What `offering(space, *given)` yields, in rising order of the bounds."""
        key = (self.space, offering, *given)
        if key not in self.known_offers:
            self.known_offers[key] = sorted(offering(self.space, *given), key=lambda offer: offer.bound)
        return self.known_offers[key]

    def admits(self, offer: Offer) -> bool:
        """Whether the offer is within the limit and the effort. One that is only cut off is noted."""
        if offer.bound > self.limit:
            return False
        if offer.cut_off:
            self.cuts.note(offer.cut_off, offer.bound)
        return offer.cut_off is None

    def by_rising_bounds(self, offers: Iterable[Offer]) -> Iterator[Offer]:
        """The offers with their closest bounds, the lowest first, until one is over the falling limit."""
        queue = [(offer.bound, number, offer) for number, offer in enumerate(offers)]
        heapify(queue)
        while queue and queue[0][0] <= self.limit:
            _, number, offer = heappop(queue)
            if offer.closer is None or offer.cut_off:
                yield offer
            else:
                check_clock()
                closest = replace(offer, bound=max(offer.bound, offer.closer()), closer=None)
                heappush(queue, (closest.bound, number, closest))

    def built(self, offers: Iterable[Offer]) -> list[Prefix]:
        """The prefixes of those offers that are admitted and can be built."""
        return [prefix for offer in offers if (prefix := self._build(offer))]

    def _build(self, offer: Offer) -> Prefix | None:
        start, problem = offer.start, self.space.problem
        assert problem.layout is not None
        boxes = self._reducing_starts * len(problem.layout.upright)
        if start.reduces and boxes > problem.effort.start_boxes and not offer.cut_off:
            offer = replace(offer, cut_off="start_boxes")
        if not self.admits(offer):
            return None
        prefix = self.prefix_of(start, NEVER if offer.after is None else self.limit + 1 - offer.after)
        if prefix is None:
            return None
        if offer.stage:
            try:
                prefix = prefix.then(offer.stage, last=False)
            except CANNOT_BUILD:
                return None
        if start.reduces:  # the others run no kernels, and are quick to build
            self._reducing_starts += 1
        if self.offer_plan and not prefix.matrix and prefix.arc.cycles[0] <= self.limit:
            self.limit = min(self.limit, self.offer_plan(prefix))
        return prefix
