"""The calls that `interfaces.py` times, on inputs drawn from a seed.

Each case is text, Python or a command line, so that an earlier commit can run it too.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.parser

RESNET = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
EQUAL_FACTORS = """
def rule(model, variables):
    first, second = variables.stages[:2]
    model.add(first.reduction_factor == second.reduction_factor)
"""


@dataclass(frozen=True)
class Case:
    """One row of the table. It has either a `call` or a `command`."""

    kind: str
    """Rows of one kind are averaged."""
    name: str
    call: str = ""
    """A Python expression. If its value has `cycles`, they are reported."""
    setup: str = ""
    """Python statements that run first, and are not timed."""
    command: str = ""
    """The arguments of `tilereduce`. The whole process is timed."""


@dataclass(frozen=True)
class Tensor:
    """A tensor that is reduced over one axis, and the machine that it lies on."""

    size: str
    shape: tuple[int, ...]
    axis: int
    dtype: str
    tiles: int = 1472
    chips: int = 1

    def named(self, what: str) -> str:
        return f"{what}, {self.size}: {self.dtype} {'x'.join(map(str, self.shape))}"

    @property
    def target(self) -> str:
        return f"Target(tiles={self.tiles}, chips={self.chips})"

    def reduction(self, op: str) -> str:
        return f"Reduction({self.shape}, {self.axis}, {op!r}, {self.dtype!r})"

    def arguments(self, op: str) -> str:
        return f"{self.reduction(op)}, {self.target}"

    def flags(self, op: str) -> str:
        shape = ",".join(map(str, self.shape))
        machine = f"--tiles {self.tiles} --chips {self.chips}"
        return f"--shape {shape} --axes {self.axis} --op {op} --dtype {self.dtype} {machine}"


class Draws:
    """Tensors of each size."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def between(self, low: int, high: int, step: int = 1) -> int:
        return self.random.randrange(low, high, step)

    def small(self) -> Tensor:
        shape = (self.between(8, 64), self.between(32, 256, 8))
        return Tensor("small", shape, self.between(0, 2), self._dtype(), tiles=self.between(8, 33))

    def full_chip(self, axis: int | None = None) -> Tensor:
        shape = (self.between(256, 2048, 8), self.between(256, 2048, 32))
        return Tensor("full chip", shape, self.between(0, 2) if axis is None else axis, self._dtype())

    def odd_width(self, chips: int = 1) -> Tensor:
        shape = (self.between(4, 7) * chips, self.between(801, 1200, 2), self.between(251, 400, 2))
        return Tensor(f"odd width on {chips}", shape, 1, "half", chips=chips)

    def several_chips(self) -> Tensor:
        shape = (self.between(800, 1600, 8), self.between(800, 1200, 8))
        return Tensor("4 chips", shape, 0, "half", chips=4)

    def each_size(self) -> list[Tensor]:
        return [self.small(), self.full_chip(), self.odd_width(), self.several_chips()]

    def _dtype(self) -> str:
        return self.random.choice(["half", "float"])


def all_cases(seed: int, folder: Path) -> list[Case]:
    """The whole table. The files that its cases read are written into `folder`."""
    draw = Draws(seed)
    parts = [_plans(draw), _searches(draw), _outputs(draw), _formulas(draw), _workloads(draw, folder)]
    return [case for part in parts for case in part]


def _plans(draw: Draws) -> Iterator[Case]:
    def planned(kind: str, op: str, tensor: Tensor) -> Case:
        return Case(kind, tensor.named(f"plan {op}"), f"plan({tensor.arguments(op)})")

    for op in ("add", "max", "softmax", "layer_norm"):
        yield planned("ordinary plan", op, draw.small())
        yield planned("ordinary plan", op, draw.full_chip())
    for op in ("add", "softmax"):
        yield planned("several chips", op, draw.several_chips())
    for op, chips in [("add", 1), ("max", 4), ("add", 16), ("softmax", 1), ("layer_norm", 4)]:
        yield planned("odd widths", op, draw.odd_width(chips))
    for tensor in draw.each_size():
        yield Case("command", tensor.named("tilereduce plan"), command=f"plan {tensor.flags('add')}")


