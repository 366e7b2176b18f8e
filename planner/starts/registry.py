"""The kinds of start. Plan files and the search know them only from here."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..graph.prefixes import Prefix
from ..lowering.start import Start
from . import fold, halo, in_place, lined_up, phases, raw, variations, word_stages, words
from .shortlist import Offer, Shortlist


class RegroupingKind(NamedTuple):
    """A kind whose prefixes all have an exchange, and the function that offers them.

    Such kinds come first, and a strategy cannot take them.
    """

    record: type[Start]
    offers: Callable[[Shortlist], Iterable[Offer]]


class StartKind(NamedTuple):
    """Any other kind's record, and the function that builds its promising starts."""

    record: type[Start]
    select: Callable[[Shortlist], Iterable[Prefix]]


REGROUPINGS = (
    RegroupingKind(lined_up.LinedUp, lined_up.offers),
    RegroupingKind(phases.Phases, phases.offers),
    RegroupingKind(halo.Halo, halo.offers),
    RegroupingKind(words.Words, word_stages.offers),
)
KINDS = (
    StartKind(raw.Raw, raw.select),
    StartKind(fold.Fold, fold.select),
    StartKind(in_place.InPlace, variations.select),
)

RECORDS = {kind.record.kind: kind.record for kind in REGROUPINGS + KINDS}
"""The records by the names that plan files give them."""
