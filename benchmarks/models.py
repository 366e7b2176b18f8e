"""Plans three PyTorch models with `whole`: `python benchmarks/models.py [--check] [NAME ...]`.

It needs the `dev` extra and transformers, and downloads two models from Hugging Face. Seconds are CPU time in
one process. With `--check`, ONNX Runtime runs the exported graph, and its results must be PyTorch's; then the
schedule of each distinct row runs on the tensors of that run, and must give what ONNX Runtime did.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from tilereduce.planner import Formula, plan, plan_batch, read_workload
from tilereduce.planner.pytorch.reading import to_onnx
from tilereduce.planner.pytorch.tracing import Step

TOLERANCE = 1e-3
"""Of a tensor's largest magnitude."""
NOISE = 1e-6
"""What rounding leaves of a gradient that is 0 in theory, such as that of a bias before a norm."""


@dataclass(frozen=True)
class Case:
    """A module, its inputs by name, and the keywords of `read_workload`."""

    module: nn.Module
    inputs: dict[str, Any]
    step: dict[str, Any] = field(default_factory=dict)


class Classifier(nn.Module):
    """A model with the cross-entropy of its scores as the loss."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(self.model(x).flatten(0, -2), labels.flatten())


class Transformer(nn.Module):
    """Two layers of width 128, with a causal mask."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, 128)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(128)
        self.head = nn.Linear(128, words)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.embed(tokens)
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.head(self.norm(x))


class Block(nn.Module):
    """ResNet's basic block. The names here and below are those of timm's weights."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(before, after, 3, after // before, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        self.downsample = nn.Sequential()
        if after != before:
            self.downsample.extend([nn.Conv2d(before, after, 1, 2, bias=False), nn.BatchNorm2d(after)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


class ResNet18(nn.Sequential):
    """timm's `resnet18`, built here because timm needs a torchvision that matches the build of PyTorch."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.act1 = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.global_pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.fc = nn.Linear(512, 1000)


def transformer(args: argparse.Namespace) -> Case:
    """One training step, with the loss and the clipping of the gradients."""
    tokens, labels = torch.randint(1000, (2, args.batch, args.sequence))
    step = {"backward": True, "clip_norm": 0.5}
    return Case(Classifier(Transformer(1000)), {"x": tokens, "labels": labels}, step)


def smollm2(args: argparse.Namespace) -> Case:
    """The forward pass."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
    tokens = torch.randint(model.config.vocab_size, (args.batch, args.sequence))
    return Case(model, {"input_ids": tokens, "use_cache": False})


def resnet18(args: argparse.Namespace) -> Case:
    """One training step, with the loss."""
    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    images = torch.randn(args.batch, 3, args.pixels, args.pixels)
    labels = torch.randint(1000, (args.batch,))
    return Case(Classifier(model), {"x": images, "labels": labels}, {"backward": True})


CASES = {make.__name__: make for make in (transformer, smollm2, resnet18)}


def by_pytorch(case: Case) -> list[np.ndarray]:
    """The module's first result, and then its gradients."""
    result = case.module(**case.inputs)
    results = [result if isinstance(result, torch.Tensor) else result[0]]
    if case.step.get("backward"):
        result.backward()
        if "clip_norm" in case.step:
            nn.utils.clip_grad_norm_(case.module.parameters(), case.step["clip_norm"])
        results += [parameter.grad for parameter in case.module.parameters()]
    return [each.detach().numpy() for each in results]


def by_runtime(case: Case, names: set[str]) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """The results of the exported graph, and its tensors of these names."""
    model = to_onnx(case.module, case.inputs, Step(**case.step))
    results = [output.name for output in model.graph.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names - set(results)))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    given = dict(case.module.named_parameters()) | dict(case.module.named_buffers()) | case.inputs
    feeds = {each.name: given[each.name].detach().numpy() for each in session.get_inputs()}
    outputs = [each.name for each in session.get_outputs()]
    values = dict(zip(outputs, session.run(None, feeds), strict=True))
    return [values[name] for name in results], values


def error_of(got: Any, wanted: np.ndarray) -> float:
    """The largest difference, as a share of the largest finite magnitude."""
    got, wanted = np.asarray(got, float).ravel(), wanted.astype(float).ravel()
    differences = np.abs(got[got != wanted] - wanted[got != wanted])
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) + NOISE / TOLERANCE
    return float(np.nan_to_num(differences, nan=np.inf).max(initial=0) / scale)


def errors_of_rows(items: list[Any], values: dict[str, np.ndarray]) -> Iterator[tuple[str, float]]:
    """Runs each row's schedule on the runtime's tensors, and compares all its results."""
    for item in items:
        problem, tensors = item.reduction, item.tensors
        if isinstance(problem, Formula):
            arrays = {
                name: tensors[name].as_input(values[tensors[name].name], given.shape)
                for name, given in problem.inputs.items()
            }
            results = plan(problem).run(**arrays)
        else:
            results = {"out": plan(problem).run(values[tensors["x"].name].reshape(problem.shape))}
        yield item.name, max(error_of(got, values[tensors[name].name]) for name, got in results.items())


def check(case: Case, items: list[Any]) -> bool:
    """Prints the largest errors of the graph and of the rows, and returns whether they are small."""
    results, values = by_runtime(case, {tensor.name for item in items for tensor in item.tensors.values()})
    expected = by_pytorch(case)
    graph = max(map(error_of, results, expected))
    rows = dict(errors_of_rows(items, values))
    print(f"  largest error of {len(expected)} results against PyTorch: {graph:.1e}")
    print(f"  largest error of {len(rows)} distinct rows against ONNX Runtime: {max(rows.values()):.1e}")
    wrong = {name: error for name, error in rows.items() if error > TOLERANCE}
    for name, error in wrong.items():
        print(f"  WRONG: {name}: {error:.1e}")
    return graph <= TOLERANCE and not wrong


def measure(name: str, args: argparse.Namespace) -> bool:
    """Prints a model's figures, and returns whether every row has a plan and passes the check."""
    torch.manual_seed(0)
    case = CASES[name](args)
    start = time.process_time()
    workload = read_workload(case.module, inputs=case.inputs, whole=True, **case.step)
    read = time.process_time()
    batch = plan_batch(workload, jobs=1)
    planned = time.process_time()
    distinct = list({row.item.reduction: row.item for row in batch.rows if row.error is None}.values())
    print(
        f"{name}: {len(batch.rows)} rows, {len(distinct)} distinct, {len(batch.unplanned)} unplanned, "
        f"{batch.cycles:,} cycles; {read - start:.1f} s to export and read, {planned - read:.1f} s to plan"
    )
    ops = Counter(row.to_record()["op"] for row in batch.rows)
    print("  " + ", ".join(f"{count} {op}" for op, count in ops.most_common()), flush=True)
    for row in batch.unplanned:
        print(f"  {row.name}: {row.error}")
    is_right = check(case, distinct) if args.check else True
    return is_right and not batch.unplanned


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--check", action="store_true", help="compare with PyTorch and ONNX Runtime")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--sequence", type=int, default=64)
    parser.add_argument("--pixels", type=int, default=224)
    args = parser.parse_args()
    if unknown := set(args.names) - set(CASES):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    passed = [measure(name, args) for name in args.names or CASES]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
