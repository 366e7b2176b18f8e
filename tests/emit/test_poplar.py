"""Emitted Poplar programs, compiled with g++ against the stand-in and compared with NumPy."""

import csv
import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from problems import NUMPY, numpy_result
from support import ROOT, SHARED
from tilereduce.model import Target
from tilereduce.planner import Reduction, plan
from tilereduce.planner.emit import emit
from tilereduce.planner.schedules import load_schedule
from tilereduce.vertices.specs import POPLIBS

from .samples import compute, exchange, gallery, legal, planned, vertex

STAND_IN = Path(__file__).parent / "stand_in"
HEADERS = [f"poplar/{name}.hpp" for name in ("Graph", "Engine", "IPUModel", "DeviceManager", "CycleCount")]
HEADERS += ["popops/codelets.hpp", "poputil/VertexTemplates.hpp"]
HOSTILE = '"); }\n#error \\ */ ??/ $tables é'
MANUAL = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs" / "emit.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where programs are built. Each of Poplar's headers there is the stand-in."""
    if not shutil.which("g++"):
        pytest.skip("there is no g++ to compile emitted programs with")
    made = tmp_path_factory.mktemp("poplar")
    for header in HEADERS:
        (made / header).parent.mkdir(exist_ok=True)
        (made / header).write_text('#include "poplar.hpp"\n')
    return made


