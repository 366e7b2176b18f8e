"""For every rule, a schedule that breaks just that one is rejected, and the message says where."""

import pytest

from support import shared_checker
from tilereduce.planner.support.errors import CheckError

from .samples import changed, checked, compute, document, exchange, joint, priced, region, two_tiles, vertex


def edit(changes):
    return changed(two_tiles(), changes)


def with_spare(step, spare="float", **more):
    """A last step that has no part in the result, so that it breaks nothing but its own rule."""
    values = two_tiles()
    values["buffers"] |= {"spare": spare, **more}
    values["steps"].append(step)
    return values


def spare_vertex(kind, src=("part", 0), dst=("spare", 0), spare="float", **fields):
    return with_spare(compute(vertex(kind, src, dst, **fields)), spare)


def spare_strided(**fields):
    return spare_vertex("strided", **{"outputs": 2, "partials": 2, "stride": 2} | fields)


def spare_regions(*regions):
    return with_spare(compute(vertex("regions", regions=list(regions))), other="half")


def alone(op, dtype, kind, **fields):
    """One vertex that reduces 2x2 over axis 1."""
    one = vertex(kind, ("in", 0), ("out", 0), op=op, **{"outputs": 2, "partials": 2} | fields)
    return document([2, 2], [1], {"in": dtype, "out": dtype}, [compute(one)], [[0, "out", 0, 0, 2]], op=op)


def int_mean_then(step):
    values = alone("add", "int", "continuous", scale=0.5)
    values["problem"]["scale"], values["buffers"]["spare"] = 0.5, "int"
    values["steps"].append(compute(step))
    return values


def fill(at, outputs, worker=0, dst="spare"):
    return vertex("fill", dst=(dst, at), worker=worker, outputs=outputs)


FIRST, MOVE = "steps.0.vertices.0", "steps.1.transfers.1"
AT_FIRST, AT_SPARE = "step 0, vertex 0 ({}) on tile 0", "step 4, vertex 0 ({}) on tile 0"
STRIDED, CONTINUOUS, REGIONS = (AT_SPARE.format(kind) for kind in ("strided", "continuous", "regions"))
SPARE_MOVE = "step 4, transfer 0 from tile 0 to tile 1"

