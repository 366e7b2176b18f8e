"""Plain words for a plan's decisions: a phrase for the table of stages, and its meaning for explanations.

A new field of `Decisions` or `Choices` gets a row here. It is mentioned wherever it is not at its default,
with its value in place of `{}`. A `Start` and a `StageDecision` have their own words.
"""

from dataclasses import dataclass, fields
from typing import Any

from ..composites.decisions import CompositeDecisions
from ..lowering.decisions import Decisions


@dataclass(frozen=True)
class Technique:
    """A `phrase` of a few words, and what it means."""

    phrase: str
    meaning: str


_WORDS = {
    "rounds": (
        "{} rounds",
        "the stages run so many times, each for a share of the outputs",
    ),
    "pieces": ("{} pieces", "the steps on large tensors run piece by piece, so that temporaries are small"),
    "pipelined": ("pipelined delivery", "a round's results are delivered during the next round's exchange"),
    "constant_vectors": ("constants in memory", "the quick binary vertex can then read them"),
    "late_scale": ("late division", "a sum of squares is divided by its count only in the last cast"),
    "finish_twice": ("finished in both types", "a mean is written in float and in half, which spares a cast"),
    "separate_updates": ("element-wise corrections", "for many sets, these are quicker than an update"),
    "aligned_supersets": (
        "rows widened to aligned starts",
        "a vertex starts at the aligned place before its row, so no row is copied",
    ),
    "reduce_slots": (
        "rows padded with an identity",
        "each row goes to an aligned slot, and a reduction runs over the padding too",
    ),
    "fetch_to_slots": (
        "rows fetched into slots",
        "the exchange puts each row in an aligned slot, and all steps run over the padding too",
    ),
    "heads_apart": ("first rows apart", "the rows from the first aligned one on are reduced without a copy"),
    "pad_rows": ("rows aligned first", "each row is copied to an aligned place of its own"),
    "over_padding": ("padding worked on too", "one broadcast vertex can then take many padded rows"),
    "lean": ("one pass on each tile", "a tile's own sets are reduced with no memory between passes"),
    "channel_vector": ("a vector of channels", "a set's number is repeated for each of its channels"),
    "by_chip": ("statistics by chip", "each chip finds its own, and they cross the links only once"),
    "vector_vertex": ("the vector vertex", "one vertex applies a vector to many rows of halves"),
    "row_vectors": ("a vector for each row", "a row's number is repeated, for the quicker vector vertex"),
    "one_by_one": ("nodes one by one", "no two nodes share a sync or a pass"),
    "results_in_turn": ("results in turn", "each is finished before the next begins, which saves memory"),
    "tapered": ("tapered rounds", "each is smaller than the last, as the results take up the memory"),
    "reduce_apart": (
        "reductions one by one",
        "like reductions do not divide a tile's workers between them, and each has all",
    ),
    "finish_first": (
        "statistics finished first",
        "they are finished once, and only then sent to other tiles",
    ),
}

PAIRWISE = Technique("merge in pairs", "the binary vertex combines half of the rows with the other half")


def plan_techniques(decisions: Decisions) -> tuple[Technique, ...]:
    """Those that belong to no one stage."""
    choices = _set_in(decisions.choices) if isinstance(decisions, CompositeDecisions) else []
    return (*_set_in(decisions), *choices)


def stage_techniques(decisions: Decisions, number: int) -> list[Technique]:
    """Those of the stage with this number, in any group of outputs. Stage 0 comes before any exchange."""
    start = decisions.start
    before = start.exchanges
    per_round = before + max(map(len, decisions.chains), default=0)
    if per_round < number <= per_round * decisions.rounds:
        number = (number - 1) % per_round + 1
    if (level := number - before) <= 0:
        return [] if level else [Technique(*words) for words in start.techniques()]
    found = [
        Technique(*words)
        for chain in decisions.chains
        if level <= len(chain)
        for words in chain[level - 1].techniques(last=level == len(chain))
    ]
    return list(dict.fromkeys(found))


def _set_in(decision: Any) -> list[Technique]:
    return [
        Technique(words[0].format(value), words[1])
        for field in fields(decision)
        if (words := _WORDS.get(field.name))
        if (value := getattr(decision, field.name)) != field.default
    ]
