"""Equal nodes are one object, and a rewrite changes just what depends on it."""

import gc
import weakref

from tilereduce.planner.nodes import idioms
from tilereduce.planner.nodes.graph import in_order, reader_counts, rewritten
from tilereduce.planner.nodes.kinds import Input, Reduce, cast, reduce, unary
from tilereduce.vertices.dtypes import DType
from tilereduce.vertices.operations import Op
from tilereduce.vertices.specs import ElementOp

X, Y = (Input(name, (4, 8), DType.FLOAT) for name in "xy")


def test_an_expression_that_is_written_twice_is_one_node():
    assert idioms.softmax(X, (1,)) is idioms.softmax(Input("x", (4, 8), DType.FLOAT), (1,))
    assert Reduce(Op.ADD, (X,), (1,), dtype=DType.FLOAT) is reduce(Op.ADD, X, (1,), scale=1)
    exponentials = unary(ElementOp.EXP, idioms.shifted(X, (1,)))
    assert reader_counts([idioms.softmax(X, (1,))])[exponentials] == 2


def test_nodes_that_differ_in_any_field_stay_apart():
    changes = [{}, {"op": Op.MAX}, {"x": Y}, {"axes": (0,)}, {"dtype": DType.HALF}, {"scale": 2}]
    nodes = [reduce(**{"op": Op.ADD, "x": X, "axes": (1,), **change}) for change in changes]
    assert len(set(map(id, nodes))) == len(changes)


def test_a_node_that_nothing_needs_is_freed():
    node = weakref.ref(X + 12345.5)
    gc.collect()
    assert node() is None


def test_a_widened_half_narrows_to_itself_but_a_rounded_float_stays_rounded():
    half = Input("h", (4, 8), DType.HALF)
    assert cast(cast(half, DType.FLOAT), DType.HALF) is half
    assert cast(cast(X, DType.HALF), DType.FLOAT) is not X


def test_a_rewrite_equals_the_graph_that_is_written_so():
    untouched = unary(ElementOp.EXP, Y)
    results = rewritten([idioms.softmax(X, (1,)), untouched], {X: X * Y}.get)
    assert results == (idioms.softmax(X * Y, (1,)), untouched)


def test_a_rule_sees_arguments_that_are_already_rewritten():
    rules = {X: Y, Y + 1: Y + 2}
    assert rewritten([X + 1], rules.get) == (Y + 2,)


def test_a_long_chain_is_walked_in_order_and_rewritten():
    from_x, from_y = X, Y
    for _ in range(3000):
        from_x, from_y = from_x + 1, from_y + 1
    place = {node: number for number, node in enumerate(in_order([from_x]))}
    assert all(place[arg] < place[node] for node in place for arg in node.args)
    assert rewritten([from_x], {X: Y}.get) == (from_y,)
