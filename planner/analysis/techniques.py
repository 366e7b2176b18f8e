"""Plain words for a plan's decisions: a phrase for the table of stages, and its meaning for explanations.

A new field of `Start`, `StageDecision` or `Choices` gets a row here. It is mentioned wherever it is not at
its default, with its value in place of `{}`.
"""

from dataclasses import MISSING, dataclass, fields
from typing import Any

from ..composites.decisions import CompositeDecisions
from ..lowering.decisions import Decisions


@dataclass(frozen=True)
class Technique:
    """A `phrase` of a few words, and what it means."""

    phrase: str
    meaning: str


TECHNIQUES = {
    "keep": Technique(
        "keep up to {} rows", "workers leave their partials apart, for the next stage to merge"
    ),
    "lean": Technique("one pass", "it needs no memory between passes"),
    "rotate": Technique(
        "join broken rows", "the end of a tile's last row and the start of its first make one"
    ),
    "combine": Technique("merge across blocks", "a tile's separate pieces of an output become one partial"),
    "widen": Technique("cast to float first", "half input is converted before any vertex reduces it"),
    "padded": Technique("pad rows", "rows get unused columns, so that each starts on an aligned address"),
    "constant_vectors": Technique("constants in memory", "the quick binary vertex can then read them"),
    "late_scale": Technique("divide late", "a sum of squares is divided by its count only in the last cast"),
    "pad_rows": Technique("align rows first", "each row is copied to an aligned place of its own"),
    "finish_first": Technique(
        "finish statistics first", "they are finished once, and only then sent to other tiles"
    ),
}
"""By the name of the field. What an exchange moves is not here: `ExchangeLoad.action` says that."""

PAIRWISE = Technique("merge in pairs", "the binary vertex combines half of the rows with the other half")


def techniques_of(decisions: Decisions, stage: int) -> list[Technique]:
    """Those of the stage with this number, in any group of outputs. Stage 0 comes before any exchange."""
    if isinstance(decisions, CompositeDecisions):
        return [] if stage else _set_in(decisions.choices)
    if not stage:
        return _set_in(decisions.start, ignored="keep" if decisions.start.keep == 0 else "")
    found = [
        technique
        for chain in decisions.chains
        if stage <= len(chain)
        for technique in _set_in(chain[stage - 1], ignored="keep" if stage == len(chain) else "")
    ]
    return list(dict.fromkeys(found))


def _set_in(decision: Any, ignored: str = "") -> list[Technique]:
    return [
        Technique(words.phrase.format(value), words.meaning)
        for field in fields(decision)
        if (words := TECHNIQUES.get(field.name)) and field.name != ignored
        if (value := getattr(decision, field.name)) != field.default and field.default is not MISSING
    ]
