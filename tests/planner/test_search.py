"""The search against other ways to find the optimum."""

import itertools

import networkx as nx
import pytest

from problems import Problem, verify
from support import UNCALIBRATED
from tilereduce.planner import (
    Constraints,
    Effort,
    NoPlanError,
    Reduction,
    Target,
    plan,
    plan_jointly,
    stage_graph,
)
from tilereduce.planner.graph import growth
from tilereduce.planner.graph.growth import explore
from tilereduce.planner.graph.prefixes import Prefix
from tilereduce.planner.graph.space import SearchSpace
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.lowering.decisions import Decisions
from tilereduce.planner.lowering.lower import build
from tilereduce.planner.lowering.progress import Progress
from tilereduce.planner.lowering.stage_decision import StageDecision
from tilereduce.planner.lowering.start import Round
from tilereduce.planner.search.choosing import chain_of
from tilereduce.planner.solver.stage_model import StageModel
from tilereduce.planner.starts.cache import PrefixCache

SMALL = [  # partials, outputs, operation, type, tiles, sync
    (6, 3, "add", "float", 6, 0),
    (6, 2, "mul", "float", 8, 20),
    (5, 2, "log_add", "half", 6, 0),
    (6, 2, "logical_or", "bool", 6, 190),
    (4, 3, "max", "int", 6, 190),
]


def small_problem(depth, outputs, op, dtype, tiles, sync):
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
        for progress in [prefix.progress, *(prefix.progress.advance([(first, False)]) for first in firsts)]:
            if progress.program.cycles < 4000:
                yield from (
                    progress.advance([(last, True)]).program.cycles for last in lasts[-4:] + lasts[:4]
                )


@pytest.mark.parametrize("case", SMALL)
def test_cp_sat_the_shortest_path_and_brute_force_agree(case):
    problem = small_problem(*case)
    graph = explore(SearchSpace(problem), PrefixCache(problem).usual)
    model = StageModel([(problem, [graph])])
    (path,), solved = model.solve(1000)
    network = graph.to_networkx()
    shortest = nx.shortest_path_length(network, "start", "end", "cycles")
    enumerated = min(
        sum(network.edges[edge]["cycles"] for edge in edges)
        for edges in nx.all_simple_edge_paths(network, "start", "end")
    )
    best = plan(problem.reduction, problem.target, "partials", constraints=problem.constraints)
    assert solved == shortest == enumerated <= best.cycles <= min(every_plan(problem))
    assert graph.arcs.cycles[path].sum() == solved


def test_the_solvers_integers_are_the_stages_sizes():
    problem = small_problem(8, 2, "mul", "float", 8, 20)
    graph = explore(SearchSpace(problem), PrefixCache(problem).usual)
    model = StageModel([(problem, [graph])])
    model.model.add(model.variables[0].stages[0].reduction_factor == 3)
    (path,), _ = model.solve(1000)
    assert graph.arcs.factor[path[1]] == 3
    assert graph.arcs.inputs[path[1]] == 2


def test_users_can_have_the_surviving_graph():
    reduction = Reduction((1472, 64), 0, "add", "float")
    graph, best = stage_graph(reduction, layout="partials"), plan(reduction, layout="partials").cycles
    assert nx.shortest_path_length(graph, "start", "end", "cycles") == best
    assert (
        graph.number_of_edges() < stage_graph(reduction, layout="partials", limit=best + 60).number_of_edges()
    )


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
    progress = start.lowered(Progress.blank(problem), Round(splits=splits))
    graphs = [
        explore(SearchSpace(problem), [Prefix(best.decisions, progress, n)], beam="narrow_beam")
        for n in range(2)
    ]
    paths = [StageModel([(problem, [graph])]).solve(1000)[0][0] for graph in graphs]
    chains = tuple(chain_of(graph.arcs[path]) for graph, path in zip(graphs, paths, strict=True))
    assert best.cycles < build(problem, Decisions(start, chains, splits)).cycles


def test_no_plan_comes_without_the_solver(monkeypatch):
    monkeypatch.setattr(StageModel, "solve", lambda *_: None)
    with pytest.raises(NoPlanError):
        plan(Reduction((8, 4), 0, "add", "float"), Target(tiles=8), "partials")


def test_a_joint_plan_is_dearer_without_the_solvers_division_of_the_tiles(monkeypatch):
    members, target = (
        [Reduction((64, 256), 0, op, "float") for op in ("add", "max", "min")],
        Target(tiles=192),
    )
    divided, solve = plan_jointly(members, target, "partials"), StageModel.solve
    monkeypatch.setattr(
        StageModel, "solve", lambda model, work: solve(model, work) if len(model.paths) == 1 else None
    )
    assert divided.cycles < plan_jointly(members, target, "partials").cycles


def test_a_path_whose_estimate_is_too_low_is_corrected_and_loses(monkeypatch):
    problem, costed = (
        Problem(Reduction((64, 24), 0, "add", "float"), Target(tiles=64), "partials"),
        growth.costed_stages,
    )
    best = problem.plan()

    def flattering(*arguments):
        arcs, after = costed(*arguments)
        return arcs.replace(cycles=arcs.cycles - 300 * (arcs.factor == 3)), after

    monkeypatch.setattr(growth, "costed_stages", flattering)
    assert problem.plan().cycles == best.cycles


def test_a_limit_that_cuts_the_search_is_named_and_one_that_does_not_is_not():
    problem = Problem(Reduction((1000, 24), 0, "mul", "float"), Target(**UNCALIBRATED), "partials")
    best, hasty = problem.plan(), problem.plan(effort=Effort(beam=1, first_beam=1))
    assert (best.limits_hit, hasty.limits_hit) == ((), ("beam",))
    assert hasty.to_dict()["limits_hit"] == ["beam"]
    assert "beam" in str(hasty)
    with pytest.raises(NoPlanError) as caught:
        problem.plan(constraints=Constraints(max_fan_in=4, max_stages=5), effort=Effort(stages=2))
    assert "stages" in caught.value.limits_hit


def partials(depth, outputs, tiles, out_layout):
    return Problem(
        Reduction((depth, outputs), 0, "add", "float"), Target(tiles=tiles), "partials", out_layout
    )


@pytest.mark.parametrize(
    ("problem", "name", "count"),
    [
        (partials(16, 512, 16, "replicated"), "keeping_tiles", 8),
        (partials(4, 4000, 64, "tile:0"), "rounds", 2),
    ],
)
def test_a_limit_that_costs_cycles_is_named(problem, name, count):
    best, limited = problem.plan(), problem.plan(effort=Effort(**{name: count}))
    assert (best.limits_hit, limited.limits_hit) == ((), (name,))
    assert best.cycles < limited.cycles


def test_keeping_tiles_is_not_named_where_the_tiles_could_not_each_keep_a_piece():
    assert partials(16, 8, 16, "replicated").plan(effort=Effort(keeping_tiles=8)).limits_hit == ()


def test_the_beam_of_a_joint_plan_is_named():
    members = [Reduction((64, 256), 0, op, "float") for op in ("add", "max", "min")]
    best = plan_jointly(members, Target(tiles=192), "partials")
    limited = plan_jointly(members, Target(tiles=192), "partials", effort=Effort(first_beam=1))
    assert (best.limits_hit, limited.limits_hit) == ((), ("first_beam",))
    assert best.cycles < limited.cycles


def test_the_beam_of_a_strategy_is_named():
    problem = partials(64, 256, 256, "free")
    assert problem.plan(strategy="two-stage").limits_hit == ()
    assert problem.plan(strategy="two-stage", effort=Effort(narrow_beam=1)).limits_hit == ("narrow_beam",)
