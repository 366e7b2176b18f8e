"""A plan along its time: a row for each stage, which opens into its exchange and its passes."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ..analysis.stages import Stage, cycles_by_part, numbered
from ..analysis.summary import PlanSummary
from .page import macros, note
from .steps import action_text, carries_text, computes_text, few_passes, vertices_text
from .text import idle_text

_FEW_STAGES = 5  # a plan with more, in several rounds, shows only its first round
_MOST_STAGES = 32
_MOST_OPEN_STEPS = 32

_Numbered = Sequence[tuple[int, Stage]]


@dataclass(frozen=True)
class _Span:
    """A stretch of time that goes to one `part`: sync, exchange or compute."""

    part: str
    name: str
    start: int
    cycles: int


@dataclass(frozen=True)
class _Row:
    """A line of the chart, whose spans follow one another."""

    name: str
    spans: Sequence[_Span]
    detail: str = ""

    @property
    def start(self) -> int:
        return self.spans[0].start

    @property
    def cycles(self) -> int:
        return sum(span.cycles for span in self.spans)


def timeline(plan: PlanSummary) -> Markup:
    """The chart of all stages. Of a long plan, it has the totals, and then the beginning enlarged."""
    if not plan.stages:
        return note(f"{idle_text(plan).capitalize()}.")
    stages = numbered(plan.stages)
    first = stages[:_MOST_STAGES]
    caption = f"The first {len(first)} stages, enlarged:"
    if plan.rounds > 1 and len(stages) > _FEW_STAGES:
        first = [(number, stage) for number, stage in first if number <= len(plan.fan_ins)]
        caption = f"The first of {plan.rounds:,} rounds, enlarged:"
    chart = _stage_by_stage(first, plan.cycles)
    if len(first) == len(stages):
        return chart
    head = _added_up(first, 0)
    tail = _added_up(stages[len(first) :], head.cycles)
    return _chart([(head, [], False), (tail, [], False)], plan.cycles) + note(caption) + chart


def _stage_by_stage(stages: _Numbered, total: int) -> Markup:
    """The longest stages start open, as far as there is room for their steps."""
    rows, start = [], 0
    for number, stage in stages:
        steps = _steps(stage, start)
        spans = [span for step in steps for span in step.spans]
        rows.append((_Row(f"Stage {number}: {action_text(stage)}", spans), steps))
        start += stage.cycles
    opened, room = set(), _MOST_OPEN_STEPS
    for whole, steps in sorted(rows, key=lambda row: -row[0].cycles):
        if len(steps) <= room:
            opened.add(whole.name)
            room -= len(steps)
    return _chart([(whole, steps, whole.name in opened) for whole, steps in rows], total)


def _steps(stage: Stage, start: int) -> list[_Row]:
    """A row for the sync and the exchange, and one for each pass."""
    rows = []
    if stage.exchange:
        spans = _spans({"sync": stage.sync, "exchange": stage.exchange}, start)
        rows.append(
            _Row(f"send {carries_text(stage)}", spans, f"sync {stage.sync:,}, exchange {stage.exchange:,}")
        )
        start += stage.sync + stage.exchange
    for one in few_passes(stage):
        name = computes_text(one)
        span = _Span("compute", f"{name} ({vertices_text(one)})", start, one.cycles)
        rows.append(_Row(name, [span], "" if one.cycles else "not on the slowest tile"))
        start += one.cycles
    return rows


def _added_up(stages: _Numbered, start: int) -> _Row:
    first, last = stages[0][0], stages[-1][0]
    name = f"Stages {first}–{last}, added up" if first < last else f"Stage {first}"
    return _Row(name, _spans(cycles_by_part([stage for _, stage in stages]), start))


def _spans(parts: dict[str, int], start: int) -> list[_Span]:
    spans = []
    for part, cycles in parts.items():
        spans.append(_Span(part, part, start, cycles))
        start += cycles
    return spans


def _chart(stages: Sequence[tuple[_Row, Sequence[_Row], bool]], total: int) -> Markup:
    """Each stage is its own row, its steps, and whether it starts open. The plan takes `total` cycles."""
    end = sum(whole.cycles for whole, _, _ in stages)
    return Markup(macros("reports/timeline.html").timeline(stages, max(end, 1), max(total, 1)))
