"""Rewrites the decisions in plan files of versions 1 and 2 as version 3 has them.

It works on the file's JSON. Whatever is malformed is passed on as it is, for the reader to refuse.
"""

from typing import Any

from ..lowering.stage_decision import Ending, Site
from ..support.values import shown

_STAGE_FLAGS = ("direct", "near", "own_row", "on_chip", "per_chip", "ring")


def with_stage_choices(decisions: Any) -> Any:
    """The decisions with a site and an ending in place of each stage's flags, also within a composite."""
    if not isinstance(decisions, dict):
        return decisions
    migrated = dict(decisions)
    if isinstance(reductions := decisions.get("reductions"), list):
        migrated["reductions"] = [with_stage_choices(reduction) for reduction in reductions]
    if isinstance(chains := decisions.get("chains"), list):
        migrated["chains"] = [_chain(chain) for chain in chains]
    return migrated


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
