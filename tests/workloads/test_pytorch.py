"""PyTorch models: their graphs compute what PyTorch does, and all their reductions get rows."""

import json
import logging
import threading

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional

from onnx_models import check_against_runtime
from tilereduce.planner import plan_batch, read_workload
from tilereduce.planner.pytorch import reading
from tilereduce.planner.pytorch.labels import label_in
from tilereduce.planner.pytorch.sources import from_module, from_program
from tilereduce.planner.pytorch.tracing import Step, trace
from tilereduce.planner.workloads import extras

pytestmark = pytest.mark.filterwarnings("ignore:TF32 acceleration")


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
        self.head = nn.Linear(8, 20)
        self.head.weight = self.embed.weight

    def forward(self, tokens, labels):
        positions = torch.ones(tokens.shape[1]).cumsum(0)
        scores = self.head(self.layer(self.embed(tokens) + positions[:, None] * torch.arange(8).sin()))
        return functional.cross_entropy(scores.flatten(0, 1), labels.flatten())


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)
        self.norm = nn.BatchNorm2d(4)
        self.pool = nn.MaxPool2d(3, 2, 1)

    def forward(self, images, labels):
        features = self.pool(self.norm(self.conv(images)).relu_())
        return functional.cross_entropy(features.mean((2, 3)), labels)


class Loss(nn.Module):
    """The sum of the cosines of what a layer gives. The gain makes its input need a gradient."""

    def __init__(self, layer):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(9))
        self.layer = layer

    def forward(self, x):
        return self.layer(x * self.gain).cos().sum()


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    torch.manual_seed(0)
    # pytest's handlers would make PyTorch write out every graph that it traces.
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])


@pytest.fixture
def exported(monkeypatch):
    """The ONNX models that were made."""
    models, to_onnx = [], reading.to_onnx

    def watched(*args):
        models.append(to_onnx(*args))
        return models[-1]

    monkeypatch.setattr(reading, "to_onnx", watched)
    return models


def run_onnx(model, module, **inputs):
    tensors = module.state_dict() | inputs
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {each.name: tensors[each.name].numpy() for each in session.get_inputs()})


def assert_loss_and_gradients(results, module, loss):
    expected = [loss, *(parameter.grad for parameter in module.parameters())]
    assert len(results) >= len(expected)
    for result, wanted in zip(results, expected, strict=False):
        np.testing.assert_allclose(result, wanted.detach(), rtol=1e-3, atol=1e-4)


def reductions_by_label(source, **step):
    nodes = trace(source, Step(**step)).graph.nodes
    kinds = ("aten.sum", "aten.mean", "aten.linalg_vector_norm")
    return [label_in(node.meta) for node in nodes if str(node.target).startswith(kinds)]


def test_a_training_step_of_a_transformer(exported, capfd):
    module = Transformer()
    inputs = {"tokens": torch.randint(20, (3, 5)), "labels": torch.randint(20, (3, 5))}
    inputs["labels"][0, :2] = -100  # which the loss leaves out
    with torch.no_grad():
        workload = read_workload(module, inputs=inputs, backward=True, clip_norm=0.5, whole=True)
    assert capfd.readouterr() == ("", "")
    assert [item.error for item in workload.items if item.error] == []
    rows = {item.name: item for item in workload.items}
    assert str(rows["head/backward/ReduceSum"].reduction) == "add of float 15x20 over axis 0"
    assert rows["layer.norm1/LayerNormalization"].description["op"] == "layer_norm"
    assert rows["LogSoftmax"].description["op"] == "log_softmax"  # its gradient is a row of its own
    assert len(rows["clip_norm/ReduceL2"].reduction.inputs) == len(list(module.parameters()))
    feeds = {name: tensor.numpy() for name, tensor in (module.state_dict() | inputs).items()}
    del feeds["head.weight"]  # which is the embedding's
    check_against_runtime(exported[0], [item for item in workload.items if item.description], feeds)
    assert any("gradient of a look-up" in note and note.endswith("has 1") for note in workload.notes)
    assert any("from sizes alone" in note and note.endswith("has 1") for note in workload.notes)

    assert all(parameter.grad is None for parameter in module.parameters())
    loss = module(**inputs)
    loss.backward()
    assert nn.utils.clip_grad_norm_(module.parameters(), 0.5) > 0.5
    assert_loss_and_gradients(run_onnx(exported[0], module, **inputs), module, loss)