# name: (schedule, where, rule)
BROKEN = {
    "input gap": (edit({"input.1.0.0": 13}), "input range [12, 13]", "no tile holds"),
    "input twice": (edit({"input.1": [[12, 24], [3, 4]]}), "input of tile 1", "element 3 is held twice"),
    "input outside": (edit({"input.1.0.1": 25}), "input of tile 1", "[12, 25] is not a range"),
    "input tile": (edit({"target.tiles": 1}), "input of tile 1", "no tile 1"),
    "input type": (edit({"problem.dtype": "float"}), "'in'", "the problem's type, float"),
    "output gap": (edit({"output.0.4": 3}), "output range [3, 4]", "no tile holds"),
    "output type": (edit({"output.0.1": "sum"}), "output entry 0", "the output type is half"),
    "output tile": (edit({"output.0.0": 4}), "output entry 0", "no tile 4"),
    "output offset": (edit({"output.0.2": -2}), "output entry 0", "negative"),
    "copies share memory": (edit({"output": [[0, "out", 0, 0, 4]] * 2}), "output entry 1", "overlaps"),
    "stale copy": (
        edit({"output": [[0, "out", 0, 0, 4], [2, "out", 0, 1, 3]]}),
        "output entry 1 on tile 2: result 1",
        "never written",
    ),
    "lost input": (
        edit({f"{FIRST}.partials": 2}),
        "output entry 0 on tile 0: result 0",
        "differs from NumPy",
    ),
    "repeated input": (edit({f"{MOVE}.0": 0}), "result 0", "differs from NumPy"),
    "poison": (edit({f"{FIRST}.partials": 4}), "result 0", "never written"),
    "scale left out": (edit({"problem.scale": 2}), "result 0", "differs from NumPy"),
    "update left out": (edit({"problem.update": True}), "result 0", "differs from NumPy"),
    "squared twice": (
        edit(
            {"problem.op": "square_add"}
            | {f"steps.{s}.vertices.{v}.op": "square_add" for s in (0, 2) for v in (0, 1)}
        ),
        "result 0",
        "differs from NumPy",
    ),
    "max loses an input": (alone("max", "int", "continuous", partials=1), "result 0", "differs from NumPy"),
    "claimed cycles": (edit({"cycles": 1000}), "claims 1000", "steps take"),
    "memory": (edit({"target.bytes_per_tile": 90}), "step 1, tile 0", "96 bytes are live, but a tile has 90"),
    "transfer tile": (
        with_spare(exchange((0, "part", 0, 4, "spare", 0, 1))),
        "step 4, transfer 0",
        "no tile 4",
    ),
    "transfer type": (with_spare(exchange((0, "in", 0, 1, "spare", 0, 2))), SPARE_MOVE, "change the type"),
    "transfer to input": (with_spare(exchange((0, "in", 0, 1, "in", 0, 2))), SPARE_MOVE, "read-only"),
    "transfer count": (with_spare(exchange((0, "part", 0, 1, "spare", 0, 0))), SPARE_MOVE, "positive"),
    "transfer offset": (with_spare(exchange((0, "part", -1, 1, "spare", 0, 1))), SPARE_MOVE, "negative"),
    "source word": (with_spare(exchange((0, "in", 1, 1, "spare", 0, 2)), "half"), SPARE_MOVE, "whole words"),
    "landing word": (with_spare(exchange((0, "in", 0, 1, "spare", 1, 2)), "half"), SPARE_MOVE, "whole words"),
    "length word": (with_spare(exchange((0, "in", 0, 1, "spare", 0, 3)), "half"), SPARE_MOVE, "whole words"),
    "transfers overlap": (
        with_spare(exchange((0, "part", 0, 1, "spare", 1, 2), (1, "part", 0, 1, "spare", 0, 2))),
        "step 4, transfer 1 from tile 1 to tile 1",
        "overlaps that of transfer 0",
    ),
    "vertex tile": (spare_strided(tile=-1), "step 4, vertex 0", "no tile -1"),
    "worker": (spare_strided(worker=6), STRIDED, "no worker 6"),
    "vertex to input": (spare_strided(dst=("in", 20)), STRIDED, "read-only"),
    "negative source": (spare_strided(src=("part", -2)), STRIDED, "negative"),
    "negative destination": (spare_strided(dst=("spare", -2)), STRIDED, "negative"),
    "foreign operation": (spare_strided(op="max"), STRIDED, "the problem's is add"),
    "foreign fill": (
        spare_vertex("fill", None, op="mul", outputs=1),
        AT_SPARE.format("fill"),
        "problem's is add",
    ),
    "type pair": (spare_strided(spare="int"), STRIDED, "no vertex from float to int"),
    "no outputs": (spare_strided(outputs=0), STRIDED, "outputs must be positive"),
    "no partials": (spare_strided(partials=0), STRIDED, "partials must be positive"),
    "no stride": (spare_strided(stride=0), STRIDED, "stride must be positive"),
    "no outer": (spare_strided(outer=0), STRIDED, "outer must be positive"),
    "backward outer": (spare_strided(outer_stride=-2), STRIDED, "outer_stride cannot be negative"),
    "strided offset": (spare_strided(src=("part", 1)), STRIDED, "source offset, 1 float"),
    "strided outputs": (spare_strided(outputs=3), STRIDED, "outputs, 3 float"),
    "strided stride": (spare_strided(stride=3), STRIDED, "stride, 3 float"),
    "strided outer stride": (spare_strided(outer=2, outer_stride=1), STRIDED, "outer_stride, 1 float"),
    "strided destination": (spare_strided(dst=("spare", 1), spare="half"), STRIDED, "not word-aligned"),
    "strided columns": (spare_strided(outputs=2 * 65536), STRIDED, "16-bit"),
    "continuous partials": (spare_vertex("continuous", outputs=1, partials=65536), CONTINUOUS, "16-bit"),
    "continuous outputs": (spare_vertex("continuous", outputs=65536, partials=1), CONTINUOUS, "16-bit"),
    "strided int": (alone("add", "int", "strided", stride=2), AT_FIRST.format("strided"), "cannot read int"),
    "continuous mul": (alone("mul", "float", "continuous"), AT_FIRST.format("continuous"), "cannot do mul"),
    "single max": (alone("max", "float", "single", outputs=1), AT_FIRST.format("single"), "cannot do max"),
    "single outputs": (alone("add", "float", "single"), "step 0, vertex 0 on tile 0", "exactly one output"),
    "max scales": (alone("max", "float", "continuous", scale=1), "step 0, vertex 0", "max cannot scale"),
    "log_add outer": (
        alone("log_add", "float", "strided", stride=2, outer=2),
        "step 0, vertex 0",
        "no outer",
    ),
    "single updates": (
        spare_vertex("single", partials=2, update=True),
        "step 4, vertex 0",
        "cannot scale or",
    ),
    "cast scales": (spare_vertex("cast", outputs=2, scale=1), "step 4, vertex 0", "cannot scale or"),
    "fill updates": (
        spare_vertex("fill", None, outputs=2, update=True),
        "step 4, vertex 0",
        "cannot scale or",
    ),
    "no region": (spare_regions(), REGIONS, "needs a region"),
    "no slice": (spare_regions(region(("spare", 0), 2)), REGIONS, "needs a slice"),
    "empty slice": (spare_regions(region(("spare", 0), 2, ("part", 0, 0))), REGIONS, "positive"),
    "ragged slice": (spare_regions(region(("spare", 0), 2, ("part", 0, 3))), REGIONS, "not whole rows"),
    "two source types": (
        spare_regions(region(("spare", 0), 2, ("part", 0, 2), ("in", 0, 2))),
        REGIONS,
        "one type",
    ),
    "two result types": (
        spare_regions(region(("spare", 0), 2, ("part", 0, 2)), region(("other", 0), 2, ("part", 0, 2))),
        REGIONS,
        "one type",
    ),
    "reads and writes": (
        with_spare(compute(vertex("cast", ("part", 0), ("spare", 0), outputs=1), fill(8, 1, dst="part"))),
        "step 4, vertex 1 (fill) on tile 0",
        "both reads and writes 'part'",
    ),
    "shared word": (
        with_spare(compute(fill(0, 3), fill(0, 1), fill(3, 1, worker=2)), "half"),
        "step 4, vertex 2 (fill) on tile 0",
        "worker 2 writes word 1 of 'spare', and so does worker 0 in vertex 0",
    ),
    "reduces a final value": (
        spare_vertex("single", ("out", 0), partials=2),
        AT_SPARE.format("single"),
        "reduces a final",
    ),
    "converts a final value": (
        spare_vertex("cast", ("out", 0), outputs=2),
        AT_SPARE.format("cast"),
        "converts a final",
    ),
    "updates a final value": (
        spare_strided(dst=("out", 0), update=True, scale=0),
        STRIDED,
        "updates a final",
    ),
    "reduces a truncated int": (
        int_mean_then(vertex("single", ("out", 0), ("spare", 0), partials=2)),
        "step 1, vertex 0 (single) on tile 0",
        "reduces a final",
    ),
    "joint targets": (joint(two_tiles(), edit({"target.tiles": 5})), "member 1", "target differs"),
    "joint steps": (joint(two_tiles(), with_spare(compute())), "member 1", "kinds of step differ"),
    "joint member": (joint(two_tiles(), edit({f"{FIRST}.worker": 9})), "member 1: step 0", "no worker 9"),
    "joint result": (
        joint(two_tiles(), edit({f"{FIRST}.partials": 2})),
        "member 1: output entry 0",
        "differs",
    ),
    "joint memory": (joint(*[edit({"target.bytes_per_tile": 100})] * 2), "step 1, tile 0", "192 bytes"),
    "joint cycles": (joint(two_tiles(), two_tiles(), cycles=7), "claims 7", "steps take"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_rule_is_named_with_its_place(name):
    values, where, rule = BROKEN[name]
    with pytest.raises(CheckError) as caught:
        checked(values)
    assert where in str(caught.value)
    assert rule in str(caught.value)
    assert "\n" not in str(caught.value)


def test_the_independent_checker_rejects_them_too_whatever_they_claim():
    other = shared_checker()
    for name, (values, _, _) in BROKEN.items():
        with pytest.raises((other.Illegal, ValueError)):
            other.check(values if "cycles" in name else values | {"cycles": other.run(values)[0]})


@pytest.mark.parametrize(
    "values",
    [
        two_tiles(),
        spare_strided(),
        spare_strided(src=("both", 100)),
        spare_vertex("continuous", outputs=1, partials=65535),
        spare_vertex("cast", ("out", 0), spare="half", outputs=4),
        with_spare(compute(fill(0, 3), fill(4, 1, worker=2)), "half"),
        with_spare(exchange((0, "out", 0, 1, "spare", 2, 2)), "half"),
        int_mean_then(vertex("cast", ("out", 0), ("spare", 0), outputs=2)),
        edit({"target.bytes_per_tile": 96}),
        edit({"input": [[[0, 12]], [[5, 5], [12, 24]], [], [], [[0, 0]]]}),
    ],
)
def test_their_nearest_legal_neighbours_pass(values):
    values = priced(values)
    assert checked(values)[0] == values["cycles"]


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        (edit({f"{MOVE}.5": 10**11}), CheckError, "bytes are live"),
        (edit({f"{MOVE}.6": 2**53}), CheckError, "further into"),
        (edit({f"{FIRST}.stride": 2**53, f"{FIRST}.partials": 65535}), CheckError, "further into"),
        (edit({"problem.shape.0": 2**40}), CheckError, "no tile holds"),
        (edit({f"{MOVE}.5": 10**11, "target.bytes_per_tile": 2**40}), ValueError, "elements in buffers"),
        (edit({f"{FIRST}.outer": 2**53}), ValueError, "handled in step 0"),
        (edit({f"{FIRST}.outer": 10**10}), ValueError, "handled in all steps"),
        (edit({f"{FIRST}.outer": 10**8}), ValueError, "read by a vertex of step 0"),
        (edit({"target.tiles": 65536, "steps": [compute()] * 200}), ValueError, "steps on tiles"),
        (
            edit({"target.tiles": 65536} | {f"buffers.b{i}": "int" for i in range(600)}),
            ValueError,
            "buffers × tiles",
        ),
    ],
)
def test_huge_numbers_are_refused_before_memory_is_taken(values, error, message):
    with pytest.raises(error, match=message):
        checked(values)
