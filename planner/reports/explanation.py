"""A plan's explanation as text and as JSON, and the sections from which those and the page are made."""

import textwrap
from dataclasses import asdict
from typing import Any

from ..analysis.bound import BoundParts
from ..analysis.explanation import Explanation, RunnerUp
from ..analysis.stages import PARTS, cycles_by_part
from ..analysis.summary import PlanSummary
from ..support.wording import counted
from .narration import compute_overheads, stage_notes, stage_paragraphs
from .tables import Table, cell, table
from .text import idle_text

Section = list[str | Table]
"""Paragraphs and tables."""

LAYOUT_CAVEAT = "A layout's saving leaves out what the step before or after pays to meet it."

_LINE = 100
_KINDS = {"constraint": "Of the constraints", "target": "Of the target's fields", "layout": "Of the layouts"}


def explanation_text(plan: PlanSummary) -> str:
    """What `plan.explain()` returns."""
    return sections_text(explanation_sections(plan))


def sections_text(sections: dict[str, Section]) -> str:
    """Paragraphs and tables under their headings, for a terminal. No layout or name is broken in two."""
    blocks = []
    for title, section in sections.items():
        blocks.append(f"{title}\n{'=' * len(title)}")
        blocks += [
            textwrap.fill(cell(one), _LINE, break_long_words=False, break_on_hyphens=False)
            if isinstance(one, str)
            else table(*one)
            for one in section
        ]
    return "\n\n".join(blocks)


def explanation_dict(plan: PlanSummary) -> dict[str, Any]:
    """What `--explain` adds to `--json`."""
    stages = [{"stage": number, "text": text} for number, text in stage_paragraphs(plan)]
    found = plan.explanation()
    return {
        "stages": stages,
        **asdict(found),
        "above_bound": excess_by_part(plan, found.bound),
        "text": explanation_text(plan),
    }


def explanation_sections(plan: PlanSummary) -> dict[str, Section]:
    """The paragraphs and tables under each heading."""
    if not plan.stages:
        return {"What each stage does": [f"There is {idle_text(plan)}."]}
    found = plan.explanation()
    stages = [f"Stage {number}: {text}" for number, text in stage_paragraphs(plan)]
    return {
        "What each stage does": [*stages, *stage_notes(plan)],
        "Runners-up": _runners_up(plan, found),
        "Cycles above the lower bound": _above_bound(plan, found.bound),
        "What would help most": _what_ifs(plan, found),
    }


def _runners_up(plan: PlanSummary, found: Explanation) -> Section:
    section: Section = []
    quicker = [one for one in found.runners_up if one.cycles < plan.cycles]
    slower = [one for one in found.runners_up if one.cycles > plan.cycles]
    if quicker:
        saved = counted(plan.cycles - quicker[0].cycles, "cycle")
        part = min(PARTS, key=quicker[0].differences.__getitem__)
        section.append(f"This is not the quickest plan: {quicker[0].names[0]} saves {saved}, most in {part}.")
    if slower:
        section.append(_closest(plan, slower[0]))
    rows: list[list[object]] = [
        [
            ", ".join(one.names),
            " ".join(map(str, one.fan_ins)) or "none",
            one.cycles,
            *(_signed(one.differences[part]) for part in PARTS),
            one.lost_on or ("nothing: it ties" if one.cycles == plan.cycles else "nothing: it wins"),
        ]
        for one in found.runners_up
    ]
    if rows:
        section.append((["plan", "fan-ins", "cycles", *PARTS, "loses on"], rows))
    if found.impossible:
        section.append(f"No plan was found for: {', '.join(found.impossible)}.")
    return section or ["No other plan was found."]


def _closest(plan: PlanSummary, other: RunnerUp) -> str:
    gains = [f"{-cycles:,} of {part}" for part, cycles in other.differences.items() if cycles < 0]
    saves = f", and saves only {' and '.join(gains)}" if gains else ""
    assert other.lost_on
    return (
        f"The closest loser is {other.names[0]}, by {counted(other.cycles - plan.cycles, 'cycle')}: "
        f"it spends {other.differences[other.lost_on]:,} more on {other.lost_on}{saves}."
    )


def excess_by_part(plan: PlanSummary, bound: BoundParts) -> dict[str, int]:
    """The plan's sync, exchange and compute less the bound's."""
    return {part: cycles - getattr(bound, part) for part, cycles in cycles_by_part(plan.stages).items()}


def _above_bound(plan: PlanSummary, bound: BoundParts) -> Section:
    scope = f"The bound is {counted(plan.lower_bound, 'cycle')}. {plan.bound_scope}"
    if plan.cycles <= plan.lower_bound:
        return [f"{scope} This plan meets it."]
    spent = cycles_by_part(plan.stages)
    excess = excess_by_part(plan, bound)
    exchanges = counted(sum(stage.exchange > 0 for stage in plan.stages), "exchange")
    most = max(PARTS, key=excess.__getitem__)
    rows: list[list[object]] = [
        [part, spent[part], getattr(bound, part), _signed(excess[part])] for part in PARTS
    ]
    section: Section = [
        f"{scope} The plan takes {plan.cycles - plan.lower_bound:,} more, most of all in {most}. "
        f"It has {exchanges}, and the bound is least with {bound.exchanges or 'none'}.",
        (["part", "plan", "bound", "above"], rows),
    ]
    if min(excess.values()) < 0:
        section.append("Only the bound's sum is a limit: a plan may spend less on one part.")
    return [*section, *compute_overheads(plan)]


def _what_ifs(plan: PlanSummary, found: Explanation) -> Section:
    section: Section = []
    helpful = [one for one in found.what_ifs if one.cycles < found.baseline]
    if found.baseline != plan.cycles:
        section.append(f"These changes start from the best plan, which takes {found.baseline:,} cycles.")
    if helpful:
        firsts = {one.kind: one for one in reversed(helpful)}
        section.append(
            " ".join(
                f"{_KINDS[kind]}, {firsts[kind].change} helps most: "
                f"it saves {counted(found.baseline - firsts[kind].cycles, 'cycle')}."
                for kind in _KINDS
                if kind in firsts
            )
        )
        rows: list[list[object]] = [
            [
                one.change,
                one.cycles,
                f"{1 - one.cycles / found.baseline:.1%}",
                "planning again" if one.planned_again else "counting the same decisions",
            ]
            for one in helpful
        ]
        section.append((["change", "cycles", "saves", "found by"], rows))
        section += [f"The free layout is {one.layout}. {LAYOUT_CAVEAT}" for one in helpful if one.layout]
    if useless := [one.change for one in found.what_ifs if one not in helpful]:
        section.append(f"No gain was found from: {'; '.join(useless)}.")
    if found.untried:
        section.append(f"Searches left out or cut short, to save time: {'; '.join(found.untried)}.")
    return section


def _signed(cycles: int) -> str:
    return f"{cycles:+,}" if cycles else "0"
