import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from ortools.sat.python import cp_model

from tilereduce.model import solve


def golomb_ruler(length):
    """Optimal at once for 5 marks; for 16 the search would take years."""
    m = cp_model.CpModel()
    marks = [m.new_int_var(0, length**2, "") for _ in range(length)]
    for a, b in itertools.pairwise(marks):
        m.add(a < b)
    m.add_all_different(b - a for a, b in itertools.combinations(marks, 2))
    m.minimize(marks[-1])
    return m, marks


def test_same_optimum_on_any_thread():
    def ruler(_):
        m, marks = golomb_ruler(5)
        solver, status = solve(m)
        assert status == cp_model.OPTIMAL
        return [solver.value(mark) for mark in marks]

    first = ruler(0)
    assert first[-1] == 11
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ruler, range(3))) == [first] * 3


def test_parameters_reach_the_solver():
    solver, _ = solve(golomb_ruler(3)[0], 7, cp_model_presolve=False, ignore_subsolvers=["core"])
    given = solver.parameters
    assert (given.num_workers, given.max_time_in_seconds, given.cp_model_presolve) == (1, 7, False)
    assert list(given.ignore_subsolvers) == ["core"]


@pytest.mark.parametrize("seconds", [0, -1])
def test_no_time_left(seconds):
    assert solve(golomb_ruler(16)[0], seconds)[1] == cp_model.UNKNOWN


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"presolve": False}, "presolve"),
        ({"symmetry_level": "high"}, "symmetry_level"),
        ({"num_workers": -3}, "num_workers"),
        ({"time_limit": float("nan")}, "time_limit"),
    ],
)
def test_bad_parameters(arguments, named):
    with pytest.raises(ValueError, match=named):
        solve(golomb_ruler(3)[0], **arguments)


def test_invalid_model_gives_the_reason():
    m, marks = golomb_ruler(3)
    m.add_hint(marks[0], 0)
    m.add_hint(marks[0], 1)
    with pytest.raises(ValueError, match=r"hint.*duplicate"):
        solve(m)


def test_ctrl_c_stops_the_search(monkeypatch):
    statuses, search = [], cp_model.CpSolver.solve

    def interrupted(solver, model):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        statuses.append(search(solver, model))

    monkeypatch.setattr(cp_model.CpSolver, "solve", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore SIGINT
    try:
        with pytest.raises(KeyboardInterrupt):
            solve(golomb_ruler(16)[0])
    finally:
        signal.signal(signal.SIGINT, before)
    assert statuses in ([cp_model.UNKNOWN], [cp_model.FEASIBLE])
