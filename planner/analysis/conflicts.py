"""When no plan exists: which constraints clash, and the nearest values that would work."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, count
from typing import Any

import numpy as np

from ...vertices.counting import ceil_div
from ..builder.program import Program
from ..layout.problem import BUFFER_BYTES, Problem
from ..lowering.first_stage import first_spec
from ..problem.constraints import Constraints, Pin, format_tiles
from ..search.best import search_best
from ..search.incumbent import SearchResult
from ..starts.cache import PrefixCache
from ..support.errors import NoPlanError, OutOfTimeError

Attempt = Callable[[Any], Program | None]
_NEAR_MISSES = 1  # searches that may spend all their effort on plans that nearly fit
_BOUNDLESS = 1 << 40
_EXACT_UP_TO, _CLOSE = 1 << 13, 0.03  # larger values take long to try, and need only be so close


def _any_plan(problem: Problem) -> SearchResult:
    return search_best(PrefixCache(problem), any_plan=True)


def explain(
    problem: Problem, failure: NoPlanError, search: Callable[[Problem], Any] = _any_plan
) -> NoPlanError:
    """The `failure` of a search, with its reason. `search` finds any plan of a problem, or raises.

    A value is offered only if a plan was found with it and with all the other constraints unchanged. That
    takes many searches, so each gives up sooner on plans that nearly fit.
    """
    effort, cut_short = replace(problem.effort, counting=ceil_div(problem.effort.counting, 4)), list[object]()
    searches = count(2)

    def attempt(values: Mapping[str, Any], ceiling: int | None = None) -> Program | None:
        if next(searches) > effort.diagnosis:
            raise OutOfTimeError("the effort allows no further search")
        trial = replace(problem, constraints=Constraints(**values), ceiling=ceiling, effort=effort)
        if len(cut_short) >= _NEAR_MISSES:  # many rounds and divisions are what takes long
            trial = replace(
                trial, effort=replace(effort, rounds=min(4, effort.rounds), counting=1, divisions=1)
            )
        try:
            program: Program = search(trial).program
        except NoPlanError as error:
            if isinstance(error, OutOfTimeError):
                raise
            cut_short.extend([values] * ("counting" in error.limits_hit))
            return None
        return program

    def varying(name: str, others: Mapping[str, Any]) -> Attempt:
        return lambda value: attempt({**others, name: value})

    given = problem.constraints.given()
    conflict, nearest = tuple(given), dict[str, Any]()
    with suppress(OutOfTimeError):
        subsets = (names for size in range(len(given)) for names in combinations(given, size))
        conflict = next((names for names in subsets if not attempt({n: given[n] for n in names})), conflict)
        roomy = None if conflict else attempt(given, _BOUNDLESS)
        if not (conflict or roomy or attempt({}, _BOUNDLESS)) and problem.target.vertices:
            return failure if problem.is_composite else first_spec(problem).no_vertex()
        if roomy:
            least = _least(
                lambda size: attempt(given, size),
                problem.target.bytes_per_tile,
                roomy,
                lambda p: p.peak_bytes,
                _byte_grain(roomy),
            )
            nearest["bytes_per_tile"] = least
        for name in conflict:
            if name in _LOOSEN and (loose := attempt({**given, name: None})):
                nearest[name] = _LOOSEN[name](varying(name, given), given[name], loose)
    nearest = {name: value for name, value in nearest.items() if value is not None}
    if not conflict:
        conflict, given = ("bytes_per_tile",), {"bytes_per_tile": problem.target.bytes_per_tile}
    clash = " and ".join(_shown(name, given[name]) for name in conflict) + " together" * (len(conflict) > 1)
    advice = ", or ".join(_shown(name, value) for name, value in nearest.items())
    return NoPlanError(
        f"no plan meets {clash}" + f"; there is one with {advice}" * bool(advice),
        conflict,
        nearest,
        failure.limits_hit,
    )


def _least(
    attempt: Attempt, fails: int, works: Program, needs: Callable[[Program], int], grain: int = 1
) -> int | None:
    """Bisects for the least value that works, given one that does not and a plan that `needs` more.

    Only multiples of `grain` are tried. The result is a value with which a plan was found, or else `None`.
    """
    low, tried, step = fails // grain, list[int](), 1
    high = max(ceil_div(needs(works), grain), low + 1)
    while high - low > 1 + high * _CLOSE * (high * grain > _EXACT_UP_TO):
        # Small values are quick to refute, and a plan that is found often needs just the least.
        guess = step % 4 == 0 and high * grain <= _EXACT_UP_TO
        middle = high - 1 if guess else min((low + high) // 2, 4 * low + 64)
        if found := attempt(middle * grain):
            high = max(min(ceil_div(needs(found), grain), middle), low + 1)
            tried.append(middle)
        else:
            low = middle
        step += 1
    if high in tried or attempt(high * grain):
        return int(high) * grain
    return int(tried[-1]) * grain if tried else None


def _byte_grain(program: Program) -> int:
    """Live bytes are always a multiple of this."""
    return math.gcd(BUFFER_BYTES, program.problem.target.message_bytes)


def _stages(attempt: Attempt, given: int, works: Program) -> int | None:
    return _least(attempt, given, works, lambda program: len(program.moves))


def _fan_in(attempt: Attempt, given: int, works: Program) -> int | None:
    return _least(attempt, given, works, lambda program: program.fan_in)


def _temp_bytes(
    attempt: Attempt, given: int | tuple[int, ...], works: Program
) -> int | tuple[int, ...] | None:
    """With a number per tile, all are raised alike."""

    def raised(more: int) -> int | tuple[int, ...]:
        return given + more if isinstance(given, int) else tuple(limit + more for limit in given)

    def needs(program: Program) -> int:
        return int((program.temporary_bytes.max(axis=0) - given).max())

    if isinstance(given, int):
        return _least(attempt, given, works, lambda program: needs(program) + given, _byte_grain(works))
    added = _least(
        lambda more: attempt(raised(more)), 0, works, lambda p: needs(p) if p is works else _BOUNDLESS
    )
    return None if added is None else raised(added)


def _tiles(attempt: Attempt, given: tuple[int, ...], works: Program) -> tuple[int, ...] | None:
    """Adds the fewest of the lowest other tiles."""
    others = np.setdiff1d(np.arange(works.problem.target.total_tiles), given).tolist()
    added = _least(lambda more: attempt([*given, *others[:more]]), 0, works, lambda _: len(others))
    return None if added is None else tuple(sorted([*given, *others[:added]]))


def _pins(attempt: Attempt, given: tuple[Pin, ...], works: Program) -> tuple[Pin, ...]:
    """Moves all pins towards a plan that works, as little as will do. Pins of stages that it lacks go."""
    moves = works.moves
    kept = [
        (pin, moves[pin.stage - 1])
        for pin in given
        if pin.stage <= len(moves) and not moves[pin.stage - 1].closing
    ]
    gaps = [
        abs(a - b) for pin, move in kept for a, b in ((pin.factor, move.factor), (pin.width, move.width)) if a
    ]

    def moved(by: int) -> tuple[Pin, ...]:
        def toward(value: int | None, goal: int) -> int | None:
            return value and min(max(goal, value - by), value + by)

        return tuple(
            Pin(pin.stage, toward(pin.factor, move.factor), toward(pin.width, move.width))
            for pin, move in kept
        )

    most = max(gaps, default=0)
    distance = _least(lambda by: attempt(moved(by)), -1, works, lambda _: most)
    return () if distance is None else moved(distance)


_LOOSEN: dict[str, Callable[[Attempt, Any, Program], Any]] = {
    "max_stages": _stages,
    "max_fan_in": _fan_in,
    "max_temp_bytes": _temp_bytes,
    "use_tiles": _tiles,
    "pins": _pins,
}


def _shown(name: str, value: Any) -> str:
    if name == "rule":
        return "the rule"
    if name == "pins":
        return f"pins {' '.join(map(str, value))}" if value else "no pins"
    if name == "use_tiles":
        return f"use_tiles {format_tiles(value) or 'none'}"
    return f"{name} {min(value)} to {max(value)}, by tile" if isinstance(value, tuple) else f"{name} {value}"
