"""A constraint, a pin or a strategy never finds a cheaper plan than the free search, and offers are true."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from problems import Problem, verify
from support import UNCALIBRATED
from tilereduce.planner import (
    Constraints,
    Effort,
    NoPlanError,
    Reduction,
    Target,
    check,
    compare,
    load_plan,
    plan,
)

LOOSE_AND_TIGHT = [
    (
        Problem(Reduction((1, 1500, 384), 2, "mean", "float"), Target(), "linear", "consumers"),
        {},
        {"pins": "1:factor=6"},
    ),
    (Problem(Reduction((24, 4, 242), 1, "all", "bool"), Target(tiles=12)), {}, {"max_temp_bytes": 3256}),
    (
        Problem(Reduction((100, 1000), 0, "mul", "half"), Target(tiles=64)),
        {"max_temp_bytes": 4648},
        {"max_temp_bytes": 3949},
    ),
    (
        Problem(Reduction((32, 512), 0, "add", "half"), Target(tiles=5), "grid:32,128"),
        {"pins": "1:width=4"},
        {"pins": "1:width=4", "max_temp_bytes": 2000},
    ),
]

# Each of these was once cheaper under the constraint, for the reason in its name.
FOUND_BY_FUZZING = {
    "a single pass for each box": (
        Problem(
            Reduction((12, 32, 32), (0, 1), "min", "float"),
            Target(tiles=5, exchange_bytes_per_cycle=8),
            "linear",
            "linear",
        ),
        {"pins": "1:width=8"},
        {"pins": "1:width=8", "max_temp_bytes": 495},
    ),
    "no cast in a stage that goes on": (
        Problem(
            Reduction((48, 32), 1, "all", "bool", "unsigned"), Target(launch_cycles=1), "grid:2,1:order=0,1"
        ),
        {},
        {"max_fan_in": 20},
    ),
    "a stage that only moves": (
        Problem(Reduction(8, 0, "add", "float", update=True), Target(tiles=64), "free", "tile:36"),
        {"pins": "2:factor=4"},
        {"pins": "2:factor=4", "max_fan_in": 8},
    ),
    "a free layout's piece stays": (
        Problem(
            Reduction((7, 8, 7), (0, 1), "add", "float"),
            Target(tiles=33, launch_cycles=290, exchange_bytes_per_cycle=8),
            "free",
            "tile:15",
        ),
        {},
        {"max_temp_bytes": 214},
    ),
    "raw input from a free layout": (
        Problem(
            Reduction((3, 12), 0, "min", "int"),
            Target(tiles=32, sync_cycles=20, exchange_bytes_per_cycle=64),
            "free",
        ),
        {},
        {"pins": "1:factor=2"},
    ),
    "the state that outdoes another does not fit": (
        Problem(
            Reduction(31, 0, "mul", "int"),
            Target(
                tiles=16,
                sync_cycles=0,
                launch_cycles=0,
                exchange_bytes_per_cycle=2.5,
                message_bytes=4,
                bytes_per_tile=234,
            ),
            "linear",
            "tile:15",
        ),
        {},
        {"max_temp_bytes": 76},
    ),
    "a padded word of bools for each worker": (
        Problem(Reduction((12, 3, 31), 1, "any", "bool"), Target(tiles=13, exchange_bytes_per_cycle=1)),
        {},
        {"pins": "1:width=4"},
    ),
    "a tile without input has no more room for temporaries": (
        Problem(Reduction(1000, 0, "all", "bool"), Target(tiles=8, sync_cycles=1000, workers=16)),
        {"max_stages": 3, "max_temp_bytes": 68},
        {"max_stages": 3, "max_temp_bytes": 68, "use_tiles": [3, 4]},
    ),
    "a wider piece to keep": (
        Problem(Reduction((4, 32), 0, "min", "unsigned"), Target(tiles=16), "grid:1,22:order=0,1", "linear"),
        {},
        {"use_tiles": [2, 3, 7, 9, 10, 13]},
    ),
    "a piece to keep that fills all workers": (
        Problem(
            Reduction((12, 32, 16), 2, "min", "float", partials_type="half"),
            Target(tiles=64, launch_cycles=0, workers=16, exchange_bytes_per_cycle=2.5),
            [{52: [[0, 1887]], 62: [[1887, 6144]]}.get(tile, []) for tile in range(64)],
            "tile:61",
        ),
        {},
        {"use_tiles": [tile for tile in range(64) if tile % 5 != 1]},
    ),
    "misaligned planes one by one": (
        Problem(Reduction((2, 65535), 1, "log_add", "float"), Target(tiles=1, bytes_per_tile=1 << 24)),
        {},
        {"max_temp_bytes": 205702},
    ),
    "a start that was cut off is not kept as if it were whole": (
        Problem(
            Reduction((65, 5), 1, "log_add", "float"),
            Target(tiles=13, launch_cycles=290, workers=4, bytes_per_tile=519),
        ),
        {},
        {"max_temp_bytes": 264},
    ),
    "a stage that a pin demands needs no pass": (
        Problem(Reduction(17, 0, "mul", "float"), Target(tiles=13), [[]] * 12 + [[[0, 17]]]),
        {"pins": "2:width=1"},
        {"pins": "2:width=1", "max_temp_bytes": 140},
    ),
    "bools that would share a word have a task each": (
        Problem(
            Reduction((12, 8), 1, "any", "bool"),
            Target(tiles=7, launch_cycles=290),
            [[], [[0, 96]], [], [], [], [], []],
            [[], [], [[0, 12]], [], [], [[0, 12]], [[0, 12]]],
        ),
        {},
        {"pins": "1:width=1"},
    ),
    "rounds meet a pinned width": (
        Problem(Reduction((512, 4), 0, "all", "bool"), Target(tiles=13), "grid:64,4", "consumers"),
        {"pins": "2:width=1"},
        {"pins": "2:width=1", "max_temp_bytes": 941},
    ),
    "fewer pieces need less exchange code": (
        Problem(
            Reduction((128, 8), 1, "square_add", "half", partials_type="half"),
            Target(tiles=64, bytes_per_tile=479),
            "linear",
            "replicated",
        ),
        {},
        {"use_tiles": [tile for tile in range(64) if tile not in (29, 34, 35, 59)]},
    ),
    "phases of two rows leave tiles idle": (
        Problem(
            Reduction((12, 257), 0, "all", "bool"),
            Target(tiles=256, sync_cycles=20, launch_cycles=0),
            [[[980, 3084]], [[504, 980]], [[0, 200]], [[200, 504]]],
        ),
        {},
        {"use_tiles": list(range(80))},
    ),
    "a slow start that finishes nothing has a quick variation": (
        Problem(Reduction((3, 257, 1), (0, 2), "min", "int"), Target(tiles=1), "linear", "replicated"),
        {},
        {"max_temp_bytes": 5207},
    ),
}


def cycles(problem, **constraints):
    try:
        return problem.plan(constraints=Constraints(**constraints)).cycles
    except NoPlanError:
        return float("inf")


@pytest.mark.parametrize(("problem", "loose", "tight"), LOOSE_AND_TIGHT)
def test_a_tighter_constraint_gives_no_cheaper_plan(problem, loose, tight):
    assert problem.plan(constraints=Constraints(**loose)).cycles <= cycles(problem, **tight)


@pytest.mark.parametrize("name", FOUND_BY_FUZZING)
def test_the_free_search_has_what_a_constraint_once_found(name):
    problem, loose, tight = FOUND_BY_FUZZING[name]
    found = problem.plan(constraints=Constraints(**loose))
    verify(found, problem, Constraints(**loose))
    assert found.cycles <= cycles(problem, **tight)


def test_a_free_layout_updates_a_replicated_result_on_one_tile():
    reduction = Reduction(3, 0, "add", "float", scale=-1.0, update=True)
    assert plan(reduction, Target(tiles=16, sync_cycles=100_000), "free", "replicated").cycles == 291


def test_a_free_layout_of_misaligned_runs_fits_where_a_placed_one_does():
    reduction, tight = Reduction((3, 65), 1, "square_add", "int"), Constraints(max_temp_bytes=161)
    assert plan(reduction, Target(tiles=1, **UNCALIBRATED), "free", constraints=tight).cycles == 634


def test_the_cut_off_on_regroupings_is_named_and_saved(tmp_path):
    reduction = Reduction((3, 17, 33), 1, "any", "bool")
    found = plan(reduction, effort=Effort(regroupings=3))
    assert (found.limits_hit, plan(reduction).limits_hit) == (("regroupings",), ())
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").limits_hit == ("regroupings",)
    assert load_plan(tmp_path / "plan.json", sync_cycles=7).limits_hit == ()


@pytest.mark.parametrize(
    ("field", "problem"),
    [
        ("varied_boxes", Problem(Reduction((8, 257), 1, "log_add", "half"), Target(tiles=8, **UNCALIBRATED))),
        ("phase_pieces", Problem(Reduction((3, 17, 33), 1, "any", "bool"), Target())),
        (
            "keeping_tiles",
            Problem(Reduction((8, 4096), 0, dtype="float"), Target(tiles=8), "partials", "replicated"),
        ),
    ],
)
def test_a_kind_of_plan_is_searched_only_up_to_its_size(field, problem):
    limited = problem.plan(effort=Effort(**{field: 1}))
    assert problem.plan().cycles < limited.cycles
    assert field in limited.limits_hit


def shuffled(reduction, ranges, tiles):
    rng = random.Random(0)
    cuts = list(
        pairwise([0, *sorted(rng.sample(range(1, reduction.elements), ranges - 1)), reduction.elements])
    )
    rng.shuffle(cuts)
    return Problem(reduction, Target(tiles=tiles), [cuts[tile::tiles] for tile in range(tiles)])


@pytest.mark.parametrize(("shape", "axis"), [((512, 64), 0), ((32, 1000), 1)])
def test_raw_words_are_tried_however_many_boxes_the_other_starts_have(shape, axis):
    problem = shuffled(Reduction(shape, axis, dtype="half"), ranges=3000, tiles=46)
    found = problem.plan(effort=Effort(start_boxes=1))
    verify(found, problem, Constraints())
    assert found.decisions.start.kind == "words"
    assert found.cycles == problem.plan().cycles


@pytest.mark.parametrize(
    ("field", "problem"),
    [
        ("word_run", shuffled(Reduction((32, 1000), 1, dtype="half"), ranges=3000, tiles=46)),
        (
            "word_transfers",
            Problem(Reduction((6, 30, 71), 1, "log_add", "half"), Target(tiles=64), "grid:6,2,71"),
        ),
    ],
)
def test_the_cut_offs_on_raw_words_are_named_where_they_hide_a_plan(field, problem):
    limited = problem.plan(effort=Effort(few_words=1, **{field: 1}))
    assert problem.plan().cycles < limited.cycles
    assert field in limited.limits_hit


def test_a_small_input_travels_in_raw_words_however_long_its_runs_are():
    assert plan(Reduction((11, 57, 1), 1, "all", "bool"), Target(**UNCALIBRATED)).cycles <= 1148


@pytest.mark.parametrize(
    ("shape", "axes", "out_layout", "most"),
    [
        ((1, 1024, 768), 2, "consumers", 862),
        ((8, 197, 768), 2, "consumers", 1007),
        ((4, 96, 56, 56), (2, 3), "free", 1034),
    ],
)
def test_a_short_run_beside_evenly_filled_ones_takes_one_pass(shape, axes, out_layout, most):
    """These are the cycles without the `binary` vertex, which tempts a short run into further passes."""
    reduction = Reduction(shape, axes, "mean", "float")
    assert plan(reduction, Target(**UNCALIBRATED), "linear", out_layout).cycles <= most


# Legal schedules take so many cycles, by the technique in each name.
KNOWN_PLANS = {
    "phases of several planes on a tile": (Reduction((24, 4, 242), 1, "all", "bool"), 12, (), 4337),
    "one copy lines the rows up": (Reduction((5, 17, 169), 1, "square_add", "half"), 12, (), 1654),
    "an idle tile writes the identity, and ragged runs count in full": (
        Reduction((1, 1500, 384), 2, "mean", "float"),
        1472,
        ("linear", "consumers"),
        748,
    ),
    "each pair has its own workers": (
        Reduction((4, 32), 0, dtype="float"),
        4,
        ("partials", "tile:0"),
        530,
    ),
}


@pytest.mark.parametrize("name", KNOWN_PLANS)
def test_the_search_matches_a_known_plan(name):
    reduction, tiles, layouts, most = KNOWN_PLANS[name]
    found = plan(reduction, Target(tiles=tiles, **UNCALIBRATED), *layouts)
    assert check(found.schedule()).cycles == found.cycles <= most


def test_padding_after_a_passs_last_row_rules_out_no_plan():
    vertices = {
        "single": {"source_alignment": 64},
        "regions": {"source_alignment": 64},
        "mine": {"like": "binary", "cycles": {"base": 0, "per_element": 0.05}, "destination_alignment": 1},
    }
    problem = Problem(
        Reduction(33, 0, "any", "bool"), Target(tiles=5, strict=False, vertices=vertices), "free"
    )
    found = problem.plan()
    assert cycles(problem, max_temp_bytes=found.temp_bytes) == found.cycles


PLACED_RESULTS = {
    "all idle tiles beside those that keep their row": Problem(
        Reduction((5, 3072), 0, "add", "float", "half"), Target(tiles=7), "partials", "linear"
    ),
    "even shares of short runs are shifted": Problem(
        Reduction((32, 2), 1, "mul", "half"),
        Target(tiles=5, sync_cycles=1),
        [[[0, 64]]],
        [[[24, 32]], [[20, 24]], [[0, 20]]],
    ),
    "a shared row goes to the tile with its end": Problem(
        Reduction((105, 100), 1, "max", "int"),
        Target(tiles=16),
        "linear",
        [[[105 * tile // 16, 105 * (tile + 1) // 16]] for tile in range(16)],
    ),
    "two stacks of a layout that cuts through words": Problem(
        Reduction((2, 4099), 0, "all", "bool"), Target(tiles=3, **UNCALIBRATED), "linear", "tile:0"
    ),
    "an idle tile beside those that keep their row": Problem(
        Reduction((3, 128), 0, dtype="float"),
        Target(tiles=5, workers=16, exchange_bytes_per_cycle=8, **UNCALIBRATED),
        "partials",
        "linear",
    ),
}


@pytest.mark.parametrize("name", PLACED_RESULTS)
def test_a_free_result_has_what_a_placed_one_once_found(name):
    free = replace(PLACED_RESULTS[name], out_layout="free")
    found = free.plan()
    verify(found, free)
    assert found.cycles <= cycles(PLACED_RESULTS[name])


def test_a_direct_stage_is_not_charged_for_rows_that_its_widest_task_lacks():
    assert plan(Reduction((1, 256, 64, 64), (2, 3), "mean", "float"), out_layout="consumers").cycles <= 1234


def test_a_direct_stage_pads_columns_that_are_less_deep_than_the_others():
    wanted = {15: [[4, 7]], 19: [[0, 1]], 32: [[1, 2]], 34: [[2, 4]], 44: [[4, 7]]}
    reduction, target = (
        Reduction((7, 16, 100), (1, 2), dtype="half", update=True),
        Target(tiles=100, **UNCALIBRATED),
    )
    assert plan(reduction, target, "linear", [wanted.get(tile, []) for tile in range(100)]).cycles <= 736


def test_a_free_result_is_no_dearer_than_a_placed_one():
    reduction = Reduction((32, 8), 0, "log_add", "half", update=True)
    target = Target(tiles=3, message_bytes=4, bytes_per_tile=291)
    assert cycles(Problem(reduction, target, "free", "free")) <= cycles(
        Problem(reduction, target, "free", "consumers")
    )


def test_workers_are_filled_evenly_also_with_the_runs_that_they_finish():
    reduction, target = Reduction((3, 131071), 1, "add", "float"), Target(tiles=2, bytes_per_tile=1 << 21)
    assert plan(reduction, target).cycles <= plan(reduction, target, "linear", "linear").cycles


def test_groups_may_follow_a_start_that_finishes_nothing():
    cuts = [0, 564, 660, 856, 1176, 2308, 3112, 3552, 3564, 3820, 3884, 3980, 4124, 4284, 4772, 4844, 4924]
    cuts += [5036, 6208, 6288, 6944, 7312, 7316, 7356, 7588, 8192]
    owners = [0, 0, 4, 3, 4, 0, 4, 3, 0, 3, 0, 3, 0, 4, 3, 4, 0, 2, 4, 2, 3, 4, 3, 2, 4]
    mapping = [
        [pair for pair, owner in zip(pairwise(cuts), owners, strict=True) if owner == t] for t in range(5)
    ]
    reduction, target = Reduction((128, 64), 1, "min", "int", "float"), Target(tiles=5, sync_cycles=20)
    assert plan(reduction, target, mapping).cycles <= plan(reduction, target, mapping, "linear").cycles


def test_a_pin_may_be_met_by_the_closing_copy():
    reduction, constraints = (
        Reduction((17, 32), None, "max", "half", "float"),
        Constraints(pins="2:width=1", max_fan_in=8),
    )
    best, *others = compare(reduction, Target(tiles=3), "linear", "tile:1", constraints=constraints)
    assert best.cycles <= min(other.cycles for other in others if other.cycles)


def test_one_strategys_paths_do_not_use_up_the_effort_for_the_others():
    reduction, target = Reduction((7, 100), 0, "any", "bool"), Target(tiles=16, sync_cycles=20)
    limits = {"constraints": Constraints(max_temp_bytes=303), "effort": Effort(counting=40)}
    best, *others = compare(reduction, target, "partials", "tile:14", **limits)
    assert best.cycles <= min(other.cycles for other in others if other.cycles)


def test_a_pinned_width_may_give_a_tile_several_tasks():
    problem, constraints = LOOSE_AND_TIGHT[3][0], Constraints(pins="1:width=4")
    verify(problem.plan(constraints=constraints), problem, constraints)


def test_no_value_is_offered_that_another_constraint_rules_out():
    with pytest.raises(NoPlanError) as caught:
        plan(Reduction((2, 32), 0, dtype="float"), Target(tiles=8), "partials", constraints=Constraints(0, 1))
    assert (caught.value.conflict, caught.value.nearest) == (("max_stages",), {})


def test_a_free_layout_has_few_ranges_where_more_gain_little():
    found = plan(Reduction((40, 3136, 80), 1, dtype="half"), layout="free")
    assert sum(map(len, found.input_mapping)) <= 2_000_000


def test_a_wide_data_path_says_why_it_gains_little():
    narrow, wide = (plan(Reduction((64, 8), 0, dtype="half"), Target(data_path_bits=n)) for n in (128, 1024))
    assert not narrow.warnings
    assert "accumulators" in wide.warnings[0]


def test_a_time_limit_of_nothing_builds_nothing(monkeypatch):
    monkeypatch.setattr(
        "tilereduce.planner.starts.in_place.InPlace.lowered", lambda *_: pytest.fail("a start was built")
    )
    with pytest.raises(NoPlanError, match="in time"):
        plan(Reduction((64, 64), 0, dtype="float"), time_limit=0)


def test_a_halo_takes_idle_tiles_where_the_first_ones_have_no_room():
    wanted = [{2: [[4, 7], [0, 4]], 12: [[4, 7]]}.get(tile, []) for tile in range(16)]
    problem = Problem(
        Reduction((7, 2), 1, "any", "bool"), Target(tiles=16, launch_cycles=1), "linear", wanted
    )
    constraints = Constraints(max_fan_in=4, max_temp_bytes=113, pins="1:width=2")
    found = problem.plan(constraints=constraints)
    verify(found, problem, constraints)
    assert found.decisions.start.idle_first
    assert found.cycles <= 753


@pytest.mark.parametrize(
    "problem",
    [
        Problem(Reduction((32, 1000), 1, "log_add", "half"), Target()),
        Problem(Reduction((8, 50257), 1, "log_add", "half"), Target()),
        Problem(Reduction((8, 50257), 1, "max", "half"), Target(), "linear", "consumers"),
        Problem(
            Reduction((512, 16), 0, "add", "float"),
            Target(tiles=512, message_cycles=10),
            "partials",
            "replicated",
        ),
    ],
)
def test_bounds_are_close_enough_that_no_limit_drops_anything_that_may_win(problem):
    assert problem.plan().limits_hit == ()


@pytest.mark.parametrize(
    ("shape", "op", "dtype"),
    [((3, 49), "mul", "half"), ((11, 133), "log_add", "half"), ((2, 63), "any", "bool")],
)
def test_the_cut_off_on_long_runs_is_named_whenever_raw_words_would_win(shape, op, dtype):
    problem = Problem(Reduction(shape, 1, op, dtype), Target(tiles=64))
    limited = problem.plan(effort=Effort(few_words=1, word_run=1))
    assert problem.plan().cycles < limited.cycles
    assert "word_run" in limited.limits_hit
