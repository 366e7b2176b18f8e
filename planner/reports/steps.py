"""Stages, exchanges and passes in a few words each, and the table of stages that is made of those."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from ..analysis.stages import PARTS, Stage, StagePass, numbered
from .tables import Table

_ITEM = "- "  # before a stage's exchange, and each of its passes
_MORE = "+ "  # before what else the same pass does
_MOST_PASSES = 24  # that are listed for one stage
_MOST_PHRASES = 6  # for one pass or exchange


def vertices_text(one: StagePass) -> str:
    """A pass's vertices."""
    return " + ".join(f"{count:,} {kind}" for kind, count in one.vertices.items())


def action_text(stage: Stage) -> str:
    """What a stage does, and with which techniques."""
    if not stage.techniques:
        return stage.action
    return f"{stage.action} ({', '.join(one.phrase for one in stage.techniques)})"


def computes_text(one: StagePass) -> str:
    """What a pass computes."""
    return "; ".join(_first_few(one.computes))


def carries_text(stage: Stage) -> str:
    """What a stage's exchange sends."""
    return ", ".join(_first_few(stage.carries))


def _first_few(phrases: Sequence[str]) -> Sequence[str]:
    """The phrases, or the first of them if they are many."""
    if len(phrases) > _MOST_PHRASES + 1:
        return [*phrases[:_MOST_PHRASES], f"{len(phrases) - _MOST_PHRASES:,} more"]
    return phrases


def stage_table(stages: Sequence[Stage]) -> Table:
    """A row for each stage, and under it rows for what it sends and for its passes.

    What sets an exchange's time is shown only if it is not always the ports.
    """
    header = ["stage", "what happens", "tiles", "fan-in", "outputs/tile", "vertices", *PARTS, "by pass"]
    if any(stage.exchange_set_by not in (None, "ports") for stage in stages):
        header.append("exchange set by")
    rows = [row for number, stage in numbered(stages) for row in _rows_of(number, stage)]
    return header, [[row.get(column, "") for column in header] for row in rows]


def _rows_of(number: int, stage: Stage) -> Iterator[dict[str, object]]:
    yield {
        "stage": number,
        "what happens": action_text(stage),
        "tiles": stage.tiles,
        "fan-in": stage.reduction_factor,
        "outputs/tile": stage.outputs_per_tile,
        **{part: getattr(stage, part) for part in PARTS},
        "exchange set by": stage.exchange_set_by,
    }
    if stage.carries:
        yield {"what happens": f"{_ITEM}send {carries_text(stage)}"}
    for one in few_passes(stage):
        first, *others = _first_few(one.computes)
        phrases = [_ITEM + first, *(_MORE + phrase for phrase in others)]
        vertices = vertices_text(one).replace(" + ", "\n+ ").splitlines()
        for phrase, kind, cycles in zip_longest(phrases, vertices, [one.cycles], fillvalue=""):
            yield {"what happens": phrase, "vertices": kind, "by pass": cycles}


def few_passes(stage: Stage) -> list[StagePass]:
    """The stage's passes. If they are too many to read, equal ones are added up, and then the cheapest."""
    if len(stage.passes) <= _MOST_PASSES:
        return list(stage.passes)
    alike: dict[tuple[str, ...], list[StagePass]] = defaultdict(list)
    for one in stage.passes:
        alike[one.computes].append(one)
    by_cycles = sorted(alike, key=lambda phrases: -sum(one.cycles for one in alike[phrases]))
    others = [one for phrases in by_cycles[_MOST_PASSES:] for one in alike.pop(phrases)]
    shown = [_added_up(same, computes_text(same[0])) for same in alike.values()]
    return [*shown, _added_up(others, "all the rest")] if others else shown


def _added_up(passes: Sequence[StagePass], text: str) -> StagePass:
    vertices = Counter[str]()
    for one in passes:
        vertices.update(one.vertices)
    if len(passes) > 1:
        text += f" ({len(passes):,} passes)"
    return StagePass((text,), (), dict(vertices), sum(one.cycles for one in passes))