def test_a_saved_program_is_planned_for_another_batch(cli, exported):
    module, batch = Convolutional().eval(), torch.export.Dim("batch")
    examples = torch.randn(2, 3, 8, 8), torch.randint(4, (2,))
    program = torch.export.export(module, examples, dynamic_shapes=[{0: batch}, {0: batch}])
    assert list(from_program(program).dimensions.values()) == ["batch"]
    torch.export.save(program, "net.pt2")
    status, out, err = cli("batch net.pt2 --backward --training --dim images:0=5 --tiles 1 --jobs 1 --json")
    assert status == 0
    rows = {row["name"]: row for row in json.loads(out)}
    assert all(row["cycles"] > 0 for row in rows.values())
    assert {"norm/ReduceMean", "pool/windows/ReduceMax", "conv/backward/ReduceSum"} <= rows.keys()
    assert "copy of each window" in err

    inputs = {"images": torch.randn(5, 3, 8, 8), "labels": torch.randint(4, (5,))}
    results = run_onnx(exported[0], module, **inputs)
    loss = module.train()(**inputs)
    loss.backward()
    assert_loss_and_gradients(results, module, loss)
    running_variance = module.norm.running_var.numpy()
    assert any(result.shape == (4,) and np.allclose(result, running_variance) for result in results)


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(4, 6, (3, 2), stride=(2, 3), padding=(1, 0), dilation=(1, 2), groups=2),
        nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, dilation=2, groups=2),
        nn.Sequential(nn.Flatten(1, 2), nn.Conv1d(32, 2, 2, stride=4)),
        nn.MaxPool2d((3, 2), (2, 1), (1, 0), dilation=(1, 2), ceil_mode=True),
        nn.MaxPool2d(2, padding=1, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.AvgPool2d((2, 3), divisor_override=5),
        nn.AdaptiveAvgPool2d((3, 4)),
        nn.GroupNorm(2, 4),
        nn.BatchNorm2d(4).eval(),
        nn.BatchNorm2d(4, affine=False, track_running_stats=False),
        nn.SiLU(),
        lambda x: x * (x > 1).any(1, keepdim=True) * (x > -9).all() + x.amax() + x.std(0) / (x > 0).sum(),
        nn.InstanceNorm2d(4, affine=True),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_what_is_spelt_out_gives_pytorchs_values(layer):
    module, x = Loss(layer), torch.randn(2, 4, 8, 9)
    traced = trace(from_module(module, (x,), {}), Step(backward=True))
    with torch.no_grad():
        results = traced(x, *module.parameters(), *module.buffers())
    loss = module(x)
    loss.backward()
    assert_loss_and_gradients(results, module, loss)


def test_a_module_may_take_its_own_gradients_and_clip_them():
    class Step(Loss):
        def forward(self, x):
            loss = super().forward(x)
            loss.backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            return loss

    module = Step(nn.Linear(9, 2))
    labels = reductions_by_label(from_module(module, (torch.randn(4, 9),), {}))
    assert labels == ["", "layer/backward", "backward", "", "", "", ""]
    assert module.gain.grad is None


def test_the_module_is_left_as_it_was():
    module = Convolutional()
    module.conv.bias.grad = torch.ones(4)
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    source = from_module(module, (torch.randn(2, 3, 8, 8), torch.randint(4, (2,))), {})
    assert reductions_by_label(source, backward=True).count("norm") == 2  # a mean and a variance
    torch.testing.assert_close(module.state_dict(), before)
    assert module.training and not module.conv._forward_hooks
    assert module.conv.weight.grad is None and module.conv.bias.grad.tolist() == [1, 1, 1, 1]


def test_weights_are_not_needed_and_frozen_ones_get_no_gradient():
    module = Loss(nn.Linear(9, 10**11, device="meta")).bfloat16()
    module.gain.requires_grad_(False)
    source = from_module(module, (torch.zeros(4, 9, dtype=torch.bfloat16),), {})
    assert reductions_by_label(source, backward=True) == ["", "layer/backward"]


def test_a_module_that_cannot_be_copied_goes_through_torch_export():
    module = Loss(nn.Linear(9, 2))
    module.lock = threading.Lock()
    source, _ = reading._trace_module(module, torch.zeros(4, 9), Step())
    assert list(source.weights) == ["gain", "layer.weight", "layer.bias"]


def test_parameters_behind_a_closure_get_their_gradients_too():
    module = Loss(lambda x: module.hidden(x))
    module.hidden = nn.Linear(9, 2)
    source, _ = reading._trace_module(module, torch.zeros(4, 9), Step(backward=True))
    assert "hidden/backward" in reductions_by_label(source, backward=True)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "Linear: a module needs example inputs"),
        ({"inputs": torch.zeros(3, 5)}, r"Linear: PyTorch cannot trace it \(RuntimeError: .*\[3, 5\]"),
        ({"inputs": torch.zeros(3, 4), "backward": True}, r"must return a loss, .* shape \(3, 2\)"),
        ({"inputs": torch.zeros(3, 4), "clip_norm": 1}, "needs --backward"),
        ({"backward": True, "clip_norm": float("nan")}, "a number above 0"),
    ],
)
def test_bad_input_is_explained(keywords, message, capfd):
    with pytest.raises(ValueError, match=message):
        read_workload(nn.Linear(4, 2), **keywords)
    assert capfd.readouterr() == ("", "")


def test_files_that_are_no_programs(cli, tmp_path):
    (tmp_path / "text.pt2").write_text("shape,axes\n4x4,0\n")
    (tmp_path / "list.csv").write_text("shape,axes\n4x4,0\n")
    torch.save({}, "weights.pt2")
    for line, message in {
        "batch text.pt2": "text.pt2: not a program saved by torch.export.save",
        "batch weights.pt2": "weights.pt2: not a program that this PyTorch can load",
        "batch list.csv --backward": "for PyTorch models",
        "sweep --shape 4,4 --axes 0 --backward": "for PyTorch models",
    }.items():
        status, out, err = cli(line)
        assert (status, out, message in err) == (2, "", True), err


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "onnxscript")
    with pytest.raises(ImportError, match="the extra 'torch': pip install torch onnxscript"):
        read_workload("model.pt2")


class NormedTokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(4)

    def forward(self, x):
        return self.norm(x.flatten(0, 1)).square().mean()


def test_a_dynamic_batch_is_sharded_and_its_gradients_are_all_reduced():
    batch = torch.export.Dim("batch")
    module = NormedTokens()
    program = torch.export.export(module, (torch.randn(4, 4, 4),), dynamic_shapes=[{0: batch}])
    rows = plan_batch(
        read_workload(program, dims={"batch": 4}, backward=True), shard="batch", tiles=2, chips=2
    ).rows
    assert {row.problem.layout for row in rows} == {"shard:0"}
    for row in rows:
        assert (row.problem.out_layout == "each-chip") == (0 in row.problem.reduction.axes)
    assert {row.problem.out_layout for row in rows if "backward" in row.name} >= {"each-chip"}
