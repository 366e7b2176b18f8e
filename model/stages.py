"""The balanced inter-tile reduction as CP-SAT constraints, alone and in a chain."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ortools.sat.python.cp_model import CpModel, Domain, IntVar, LinearExpr

from ..exchange import plain_rate
from ..vertices.dtypes import DType
from ..vertices.operations import Op
from .arithmetic import (
    Size,
    at_least_messages,
    bounds,
    define,
    divide_up,
    exceeds,
    gated,
    label,
    multiply,
    pick,
    size_variable,
    transfer,
)
from .balanced import MAX_SIZE, BalancedCosts, limited, message_time
from .calls import call
from .target import Target

_MAX_STAGES = 32

ExchangeEstimator = Callable[[Any], Any]
"""Cycles from bytes: a function on plain ints, or one that also takes and returns solver expressions."""


@dataclass(frozen=True, eq=False)
class BalancedStage:
    """The variables of one balanced stage. The first two fix all the others."""

    inputs_per_tile: IntVar
    reduction_factor: IntVar
    outputs_per_tile: IntVar
    active: IntVar
    """A Boolean: the factor is above 1. Otherwise every cost is 0."""
    exchange: IntVar
    compute: IntVar
    cycles: IntVar
    """PopLibs' figure: exchange and compute."""
    sync: IntVar
    total: IntVar
    """The cycles with the sync."""


@dataclass(frozen=True, eq=False)
class BalancedChain:
    """Balanced stages in a row, and the sums of their costs."""

    stages: tuple[BalancedStage, ...]
    exchange: IntVar
    compute: IntVar
    cycles: IntVar
    sync: IntVar
    total: IntVar


def model_balanced_intertile_reduction(
    m: CpModel,
    target: Target,
    inputs_per_tile: Size,
    reduction_factor: Size,
    input_type: DType | str = DType.FLOAT,
    partials_type: DType | str | None = None,
    op: Op | str = Op.ADD,
    update: bool = False,
    exchange: ExchangeEstimator | None = None,
    name: str = "",
) -> BalancedStage:
    """Adds `balanced_reduction` to `m`, as PopLibs' modelBalancedIntertileReduction does for popsolver.

    The model rules out a negative `inputs_per_tile` and a factor below 1. `exchange` replaces the plain
    estimate of the bytes' time. `name` prefixes the names of the variables.

    >>> from tilereduce.model import solve
    >>> m = CpModel()
    >>> stage = model_balanced_intertile_reduction(m, Target(), 4096, m.new_int_var(2, 64, "f"))
    >>> m.minimize(stage.cycles)
    >>> solver, _ = solve(m)
    >>> solver.value(stage.reduction_factor), solver.value(stage.cycles)
    (57, 6612)
    """
    costs = BalancedCosts.parse(target, input_type, partials_type, op, update)
    inputs = size_variable(m, inputs_per_tile, "inputs_per_tile", 0, MAX_SIZE)
    factor = size_variable(m, reduction_factor, "reduction_factor", 1, MAX_SIZE)
    return _add_stage(m, costs, inputs, factor, exchange, name)


def model_multistage_reduction(
    m: CpModel,
    target: Target,
    inputs_per_tile: Size,
    factor: Size,
    max_stages: int = 3,
    input_type: DType | str = DType.FLOAT,
    partials_type: DType | str | None = None,
    op: Op | str = Op.ADD,
    exchange: ExchangeEstimator | None = None,
    name: str = "",
) -> BalancedChain:
    """Adds `max_stages` balanced stages to `m`, each taking the outputs of the one before.

    Their factors are each at most `factor`, and multiply to at least `factor`. Any stage may have
    the factor 1, and then costs nothing. Every stage is costed with `op` and the same types.
    """
    costs = BalancedCosts.parse(target, input_type, partials_type, op)
    inputs = size_variable(m, inputs_per_tile, "inputs_per_tile", 0, MAX_SIZE)
    needed = size_variable(m, factor, "factor", 1, MAX_SIZE)
    packed: list[BalancedStage] = []
    left = needed
    for index in range(limited("max_stages", max_stages, 1, _MAX_STAGES)):
        step = m.new_int_var(1, bounds(needed)[1], "")
        m.add(step <= needed)
        held = packed[-1].outputs_per_tile if packed else inputs
        packed.append(_add_stage(m, costs, held, step, exchange, label(name, f"packed{index}")))
        left, _ = divide_up(m, left, step)
    m.add(left == 1)
    for before, after in pairwise(packed):
        m.add_implication(after.active, before.active)
    sums = {
        cost: define(m, sum(getattr(stage, cost) for stage in packed), name=label(name, cost))
        for cost in ("exchange", "compute", "cycles", "sync", "total")
    }
    return BalancedChain(_spread(m, target, packed, name), **sums)


