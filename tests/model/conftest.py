import pytest
from ortools.sat.python import cp_model


class _Recorder(cp_model.CpSolverSolutionCallback):
    def __init__(self, watched):
        super().__init__()
        self.watched, self.found = watched, []

    def on_solution_callback(self):
        self.found.append(tuple(self.value(expression) for expression in self.watched))


@pytest.fixture(scope="session")
def solutions():
    """Lists every solution of a model as the values of some expressions, sorted, repeats included."""

    def enumerate_all(m, *watched):
        solver, recorder = cp_model.CpSolver(), _Recorder(watched)
        solver.parameters.enumerate_all_solutions = True
        solver.parameters.num_workers = 1
        assert solver.solve(m, recorder) in (cp_model.OPTIMAL, cp_model.INFEASIBLE)
        return sorted(recorder.found)

    return enumerate_all
