"""What users may pass to the planner, and what they are told when they pass something else."""

import gzip
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from problems import Problem, elements_of, verify
from tilereduce.planner import Constraints, Grid, Linear, Pin, Reduction, Target, load_plan, plan
from tilereduce.planner.support import limits

SUM, FOUR = Reduction((4, 8), 0, "add", "float"), Target(tiles=4)
MAPPING = [[[8, 13], [0, 3]], [], [[13, 32]], [[3, 8]]]


def held(found):
    return elements_of(found.schedule().to_dict()["input"], found.target.tiles)


@pytest.mark.parametrize(
    "dtype", ["half", "HALF", "float16", "FP16", "f16", "np.float16", np.float16, np.dtype("f2")]
)
def test_spellings_of_a_type(dtype):
    reduction = Reduction(4, 0, "add", dtype, dtype, dtype)
    assert reduction.dtype == reduction.out_dtype == reduction.partials_type == "half"


@pytest.mark.parametrize(
    ("name", "dtype", "op", "scale"),
    [
        ("Sum", float, "add", None),
        ("prod", np.int32, "mul", None),
        ("LogSumExp", "f32", "log_add", None),
        ("SQUARE_ADD", int, "square_add", None),
        ("any", bool, "logical_or", None),
        ("ALL", np.bool_, "logical_and", None),
        ("MEAN", "half", "add", 1 / 8),
        ("mean-square", "half", "square_add", 1 / 8),
    ],
)
def test_spellings_of_an_operation(name, dtype, op, scale):
    reduction = Reduction((4, 8), 1, name, dtype)
    assert (reduction.op, reduction.scale) == (op, scale)
    assert Reduction(**reduction.to_dict()) == reduction


@pytest.mark.parametrize(
    "shape",
    [
        *["4,3136,8", "4x3136x8", "4 X 3136 X 8", "4×3136×8", "(4, 3136, 8)", "{4,3136,8}", "[4 3136 8]"],
        *[" 4,3136,8, ", [4, 3136, 8], np.array([4, 3136, 8], np.int16)],
    ],
    ids=repr,
)
def test_spellings_of_a_shape(shape):
    reduction = Reduction(shape, "-1,0", "add", "half")
    assert json.dumps([reduction.shape, reduction.axes]) == "[[4, 3136, 8], [0, 2]]"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": "4,,8"}, "shape must be whole numbers"),
        ({"shape": (4, 8.5)}, "shape must be whole numbers"),
        ({"shape": (4, -8)}, "negative size -8"),
        ({"shape": {4, 3136, 8}}, "set, which has no order"),
        ({"shape": "1,472x64"}, "thousands separators"),
        ({"shape": "4,096"}, "thousands separators"),
        ({"shape": [1] * 33}, "limit of 32"),
        ({"shape": ",".join("1" * 33)}, "limit of 32"),
        ({"shape": itertools.repeat(1)}, "limit of 32"),
        ({"shape": (1 << 30, 1 << 30, 0)}, "elements in the shape are over the limit"),
        ({"dtype": None}, "dtype is required"),
        ({"dtype": np.float64}, "unknown type 'float64'"),
        ({"dtype": "flaot"}, "did you mean 'float'"),
        ({"dtype": "bool"}, "add cannot reduce bool"),
        ({"op": "max", "scale": 2}, "max cannot scale"),
        ({"op": "mul", "update": True}, "mul cannot update"),
        ({"partials_type": "int"}, "partials type int"),
        ({"scale": float("nan")}, "scale must be a finite number"),
        ({"update": "no"}, "update must be true or false"),
    ],
)
def test_a_bad_reduction_names_the_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        Reduction(**{"shape": (4, 8), "axes": 0, "dtype": "float", **changes})


@pytest.mark.parametrize(
    "pins",
    [
        Pin(1, 8, 4),
        "1:Factor=8, width=4",
        ["1:width=4", "1:factor=8"],
        {1: {"factor": 8, "width": 4}},
        [{"stage": 1, "factor": 8, "width": 4}],
    ],
)
def test_spellings_of_pins(pins):
    assert Constraints(pins=pins).pins == (Pin(stage=1, factor=8, width=4),)


