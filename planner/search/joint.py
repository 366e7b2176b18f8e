"""Independent reductions that run together, as PopLibs' reduceMany has them: they share syncs and tiles."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...vertices.counting import listed
from ..layout.setting import Setting, make_setting
from ..layout.tables import Ints
from ..plans.building import build
from ..plans.decisions import Decisions, UnsuitedError
from ..plans.overlays import JointPlan, Overlay, in_turn, side_by_side
from ..plans.program import Program
from ..problem.constraints import Constraints
from ..problem.errors import DoesNotFitError, NoPlanError
from ..problem.limits import MAX_JOINT, require_within
from ..problem.reduction import Reduction
from ..problem.targets import TargetSpec, resolve_target
from .api import NO_CONSTRAINTS, Planning, deadline_of
from .best import settle
from .groups import menu
from .rules import Rules
from .solver import StageModel
from .walks import Found, Incumbent, OutOfTime, chain_of

_TRIES = 3


def plan_jointly(
    reductions: Iterable[Reduction],
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = "free",
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
    *,
    layouts: Sequence[Any] | None = None,
    out_layouts: Sequence[Any] | None = None,
) -> JointPlan:
    """One plan for all `reductions`, never slower than running them in turn if that fits.

    `layouts` and `out_layouts` give each its own. The constraints hold for all together.
    """
    reductions = listed("the reductions", reductions)
    chip, deadline, count = resolve_target(target), deadline_of(time_limit), len(reductions)
    starts, ends = (
        [layout] * count if layouts is None else listed("layouts", layouts),
        [out_layout] * count if out_layouts is None else listed("out_layouts", out_layouts),
    )
    if not count or len(starts) != count or len(ends) != count:
        raise ValueError("a joint plan needs at least one reduction, and a layout for each")
    require_within("reductions in a joint plan", count, MAX_JOINT)
    settings = [
        make_setting(*one, constraints) for one in zip(reductions, [chip] * count, starts, ends, strict=True)
    ]
    alone = [Planning(setting, deadline) for setting in settings]
    bests = [planning.plan() for planning in alone]
    inputs = sum(_found(planning).program.setting.input_bytes for planning in alone)
    if (most := int(np.max(inputs))) > chip.bytes_per_tile:
        raise DoesNotFitError(
            f"together the inputs put {most:,} bytes on a tile, which has {chip.bytes_per_tile:,}",
            ("layout",),
        )

    best, complete = _search(alone, deadline)
    if best is None:  # give each an equal share of what the inputs leave
        limit = np.minimum(
            chip.bytes_per_tile - inputs, np.min([setting.room for setting in settings], axis=0)
        )
        shared = Constraints(**{**constraints.given(), "max_temp_bytes": (limit // count).tolist()})
        with suppress(NoPlanError):
            best, complete = _search(
                [Planning(replace(s, constraints=shared), deadline) for s in settings], deadline, constraints
            )
    if best is None:
        raise NoPlanError(
            "each reduction has a plan, but none was found in which they fit on the tiles together",
            ("memory",),
        )
    status = "complete" if complete and all(one.status == "complete" for one in bests) else "stopped"
    return JointPlan(status, max(one.lower_bound for one in bests), sum(one.cycles for one in bests), best)


def _found(planning: Planning) -> Found:
    found = planning.best().found
    assert found is not None
    return found


def _search(
    alone: Sequence[Planning], deadline: float | None, constraints: Constraints | None = None
) -> tuple[Overlay | None, bool]:
    """The best of the candidates that fit, and whether there was time for them all."""
    programs, limits = (
        [_found(planning).program for planning in alone],
        constraints or alone[0].setting.constraints,
    )
    candidates, complete = [in_turn(programs), side_by_side(programs)], False
    with suppress(OutOfTime):
        candidates += (
            side_by_side(divided) for divided in _divided(alone, Incumbent(alone[0].setting, deadline))
        )
        complete = True
    return min(
        (one for one in candidates if one.meets(limits)), key=lambda one: one.cycles, default=None
    ), complete


def _divided(alone: Sequence[Planning], clock: Incumbent) -> Iterator[list[Program]]:
    """The members' programs under CP-SAT's best divisions of the tiles."""
    members, graphs, settings = [], [], list[Setting]()
    whole = sum(planning.setting.reduction.elements for planning in alone)
    for n, planning in enumerate(alone):
        found, elements = _found(planning), planning.setting.reduction.elements
        if not elements:
            continue
        starts, _ = settle(planning.starts, found)
        sources = [
            source for source in dict.fromkeys([*starts.usual, starts.get(found.decisions.start)]) if source
        ]
        graph = menu(Rules(starts.setting), sources, clock, [1 / len(alone), elements / whole])
        if len(graph.arcs):
            members.append(n)
            graphs.append(graph)
            settings.append(starts.setting)
    if len(members) < 2:
        return
    tiles = np.unique(np.concatenate([setting.tiles for setting in settings]))
    tiles = tiles[np.argsort(sum(setting.input_bytes for setting in settings)[tiles], kind="stable")]  # type: ignore[index]
    model = StageModel(settings[0], graphs)
    for _ in range(_TRIES):
        if (solution := model.solve(clock.seconds)) is None:
            return
        programs, taken = [_found(planning).program for planning in alone], np.zeros(model.levels, np.int64)
        for n, graph, setting, path in zip(members, graphs, settings, solution[0], strict=True):
            arcs, pools = graph.arcs[path], list[Ints]()
            for level, tasks in enumerate((arcs.tasks * (1 - arcs.direct))[1:]):
                pools.append(np.roll(tiles, -taken[level]))
                taken[level] += tasks
            with suppress(UnsuitedError):  # the member then keeps its own plan
                programs[n] = build(
                    setting,
                    Decisions(graph.sources[arcs.source[0]].start, (chain_of(arcs),)),
                    clock.check,
                    pools,
                )
        yield programs
        model.forbid(solution[0])
