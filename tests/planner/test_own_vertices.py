"""The search on targets whose vertices are changed, removed or added."""

import numpy as np
import pytest

from tilereduce.planner import NoPlanError, Reduction, Target, check, load_plan, plan

WIDE = {"like": "strided", "ops": ["add"], "source_alignment": 16, "cycles": {"base": 2, "per_element": 0.01}}
SUM = Reduction((300, 32), 0, "add", "half")


def vertices_of(found):
    assert found.lower_bound <= check(found.schedule()).cycles == found.cycles
    return {name for stage in found.stages for counts in stage.vertices for name in counts}


def test_a_quicker_vertex_of_the_targets_own_is_used_and_saved(tmp_path):
    found = plan(SUM, Target(tiles=8, vertices={"wide": WIDE}))
    assert "wide" in vertices_of(found)
    assert found.cycles < plan(SUM, Target(tiles=8)).cycles
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").cycles == found.cycles


@pytest.mark.parametrize("removed", ["strided", "cast", "fill", "binary", "regions", "single continuous"])
@pytest.mark.parametrize("shape", [(300, 32), (61, 7)])
def test_a_plan_does_without_a_removed_vertex(removed, shape):
    target = Target(tiles=8, vertices={name: {"enabled": False} for name in removed.split()})
    assert not vertices_of(plan(Reduction(shape, 0, "add", "float"), target)) & set(removed.split())


@pytest.mark.parametrize("layout", ["linear", "free", "partials"])
def test_a_problem_that_is_left_no_vertex_has_no_plan(layout):
    target = Target(tiles=8, vertices={name: {"enabled": False} for name in ("regions", "binary")})
    with pytest.raises(NoPlanError, match="no vertex that can do mul"):
        plan(Reduction((8, 8), 0, "mul", "float"), target, layout)


def test_a_function_sees_only_counts_that_a_vertex_can_have():
    def cycles(outputs, elements):
        assert 1 <= outputs <= elements
        assert elements % outputs == 0
        return 10 + elements / outputs

    vertices = {name: {"cycles": cycles} for name in ("strided", "continuous", "regions", "binary", "cast")}
    for shape, axes in (((37, 21), 0), ((5, 333), 1), ((4, 9, 5), 1)):
        best = plan(Reduction(shape, axes, "add", "half"), Target(tiles=5, vertices=vertices))
        assert check(best.schedule()).cycles == best.cycles


def test_a_free_layout_that_the_vertices_cannot_reduce_has_no_plan():
    vertices = {"continuous": {"enabled": False}, "binary": {"enabled": False}}
    vertices["cast"] = {"destination_alignment": 64}
    with pytest.raises(NoPlanError, match="no vertex that can do max"):
        plan(Reduction((31, 17, 7), (0, 1), "max", "half"), Target(tiles=15, vertices=vertices), "free")


@pytest.mark.parametrize(
    ("shape", "op", "dtype"),
    [((200_000,), "mul", "half"), ((30_001, 3), "mul", "int"), ((5, 70_000), "mul", "half")],
)
def test_slices_and_regions_keep_to_fourteen_bits(shape, op, dtype):
    target = Target(tiles=1, workers=2, bytes_per_tile=1 << 22, vertices={"binary": {"enabled": False}})
    schedule = plan(Reduction(shape, 0, op, dtype), target).schedule()
    slices = np.concatenate([step.slices["count"] for step in schedule.steps if hasattr(step, "slices")])
    assert 8000 < slices.max() < 1 << 14
    assert check(schedule).cycles == schedule.cycles


@pytest.mark.parametrize(
    "vertices",
    [
        {"unary": {"types": ["float"]}},
        {"unary": {"max_count": 2}},
        {"broadcast": {"max_count": 3}},
        {"cast": {"max_count": 3}},
    ],
)
def test_a_half_softmax_gets_round_vertices_that_cannot_take_its_halves(vertices, tmp_path):
    found = plan(Reduction((5, 17), 1, "softmax", "half"), Target(tiles=4, vertices=vertices))
    vertices_of(found)
    x = np.random.default_rng(0).normal(size=(5, 17)).astype(np.float16)
    exponentials = np.exp(x.astype(float))
    np.testing.assert_allclose(found.run(x), exponentials / exponentials.sum(1, keepdims=True), rtol=1e-2)
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").cycles == found.cycles


def test_a_softmax_of_columns_has_a_plan_with_own_vertices():
    target = Target(tiles=4, vertices={"unary": {"types": ["float"]}})
    found = plan(Reduction((33, 8), 0, "softmax", "float"), target)
    assert check(found.schedule()).cycles == found.cycles
