"""The typed functions, where they do more than a look-up by name does."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from tilereduce import vertices as v
from tilereduce.vertices import Estimate, Tile, estimate
from tilereduce.vertices.workers import share, vector_shares


@given(st.integers(0, 300), st.integers(1, 8), st.integers(1, 9))
def test_shares_are_those_of_dealing_in_turn(n, width, workers):
    hands = [range(n // width)[worker::workers] for worker in range(workers)]
    expected = [(len(hand), worker + workers * len(hand) == n // width) for worker, hand in enumerate(hands)]
    assert list(vector_shares(n, width, Tile(workers))) == expected
    assert share(n // width, Tile(workers)) == max(map(len, hands))


def test_scaled_add_defaults_to_one_type():
    params = {"aType": "half", "bType": "half", "scaleType": "half", "memConstrained": False}
    fields = {"A": 1001, "aLayout": "OnePtr", "bLayout": "OnePtr"}
    assert v.scaled_add(np.float16, np.int64(1001)) == estimate("ScaledAddSupervisor", params, fields)


@pytest.mark.parametrize(("region", "sub_word"), [(6, False), (7, True)])
def test_an_unscaled_add_is_the_planning_function_and_picks_its_writes(region, sub_word):
    params = {"type": "half", "op": "ADD", "subWordWritesRequired": sub_word, "scaled": False}
    fields = {
        "elemsPerSlice": region,
        "numOffsets": 50,
        "numOffsetsInRangePerWorker": 9,
        "offsetsPerDictEntry": 0,
    }
    cycles = estimate("getMultiUpdateOpCycleEstimate", params, fields).cycles
    assert v.multi_update_op("sum", "half", region=region, offsets=50, in_range=9) == Estimate(cycles, region)


def test_multi_slices_pass_on_their_options():
    params = {"type": "float", "indicesAreSorted": True, "splitSingleRegion": True}
    fields = {
        "elemsPerSlice": 99,
        "numOffsets": 50,
        "numOffsetsInRangePerWorker": 9,
        "offsetsPerDictEntry": 2,
    }
    sizes = {
        "region": 99,
        "offsets": 50,
        "in_range": 9,
        "repeats": 2,
        "sorted_offsets": True,
        "split_region": True,
    }
    assert v.multi_slice("float", **sizes) == estimate("getMultiSliceCycleEstimate", params, fields)
    params["isUpdate"] = True
    assert v.multi_update("float", **sizes) == estimate("getMultiSliceCycleEstimate", params, fields)


def test_plain_sizes_are_packed_as_poplibs_packs_them():
    fields = {"sizeIn8BytesPerWorker": 4, "remWorkerId": 1, "remWorkerExtras": 3}
    assert v.has_nan("half", 103) == estimate("HasNaNOrInf1D", {"type": "half", "hasNaNOrInf": False}, fields)
    params = {"inType": "half", "outType": "half"}
    assert v.normalise_image("half", 65) == estimate("NormaliseImage", params, {"packedNPixels": 8 * 10 + 5})


def test_gfloat():
    assert v.gfloat_round(16, "half", "half", 9) == Estimate(20 + 44 * 3)
    assert v.gfloat_round(32, "float", "half", 9) == Estimate(46 + 29 * 5)
    assert v.gfloat_unpack("BFLOAT16", 9) == Estimate(25 + 3 * 5)
    assert estimate("CastToGfloat16Param") == Estimate(102)


def test_inputs_that_wrap_around_upstream_get_signed_arithmetic():
    assert v.scalar_multiply(48) == Estimate(6 * (51 + 1 + 7 + 5 + 1), 48)
    assert v.scalar_multiply(4, tile=Tile(workers=1)) == Estimate(51 + 1 + 7 + 1, 4)
    assert v.scaled_add_2d("half", [5], op="axplusby", scale_type="float") == Estimate(22 + 7 * 24, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: v.unary("log", "int", 4), "choose from half, float$"),
        (lambda: v.binary("less_than", "float", 4, in_place=True), "choose from bool$"),
        (lambda: v.cast("half", "longlong", 4), "no toType 'longlong'"),
        (lambda: v.fill("short", 4), "no type 'short'"),
        (lambda: v.fill("half", 2.0), "n must be a whole number"),
        (lambda: v.scaled_add("int", 4, op="axplusby"), "choose from half, float$"),
        (lambda: v.scaled_add("half", 4, a_layout="Pointer"), "choose from Span"),
        (lambda: v.broadcast_scalar("add", "half", 4, out_type="float"), "variance_to_inv_std_dev"),
        (lambda: v.multi_slice("half", region=4, offsets=2, in_range=3), "only 2"),
        (lambda: v.multi_update_op("min", "half", region=4, offsets=2), "choose from add, mul, max$"),
        (lambda: v.multi_update_op("add", "half", region=3, offsets=2, sub_word=False), "whole words"),
        (lambda: v.histogram("half", 4, bins=0), "bins must be"),
        (lambda: v.compare_and_swap("int", [(0, 5, [(2, 4)])], period=8), "first run of 5"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
