"""The processor has no bfloat16, so models, lists and flags that name it are planned in half, with a note."""

import json

import pytest

from onnx_models import model
from tilereduce.planner import Input, Reduction, plan_batch, plan_sweep, read_workload
from tilereduce.planner.cli.entry import main

NOTE = "bfloat16 is planned as half"


def noted(notes):
    return sum(NOTE in note for note in notes)


def test_the_float_norms_of_a_bfloat16_model_stay_float():
    source = model("a = ReduceMax (x)  f = Cast <to = 1> (x)  y = ReduceMean (f)", inputs="bfloat16[4,8] x")
    workload = read_workload(source)
    assert [item.reduction.dtype for item in workload.items] == ["half", "float"]
    assert noted(workload.notes) == 1
    assert not noted(read_workload(source, dtype="float").notes)
    assert not noted(read_workload(model("y = ReduceMax (x)")).notes)


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        ({"shape": 64, "axes": 0, "dtype": "BF16"}, {}),
        ({"shape": 64, "axes": 0, "dtype": "half", "out_dtype": "torch.bfloat16"}, {"dtype": "bf16"}),
        ({"shape": 64, "axes": 0}, {"type": "bfloat16"}),
        ({"formula": "sum(x)", "inputs": "x=64:bf16"}, {}),
    ],
)
def test_a_list_plans_it_as_half(cells, flags):
    batch = plan_batch([cells], tiles=2, **flags)
    described = json.dumps(batch.rows[0].problem.reduction.to_dict())
    assert "half" in described and "bf" not in described
    assert noted(batch.notes) == 1


def test_a_sweep_plans_it_as_half():
    sweep = plan_sweep({"dtype": ["bf16", "half"]}, shape=256, axes=0, tiles=2)
    assert sweep.points[0].cycles == sweep.points[1].cycles
    assert noted(sweep.notes) == 1


@pytest.mark.parametrize("flags", ["--shape 64 --axes 0 --dtype {}", "--formula sum(x) --input x=64:{}"])
def test_a_flag_plans_it_as_half(flags, capsys):
    printed = {}
    for name in ("bf16", "half"):
        assert main(["plan", "--tiles", "2", *flags.format(name).split()]) == 0
        printed[name] = capsys.readouterr()
    assert printed["bf16"].out == printed["half"].out
    assert NOTE in printed["bf16"].err and NOTE not in printed["half"].err


def test_a_reduction_or_an_input_says_to_use_half():
    with pytest.raises(ValueError, match="no vertex has the type bf16; use half"):
        Reduction(64, 0, dtype="bf16")
    with pytest.raises(ValueError, match="no vertex has the type bfloat16; use half"):
        Input(64, "torch.bfloat16")
