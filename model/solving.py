"""Running CP-SAT so that results repeat and Ctrl-C works."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from numbers import Real
from typing import Any

from ortools.sat.python import cp_model

_POLL_SECONDS = 0.05


def solve(
    model: cp_model.CpModel, time_limit: float | None = None, *, brief: bool = False, **parameters: Any
) -> tuple[cp_model.CpSolver, cp_model.CpSolverStatus]:
    """Solves `model` on one worker, so that ties come out the same in every run.

    `time_limit` is in seconds; a limit that has run out gives the status `UNKNOWN`. Other keywords set
    fields of CP-SAT's `SatParameters`. Read values from the solver only after `OPTIMAL` or `FEASIBLE`.
    Ctrl-C raises `KeyboardInterrupt`, and an invalid model `ValueError`. A search that is known to be `brief`
    saves the thread that Ctrl-C takes.

    >>> m = cp_model.CpModel()
    >>> x = m.new_int_var(3, 9, "x")
    >>> m.minimize(x)
    >>> solver, status = solve(m)
    >>> status == cp_model.OPTIMAL, solver.value(x)
    (True, 3)
    """
    solver = cp_model.CpSolver()
    if time_limit is not None:
        if not isinstance(time_limit, Real) or math.isnan(time_limit):
            raise ValueError(f"time_limit must be a number of seconds, not {time_limit!r}")
        solver.parameters.max_time_in_seconds = max(0.0, float(time_limit))
    for name, value in {"num_workers": 1, "catch_sigint_signal": False, **parameters}.items():
        _set_parameter(solver, name, value)
    on_main_thread = threading.current_thread() is threading.main_thread()
    status = _solve_interruptibly(solver, model) if on_main_thread and not brief else solver.solve(model)
    if status == cp_model.MODEL_INVALID:
        reason = " ".join((model.validate() or solver.response_proto.solution_info).split())
        raise ValueError(f"CP-SAT refused the model: {reason}")
    return solver, status


def _set_parameter(solver: cp_model.CpSolver, name: str, value: Any) -> None:
    if not hasattr(solver.parameters, name):
        raise ValueError(f"CP-SAT has no parameter {name!r}")
    try:
        if isinstance(value, list | tuple):
            getattr(solver.parameters, name).extend(value)
        else:
            setattr(solver.parameters, name, value)
    except (AttributeError, TypeError):
        raise ValueError(f"the CP-SAT parameter {name} cannot be {value!r}") from None


def _solve_interruptibly(solver: cp_model.CpSolver, model: cp_model.CpModel) -> cp_model.CpSolverStatus:
    """Searches on another thread: Python handles signals only while the main thread runs Python code."""
    with ThreadPoolExecutor(1, "cp-sat") as pool:
        search = pool.submit(solver.solve, model)
        try:
            while not search.done():
                wait([search], _POLL_SECONDS)
        finally:
            while not search.done():  # a request to stop is lost if the search has yet to start
                solver.stop_search()
                wait([search], _POLL_SECONDS)
    return search.result()