def _spread(m: CpModel, target: Target, packed: list[BalancedStage], name: str) -> tuple[BalancedStage, ...]:
    """The stages of `packed`, whose idle ones come last, in the same order but with the idle ones anywhere.

    Costing only the packed order saves the solver from proving each bound once per placement of the idle
    stages, and the caller can still pin any stage to 1.
    """
    active = [m.new_bool_var(label(name, f"stage{index}.active")) for index in range(len(packed))]
    m.add(sum(active) == sum(stage.active for stage in packed))
    stages: list[BalancedStage] = []
    inputs = packed[0].inputs_per_tile
    for index, is_active in enumerate(active):
        prefix, earlier = label(name, f"stage{index}"), packed[: index + 1]
        slot = gated(m, sum(active[: index + 1]), is_active)  # counts from 1; 0 stands for an idle stage
        if_idle: dict[str, Size] = {
            "reduction_factor": 1,
            "outputs_per_tile": inputs,
            "exchange": 0,
            "compute": 0,
        }
        picked = {
            field: pick(m, slot, [idle, *(getattr(stage, field) for stage in earlier)], label(prefix, field))
            for field, idle in if_idle.items()
        }
        stages.append(_with_sums(m, target, prefix, inputs_per_tile=inputs, active=is_active, **picked))
        inputs = stages[-1].outputs_per_tile
    return tuple(stages)


def _add_stage(
    m: CpModel,
    costs: BalancedCosts,
    inputs: IntVar,
    factor: IntVar,
    exchange: ExchangeEstimator | None,
    name: str,
) -> BalancedStage:
    active = exceeds(m, factor, 1)
    outputs, gathered = divide_up(m, inputs, factor, label(name, "outputs_per_tile"))
    m.add(outputs <= inputs)  # implied, as is the next; both spare the solver a product
    m.add(outputs == inputs).only_enforce_if(~active)
    gathering = _exchange(m, costs, gathered, exchange)
    if costs.target.message_cycles:
        gathering = at_least_messages(m, gathering, factor, message_time(costs.target))
    return _with_sums(
        m,
        costs.target,
        name,
        inputs_per_tile=inputs,
        reduction_factor=factor,
        outputs_per_tile=outputs,
        active=active,
        exchange=gated(m, gathering, active, label(name, "exchange")),
        compute=gated(m, _compute(m, costs, outputs, factor, gathered), active, label(name, "compute")),
    )


def _with_sums(m: CpModel, target: Target, name: str, **parts: IntVar) -> BalancedStage:
    cycles = define(m, parts["exchange"] + parts["compute"], name=label(name, "cycles"))
    sync = define(m, target.sync_cycles * parts["active"], name=label(name, "sync"))
    total = define(m, cycles + sync, name=label(name, "total"))
    return BalancedStage(**parts, cycles=cycles, sync=sync, total=total)


def _exchange(m: CpModel, costs: BalancedCosts, gathered: Size, estimator: ExchangeEstimator | None) -> Size:
    """A tile receives all that it gathers. The caller's estimator is tabulated if it needs plain ints."""
    num_bytes = gathered * costs.element_bytes
    if estimator is None:
        return transfer(m, num_bytes, plain_rate(costs.target.exchange_bytes_per_cycle))
    try:
        cycles = estimator(define(m, num_bytes))
    except (TypeError, ValueError, NotImplementedError):
        cycles = None
    return cycles if isinstance(cycles, LinearExpr) and cycles.is_integer() else call(m, estimator, num_bytes)


def _compute(m: CpModel, costs: BalancedCosts, outputs: IntVar, factor: IntVar, gathered: Size) -> Size:
    """The busiest worker makes passes over `factor` rows, as wide as the stride `outputs` allows."""
    vertex, workers = costs.vertex, costs.target.workers
    share = costs.worker_share(outputs, lambda a, b: divide_up(m, a, b)[0])
    most = min(bounds(outputs)[1], bounds(share)[1])
    busiest, passes = m.new_int_var(0, most, ""), m.new_int_var(0, most, "")
    m.add_min_equality(busiest, [outputs, share])

    widest = vertex.pass_width
    residue = m.new_int_var(0, widest - 1, "")
    m.add(outputs == widest * m.new_int_var(0, bounds(outputs)[1] // widest, "") + residue)
    widths = {width: m.new_bool_var("") for width in (1 << bit for bit in range(widest.bit_length()))}
    m.add_exactly_one(widths.values())
    for width, chosen in widths.items():
        residues = Domain.from_values([r for r in range(widest) if vertex.strided_width(r) == width])
        m.add_linear_expression_in_domain(residue, residues).only_enforce_if(chosen)
        m.add_linear_constraint(width * passes - busiest, 0, width - 1).only_enforce_if(chosen)

    rows = multiply(m, passes, factor, bounds(gathered)[1])
    # These are implied. They give the solver linear bounds on the product.
    m.add(passes <= busiest)
    m.add(widest * passes >= busiest)
    m.add(rows <= gathered)
    m.add(widest * workers * rows >= gathered)
    cycles: Size = workers * vertex.strided_passes(passes, rows, groups=passes)
    return cycles
