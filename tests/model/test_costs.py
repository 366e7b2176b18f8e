import itertools
from functools import partial

import pytest
from ortools.sat.python import cp_model

from tilereduce import vertices
from tilereduce.exchange import plain_exchange
from tilereduce.model import (
    Target,
    model_cast,
    model_exchange,
    model_fill,
    model_multi_slice,
    model_multi_update,
    model_scaled_add,
    solve,
)

MK2 = Target()
ODD = Target(workers=4, data_path_bits=128, exchange_bytes_per_cycle=2.7)


def dealt_fill(target, n):
    """Halves are dealt to the workers a vector at a time, except that the first takes two to begin with."""
    vector = target.data_path_bits // 16
    vectors = max(2, len(range(0, n, vector)[:: target.workers]))
    return target.workers * vertices.fill("half", min(n, vector * vectors), tile=target.tile).cycles


@pytest.mark.parametrize("target", [MK2, ODD])
@pytest.mark.parametrize(
    ("block", "plain"),
    [
        (model_exchange, lambda t, n: plain_exchange(n, t.exchange_bytes_per_cycle)),
        (
            partial(model_cast, src="fp16", dst="float"),
            lambda t, n: vertices.cast("half", "float", n, tile=t.tile).cycles,
        ),
        (partial(model_cast, src="fp16", dst="half"), lambda t, n: 0),
        (partial(model_fill, dtype="half"), dealt_fill),
        (
            partial(model_scaled_add, dtype="float", constrained=True),
            lambda t, n: vertices.scaled_add("float", n, constrained=True, tile=t.tile).cycles,
        ),
    ],
)
def test_blocks_of_one_size(solutions, target, block, plain):
    m = cp_model.CpModel()
    n = m.new_int_var(0, 300, "n")
    assert solutions(m, n, block(m, target, n)) == [(k, plain(target, k)) for k in range(301)]


@pytest.mark.parametrize(
    ("block", "plain", "options"),
    [
        (model_multi_slice, vertices.multi_slice, {"dtype": "half"}),
        (model_multi_slice, vertices.multi_slice, {"dtype": "float", "split_region": True}),
        (model_multi_update, vertices.multi_update, {"dtype": "char", "sorted_offsets": True, "repeats": 2}),
        (
            model_multi_update,
            vertices.multi_update_op,
            {"dtype": "float", "op": "add", "scale_type": "float"},
        ),
        (model_multi_update, vertices.multi_update_op, {"dtype": "half", "op": "add", "scale_type": "float"}),
        (model_multi_update, vertices.multi_update_op, {"dtype": "int", "op": "max", "sorted_offsets": True}),
    ],
)
def test_blocks_of_three_sizes(solutions, block, plain, options):
    m = cp_model.CpModel()
    region, offsets, hits = m.new_int_var(0, 9, ""), m.new_int_var(0, 5, ""), m.new_int_var(0, 3, "")
    expected = [
        (r, o, h, plain(region=r, offsets=o, in_range=h, tile=ODD.tile, **options).cycles)
        for r, o, h in itertools.product(range(1, 10), range(1, 6), range(4))
        if h <= o
    ]
    cycles = block(m, ODD, region, offsets, in_range=hits, **options)
    assert solutions(m, region, offsets, hits, cycles) == expected


def test_wide_sizes_make_a_small_model():
    m = cp_model.CpModel()
    words, offsets = m.new_int_var(0, 2048, "words"), m.new_int_var(1, 5000, "offsets")
    cycles = model_multi_update(m, MK2, 2 * words, offsets, "half", op="max", sub_word=False)
    assert len(m.proto.variables) < 50
    m.maximize(cycles)
    assert (
        solve(m)[0].value(cycles) == vertices.multi_update_op("max", "half", region=4096, offsets=5000).cycles
    )


@pytest.mark.parametrize(
    ("block", "arguments", "named"),
    [
        (model_exchange, (-1,), "num_bytes"),
        (model_cast, (8, "half", "double"), "double"),
        (model_scaled_add, (8, "bool"), "bool"),
        (model_multi_slice, (0, 4, "half"), "region"),
        (model_multi_slice, (8, 4, "half", 5), "in_range"),
        (model_multi_update, (8, 4, "half", None, "min"), "min"),
    ],
)
def test_bad_arguments_are_named(block, arguments, named):
    with pytest.raises(ValueError, match=named):
        block(cp_model.CpModel(), MK2, *arguments)
