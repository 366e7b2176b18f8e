"""A plan, a comparison and a Pareto front as text for a terminal. The pages use the same words."""

from collections.abc import Sequence

from ..analysis.summary import Entry, NoPlan, PlanSummary
from ..formula.formula import Formula
from ..problem.reduction import Reduction
from ..support.tables import Ints
from ..support.wording import counted
from .steps import stage_table
from .tables import Table, cell, table

_WIDEST_CELL = 44
_LONGEST_TITLE = 200
_USUAL_FORMULAS = " for the usual formulas"


def spread(values: Ints, noun: str = "") -> str:
    """The least and the most of some counts, and their noun."""
    least, most = int(values.min()), int(values.max())
    text = counted(most, noun) if noun else f"{most:,}"
    return f"{least:,}–{text}" if least < most else text


def title_of(plan: PlanSummary) -> str:
    """What the plan computes, in one line. A long formula is cut short."""
    text = cell(plan.reduction)
    return text if len(text) <= _LONGEST_TITLE else text[: _LONGEST_TITLE - 1] + "…"


def heading(plan: PlanSummary) -> tuple[str, str]:
    """A line on the problem and its machine, and one on its layouts and rules."""
    target = plan.target
    machine = counted(target.tiles, "tile")
    if target.chips > 1:
        machine = f"{target.chips} chips of {machine} ({target.topology})"
    rules = "strict alignment" if target.strict else "not strict"
    if not target.calibrated:
        rules += ", not calibrated"
    if target.vertices:
        rules += ", own vertices"
    return f"{title_of(plan)}, on {machine}", f"layout {plan.layout}; result {plan.out_layout}; {rules}"


def idle_text(plan: PlanSummary) -> str:
    """Why a plan has no stages."""
    is_empty = isinstance(plan.reduction, Reduction) and not plan.reduction.outputs
    return f"nothing to do: the result {'has no elements' if is_empty else 'is already in place'}"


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
    if isinstance(plan, PlanSummary):
        return scope_of_bound([plan.reduction])
    return _USUAL_FORMULAS if plan.method else ""


def scope_of_bound(problems: Sequence[Reduction | Formula]) -> str:
    """The same for a bound that covers all of these problems."""
    if any(isinstance(problem, Reduction) and problem.composite for problem in problems):
        return _USUAL_FORMULAS
    return " for the formula's steps" if any(isinstance(problem, Formula) for problem in problems) else ""


def plan_text(plan: PlanSummary) -> str:
    """What `tilereduce plan` prints."""
    stages = table(*stage_table(plan.stages), widest=_WIDEST_CELL) if plan.stages else idle_text(plan)
    return "\n\n".join(
        ["\n".join(heading(plan)), stages, "\n".join(f"{label:<13}{text}" for label, text in figures(plan))]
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
    top = ["\n".join(heading(plan)) for plan in plans if isinstance(plan, PlanSummary)][:1]
    bound = [
        f"lower bound {plan.lower_bound:,}{scope_text(plan)}; all figures are model cycles"
        for plan in plans[:1]
    ]
    return "\n\n".join([*top, table(*comparison_table(plans)), *bound])


def front_text(front: Sequence[PlanSummary]) -> str:
    """What `tilereduce pareto` prints."""
    rows = [[plan.cycles, plan.peak_bytes, plan.temp_bytes, fan_ins(plan), plan.status] for plan in front]
    header = ["model cycles", "peak bytes", "temporaries", "fan-ins", "status"]
    return "\n".join([*heading(front[0]), "", table(header, rows)])