@pytest.mark.parametrize(
    "tiles", ["0-2,7", "7, 0 - 2", [7, 2, 1, 0, 0], {0, 1, 2, 7}, np.array([0, 1, 2, 7])]
)
def test_spellings_of_tiles_survive_a_file(tiles):
    constraints = Constraints(0, np.int8(2), np.array([8, 16]), tiles, "2:width=4")
    assert constraints.use_tiles == (0, 1, 2, 7)
    assert Constraints(**json.loads(json.dumps(constraints.to_dict()))) == constraints


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_stages": -1}, "max_stages must be"),
        ({"max_fan_in": 0}, "max_fan_in must be"),
        ({"max_temp_bytes": [8, 8]}, "has 2 numbers, but the target has 4 tiles"),
        ({"max_temp_bytes": dict.fromkeys(range(4), 8)}, "max_temp_bytes must be"),
        ({"use_tiles": "3-1"}, "rising ranges"),
        ({"use_tiles": "0-4"}, "tile 4, but the last tile is 3"),
        ({"use_tiles": "0-999999999"}, "tile 999999999, which does not exist"),
        ({"use_tiles": range(10**12)}, "limit of 65,536"),
        ({"pins": "factor=8"}, "a pin looks like"),
        ({"pins": "1:factor=2,factor=4"}, "a pin looks like"),
        ({"pins": "0:factor=2"}, "stage must be a whole number of at least 1"),
        ({"pins": "999999:factor=2"}, "over the limit"),
        ({"pins": ["1:factor=2", "1:factor=4"]}, "pinned twice"),
        ({"pins": {1: {}}}, "needs a factor or a width"),
        ({"pins": {1: {"facter": 2}}}, "did you mean 'factor'"),
    ],
)
def test_a_bad_constraint_names_the_cause(given, message):
    with pytest.raises(ValueError, match=message):
        plan(SUM, FOUR, constraints=Constraints(**given))


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 2, 3)])
@pytest.mark.parametrize(
    ("block", "order", "tiles"),
    [((2, 8, 2, 3), (3, 2, 1, 0), (5, 2)), ((2, 4, 2, 6), (0, 2, 3, 1), (7, 0))],
    ids=["transposed", "channel-grouped"],
)
def test_a_grid_is_its_list_of_ranges(block, order, tiles, axes):
    reduction, target = Reduction((2, 8, 2, 6), axes, "add", "float"), Target(tiles=8)
    flat, mapping = np.arange(192).reshape(reduction.shape), [[] for _ in range(8)]
    for tile, half in zip(tiles, np.split(flat, 2, axis=1 if block[1] == 4 else 3), strict=True):
        mapping[tile] = [[n, n + 1] for n in half.transpose(order).ravel().tolist()]
    grid = Grid(block, order, tiles)
    assert Grid.parse(str(grid).upper()) == grid
    for layout in (grid, str(grid), mapping):
        found = plan(reduction, target, layout)
        verify(found, Problem(reduction, target, mapping))
        assert np.array_equal(found.run(flat.astype(np.float32)), flat.sum(axes))


@pytest.mark.parametrize(
    ("layout", "bounds"),
    [
        (Linear(), [0, 32]),
        (Linear(min_elements_per_tile=0), [0, 8, 16, 24, 32]),
        (Linear(np.int64(12), 1), [0, 12, 24, 32]),
        ("linear:grain_size=12:min_elements_per_tile=1", [0, 12, 24, 32]),
        (Linear(10**30, 10**30), [0, 32]),
    ],
)
def test_linear_with_a_grain(layout, bounds):
    assert held(plan(SUM, FOUR, layout)) == elements_of([[pair] for pair in itertools.pairwise(bounds)], 4)


@pytest.mark.parametrize(
    "mapping",
    [
        MAPPING,
        [*MAPPING, [], [[5, 5]]],
        [np.array(ranges, np.uint8) for ranges in MAPPING],
        [np.array(ranges, float).tolist() for ranges in MAPPING],
        [tuple(map(tuple, ranges)) for ranges in MAPPING],
        [[range(*pair) for pair in ranges] for ranges in MAPPING],
        {3: MAPPING[3], "0": MAPPING[0], np.int64(2): MAPPING[2]},
    ],
)
def test_forms_of_a_mapping(mapping):
    verify(plan(SUM, FOUR, mapping), Problem(SUM, FOUR, MAPPING))


