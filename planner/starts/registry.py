"""The kinds of start. Plan files and the search know them only from here."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..graph.prefixes import Prefix
from ..lowering.start import Start
from . import fold, halo, in_place, lined_up, phases, raw, words
from .shortlist import Shortlist


class StartKind(NamedTuple):
    """A kind's record, and the function that builds its promising starts."""

    record: type[Start]
    select: Callable[[Shortlist], Iterable[Prefix]]
    regroups: bool = False
    """Whether its prefixes all have an exchange. Such kinds come first, and a strategy cannot take them."""


KINDS = (
    StartKind(lined_up.LinedUp, lined_up.select, regroups=True),
    StartKind(phases.Phases, phases.select, regroups=True),
    StartKind(halo.Halo, halo.select, regroups=True),
    StartKind(words.Words, words.select, regroups=True),
    StartKind(raw.Raw, raw.select),
    StartKind(fold.Fold, fold.select),
    StartKind(in_place.InPlace, in_place.select),
)

RECORDS = {kind.record.kind: kind.record for kind in KINDS}
"""The records by the names that plan files give them."""
