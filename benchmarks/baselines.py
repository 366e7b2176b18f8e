"""What pruning buys: the whole stage graph under CP-SAT and under networkx, beside the planner."""

import time

import networkx as nx
from figures import markdown

from tilereduce.planner import Constraints, Reduction, Target, plan
from tilereduce.planner.graph.growth import explore
from tilereduce.planner.graph.space import SearchSpace
from tilereduce.planner.graph.starts import PrefixCache
from tilereduce.planner.layout.problem import make_problem
from tilereduce.planner.solver.stage_model import StageModel

PROBLEMS = [
    (16, 64, 3),
    (64, 64, 2),
    (64, 64, 3),
    (1472, 64, 2),
    (1472, 4096, 2),
]  # partials, outputs, stages
SOLVER_WORK = 1000  # about ten seconds


def _timed(function):
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def _row(depth: int, outputs: int, stages: int) -> list:
    reduction, constraints = Reduction((depth, outputs), 0, "add", "float"), Constraints(max_stages=stages)
    best, planning = _timed(lambda: plan(reduction, layout="partials", constraints=constraints))
    problem = make_problem(reduction, Target(), "partials", "free", constraints)
    graph, costing = _timed(lambda: explore(SearchSpace(problem), PrefixCache(problem).usual))
    shortest, searching = _timed(
        lambda: nx.shortest_path_length(graph.to_networkx(), "start", "end", "cycles")
    )
    solution, solving = _timed(lambda: StageModel([(problem, [graph])]).solve(SOLVER_WORK))
    return [
        f"{depth:,} x {outputs:,}, {stages}",
        f"{len(graph.arcs):,}",
        f"{best.cycles:,} in {planning:.2f} s",
        f"{shortest:,} in {costing + searching:.2f} s",
        f"{f'{solution[1]:,}' if solution else 'nothing'} in {costing + solving:.2f} s",
    ]


def baseline_rows() -> tuple[list[str], list[list]]:
    """The header and a row per problem. The two baselines' times include costing every arc."""
    plan(Reduction((2, 2), 0, "add", "float"))  # loads every module
    header = ["partials x outputs, most stages", "arcs", "planner", "shortest path", "unpruned CP-SAT"]
    return header, [_row(*problem) for problem in PROBLEMS]


if __name__ == "__main__":
    print(markdown("Searches", *baseline_rows()))