def test_a_mapping_in_one_array():
    mapping = np.array([[[16, 32]], [[0, 16]]])
    verify(
        plan(SUM, FOUR, mapping, mapping // 4), Problem(SUM, FOUR, mapping.tolist(), (mapping // 4).tolist())
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_mapping_in_a_file(tmp_path, encoding, pack):
    path = tmp_path / "Mapping.json"
    path.write_bytes(pack(json.dumps(MAPPING, indent=1).replace("\n", "\r\n").encode(encoding)))
    assert held(plan(SUM, FOUR, path)) == held(plan(SUM, FOUR, str(path))) == elements_of(MAPPING, 4)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ([[[0, 8]], [[12, 32]]], r"gap: no tile holds the range \[8, 12\]"),
        ([[[0, 31]]], r"gap: .* \[31, 32\]"),
        ([], r"gap: .* \[0, 32\]"),
        ([[[0, 20]], [[16, 32]]], r"overlap: the range \[16, 20\] is in both .* tile 0 and .* tile 1"),
        ({0: [[0, 16]], 4: [[16, 32]]}, r"range \[16, 32\] on tile 4, but the last tile is 3"),
        ([[[0, 33]]], r"range \[0, 33\], which is not within 0 to 32"),
        ([[[32, 0]]], r"range \[32, 0\], which ends before it starts"),
        ([[0, 32]], "not a range"),
        ([[[0, 31.5]]], "whole numbers"),
        ({"first": [[0, 32]]}, "not a tile number"),
        ([[]] * (limits.MAX_TILES + 1), "over the limit of 65,536"),
        ([np.broadcast_to([0, 1], (limits.MAX_RANGES + 1, 2))], "2,000,001 ranges, over the limit"),
        ("lineer", "did you mean 'linear'"),
        ("missing.json", "missing.json does not exist"),
        ("linear:grain=4", "unknown linear setting 'grain'"),
        ("linear:grain_size=0", "grain_size must be"),
        ("grid:4", "has 1 sizes, but shape"),
        ("grid:0,8", "at least 1"),
        ("grid:1,1", "needs 32 tiles"),
        ("grid:2,8:order=0,0", "each of the axes"),
        ("grid:2,8:tile=0,1", "did you mean 'tiles'"),
        ("grid:2,8:tiles=0,1:tiles=1,0", "given twice"),
        ("grid:2,8:tiles=0", "needs 2 tiles, not 1"),
        ("grid:2,8:tiles=1,1", "2 blocks on tile 1"),
        ("grid:2,8:tiles=0,4", "tile 4, but the last tile is 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "mapping",
)
def test_a_bad_layout_names_the_cause(layout, message):
    with pytest.raises(ValueError, match=message):
        plan(SUM, FOUR, layout)


@pytest.mark.parametrize(
    ("out_layout", "message"),
    [
        ([[[0, 6]], [[2, 7]]], r"output mapping has a gap.* \[7, 8\]"),
        ("tile:4", "0 to 3"),
        ("consumer", "'consumers'"),
    ],
)
def test_a_bad_output_layout_names_the_cause(out_layout, message):
    with pytest.raises(ValueError, match=message):
        plan(SUM, FOUR, out_layout=out_layout)


def test_too_many_tiles_are_refused():
    with pytest.raises(ValueError, match="over the limit of 65536"):
        plan(SUM, {"tiles": limits.MAX_TILES + 1})


@pytest.mark.parametrize("zipped", [False, True])
def test_too_large_a_file_is_refused(tmp_path, zipped):
    path = tmp_path / "large.json"
    with path.open("wb") as file:
        if zipped:
            file.write(gzip.compress(b" " * (limits.MAX_SMALL_FILE_BYTES // 64)) * 1000)
        else:
            file.truncate(limits.MAX_SMALL_FILE_BYTES + 1)
    for read in (load_plan, lambda path: plan(SUM, path), lambda path: plan(SUM, FOUR, path)):
        with pytest.raises(ValueError, match=r"large\.json: the file is over the limit"):
            read(path)


@pytest.mark.parametrize("path", [1, None, b"plan.json", ""])
def test_only_a_path_names_a_file(path):
    for use in (load_plan, plan(SUM, FOUR).save):
        with pytest.raises(ValueError, match="must be a path"):
            use(path)


WRONG = [
    -7.5,
    float("nan"),
    1j,
    "two\nlines",
    "\0",
    b"ab",
    [None],
    [[1]],
    {"a": 1},
    object(),
    Path("missing"),
]
WRONG += [np.array(-7.5), np.full((2, 2), 0.5), -(10**5000), "."]
CALLS = [
    (
        Reduction,
        {"shape": (4, 8), "axes": 0, "dtype": "half"},
        "shape axes op dtype out_dtype partials_type update",
    ),
    (Constraints, {}, "max_stages max_fan_in max_temp_bytes use_tiles pins"),
    (Pin, {"stage": 1, "factor": 2}, "stage factor width"),
    (Grid, {"block": (1, 8)}, "block order tiles"),
    (Linear, {}, "grain_size min_elements_per_tile"),
    (
        plan,
        {"reduction": SUM, "target": FOUR},
        "reduction target layout out_layout strategy constraints time_limit",
    ),
]


@pytest.mark.parametrize(
    ("call", "given", "name"), [(call, given, name) for call, given, names in CALLS for name in names.split()]
)
def test_a_value_of_the_wrong_kind_is_a_value_error(call, given, name):
    for value in WRONG:
        with pytest.raises(ValueError, match=r"\w"):
            call(**{**given, name: value})
