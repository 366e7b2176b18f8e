"""Rewrites the decisions in plan files of versions 1 and 2 as version 3 has them.

It works on the file's JSON. Whatever is malformed is passed on as it is, for the reader to refuse.
"""

from typing import Any

from ..lowering.stage_decision import Ending, Site
from ..support.values import shown

_STAGE_FLAGS = ("direct", "near", "own_row", "on_chip", "per_chip", "ring")
_START_DEFAULTS = {"keep": 1, "settle": "anywhere", "halo": None, "phases": None} | dict.fromkeys(
    ("lean", "rotate", "combine", "widen", "even", "fold", "words", "shift"), False
)


def migrated_decisions(decisions: Any) -> Any:
    """The decisions with a kind of start, and a site and an ending for each stage, also in a composite."""
    if not isinstance(decisions, dict):
        return decisions
    migrated = dict(decisions)
    if isinstance(reductions := decisions.get("reductions"), list):
        migrated["reductions"] = [migrated_decisions(reduction) for reduction in reductions]
    if isinstance(chains := decisions.get("chains"), list):
        migrated["chains"] = [_chain(chain) for chain in chains]
    if isinstance(start := decisions.get("start"), dict):
        migrated["start"] = _start(start)
    return migrated


def _start(start: dict[str, Any]) -> dict[str, Any]:
    """A start of one kind, where those versions had the fields of all kinds in one record.

    A field that is set, but that its kind does not read, is kept, and so the reader refuses it.
    """
    given = {key: value for key, value in start.items() if not _is_default(key, value)}
    for kind in ("halo", "phases"):
        if isinstance(given.get(kind), dict):
            own: dict[str, Any] = given.pop(kind)
            return {"kind": kind} | given | own
    if given.get("fold") is True:  # it never finished an output, whatever `settle` said
        return {"kind": "fold"} | _without(given, "fold", "settle")
    if type(given.get("keep")) is int and given["keep"] == 0:
        if given.get("words") is True:
            return {"kind": "words"} | _without(given, "keep", "words")
        return {"kind": "raw"} | _without(given, "keep")
    if given.get("widen") is True:  # no search chose a cast before reducing in place
        del given["widen"]
    return {"kind": "in_place"} | given


def _is_default(key: str, value: Any) -> bool:
    return (
        key in _START_DEFAULTS and type(value) is type(_START_DEFAULTS[key]) and value == _START_DEFAULTS[key]
    )


def _without(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _chain(chain: Any) -> Any:
    if not isinstance(chain, list):
        return chain
    return [_stage(stage, last=number == len(chain)) for number, stage in enumerate(chain, 1)]


def _stage(stage: Any, last: bool) -> Any:
    """One stage. Of flags that contradict each other, it keeps the one that those versions obeyed."""
    if not isinstance(stage, dict):
        return stage
    for flag in _STAGE_FLAGS:
        if not isinstance(stage.get(flag, False), bool):
            raise ValueError(f"{flag} must be true or false, not {shown(stage[flag])}")
    flags = {flag for flag in _STAGE_FLAGS if stage.get(flag)}
    if not last:  # the others were ignored there; a ring was refused, and still is
        flags &= {"on_chip", "ring"}
    site = _site(flags)
    ending = Ending.ANYWHERE if site.last_only else _ending(flags)
    migrated = {key: value for key, value in stage.items() if key not in _STAGE_FLAGS}
    if site is not Site.ACROSS or ending.direct:
        migrated.pop("spread", None)
    if ending.local_rows:  # its panel was ignored, and the default is a whole row
        migrated.pop("panel", None)
    return {"site": site, "ending": ending} | migrated


def _site(flags: set[str]) -> Site:
    if "ring" in flags:
        return Site.RING
    if "direct" in flags:
        return Site.ACROSS
    if "on_chip" in flags:
        return Site.ON_CHIP
    return Site.PER_CHIP if "per_chip" in flags else Site.ACROSS


def _ending(flags: set[str]) -> Ending:
    if "own_row" in flags:
        return Ending.DIRECT_OWN_ROW if "direct" in flags else Ending.OWN_ROW
    if "direct" in flags:
        return Ending.DIRECT
    return Ending.NEAR if "near" in flags else Ending.ANYWHERE
