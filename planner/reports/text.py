"""Plans as text for a terminal."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from ..analysis.stages import PARTS, Stage, StagePass, numbered
from ..analysis.summary import Entry, NoPlan, PlanSummary
from ..problem.reduction import Reduction
from ..support.tables import Ints
from ..support.wording import counted

Table = tuple[list[str], list[list[object]]]
_WIDEST_CELL = 44
_ITEM = "- "  # before a stage's exchange, and each of its passes
_MORE = "+ "  # before what else the same pass does
_MOST_PASSES = 24  # that are listed for one stage
_MOST_PHRASES = 6  # for one pass or exchange
_LONGEST_TITLE = 200
_NUMBER = re.compile(r"[-+]?[\d,.]+(e[-+]?\d+)?[x%]?|-|baseline|")


def cell(value: object) -> str:
    """A value as one line of printable text."""
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in str(value))


def spread(values: Ints, noun: str = "") -> str:
    """The least and the most of some counts, and their noun."""
    least, most = int(values.min()), int(values.max())
    text = counted(most, noun) if noun else f"{most:,}"
    return f"{least:,}–{text}" if least < most else text


def numeric(column: Iterable[str]) -> bool:
    """Whether a column of cells should be set flush right."""
    return all(_NUMBER.fullmatch(text) for text in column)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], widest: int | None = None) -> str:
    """Aligned columns, numbers flush right. A cell longer than `widest` goes on in the lines below."""
    lines: list[Sequence[str]] = []
    for row in rows:
        parts = [_wrapped(cell(value), widest) if widest else [cell(value)] for value in row]
        lines += zip_longest(*parts, fillvalue="")
    columns = []
    for name, *cells in zip(header, *lines, strict=True):
        width, align = max(map(len, [name, *cells])), str.rjust if numeric(cells) else str.ljust
        columns.append([align(text, width) for text in [name, "-" * width, *cells]])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _wrapped(text: str, width: int) -> list[str]:
    indent = " " * len(_ITEM) if text.startswith((_ITEM, _MORE)) else ""
    return textwrap.wrap(text, width, subsequent_indent=indent)


def title_of(plan: PlanSummary) -> str:
    """What the plan computes, in one line. A long formula is cut short."""
    text = cell(plan.reduction)
    return text if len(text) <= _LONGEST_TITLE else text[: _LONGEST_TITLE - 1] + "…"


def heading(plan: PlanSummary) -> str:
    """The problem in two lines."""
    target = plan.target
    machine = counted(target.tiles, "tile")
    if target.chips > 1:
        machine = f"{target.chips} chips of {machine} ({target.topology})"
    rules = "strict alignment" if target.strict else "not strict"
    if not target.calibrated:
        rules += ", not calibrated"
    if target.vertices:
        rules += ", own vertices"
    return f"{title_of(plan)}, on {machine}\nlayout {plan.layout}; result {plan.out_layout}; {rules}"


def vertices_text(one: StagePass) -> str:
    """A pass's vertices."""
    return " + ".join(f"{count:,} {kind}" for kind, count in one.vertices.items())


def idle_text(plan: PlanSummary) -> str:
    """Why a plan has no stages."""
    is_empty = isinstance(plan.reduction, Reduction) and not plan.reduction.outputs
    return f"nothing to do: the result {'has no elements' if is_empty else 'is already in place'}"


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


def stage_table(plan: PlanSummary) -> Table:
    """A row for each stage, and under it rows for what it sends and for its passes.

    What sets an exchange's time is shown only if it is not always the ports.
    """
    header = ["stage", "what happens", "tiles", "fan-in", "outputs/tile", "vertices", *PARTS, "by pass"]
    if any(stage.exchange_set_by not in (None, "ports") for stage in plan.stages):
        header.append("exchange set by")
    rows = [row for number, stage in numbered(plan.stages) for row in _rows_of(number, stage)]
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


