"""The search against other ways to find the optimum."""

import itertools
import random

import networkx as nx
import pytest

from problems import Problem, random_problem, verify
from tilereduce.planner import Constraints, Reduction, Target, lower_bound, plan, stage_graph
from tilereduce.planner.api.results import Plan
from tilereduce.planner.graph.growth import explore
from tilereduce.planner.graph.prefixes import Prefix, PrefixCache
from tilereduce.planner.graph.space import SearchSpace
from tilereduce.planner.layout.problem import make_problem
from tilereduce.planner.lowering.builder import ProgramBuilder
from tilereduce.planner.lowering.decisions import Decisions, StageDecision, Start
from tilereduce.planner.lowering.first_stage import begin
from tilereduce.planner.lowering.lower import build
from tilereduce.planner.search.walks import chain_of
from tilereduce.planner.solver.stage_model import StageModel

SMALL = [  # partials, outputs, operation, type, tiles, sync
    (6, 3, "add", "float", 6, 0),
    (8, 2, "mul", "float", 8, 20),
    (7, 4, "log_add", "half", 8, 0),
    (8, 4, "logical_or", "bool", 8, 190),
    (5, 6, "max", "int", 6, 190),
]


def small_setting(depth, outputs, op, dtype, tiles, sync):
    reduction, target = Reduction((depth, outputs), 0, op, dtype), Target(tiles=tiles, sync_cycles=sync)
    return make_problem(reduction, target, "partials", "free", Constraints(max_stages=2))


