"""The steps that the bound reads off a graph, and the bound against a plan by every method."""

import random
from dataclasses import replace

import pytest
from composites.cases import OPS, methods, random_composite

from tilereduce.planner import Constraints, NoPlanError, Reduction, Target, plan
from tilereduce.planner.analysis.bound import graph_bound_parts
from tilereduce.planner.analysis.bound.outlines import outlines_of
from tilereduce.planner.composites.search import search_composite
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.layout.problem import Destination
from tilereduce.planner.nodes import idioms
from tilereduce.planner.nodes.composites import graph_of
from tilereduce.planner.nodes.graph import Graph
from tilereduce.planner.nodes.kinds import Input, Reduce, Reshape, reduce, unary
from tilereduce.vertices.dtypes import DType
from tilereduce.vertices.operations import Op
from tilereduce.vertices.specs import ElementOp

X, Y = (Input(name, (32, 32), DType.FLOAT) for name in "xy")
FREE = Destination("free", "free")
TARGET = Target(tiles=8)


def problem_of(layout="linear", out_layout="free"):
    return make_problem(Reduction(X.shape, 1, "l2_norm", "float"), TARGET, layout, out_layout, Constraints())


def bound(results, **layouts):
    """The bound of a graph of `X` and `Y`. An input whose layout is not named is free."""
    given = {
        one: (problem_of(layouts[one.name]).layout, X.shape, (1,)) for one in (X, Y) if one.name in layouts
    }
    return graph_bound_parts(Graph((X, Y), tuple(results)), TARGET, given, [FREE] * len(results))


def test_each_method_of_a_softmax_has_its_chain():
    outlines = outlines_of(graph_of(Reduction((4, 64), 1, "softmax", "half")), any_accuracy=True)
    chains = [(one.first.ops, *(step.ops for step in one.after)) for each in outlines for one in each.chains]
    two_rounds, online, log_add = ([str(ops[0]) for ops in chain] for chain in chains)
    assert two_rounds == ["max", "add", "exp", "add", "mul"]
    assert online == ["add", "mul"]  # it never finds a whole set's maximum
    assert log_add == ["log_add", "add", "exp"]


@pytest.mark.parametrize("op", OPS)
def test_no_method_is_under_the_bound(op):
    rng, planned = random.Random(op), 0
    for method in methods(op):
        case = random_composite(rng, 600)
        old = case.reduction
        reduction = Reduction(old.shape, old.axes, op, old.dtype, old.out_dtype, fast_math=rng.random() < 0.5)
        try:
            found = plan(reduction, case.target, case.layout, constraints=Constraints(method=method))
        except NoPlanError:  # the method does not suit these sets
            continue
        planned += 1
        assert found.lower_bound <= found.cycles, (method, case)
    assert planned


def test_each_input_is_bounded_on_its_own_layout():
    dots = [reduce(Op.ADD, X * Y, (1,))]
    assert bound(dots, x="linear", y="linear").exchanges == 0
    assert bound(dots, x="linear", y="grid:32,4").exchanges == 1


def test_a_layout_is_seen_anew_for_other_axes_and_shapes():
    assert bound([reduce(Op.ADD, X, (1,))], x="linear").exchanges == 0
    assert bound([reduce(Op.ADD, X, (0,))], x="linear").exchanges == 1
    assert bound([reduce(Op.ADD, Reshape((X,), (2, 512)), (1,))], x="linear").exchanges == 1


def test_the_work_of_all_results_and_all_arguments_adds_up():
    one, other = (unary(ElementOp.EXP, given) for given in (X, Y))
    assert bound([one, other]).cycles == bound([one]).cycles + 3 * Y.size // TARGET.tiles
    both = Reduce(Op.LOG_ADD, (X, Y), (1,), DType.FLOAT)
    assert bound([both]).cycles > 1.3 * bound([replace(both, args=(X,))]).cycles


def test_a_graph_with_many_choices_has_few_outlines():
    value = X
    for _ in range(8):
        value = unary(ElementOp.LOG, idioms.softmax(value, (1,)))
    outlines = outlines_of(Graph((X,), (value,)), any_accuracy=True)
    assert len(outlines) <= 32
    for outline in outlines:
        assert sum(step.ops == (ElementOp.LOG,) for step in outline.chains[0].after) == 8


GRAPHS = {
    "two axes in turn": reduce(Op.MAX, reduce(Op.ADD, X, (1,)), (0,)),
    "rows, then columns": reduce(Op.ADD, idioms.shifted(X, (1,)), (0,)),
    "groups": Reshape((idioms.normalised(Reshape((X,), (4, 256)), (1,), 1e-5),), X.shape),
    "no reduction": unary(ElementOp.EXP, X) * X,
    "two idioms": idioms.softmax(idioms.normalised(idioms.centred(X, (1,)), (1,), 1e-5), (1,)),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_no_plan_of_another_graph_is_under_its_bound(name):
    problem = problem_of()
    vars(problem)["graph"] = Graph((X,), (GRAPHS[name],))
    cycles = search_composite(problem).program.cycles
    assert cycles / 6 < bound([GRAPHS[name]], x="linear").cycles <= cycles
