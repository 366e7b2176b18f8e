"""Pseudocode, as printed, expands to exactly its schedule, and is short where the schedule is regular."""

import itertools
import random
import re

import numpy as np
import pytest
from hypothesis import Phase, given, settings, strategies as st

from support import shared
from tilereduce.model import Target
from tilereduce.planner import Reduction, plan, plan_jointly
from tilereduce.planner.emit import emit
from tilereduce.planner.emit.pseudo.expressions import term
from tilereduce.planner.emit.pseudo.formulas import formula
from tilereduce.planner.emit.pseudo.groups import grouped_nests
from tilereduce.planner.schedules import load_schedule

from .expansion import require_exact
from .samples import compute, exchange, gallery, legal, planned, vertex

QUICK = settings(max_examples=30, derandomize=True, deadline=None, database=None, phases=[Phase.generate])


def code(text):
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")]


def test_every_vertex_expands_exactly():
    for schedule in gallery()[24::12]:
        require_exact(emit(schedule), schedule)


def test_random_plans_expand_exactly():
    for schedule in planned():
        require_exact(emit(schedule), schedule)


def test_halos_folds_composites_and_chips_expand_exactly():
    for path in sorted(shared("cases/schedules").iterdir()):
        schedule = load_schedule(path)
        require_exact(emit(schedule), schedule)


def test_a_joint_schedule_expands_exactly():
    pair = [Reduction((48, 20), 0, dtype="float"), Reduction((7, 90), 1, "max", "half")]
    schedule = plan_jointly(pair, Target(tiles=8)).schedule()
    require_exact(emit(schedule), schedule)


def test_a_full_chip_batch_norm_mean_is_short_in_both_forms():
    schedule = plan(Reduction((32, 64, 56, 56), (0, 2, 3), "mean", "half"), out_layout="consumers").schedule()
    text = emit(schedule)
    assert len(text.splitlines()) < 150
    assert len(text) < 40_000
    require_exact(text, schedule)
    assert len(emit(schedule, "poplar")) < 3_000_000


def gather(receivers, rows=6, width=4, **target):
    """Tile t holds row t of a matrix. Each piece of its columns goes to one of `receivers`, and is summed."""
    columns = width * len(receivers)
    sends = [
        [t, "in", width * p, to, "block", width * t, width]
        for p, to in enumerate(receivers)
        for t in range(rows)
    ]
    counts = {"outputs": width, "partials": rows, "stride": width}
    sums = [vertex("strided", to, op="add", src=["block", 0], dst=["sum", 0], **counts) for to in receivers]
    held = [[[columns * t, columns * (t + 1)]] * (t < rows) for t in range(max(receivers) + 1)]
    output = [[to, "sum", 0, width * p, width * (p + 1)] for p, to in enumerate(receivers)]
    buffers, steps = {"block": "float", "sum": "float"}, [exchange(*sends), compute(*sums)]
    return legal(Reduction((rows, columns), 0, dtype="float"), buffers, held, steps, output, **target)


def test_a_regular_schedule_reads_as_plain_loops():
    assert code(emit(gather(range(0, 40, 2)))) == [
        'input = buffer("float", 80)  # on 6 tiles',
        "def starts():",
        "    for i in range(6):",
        "        starts_at(x[80 * i], tile[i].input[0], count=80)",
        'block = buffer("float", 24)  # on 20 tiles; free after step 1',
        "def step_0():",
        "    for i in range(20):",
        "        for j in range(6):",
        "            send(tile[j].input[4 * i], tile[2 * i].block[4 * j], count=4)",
        'sum = buffer("float", 4)  # on 20 tiles',
        "def step_1():",
        "    for t in range(0, 39, 2):",
        '        tile[t].worker[0].strided("add", src=block[0], dst=sum[0], outputs=4, partials=6, stride=4)',
        "def ends():",
        "    for i in range(20):",
        "        ends_at(y[4 * i], tile[2 * i].sum[0], count=4)",
    ]


def test_tiles_without_a_pattern_get_a_table_and_a_sentence():
    receivers = random.Random(0).sample(range(100), 30)
    schedule = gather(receivers)
    text = emit(schedule)
    assert re.search(r"# Step 0, exchange: .* No pattern fits", text)
    assert "# Tables" in text
    require_exact(text, schedule)


def test_irregular_work_on_many_buffers_shares_one_table():
    rng, tiles = random.Random(1), range(40)
    names, cuts = [rng.choice("abcd") for _ in tiles], [0, *sorted(rng.sample(range(1, 900), 39)), 900]
    sizes, slots = np.diff(cuts).tolist(), rng.sample(tiles, 40)
    parts = [
        vertex("single", t, op="add", src=["in", 0], dst=[names[t], 0], partials=sizes[t]) for t in tiles
    ]
    steps = [
        compute(*parts),
        exchange(*([t, names[t], 0, 0, "all", slots[t], 1] for t in tiles)),
        compute(vertex("single", op="add", src=["all", 0], dst=["sum", 0], partials=40)),
    ]
    buffers = dict.fromkeys([*"abcd", "all", "sum"], "float")
    held = [[list(pair)] for pair in itertools.pairwise(cuts)]
    schedule = legal(Reduction(900, 0, dtype="float"), buffers, held, steps, [[0, "sum", 0, 0, 1]])
    text = emit(schedule)
    assert "dst=[a, b, c, d][dst_buffer][0]" in text
    assert ".of([a, b, c, d][src_buffer])[0]" in text
    require_exact(text, schedule)


def test_chips_are_named_and_crossings_counted():
    text = emit(gather([1, 7], tiles=4, chips=2))
    assert "Tile t is on chip t // 4." in text
    assert "12 transfers from 6 tiles to 2 tiles, 6 of them between chips" in text