def compile_in(folder, source, *words):
    (folder / "all.cpp").write_text(source)
    flags = ["-std=c++17", "-O0", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I.", f"-I{STAND_IN}"]
    done = subprocess.run(["g++", *flags, "all.cpp", *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]


def data_for(reduction, rng):
    """Inputs and old outputs that each move the result, and that keep it within every type's range."""
    op, shape, rare = str(reduction.op), reduction.shape, 0.7 / max(reduction.depth, 1)
    if op.startswith("logical"):
        x = (rng.random(shape) < rare) == (op == "logical_or")
    elif op == "mul":
        x = rng.choice([-1, 1], shape) * (1 + (rng.random(shape) < rare))
    elif op in ("max", "min"):
        x = rng.integers(1, 1000, shape) * (-1 if op == "max" else 1)  # so that a pad of 0 would win
    else:
        x = rng.integers(-3, 4, shape) * (0.25 if reduction.dtype.floating else 1)
    if "unsigned" in (reduction.dtype, reduction.out_dtype):
        x = abs(x)
    old = rng.integers(1, 9, reduction.out_shape)
    return np.asarray(x).astype(NUMPY[reduction.dtype]), np.asarray(old).astype(NUMPY[reduction.out_dtype])


@dataclass
class Ran:
    schedule: object
    text: str
    own_input: bool
    on_ipu: bool
    x: np.ndarray
    old: np.ndarray
    line: str = ""

    def part(self, index):
        assert "error" not in self.line, (str(self.schedule.problem), self.line)
        return self.line.split("|")[index]

    def numbers(self, index):
        return np.array(self.part(index).split(), float)


def run_all(folder, schedules):
    """Runs each reduction in a graph of the test's own, and then its own `main`, all in one program."""
    rng, runs, source, calls = np.random.default_rng(0), [], [], []
    for n, schedule in enumerate(schedules):
        run = Ran(
            schedule, emit(schedule, "poplar"), n % 3 == 2, n % 4 == 1, *data_for(schedule.problem, rng)
        )
        runs.append(run)
        source += [f"#define TILEREDUCE_NAME r{n}\n#define main main{n}", run.text, "#undef main"]
        add = f"r{n}::addReduction" if schedule.problem.update else f"withoutOld<r{n}::addReduction>"
        flags = f"{int(run.own_input)}, {int(run.on_ipu)}"
        calls.append(f"  both(r{n}::plan, r{n}::createInput, {add}, main{n}, {flags});")
    source += [MANUAL[-1], '#include "driver.hpp"', "int main(int argc, char **argv) {"]
    source += ['  if (std::getenv("TRIAL")) return trial(main0, argc, argv);', *calls, "}"]
    compile_in(folder, "\n".join([*source, '#include "poplar.cpp"']), "-o", "all")
    data = " ".join(str(float(value)) for run in runs for value in [*run.x.flat, *run.old.flat])
    done = subprocess.run(folder / "all", input=data, capture_output=True, text=True, check=True)
    for run, line in zip(runs, done.stdout.split("@")[1:], strict=True):
        run.line = line
    return runs


def shared_cases():
    cases = map(load_schedule, sorted(SHARED.glob("cases/schedules/*")))
    return [schedule for schedule in cases if schedule.problem.composite is None]


def misaligned():
    """Two halves' worth of runs that start off 8 bytes, in a buffer with a name that must stay a name."""
    singles = [vertex("single", op="add", src=["in", 3 * o], dst=[HOSTILE, o], partials=3) for o in range(4)]
    reduction = Reduction((4, 3), 1, dtype="half")
    return legal(
        reduction, {HOSTILE: "half"}, [[[0, 12]]], [compute(*singles)], [[0, HOSTILE, 0, 0, 4]], strict=False
    )


@pytest.fixture(scope="module")
def runs(folder):
    empty = [Reduction((3, 0), 1, op, "half") for op in ("add", "mul", "max", "min", "log_add")]
    empty.append(Reduction((0, 5), 1, dtype="int"))
    edges = [plan(reduction, Target(tiles=2)).schedule() for reduction in empty]
    edges.append(plan(Reduction((64, 6), 0, "mean", "int"), Target(tiles=2)).schedule())
    edges.append(plan(Reduction((49, 6), 0, "mean", "int", "float"), Target(tiles=2)).schedule())
    exported = [
        each for each in planned() if each.problem.partials_type != "int" or not (each.problem.scale or 0) % 1
    ]
    return run_all(folder, [two_tiles(), misaligned(), *gallery(), *edges, *exported, *shared_cases()])


def expected(run):
    problem = run.schedule.problem
    if not problem.depth and str(problem.op) in ("max", "min"):
        limits = np.finfo if problem.dtype.floating else np.iinfo
        least, most = (
            (-np.inf, np.inf)
            if problem.dtype.floating
            else (limits(run.x.dtype).min, limits(run.x.dtype).max)
        )
        result = np.full(problem.out_shape, least if problem.op == "max" else most)
    else:
        result = numpy_result(problem, run.x, run.old if problem.update else None)
    with np.errstate(all="ignore"):
        return np.asarray(result).astype(NUMPY[problem.out_dtype]).astype(float).ravel()


def require_right(run):
    problem, want = run.schedule.problem, expected(run)
    halves = "half" in (problem.partials_type, problem.out_dtype)
    close = {"rtol": 2e-3 if halves else 1e-6, "atol": 0, "err_msg": str(problem)}
    if problem.op == "log_add":
        close["atol"] = (
            1 if not problem.out_dtype.floating else 0.03 if halves or problem.dtype == "half" else 1e-5
        )
    np.testing.assert_allclose(run.numbers(0), want, **close)

    tile, index, value = run.numbers(1).reshape(-1, 3).T
    np.testing.assert_allclose(value, want[index.astype(int)], **close)
    tiles, per_chip = run.schedule.target.tiles, 1472 if run.on_ipu else run.schedule.target.tiles
    rows = run.schedule.output[["tile", "lo", "hi"]].tolist()
    wanted = [(t // tiles * per_chip + t % tiles, i) for t, lo, hi in rows for i in range(lo, hi)]
    assert sorted(zip(tile, index, strict=True)) == sorted(wanted)


def test_every_copy_of_every_result_is_numpys(runs):
    for run in runs:
        require_right(run)


def test_each_main_finds_its_result_right_and_prints_cycles_only_on_an_ipu(runs):
    for run in runs:
        assert run.part(5) == "0", str(run.schedule.problem)
        assert run.part(4).startswith("schedule,cycles\n") == run.on_ipu


def test_the_classes_that_ran_cover_every_vertex_operation_and_type(runs):
    ran = {name for run in runs for name in run.part(3).split(";") if name}
    forms = {"strided": 2, "regions": 2}  # with and without an outer loop; with one output a region and more
    wanted = 25 + 5  # casts and fills
    for spec in POPLIBS[:4] + POPLIBS[6:7]:
        for op in (op for op, _, _ in spec.signatures if op not in ("subtract", "divide")):
            count = 1 if (spec.name, op) == ("strided", "log_add") else forms.get(spec.name, 1)
            wanted += count * (4 if op in spec.scaling_ops else 1)
    assert len(ran) == wanted
    special = "popops::ReductionSpecialisation::STRIDED_REDUCE_OUTER"
    assert {
        f"popops::ScaledReduce<popops::ReduceSquareAdd,half,float,true,{special}>",
        "popops::ContinuousReduce<popops::ReduceMin,unsigned int,unsigned int,false>",
        "popops::BinaryOp2D<popops::expr::BinaryOpType::LOGICAL_OR,bool>",
    } <= ran


def test_poplar_need_copy_no_edge_but_those_that_the_heading_counts(runs):
    for run in (run for run in runs if not run.own_input):
        said = re.search(r"Misaligned edges: ([\d,]+)", run.text)
        assert run.numbers(2).tolist() == [0, int(said[1].replace(",", "")) if said else 0]
        assert not (said and run.schedule.target.strict)
    assert "Misaligned edges: 3." in runs[1].text
    assert "Steps that take several compute sets: 0." in runs[1].text


def two_tiles():
    parts = [vertex("single", tile, op="add", src=["in", 0], dst=["part", 0], partials=50) for tile in (0, 1)]
    total = vertex(
        "regions",
        op="add",
        regions=[{"dst": ["sum", 0], "outputs": 1, "partials": [["both", 0, 1], ["both", 2, 1]]}],
    )
    steps = [
        compute(*parts, vertex("fill", 0, 1, op="add", dst=["spare", 0], outputs=9)),
        exchange([0, "part", 0, 0, "both", 0, 1], [1, "part", 0, 0, "both", 2, 1]),
        compute(total),
    ]
    buffers = dict.fromkeys(["part", "both", "sum", "spare"], "float")
    held, output = [[[0, 50]], [[50, 100]]], [[0, "sum", 0, 0, 1]]
    return legal(Reduction(100, 0, dtype="float"), buffers, held, steps, output, tiles=1, chips=2)


@pytest.fixture(scope="module")
def trial(folder, runs):
    """Runs the `main` of `two_tiles`, with the stand-in set up from the environment."""

    def run(*words, **settings):
        environment = {"TRIAL": "1", **settings}
        return subprocess.run([folder / "all", *words], env=environment, capture_output=True, text=True)

    return run


def test_the_manuals_lines_add_a_reduction_to_a_graph(folder):
    (folder / "sum.cpp").write_text(emit(two_tiles(), "poplar"))
    includes, body = MANUAL[0].split("\n\n")
    function = f"void use(poplar::Graph &graph, poplar::program::Sequence &prog) {{\n{body}}}"
    compile_in(folder, f"{includes}\n{function}\nint main() {{}}", "-fsyntax-only")


def test_main_prints_a_row_that_a_csv_reader_takes(trial):
    done = trial('my, "own".json', IPU="1")
    assert (done.returncode, done.stderr) == (0, "the result is right\n")
    assert list(csv.DictReader(done.stdout.splitlines())) == [
        {"schedule": 'my, "own".json', "cycles": str(2**32 + 3)}
    ]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "there is no IPU"),
        ({"IPU": "1", "BUSY": "1"}, "every IPU device with 2 chips is busy, or cannot be attached"),
        ({"IPU": "1", "ONE_CHIP": "1"}, "no IPU device has 2 chips"),
    ],
)
def test_main_says_why_it_measures_nothing(trial, settings, reason):
    done = trial(**settings)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.endswith(f"no cycles were measured, since {reason}\n")


@pytest.mark.parametrize(
    ("op", "dtype", "pad"),
    [("max", "float", "-std::numeric_limits<double>::infinity()"), ("log_add", "float", "-65504.0")],
)
def test_padding_is_what_the_vertex_starts_from_on_an_ipu(op, dtype, pad):
    regions = [{"dst": ["out", 0], "outputs": 1, "partials": [["in", 0, 4], ["pad", 0, 4]]}]
    steps = [vertex("fill", op=op, dst=["pad", 0], outputs=4), vertex("regions", op=op, regions=regions)]
    buffers, output = {"pad": dtype, "out": dtype}, [[0, "out", 0, 0, 1]]
    schedule = legal(Reduction(4, 0, op, dtype), buffers, [[[0, 4]]], list(map(compute, steps)), output)
    (fill,) = re.findall(r'"popops::Fill".*\n.*', emit(schedule, "poplar"))
    assert f" {pad}," in fill


def test_main_fails_and_prints_no_row_if_an_input_is_lost(trial):
    done = trial(IPU="1", FAULTY="1")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("wrong: output 0 on tile 0")


@pytest.mark.parametrize(("limit", "words"), [("REPEATS", "hardware loop"), ("LISTS", "more slices")])
def test_limits_that_only_the_sdk_knows_are_refused_when_the_graph_is_built(trial, limit, words):
    done = trial(**{limit: "1"})
    assert done.returncode == 2
    assert words in done.stderr


def test_the_manuals_lines_print_a_mapping_in_memory_order(trial):
    mapping = json.loads(trial(MAPPING="1").stdout)
    assert mapping == [[[8, 12], [0, 4]], [], [[4, 8]]]
    held = (
        plan(Reduction((3, 4), 0, dtype="float"), Target(tiles=3), layout=mapping)
        .schedule()
        .to_dict()["input"]
    )
    assert held == mapping
