"""The search on targets whose vertices are changed, removed or added."""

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