def test_raw_input_is_fetched_by_its_place_in_the_tensor():
    rows, columns, held = 60, 101, 250
    sends = [
        [lo // held, "in", lo % held, row, "row", lo - row * columns, hi - lo]
        for row in range(rows)
        for cuts in [
            sorted(
                {row * columns, (row + 1) * columns, max(row * columns, (row + 1) * columns // held * held)}
            )
        ]
        for lo, hi in itertools.pairwise(cuts)
    ]
    sums = [
        vertex("single", row, op="add", src=["row", 0], dst=["sum", 0], partials=columns)
        for row in range(rows)
    ]
    ranges = [
        [[lo, min(lo + held, rows * columns)]] * (lo < rows * columns) for lo in range(0, rows * held, held)
    ]
    output, buffers = [[row, "sum", 0, row, row + 1] for row in range(rows)], {"row": "float", "sum": "float"}
    schedule = legal(
        Reduction((rows, columns), 1, dtype="float"),
        buffers,
        ranges,
        [exchange(*sends), compute(*sums)],
        output,
    )
    text = emit(schedule)
    assert "        fetch(x[101 * i], tile[i].row[0], count=101)" in code(text)
    require_exact(text, schedule)


def test_vertices_that_overwrite_each_other_keep_their_order():
    first = vertex("single", op="add", src=["in", 4], dst=["sum", 0], partials=4)
    second = vertex("continuous", op="add", src=["in", 0], dst=["sum", 0], outputs=1, partials=4, update=True)
    steps = [compute(first, second)]
    schedule = legal(
        Reduction(8, 0, dtype="float"), {"sum": "float"}, [[[0, 8]]], steps, [[0, "sum", 0, 0, 1]]
    )
    calls = require_exact(emit(schedule), schedule).calls["step_0"]
    assert {name: fields.get("turn", 0) for _, _, name, _, fields in calls} == {"single": 0, "continuous": 1}


@pytest.mark.parametrize(
    "name", ["a\nimport os", "{tile}«x»", "for", "i", "src", "T1", "tile", "input", "é", ""]
)
def test_a_buffers_name_stays_a_name(name):
    sums = [vertex("single", op="add", src=["in", 0], dst=[name, 0], partials=8)]
    schedule = legal(
        Reduction(8, 0, dtype="float"), {name: "float"}, [[[0, 8]]], [compute(*sums)], [[0, name, 0, 0, 1]]
    )
    text = emit(schedule)
    require_exact(text, schedule)
    assert f"{name!a} in the schedule" in text
    assert text.isascii()


small = st.integers(-6, 9)


@st.composite
def sequences(draw):
    """Sums of the patterns that formulas know, sometimes spoilt in one place."""
    i = np.arange(draw(st.integers(1, 70)))
    rise, offset, run = draw(small), draw(small), draw(st.integers(1, 12))
    line = (rise * i + offset) // run
    cycle = np.resize(draw(st.lists(small, min_size=1, max_size=5)), len(i))
    parts = [i, line, (rise * i + offset) % run, (rise * i + rise + offset) // run - line, cycle]
    values = (
        sum(draw(small) * part for part in draw(st.lists(st.sampled_from(parts), min_size=1, max_size=2)))
        + offset
    )
    values[draw(st.sampled_from([0, -1, len(i) // 2]))] += draw(st.sampled_from([0, 0, 5]))
    return values


def plain(text):
    return text.replace("«", "").replace("»", "")


@settings(QUICK, max_examples=200)
@given(sequences())
def test_a_formula_gives_every_value(values):
    found = compile(plain(str(formula(values, term("j") * -1 + 3))), "formula", "eval")
    assert [eval(found, {"j": 3 - i}) for i in range(len(values))] == values.tolist()


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (np.arange(1472) * 1_605_632 // 1472 * 4, "4 * ((25088 * i) // 23)"),
        (np.diff(np.arange(47) * 100 // 23), "(4 if (8 * i) % 23 < 15 else 5)"),
        ((np.arange(90) * 7 + 2) % 9 * 3, "3 * ((7 * i + 2) % 9)"),
        (np.arange(60) // 12 * 100 + np.arange(60) % 12, "100 * (i // 12) + i % 12"),
        (np.append(np.arange(9) * 8, 70), "(8 * i if i < 9 else 70)"),
    ],
)
def test_patterns_are_found(values, text):
    assert str(formula(values, term("i"))) == text


@QUICK
@given(st.integers(0, 10**6))
def test_nests_produce_each_row_once(seed):
    rng = np.random.default_rng(seed)
    index = np.indices(rng.integers(1, 7, 3)).reshape(3, -1)
    names = ["tile", "sender", "src", "dst", "count"]
    values = rng.integers(0, 4, (5, 3)) * rng.integers(0, 2, (5, 3)) @ index // rng.integers(1, 3, (5, 1)) + 1
    values[rng.integers(5)] += rng.integers(0, 3, 7)[index[rng.integers(3)]]
    values = values[:, (rng.random(index.shape[1]) < rng.choice([0.8, 1])) | ~index.any(axis=0)]
    rows = []
    for nest in grouped_nests(dict(zip(names, values, strict=True)), ["sender", "src", "tile", "dst"]):
        source, indent = [], ""
        for line in [*nest.lines, f"rows.append([{', '.join(str(nest.values[name]) for name in names)}])"]:
            source.append(indent + plain(line))
            indent += " " * line.endswith(":")
        exec("\n".join(source), {"rows": rows})
    assert sorted(rows) == sorted(values.T.tolist())
