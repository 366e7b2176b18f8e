"""Groups of random graphs: no reduction is lost or counted twice, and every group computes its tensors."""

from collections import Counter

import networkx as nx
import numpy as np
from hypothesis import assume, given, settings, strategies as st

from onnx_models import check_against_runtime, model, tensors_by_runtime
from tilereduce.planner import Formula, read_workload
from tilereduce.planner.importer.groups.clusters import Clusters

INPUTS = "double[4,4] x, double[4,4] z, double[4] g, bool[4,1] keep"
CONSTANTS = """double two = {2}, double e = {0.01}, double zero = {0}, int64[1] rows = {1},
    int64[1] columns = {0}, int64[2] full = {4,4}, int64[1] flat = {-1}"""
# In a piece, $ is its result and @ starts its other tensors. A and B are earlier results.
PIECES = [
    *(f"$ = {op} (A, B)" for op in ("Add", "Sub", "Mul", "Max")),
    *(f"$ = {op} (A)" for op in ("Neg", "Abs", "Relu", "Tanh", "Identity")),
    *(f"$ = {op} (A, {other})" for op in ("Add", "Mul") for other in ("g", "two")),
    *(f"$ = Reduce{op} (A, {axes})" for op in ("Sum", "Mean", "Max", "L2") for axes in ("rows", "columns")),
    "$ = Transpose (A)",
    "$ = Expand (A, full)",
    "$ = Where (keep, A, zero)",
    "$ = Softmax (A)",
    "$ = LogSoftmax <axis = 0> (A)",
    "@w = Expand (A, full)  $ = LayerNormalization <epsilon = 0.25> (@w, g)",
    "@w = Expand (A, full)  $ = MatMul (@w, z)",
    "@s = ReduceSum <keepdims = 0> (A, rows)  $ = Add (B, @s)",
    "@m = ReduceMean (A, rows)  $ = Sub (A, @m)",
    "@q = Mul (A, A)  @v = ReduceMean (@q, rows)  @p = Add (@v, e)  @r = Sqrt (@p)  $ = Div (A, @r)",
    "@m = ReduceMax (A, rows)  @d = Sub (A, @m)  @p = Exp (@d)  @t = ReduceSum (@p, rows)  $ = Div (@p, @t)",
    "@a = Reshape (A, flat)  @b = Reshape (B, flat)  @c = Concat <axis = 0> (@a, @b)  @l = ReduceL2 (@c)"
    "  $ = Mul (B, @l)",
]


@st.composite
def models(draw):
    names = ["z", "x"]
    lines = []
    for number, piece in enumerate(draw(st.lists(st.sampled_from(PIECES), min_size=2, max_size=10))):
        for operand in "AB":
            earlier = draw(st.just(names[-1]) | st.sampled_from(names))
            piece = piece.replace(f"({operand}", f"({earlier}").replace(f" {operand})", f" {earlier})")
            piece = piece.replace(f" {operand},", f" {earlier},")
        names.append(f"t{number}")
        lines.append(piece.replace("$", names[-1]).replace("@", f"{names[-1]}_"))
    return model(f"{'  '.join(lines)}  y = Tanh ({names[-1]})", 18, INPUTS, "", CONSTANTS)


def reduces(node):
    return any(word in node.op_type for word in ("Reduce", "Softmax", "Normalization"))


def alike(one, other):
    """Whether two tensors have the same numbers, in any shape and repeated or not."""
    return np.isclose(one.reshape(-1, 1), other.ravel()).any(1).all()


@given(models())
@settings(max_examples=40, deadline=None, derandomize=True)
def test_groups_share_out_the_reductions_and_compute_what_the_model_does(source):
    nodes = {node.output[0]: node for node in source.graph.node}
    values = tensors_by_runtime(source, nodes, {})
    assume(all(np.abs(value).max() < 1e3 for value in values.values()))
    workload = read_workload(source, whole=True, dtype="float")
    items = workload.items
    assert not any("could not" in note for note in workload.notes)
    owners = Counter(name for item in items for name in item.nodes)
    assert set(owners.values()) <= {1} and all(owners[name] for name in nodes if reduces(nodes[name]))
    group_of = {name: item.name for item in items for name in item.nodes}
    graph = nx.DiGraph()
    bound = {item.name: {tensor.name for tensor in item.tensors.values()} for item in items}
    for name, node in nodes.items():
        for read in nodes.keys() & node.input:
            ends = group_of.get(read, read), group_of.get(name, name)
            if ends[0] != ends[1]:
                graph.add_edge(*ends)
                assert ends[1] not in bound or read in bound[ends[1]]
                assert ends[0] not in bound or any(
                    alike(values[read], values[each]) for each in bound[ends[0]]
                )
    assert nx.is_directed_acyclic_graph(graph)
    check_against_runtime(source, [item for item in items if item.description])


@given(models(), st.randoms(use_true_random=False))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_the_parts_of_a_formula_do_each_of_its_steps_once(source, random):
    def cut(item):
        halves = item.parts() if random.random() < 0.8 else ()
        return [part for half in halves for part in cut(half)] or [item.reduction]

    for item in read_workload(source, whole=True, dtype="float").items:
        if isinstance(whole := item.reduction, Formula):
            parts = cut(item)
            assert [step for part in parts for step in part.steps] == list(whole.steps)
            data = np.random.default_rng(0)
            values = {name: data.normal(size=each.shape) for name, each in whole.inputs.items()}
            expected = whole.evaluate(**values)
            for part in parts:
                values |= part.evaluate(**{name: values[name] for name in part.inputs})
            np.testing.assert_equal({name: values[name] for name in expected}, expected)


@given(st.randoms(use_true_random=False))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_clusters_join_unless_a_fixed_vertex_lies_between_them(random):
    sources = [random.sample(range(vertex), min(vertex, 2)) for vertex in range(14)]
    fixed = set(random.sample(range(14), 3))
    clusters = Clusters(sources, fixed, ())
    edges = [(source, vertex) for vertex, each in enumerate(sources) for source in each]
    random.shuffle(edges)
    for one, other in edges:
        graph = nx.DiGraph((clusters[a], clusters[b]) for a, b in edges if clusters[a] != clusters[b])
        assert nx.is_directed_acyclic_graph(graph)
        first, last = clusters[one], clusters[other]
        between = nx.descendants(graph, first) & nx.ancestors(graph, last) | {first, last}
        assert clusters.join(one, other) == (not between & fixed)
        assert between & fixed or len({clusters[vertex] for vertex in between}) == 1