def figures(plan: PlanSummary) -> list[tuple[str, str]]:
    """The plan's figures, as labelled phrases."""
    precision = plan.precision
    error = "the error depends on the data"
    if precision.error_bound is not None:
        error = f"error at most {precision.error_bound:.2g} of {precision.relative_to}"
    roundings = f"up to {counted(precision.roundings, 'rounding')}; {error}"
    total = f"{plan.cycles:,} model cycles, {plan.microseconds:.3f} µs"
    if plan.rounds > 1:
        total += f", in {plan.rounds} rounds"
    bound = f"{plan.lower_bound:,} cycles{scope_text(plan)} (gap {plan.gap:.2f}x)"
    if plan.stages:
        bound += f"; limited by {plan.limited_by}"
    lines = [
        ("total", total),
        ("lower bound", bound),
        (
            "peak bytes",
            f"{plan.peak_bytes:,} on a tile, of {plan.target.bytes_per_tile:,}; "
            f"temporaries {plan.temp_bytes:,}",
        ),
        ("precision", roundings if precision.roundings else "exact"),
        ("status", f"{plan.status}, strategy {cell(plan.strategy)}"),
    ]
    if plan.method:
        lines.append(("method", plan.method))
    if plan.techniques:
        lines.append(("decisions", ", ".join(technique.phrase for technique in plan.techniques)))
    if plan.limits_hit:
        lines.append(("limits hit", f"{', '.join(plan.limits_hit)}: a wider search might do better"))
    if plan.estimate is not None:
        lines.insert(1, ("own estimate", f"{plan.estimate:,} cycles"))
    return lines


def scope_text(plan: Entry) -> str:
    """What the lower bound ranges over, if that is not every legal schedule."""
    if isinstance(plan, PlanSummary) and not isinstance(plan.reduction, Reduction):
        return " for the formula's steps"
    return " for the usual formulas" if plan.method else ""


def plan_text(plan: PlanSummary) -> str:
    """What `tilereduce plan` prints."""
    stages = table(*stage_table(plan), widest=_WIDEST_CELL) if plan.stages else idle_text(plan)
    return "\n\n".join(
        [heading(plan), stages, "\n".join(f"{label:<13}{text}" for label, text in figures(plan))]
    )


def ratio(cycles: int, least: int) -> str:
    """How many times `least` the cycles are."""
    return f"{max(cycles, 1) / max(least, 1):.2f}x"


def name_of(plan: Entry) -> str:
    """What tells a row of a comparison from the others: its strategy, and a composite's method."""
    if plan.method and plan.strategy == "best":
        return plan.method
    return f"{plan.strategy} ({plan.method})" if plan.method else plan.strategy


def reason(failed: NoPlan) -> str:
    """Why a strategy has no plan, for a place beside its name."""
    return failed.error.removeprefix(f"strategy {failed.strategy} ")


def comparison_table(plans: Sequence[Entry]) -> Table:
    """A row for each strategy."""
    least = min((plan.cycles for plan in plans if isinstance(plan, PlanSummary)), default=0)
    name = "strategy (method)" if any(plan.method for plan in plans) else "strategy"
    header = [name, "cycles", "vs best", "gap", "limited by", "peak bytes", "fan-ins", "note"]
    rows: list[list[object]] = []
    for plan in plans:
        if isinstance(plan, NoPlan):
            rows.append([name_of(plan), *[None] * 6, reason(plan)])
            continue
        notes = [f"own estimate {plan.estimate:,}"] if plan.estimate is not None else []
        if plan.status != "complete":
            notes.append(plan.status)
        if plan.limits_hit:
            notes.append(f"limits hit: {', '.join(plan.limits_hit)}")
        rows.append(
            [
                name_of(plan),
                plan.cycles,
                ratio(plan.cycles, least),
                f"{plan.gap:.2f}x",
                plan.limited_by if plan.stages else None,
                plan.peak_bytes,
                fan_ins(plan),
                "; ".join(notes),
            ]
        )
    return header, rows


def fan_ins(plan: PlanSummary) -> str:
    """The reduction factors of one round's exchanges."""
    factors = " ".join(map(str, plan.fan_ins)) or "none"
    return f"{factors} in {plan.rounds} rounds" if plan.rounds > 1 else factors


def comparison_text(plans: Sequence[Entry]) -> str:
    """What `tilereduce compare` prints."""
    top = [heading(plan) for plan in plans if isinstance(plan, PlanSummary)][:1]
    bound = [
        f"lower bound {plan.lower_bound:,}{scope_text(plan)}; all figures are model cycles"
        for plan in plans[:1]
    ]
    return "\n\n".join([*top, table(*comparison_table(plans)), *bound])


def front_text(front: Sequence[PlanSummary]) -> str:
    """What `tilereduce pareto` prints."""
    rows = [[plan.cycles, plan.peak_bytes, plan.temp_bytes, fan_ins(plan), plan.status] for plan in front]
    return f"{heading(front[0])}\n\n" + table(
        ["model cycles", "peak bytes", "temporaries", "fan-ins", "status"], rows
    )