def every_plan(problem):
    """The exact cycles of every chain of up to two stages with a task on a tile, built one by one."""
    depth, outputs, tiles = problem.reduction.depth, problem.reduction.outputs, problem.target.tiles
    stores = [
        (w, panel, padded) for w in range(1, outputs + 1) for panel in {1, w} for padded in (False, True)
    ]
    lasts = [StageDecision(depth, w, panel, 1, padded) for w, panel, padded in stores]
    firsts = [
        StageDecision(factor, w, panel, keep, padded)
        for factor, keep, (w, panel, padded) in itertools.product(range(2, depth), (1, 2), stores)
        if -(-depth // factor) * -(-outputs // w) <= tiles
    ]
    for prefix in PrefixCache(problem).usual:
        for builder in [prefix.builder, *(prefix.builder.advance([(first, False)]) for first in firsts)]:
            if builder.program.cycles < 4000:
                yield from (builder.advance([(last, True)]).program.cycles for last in lasts[-4:] + lasts[:4])


@pytest.mark.parametrize("case", SMALL)
def test_cp_sat_the_shortest_path_and_brute_force_agree(case):
    problem = small_setting(*case)
    graph = explore(SearchSpace(problem), PrefixCache(problem).usual)
    model = StageModel(problem, [graph])
    (path,), solved = model.solve(effort=10)
    network = graph.to_networkx()
    shortest = nx.shortest_path_length(network, "start", "end", "cycles")
    enumerated = min(
        sum(network.edges[edge]["cycles"] for edge in edges)
        for edges in nx.all_simple_edge_paths(network, "start", "end")
    )
    best = plan(problem.reduction, problem.target, "partials", constraints=problem.constraints)
    assert solved == shortest == enumerated == min(every_plan(problem)) == best.cycles
    assert graph.arcs.cycles[path].sum() == solved


def test_the_solvers_integers_are_the_stages_sizes():
    problem = small_setting(8, 2, "mul", "float", 8, 20)
    graph = explore(SearchSpace(problem), PrefixCache(problem).usual)
    model = StageModel(problem, [graph])
    model.model.add(model.reduction_factor[0][0] == 3)
    (path,), _ = model.solve(effort=10)
    assert graph.arcs.factor[path[1]] == 3
    assert graph.arcs.inputs[path[1]] == 2


def test_users_can_have_the_surviving_graph():
    reduction = Reduction((1472, 64), 0, "add", "float")
    graph = stage_graph(reduction, layout="partials")
    assert nx.shortest_path_length(graph, "start", "end", "cycles") == 939
    assert graph.number_of_edges() < stage_graph(reduction, layout="partials", limit=1000).number_of_edges()


def test_a_constrained_optimum_lies_outside_the_graph_pruned_without_the_constraint():
    problem = Problem(Reduction((256, 64), 0, "add", "float"), Target(tiles=256), "partials")
    constraints = Constraints(max_fan_in=5)
    found = problem.plan(constraints=constraints)
    verify(found, problem, constraints)
    survivors = stage_graph(problem.reduction, problem.target, "partials")
    factors = {edge["factor"] for *_, edge in survivors.edges(data=True)}
    assert found.stages[0].reduction_factor not in factors
    assert found.cycles > problem.plan().cycles


def uneven_groups(tiles=32, deep=16, wide=256):
    """The first `deep` outputs have inputs on every tile, and each of the others on two tiles."""
    rows, line, share = 4 * tiles, deep + wide, 2 * wide // tiles
    mapping = [[[r * line, r * line + deep] for r in range(4 * tile, 4 * tile + 4)] for tile in range(tiles)]
    for tile in range(tiles):
        lo, first = deep + tile // 2 * share, tile % 2 * rows // 2
        mapping[tile] += [[r * line + lo, r * line + lo + share] for r in range(first, first + rows // 2)]
    return Problem(Reduction((rows, line), 0, "add", "float"), Target(tiles=tiles), mapping)


def test_cp_sat_beats_independent_shortest_paths_for_groups_that_share_tiles():
    problem = uneven_groups()
    best = problem.plan()
    verify(best, problem)
    assert len(best.decisions.chains) == 2

    problem = make_problem(problem.reduction, problem.target, problem.layout, "free", Constraints())
    start, splits = best.decisions.start, best.decisions.splits
    builder = begin(ProgramBuilder.blank(problem), start, splits)
    graphs = [explore(SearchSpace(problem), [Prefix(start, builder, group=n)], beam=200) for n in range(2)]
    chains = tuple(chain_of(graph.arcs[graph.path()]) for graph in graphs)
    assert best.cycles < build(problem, Decisions(start, chains, splits)).cycles


@pytest.mark.parametrize("seed", range(120))
def test_no_program_of_random_decisions_is_illegal_or_beats_the_bound(seed):
    """Far from what the search would choose, so that every path of the builder is run."""
    rng = random.Random(seed)
    problem = random_problem(rng, most=3000)
    problem.layout = "linear" if problem.layout == "free" else problem.layout
    flags = [rng.random() < chance for chance in (0.2, 0.5, 0.2, 0.15)]
    start = Start(rng.choice([0, 1, 1, 2, 6, 32]), rng.choice(["anywhere", "home", "nowhere"]), *flags)
    splits = rng.choice([(), (), (2,), (1, 4)])

    def step():
        sizes = [
            rng.choice(values) for values in ([2, 3, 4, 30], [1, 2, 3, 8, 100], [1, 2, 4, 1000], [1, 1, 2, 6])
        ]
        return StageDecision(*sizes, rng.random() < 0.5, rng.random() < 0.5)

    chains = tuple(tuple(step() for _ in range(rng.randint(1, 3))) for _ in range(len(splits) + 1))
    problem = make_problem(
        problem.reduction, problem.target, problem.layout, problem.out_layout, Constraints()
    )
    if start.keep == 0 and problem.reduction.dtype.size < 4:  # small types may cut through words
        start = Start(1, start.settle, *flags)
    decisions = Decisions(start, chains, splits, rng.choice([1, 1, 2, 3]))
    bound = lower_bound(problem.reduction, problem.target, problem.layout, problem.out_layout)
    verify(Plan("random", "complete", bound, decisions, build(problem, decisions)), problem)


@pytest.mark.parametrize(
    ("reduction", "layout", "tiles", "bound"),
    [
        # One pass of a single vertex: a launch, and six turns of 17 cycles and half a cycle an element.
        (Reduction((8,), 0, "add", "float"), "linear", 1, 11 + 6 * (17.5 + 7 / 2)),
        (Reduction((6, 1), 1, "add", "float"), "linear", 4, 0),
        (Reduction((3, 0), 1, "max", "half"), "linear", 4, 11 + 6 * 15),
    ],
)
def test_the_bound_on_problems_small_enough_to_work_out(reduction, layout, tiles, bound):
    assert 0.9 * bound <= lower_bound(reduction, Target(tiles=tiles), layout) <= bound