def _searches(draw: Draws) -> Iterator[Case]:
    """The functions that search one problem many times."""
    for tensor in draw.each_size():
        arguments = tensor.arguments("add")
        yield Case("compare", tensor.named("compare"), f"compare({arguments})[0]")
        yield Case("pareto_front", tensor.named("pareto_front"), f"pareto_front({arguments})[-1]")
        yield Case("model_plan", tensor.named("model_plan"), f"model_plan(CpModel(), {arguments})")
    tensor = draw.full_chip()
    yield Case(
        "pareto_front", tensor.named("tilereduce pareto"), command=f"pareto {tensor.flags('rms_norm')}"
    )
    for members in (8, 100):
        shapes = [(draw.between(16, 256), draw.between(32, 512, 8)) for _ in range(members)]
        call = f"plan_jointly([Reduction(shape, 0, 'add', 'half') for shape in {shapes}])"
        yield Case("joint plans", f"plan_jointly, {members} members", call)
    for width in (1000, draw.between(200, 2000, 8)):
        partials = f"Reduction((1472, {width}), 0, 'add', 'half'), layout='partials'"
        call = f"plan({partials}, constraints=Constraints(rule=rule))"
        yield Case("rule", f"a rule, full chip: half 1472x{width}", call, EQUAL_FACTORS)


def _outputs(draw: Draws) -> Iterator[Case]:
    """What is made of a plan once it is found."""
    for tensor, op in zip(draw.each_size(), ("softmax", "layer_norm", "add", "add"), strict=True):
        setup = f"found = plan({tensor.arguments(op)})"
        yield Case("explanations", tensor.named(f"explain {op}"), "found.explain()", setup)
        yield Case("pseudocode", tensor.named(f"emit {op}"), "found.schedule().emit('pseudo')", setup)
        yield Case("check", tensor.named(f"check {op}"), "check(found.schedule())", setup)
        command = f"plan {tensor.flags(op)} --report report.html"
        yield Case("reports", tensor.named(f"tilereduce plan --report {op}"), command=command)


def _formulas(draw: Draws) -> Iterator[Case]:
    setup = "from tilereduce.planner import formulas"
    for tensor in (draw.small(), draw.full_chip(), draw.odd_width(), draw.several_chips()):
        rows = f"Input({tensor.shape}, {tensor.dtype!r})"
        gain = f"Input({tensor.shape[-1]}, {tensor.dtype!r})"
        for name, second in [("add_layer_norm", "residual"), ("layer_norm_grad", "dy")]:
            formula = f"Formula(formulas.{name}, dict(x={rows}, {second}={rows}, gain={gain}))"
            yield Case("formulas", tensor.named(f"plan {name}"), f"plan({formula}, {tensor.target})", setup)
    shapes = [(draw.between(1, 768), draw.between(64, 768, 64)) for _ in range(272)]
    inputs = f"{{f'g{{n}}': Input(shape, 'half') for n, shape in enumerate({shapes})}}"
    yield Case(
        "formulas", "plan global_norm, 272 tensors", f"plan(Formula(formulas.global_norm, {inputs}))", setup
    )


def _workloads(draw: Draws, folder: Path) -> Iterator[Case]:
    yield Case("models", "tilereduce batch, ResNet-50", command=f"batch {RESNET} --training --jobs 1")
    onnx.save(_transformer(draw), folder / "transformer.onnx")
    yield Case("models", "tilereduce batch, transformer", command="batch transformer.onnx --jobs 1")
    call = "plan_batch(read_workload('transformer.onnx', whole=True), jobs=1)"
    yield Case("models", "plan_batch, whole transformer", call)
    tensors = [draw.full_chip() for _ in range(30)]
    rows = [f"{one.shape[0]}x{one.shape[1]},{one.axis},{one.dtype}\n" for one in tensors]
    (folder / "list.csv").write_text("shape,axes,dtype\n" + "".join(rows))
    yield Case("lists", "tilereduce batch, 30 rows", command="batch list.csv --jobs 1")
    tensor = draw.full_chip()
    command = f"sweep {tensor.flags('add')} --sync-cycles 100:300:25 --jobs 1"
    yield Case("lists", tensor.named("tilereduce sweep"), command=command)


def _transformer(draw: Draws) -> onnx.ModelProto:
    """Twelve equal layers of one attention head and a norm."""
    batch, tokens, width = draw.between(2, 9), draw.between(64, 256, 8), draw.between(256, 1024, 64)
    layers = [
        f"""keys{n} = Transpose <perm = [0, 2, 1]> (x{n})
            scores{n} = MatMul (x{n}, keys{n})
            weights{n} = Softmax (scores{n})
            mixed{n} = MatMul (weights{n}, x{n})
            x{n + 1} = LayerNormalization (mixed{n}, gain)"""
        for n in range(12)
    ]
    inputs = f"float16[{batch}, {tokens}, {width}] x0, float16[{width}] gain"
    header = '<ir_version: 9, opset_import: ["" : 18]>'
    return onnx.parser.parse_model(f"{header} layers ({inputs}) => (x12) {{ {' '.join(layers)} }}")
