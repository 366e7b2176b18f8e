"""Times the CP-SAT building blocks: `python benchmarks/chain.py`.

A solver's time is the wall clock to build the model and minimise it with a default `CpSolver`, imports
aside. Each figure is the median of `--repeats` runs. Balanced optima are recounted without a solver.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

from ortools.sat.python import cp_model

from tilereduce.model import (
    Target,
    balanced_reduction,
    best_balanced_chain,
    model_balanced_intertile_reduction,
    model_cast,
    model_multi_slice,
    model_multistage_reduction,
)

TARGET = Target.preset("mk2")
CHAINS = [  # type, inputs per tile, factor, most stages
    ("float", 1, 1472, 4),
    ("float", 64, 1472, 4),
    ("float", 4096, 64, 4),
    ("float", 4096, 1472, 2),
    ("float", 4096, 1472, 4),
    ("float", 4096, 1472, 8),
    ("float", 65536, 1472, 4),
    ("half", 777, 1216, 4),
    ("half", 12345, 900, 4),
    ("int", 300, 1472, 4),
]
FREE = [(1, 1), (1, 2), (1000, 100), (50_000, 1000)]  # the least n and f; they go up to 65,536 and 1,472
BLOCKS: dict[str, Callable[[cp_model.CpModel], cp_model.IntVar]] = {
    "`model_cast`, 1,000 to 10,000 elements": lambda m: model_cast(
        m, TARGET, m.new_int_var(1000, 10_000, ""), "half", "float"
    ),
    "`model_cast`, 1,000 to 100,000 elements": lambda m: model_cast(
        m, TARGET, m.new_int_var(1000, 100_000, ""), "half", "float"
    ),
    "`model_multi_slice`, three sizes of 10 to 4,096": lambda m: model_multi_slice(
        m,
        TARGET,
        m.new_int_var(10, 4096, ""),
        m.new_int_var(10, 4096, ""),
        "half",
        m.new_int_var(10, 4096, ""),
    ),
}


def minimum(m: cp_model.CpModel, objective: cp_model.IntVar) -> cp_model.CpSolver:
    m.minimize(objective)
    solver = cp_model.CpSolver()
    if solver.solve(m) != cp_model.OPTIMAL:
        raise SystemExit("the solver proved no optimum")
    return solver


def solve_chain(dtype: str, inputs: int, factor: int, stages: int) -> int:
    m = cp_model.CpModel()
    chain = model_multistage_reduction(m, TARGET, inputs, factor, stages, dtype)
    return minimum(m, chain.total).value(chain.total)


def plain_chain(dtype: str, inputs: int, factor: int, stages: int) -> int:
    return best_balanced_chain(TARGET, inputs, factor, stages, dtype)[1]


def solve_free(least_inputs: int, least_factor: int) -> int:
    m = cp_model.CpModel()
    n, f = m.new_int_var(least_inputs, 65_536, "n"), m.new_int_var(least_factor, 1472, "f")
    stage = model_balanced_intertile_reduction(m, TARGET, n, f, "half")
    solver = minimum(m, stage.cycles)
    cycles = solver.value(stage.cycles)
    if cycles != balanced_reduction(TARGET, solver.value(n), solver.value(f), "half").cycles:
        raise SystemExit("the solver's cycles differ from the plain formula's")
    return cycles


def solve_block(name: str) -> int:
    """Returns the number of variables in the model."""
    m = cp_model.CpModel()
    minimum(m, BLOCKS[name](m))
    return len(m.proto.variables)


def timed(run: Callable[[], int], repeats: int) -> tuple[int, float]:
    """What `run` returns, and its median milliseconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        seconds.append(time.perf_counter() - start)
    return result, 1000 * statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = max(1, parser.parse_args().repeats)

    print("| type | inputs per tile | factor | `max_stages` | total cycles | CP-SAT, ms | no solver, ms |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in CHAINS:
        solved, solver_ms = timed(partial(solve_chain, *case), repeats)
        plain, plain_ms = timed(partial(plain_chain, *case), repeats)
        if solved != plain:
            raise SystemExit(f"{case}: CP-SAT finds {solved} cycles and the dynamic program {plain}")
        print("|", " | ".join(map(str, (*case, solved))), f"| {solver_ms:.0f} | {plain_ms:.1f} |")

    print("\n| inputs per tile | factor | least cycles | CP-SAT, ms |\n|---|---|--:|--:|")
    for inputs, factor in FREE:
        cycles, solver_ms = timed(partial(solve_free, inputs, factor), repeats)
        print(f"| {inputs} to 65536 | {factor} to 1472 | {cycles} | {solver_ms:.0f} |")

    print("\n| block | variables | CP-SAT, ms |\n|---|--:|--:|")
    for name in BLOCKS:
        variables, solver_ms = timed(partial(solve_block, name), repeats)
        print(f"| {name} | {variables} | {solver_ms:.0f} |")


if __name__ == "__main__":
    main()
