"""Plans as text for a terminal."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from operator import attrgetter

from ..analysis.stages import PARTS, Stage, numbered
from ..analysis.summary import Entry, NoPlan, PlanSummary
from ..problem.reduction import Reduction
from ..support.tables import Ints

Table = tuple[list[str], list[list[object]]]
_WIDEST_CELL = 32
_WIDEST_VERTICES = 60
_LONGEST_TITLE = 200
_NUMBER = re.compile(r"[-+]?[\d,.]+(e[-+]?\d+)?[x%]?|-|baseline|")


def cell(value: object) -> str:
    """A value as one line of printable text."""
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in str(value))


def counted(count: int, noun: str) -> str:
    """A number and its noun.

    >>> counted(1, "tile"), counted(1472, "tile")
    ('1 tile', '1,472 tiles')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def spread(values: Ints, noun: str = "") -> str:
    """The least and the most of some counts, and their noun."""
    least, most = int(values.min()), int(values.max())
    return f"{least:,}–" * (least < most) + (counted(most, noun) if noun else f"{most:,}")


def numeric(column: Iterable[str]) -> bool:
    """Whether a column of cells should be set flush right."""
    return all(_NUMBER.fullmatch(text) for text in column)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], widest: int | None = None) -> str:
    """Aligned columns, numbers flush right. A cell longer than `widest` goes on in the lines below."""
    lines: list[Sequence[str]] = []
    for row in rows:
        parts = [textwrap.wrap(cell(value), widest) if widest else [cell(value)] for value in row]
        lines += zip_longest(*parts, fillvalue="")
    columns = []
    for name, *cells in zip(header, *lines, strict=True):
        width, align = max(map(len, [name, *cells])), str.rjust if numeric(cells) else str.ljust
        columns.append([align(text, width) for text in [name, "-" * width, *cells]])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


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
    rules += ", own vertices" * bool(target.vertices)
    return f"{title_of(plan)}, on {machine}\nlayout {plan.layout}; result {plan.out_layout}; {rules}"


def vertices_text(stage: Stage) -> str:
    """A stage's vertices, pass by pass."""
    return ", then ".join(
        " + ".join(f"{n:,} {kind}" for kind, n in counts.items()) for counts in stage.vertices
    )


def idle_text(plan: PlanSummary) -> str:
    """Why a plan has no stages."""
    is_empty = isinstance(plan.reduction, Reduction) and not plan.reduction.outputs
    return f"nothing to do: the result {'has no elements' if is_empty else 'is already in place'}"


def action_text(stage: Stage) -> str:
    """What a stage does, and with which techniques."""
    return stage.action + f" ({', '.join(one.phrase for one in stage.techniques)})" * bool(stage.techniques)


def stage_table(plan: PlanSummary) -> Table:
    """A row for each stage. What sets an exchange's time is shown only if it is not always the ports."""
    columns: dict[str, Callable[[Stage], object]] = {
        "what happens": action_text,
        "tiles": attrgetter("tiles"),
        "fan-in": attrgetter("reduction_factor"),
        "outputs/tile": attrgetter("outputs_per_tile"),
        "vertices": _few_vertices,
        **{part: attrgetter(part) for part in PARTS},
    }
    if any(stage.exchange_set_by not in (None, "ports") for stage in plan.stages):
        columns["exchange set by"] = attrgetter("exchange_set_by")
    rows = [[n, *(value(stage) for value in columns.values())] for n, stage in numbered(plan.stages)]
    return ["stage", *columns], rows


def _few_vertices(stage: Stage) -> str:
    """A stage's vertices in a form that fits a column."""
    if len(text := vertices_text(stage)) <= _WIDEST_VERTICES:
        return text
    kinds = dict.fromkeys(kind for counts in stage.vertices for kind in counts)
    return f"{len(stage.vertices)} pass{'es' * (len(stage.vertices) > 1)}: {', '.join(kinds)}"


def figures(plan: PlanSummary) -> list[tuple[str, str]]:
    """The plan's figures, as labelled phrases."""
    precision, rounds = plan.precision, plan.rounds
    error = "the error depends on the data"
    if precision.error_bound is not None:
        error = f"error at most {precision.error_bound:.2g} of {precision.relative_to}"
    roundings = f"up to {counted(precision.roundings, 'rounding')}; {error}"
    lines = [
        (
            "total",
            f"{plan.cycles:,} model cycles, {plan.microseconds:.3f} µs"
            + f", in {rounds} rounds" * (rounds > 1),
        ),
        (
            "lower bound",
            f"{plan.lower_bound:,} cycles{_scope(plan)} (gap {plan.gap:.2f}x)"
            + f"; limited by {plan.limited_by}" * bool(plan.stages),
        ),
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


def _scope(plan: Entry) -> str:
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
        notes += [plan.status] * (plan.status != "complete")
        notes += [f"limits hit: {', '.join(plan.limits_hit)}"] * bool(plan.limits_hit)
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
    return (" ".join(map(str, plan.fan_ins)) or "none") + f" in {plan.rounds} rounds" * (plan.rounds > 1)


def comparison_text(plans: Sequence[Entry]) -> str:
    """What `tilereduce compare` prints."""
    top = [heading(plan) for plan in plans if isinstance(plan, PlanSummary)][:1]
    bound = [
        f"lower bound {plan.lower_bound:,}{_scope(plan)}; all figures are model cycles" for plan in plans[:1]
    ]
    return "\n\n".join([*top, table(*comparison_table(plans)), *bound])


def front_text(front: Sequence[PlanSummary]) -> str:
    """What `tilereduce pareto` prints."""
    rows = [[plan.cycles, plan.peak_bytes, plan.temp_bytes, fan_ins(plan), plan.status] for plan in front]
    return f"{heading(front[0])}\n\n" + table(
        ["model cycles", "peak bytes", "temporaries", "fan-ins", "status"], rows
    )
