"""What the search chooses, and what users can ask of it."""

import json
import random

import pytest

from composites.cases import methods, random_composite, verify
from problems import Problem
from support import UNCALIBRATED, shared_rows
from tilereduce.planner import (
    Constraints,
    NoPlanError,
    Reduction,
    Target,
    check,
    compare,
    load_plan,
    pareto_front,
    plan,
    plan_jointly,
    plan_separately,
)

FOUR, SIXTEEN = Target(tiles=4), Target(tiles=16)
LONG_ROW = Reduction((1, 1024), 1, "softmax", "half")


def checked(reduction, target, layout="linear", out_layout=None, **constraints):
    problem = Problem(reduction, target, layout, out_layout)
    found = problem.plan(constraints=Constraints(**constraints))
    verify(found, problem)
    return found


def exchanges(found):
    return [stage for stage in found.stages if stage.exchange]


@pytest.mark.parametrize("row", [4, 5, 6, 8, 9, 10, 11, 13, 16, 17, 18])  # those that plan quickly
def test_the_reference_counts_are_matched(row):
    case = shared_rows("cases/composites.csv")[row]
    reduction = Reduction(case["shape"], case["axes"], case["op"], case["dtype"], fast_math=True)
    target, asked = (
        Target(tiles=int(case["tiles"]), **UNCALIBRATED),
        Constraints(method=case["method"] or None),
    )
    found = plan(reduction, target, case["layout"], constraints=asked)
    assert found.lower_bound <= found.cycles <= int(case["cycles"])


@pytest.mark.parametrize("op", ["softmax", "variance", "abs_max"])
def test_whole_rows_need_no_exchange(op):
    for row in compare(Reduction((12, 50), 1, op, "half"), SIXTEEN, "grid:3,50"):
        assert not exchanges(row) or row.method.startswith("columns")


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 4, 5, 5), (0, 2, 3)),  # batch, NCHW
        ((2, 12, 12, 3), (0, 1, 2)),  # batch, NHWC
        ((2, 25, 2, 3), (1, 3)),  # group, NHWC
    ],
)
def test_normalisations_over_other_axes(shape, axes):
    checked(Reduction(shape, axes, "layer_norm", "half"), FOUR)


@pytest.mark.parametrize(
    ("reduction", "method"),
    [(LONG_ROW, "online"), (Reduction((1, 1024), 1, "layer_norm", "float"), "local-moments")],
)
def test_one_round_wins_only_where_a_sync_is_dear(reduction, method):
    assert plan(reduction, FOUR).method != method
    dear = checked(reduction, FOUR.replace(sync_cycles=20_000))
    assert (dear.method, len(exchanges(dear))) == (method, 1)


def test_the_ends_of_short_rows_move():
    assert checked(Reduction((90, 48), 1, "softmax", "float"), FOUR).method == "halo+two-rounds"


def test_compare_leaves_out_arrangements_that_move_nothing():
    rows = compare(Reduction((12, 50), 1, "softmax", "half"), SIXTEEN, "grid:3,50")
    assert not any(row.method.startswith(("move-ends", "halo")) for row in rows)


@pytest.mark.parametrize("seed", range(6))
def test_a_free_layout_never_loses_to_the_linear_one(seed):
    case = random_composite(random.Random(f"free {seed}"), 5000)
    free, linear = (plan(case.reduction, case.target, layout) for layout in ("free", "linear"))
    assert free.cycles <= linear.cycles


def test_a_long_row_on_a_full_chip_gains_from_a_free_layout():
    softmax = Reduction((1, 49_152), 1, "softmax", "half")
    assert plan(softmax, Target(), "free").cycles <= plan(softmax, Target(), "linear").cycles


def test_compare_has_a_row_for_each_method():
    rows = compare(Reduction((5, 200), 1, "layer_norm", "float"), FOUR)
    assert sorted(row.method for row in rows) == sorted(methods("layer_norm"))
    assert all(("one-pass" in row.method) == ("needs fast_math" in (row.error or "")) for row in rows)
    assert all(row.method in str(rows) for row in rows)


@pytest.mark.parametrize("dtype", ["half", "float"])
def test_one_pass_needs_fast_math_and_asking_for_it_implies_that_and_warns(dtype):
    careful = Reduction((1, 256), 1, "variance", dtype)
    unasked, asked = plan(careful, SIXTEEN), checked(careful, SIXTEEN, method="One_Pass")
    assert (unasked.reduction.fast_math, asked.reduction.fast_math) == (False, True)
    assert (asked.method, asked.cycles < unasked.cycles, unasked.warnings) == ("one-pass", True, ())
    assert "cancels" in asked.warnings[0]
    fast = plan(Reduction((1, 256), 1, "variance", dtype, fast_math=True), SIXTEEN)
    assert (fast.method, fast.warnings) == ("one-pass", ())


@pytest.mark.parametrize(
    ("reduction", "method", "error", "message"),
    [
        (LONG_ROW, "one-pass", ValueError, "two-rounds"),
        (LONG_ROW, 3, ValueError, "method must be a name"),
        (Reduction(8, 0, "add", "half"), "online", ValueError, "only composites"),
        (Reduction((99, 2), 1, "variance", "half"), "one-pass", NoPlanError, "fewer than 8"),
        (Reduction((99, 8), 0, "softmax", "half"), "move_ends", NoPlanError, "not rows of memory"),
    ],
)
def test_a_method_that_cannot_be_used(reduction, method, error, message):
    with pytest.raises(error, match=message):
        plan(reduction, FOUR, constraints=Constraints(method=method))


def test_max_stages_counts_all_exchanges():
    target = Target(tiles=8, **UNCALIBRATED, sync_cycles=0, exchange_bytes_per_cycle=1 / 16)
    reduction = Reduction((1, 256), 1, "softmax", "float")
    assert len(exchanges(plan(reduction, target))) > 3
    assert len(exchanges(checked(reduction, target, max_stages=3, method="two-rounds"))) == 3
    with pytest.raises(NoPlanError, match="max_stages 0; there is one with max_stages 1"):
        plan(LONG_ROW, FOUR, constraints=Constraints(max_stages=0))


def test_pins_and_rules_count_the_stages_of_the_whole():
    pinned = exchanges(checked(LONG_ROW, SIXTEEN, pins=["1:factor=16", "2:factor=4"], method="two-rounds"))
    assert [stage.reduction_factor for stage in pinned[:2]] == [16, 4]

    def narrow(model, variables):
        for stage in variables.stages:
            model.add(stage.reduction_factor <= 4)

    assert max(stage.reduction_factor for stage in checked(LONG_ROW, SIXTEEN, rule=narrow).stages) <= 4


def test_a_free_layout_may_use_the_tiles_that_want_the_result():
    found = checked(Reduction(600, 0, "rms_norm", "half"), FOUR, "free", "linear", use_tiles=[3])
    assert any(found.input_mapping[:3])


def test_rounds_or_pieces_make_room_for_the_temporaries():
    reduction = Reduction((64, 64), 1, "softmax", "float")
    share = 64 * 64 * 4 // 4
    tight = checked(reduction, FOUR, max_temp_bytes=share * 3 // 2)
    assert plan(reduction, FOUR).temp_bytes >= 2 * share > tight.temp_bytes
    assert tight.rounds * tight.decisions.pieces > 1


def test_the_pareto_front_trades_cycles_for_memory():
    front = pareto_front(Reduction((12, 64), 1, "abs_add", "float"), FOUR)
    assert len(front) > 2
    assert [one.cycles for one in front] == sorted({one.cycles for one in front})
    assert [one.peak_bytes for one in front] == sorted({one.peak_bytes for one in front}, reverse=True)


def test_composites_run_jointly():
    members = [Reduction((3, 200), 1, "layer_norm", "half"), Reduction((8, 40), 0, "add", "float")]
    joint = plan_jointly(members, FOUR)
    assert check(joint.schedule()).cycles == joint.cycles < joint.in_turn_cycles


@pytest.mark.parametrize("op", ["layer_norm", "abs_max"])
def test_several_chips(op):
    checked(Reduction((3, 400), 1, op, "half"), Target(tiles=2, chips=4))


def test_a_targets_own_vertices_are_used_and_removed_ones_are_not():
    reduction = Reduction((8, 100), 1, "softmax", "half")
    quick = {
        "like": "unary",
        "ops": ["exp"],
        "source_alignment": 16,
        "cycles": {"base": 5, "per_output": 0.1},
    }
    assert (
        checked(reduction, FOUR.replace(vertices={"quick_exp": quick})).cycles < plan(reduction, FOUR).cycles
    )
    checked(reduction, FOUR.replace(vertices={"binary": {"enabled": False}}))
    with pytest.raises(NoPlanError, match="no unary vertex for exp"):
        plan(reduction, FOUR.replace(vertices={"unary": {"enabled": False}}))


def test_no_vertex_passes_its_sixteen_bits():
    target = Target(tiles=1, workers=1, bytes_per_tile=1 << 21)
    found = plan(Reduction((2, 35_002), 1, "abs_add", "half"), target)
    assert check(found.schedule()).cycles == found.cycles


def test_the_baseline_and_the_strategies_are_legal_and_slower():
    problem = Problem(Reduction((3, 400), 1, "layer_norm", "half"), SIXTEEN, "linear", None)
    for other in (plan_separately(problem.reduction, SIXTEEN), problem.plan(strategy="binary-tree")):
        verify(other, problem)
        assert (other.method, other.cycles > problem.plan().cycles) == ("two-pass", True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "one-pass"}, "unknown softmax method"),
        ({"reductions": []}, "fewer reductions"),
        ({"method": "online"}, "more reductions"),
        ({"choices": {"pad_rows": 1}}, "pad_rows must be true or false"),
        ({"chains": []}, "chains"),
    ],
)
def test_a_bad_edit_of_a_saved_plan_names_the_cause(change, message, tmp_path):
    plan(LONG_ROW, FOUR).save(path := tmp_path / "plan.json")
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"decisions": document["decisions"] | change}))
    with pytest.raises(ValueError, match=message):
        load_plan(path)


def test_rows_are_not_padded_to_places_where_the_targets_cast_cannot_write():
    target = Target(tiles=2, vertices={"cast": {"destination_alignment": 64}})
    found = plan(Reduction((5, 5), 1, "log_softmax", "float"), target)
    assert check(found.schedule()).cycles == found.cycles
